"""What a trip through the browser does to JSON data, and how to undo it.

JavaScript has one number type and its own key order: `1.0` comes back as `1`, and an integer past
2**53 comes back rounded.
"""

import json
from collections.abc import Iterator
from typing import Any

from .._base.values import WithRenamedKeys

Path = list[str | int]
Repair = tuple[Path, int | float | str]
"""The exact number at a path, or the original name of the key at a path."""

_LARGEST_EXACT_INTEGER = 2**53


def canonical(value: Any) -> bytes:
    """The same bytes before and after the trip."""
    return json.dumps(_with_doubles(value), sort_keys=True, separators=(",", ":")).encode()


def same_in_browser(one: Any, other: Any) -> bool:
    return canonical(one) == canonical(other)


def _with_doubles(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_doubles(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_doubles(item) for item in value]
    if isinstance(value, int | float) and not isinstance(value, bool):
        try:
            return float(value) + 0.0  # Adding zero turns -0.0 into 0.0.
        except OverflowError:
            return float("inf")
    return value


def losses(value: Any, path: Path) -> Iterator[Repair]:
    """What the trip will lose, children before their parent's key."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if not isinstance(item, str):
                yield from losses(item, [*path, key])
        if isinstance(value, WithRenamedKeys):
            for key, original in value.original_keys.items():
                yield [*path, key], original
    elif isinstance(value, float):
        if value.is_integer():
            yield path, value
    elif isinstance(value, int) and abs(value) >= _LARGEST_EXACT_INTEGER:
        yield path, value


def restore(value: Any, repairs: list[Repair]) -> Any:
    """A copy of what came back, as it was before the trip."""
    root = [_with_integers(value)]
    for path, original in repairs:
        *parents, last = [0, *path]
        holder: Any = root
        for key in parents:
            holder = holder[key]
        if isinstance(original, str):
            holder[original] = holder.pop(last)
        else:
            holder[last] = original
    return root[0]


def as_given(value: Any) -> Any:
    """A copy with the keys that were renamed for the client under their own names again."""
    return restore(value, list(losses(value, [])))


def _with_integers(value: Any) -> Any:
    """`1` and `1.0` have one signature, so the sender's choice between them must not count."""
    if isinstance(value, dict):
        return {key: _with_integers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_integers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
