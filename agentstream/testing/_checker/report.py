"""Violations as text for a person."""

from collections import defaultdict
from collections.abc import Sequence

from .rules import Violation

_LISTED_FRAMES = 5


def describe(violations: Sequence[Violation]) -> str:
    """A paragraph for each problem. One that recurs is given once, with its frames."""
    groups: dict[tuple[str, str], list[Violation]] = defaultdict(list)
    for violation in violations:
        groups[violation.rule, violation.problem].append(violation)
    return "\n\n".join(map(_paragraph, groups.values()))


def _paragraph(group: list[Violation]) -> str:
    first, *others = group
    lines = [str(first), f"  Effect: {first.effect}", f"  Fix: {first.fix}"]
    if others:
        frames = ", ".join(str(other.frame) for other in others[:_LISTED_FRAMES])
        more = f" and {len(others) - _LISTED_FRAMES} more" if len(others) > _LISTED_FRAMES else ""
        lines.append(f"  Also at: frame{'s' * (len(others) > 1)} {frames}{more}")
    return "\n".join(lines)


def tally(violations: Sequence[Violation]) -> str:
    errors = sum(violation.severity == "error" for violation in violations)
    counts = {"error": errors, "warning": len(violations) - errors}
    return ", ".join(f"{count} {name}{'s' * (count != 1)}" for name, count in counts.items())
