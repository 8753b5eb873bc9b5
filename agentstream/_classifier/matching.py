"""Finds the first rule that fits the evidence."""

import re
from collections.abc import Sequence

from .evidence import Evidence
from .policy import ErrorPolicy, ErrorRule
from .rules import refusal_table

_GAP = ".{0,120}?"
_TOOL_FAILURE = (
    r"\btool (?:\S{1,80}+ )?(?:failed|returned|raised|error)\b|\btool(?:error|exception)\b"
    r"|\berror (?:executing|calling|running|in) tool\b|\bmcp ?(?:server|error|tool)\b"
)


def first_match(evidence: Sequence[Evidence], policy: ErrorPolicy) -> ErrorRule | None:
    built_in = refusal_table(tuple(policy.proxy_names))
    return _first(policy.rules, evidence) or first_of(built_in, evidence)


def first_of(rules: Sequence[ErrorRule], evidence: Sequence[Evidence]) -> ErrorRule | None:
    """For rules about the model. A tool's own quota or key says nothing about the model's."""
    return _first(rules, [one for one in evidence if not _is_a_tools(one)])


def _first(rules: Sequence[ErrorRule], evidence: Sequence[Evidence]) -> ErrorRule | None:
    return next((rule for rule in rules if any(_fits(rule, one) for one in evidence)), None)


def _is_a_tools(evidence: Evidence) -> bool:
    before_any_body = evidence.text.partition("{")[0]
    return re.search(_TOOL_FAILURE, before_any_body) is not None


def _fits(rule: ErrorRule, evidence: Evidence) -> bool:
    return (
        (not evidence.types.isdisjoint(rule.types) or _says(evidence.text, rule.phrases))
        and (not rule.requires or _says(f"{evidence.origin} {evidence.text}", rule.requires))
        and not _says(evidence.text, rule.unless)
    )


def _says(text: str, phrases: Sequence[str]) -> bool:
    # The substring test spares compiling a pattern for nearly every phrase.
    return any(
        all(piece in text for piece in phrase.split("*")) and re.search(_pattern(phrase), text)
        for phrase in phrases
    )


def _pattern(phrase: str) -> str:
    before = "(?<![a-z0-9])" if phrase[0].isalnum() else ""
    after = "(?![a-z0-9])" if phrase[-1].isalnum() else ""
    return before + _GAP.join(map(re.escape, phrase.split("*"))) + after
