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
    # A tool's own quota or key says nothing about the model's.
    about_model = [one for one in evidence if not _is_a_tools(one)]
    tables = (policy.rules, evidence), (refusal_table(tuple(policy.proxy_names)), about_model)
    for rules, candidates in tables:
        for rule in rules:
            if any(_fits(rule, one) for one in candidates):
                return rule
    return None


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
