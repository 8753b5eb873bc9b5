"""A JSON Schema's patterns are JavaScript's, and jsonschema reads them with Python's `re`."""

import re
import sys
import unicodedata
from functools import cache
from itertools import groupby
from typing import Any

from .._base.json_schema import Schema
from .._base.log import log

_ESCAPE = r"\\(?:[pPu]\{[^}]*\}|k<[\w$]+>|c[A-Za-z]|.)"
_TOKEN = re.compile(rf"{_ESCAPE}|\[(?:\\.|[^\]\\])*\]|\(\?<(?![=!])[\w$]+>", re.DOTALL)
# JavaScript reads a dash beside a class of characters as itself.
_IN_CLASS = re.compile(rf"-?\\(?:[dDsSwW]|[pP]\{{[^}}]*\}})-?|{_ESCAPE}|[\[&|~]", re.DOTALL)
_LONG_NAMES = {
    "Letter": "L",
    "Lowercase_Letter": "Ll",
    "Uppercase_Letter": "Lu",
    "Mark": "M",
    "Number": "N",
    "Decimal_Number": "Nd",
    "Punctuation": "P",
    "Symbol": "S",
    "Separator": "Z",
    "Control": "Cc",
}


class _NoEquivalent(Exception):
    """Python has no table for this Unicode property."""


class _Translated(str):
    """jsonschema quotes a pattern in its message, and the model should read the original."""

    original: str

    def __repr__(self) -> str:
        return repr(self.original)


def with_python_patterns(schema: Schema) -> Schema:
    if "pattern" in schema:
        schema["pattern"] = _for_python(schema["pattern"])
    if isinstance(by_pattern := schema.get("patternProperties"), dict):
        schema["patternProperties"] = {_for_python(key): each for key, each in by_pattern.items()}
    return schema


def _for_python(pattern: Any) -> Any:
    """One that is malformed in both languages is left for the check of the schema to report."""
    if not isinstance(pattern, str) or _problem(pattern) is None:
        return pattern
    try:
        translated = _Translated(_TOKEN.sub(_token, pattern))
        if (problem := _problem(translated)) and "look-behind" in problem:
            raise _NoEquivalent
    except _NoEquivalent:
        log.warning("Python cannot read a tool's pattern, so it is not checked: %s", pattern)
        return ""
    translated.original = pattern
    return pattern if problem else translated


def _problem(pattern: str) -> str | None:
    try:
        re.compile(pattern)
    except re.error as error:
        return error.msg
    return None


def _token(found: re.Match[str]) -> str:
    token = found[0]
    if token == "[^]":
        return r"[\s\S]"
    if token == "[]":
        return "(?!)"
    if token.startswith("["):
        return f"[{_IN_CLASS.sub(_member, token[1:-1])}]"
    if token.startswith("("):
        return f"(?P<{token[3:].replace('$', '_')}"
    if token.startswith(r"\k<"):
        return f"(?P={token[3:-1].replace('$', '_')})"
    return f"[{_escape(token)}]" if token[1:3] in ("p{", "P{") else _escape(token)


def _member(found: re.Match[str]) -> str:
    token = found[0]
    if len(token) == 1:
        return re.escape(token)
    if token == r"\-" or "-" not in (token[0], token[-1]):
        return _escape(token)
    return _escape(token.strip("-")) + r"\-"


def _escape(token: str) -> str:
    if token[1:3] in ("p{", "P{"):
        return _ranges(token[3:-1], is_negated=token[1] == "P")
    if token[1:3] == "u{":
        return rf"\U{token[3:-1]:0>8}"
    if token[1] == "c" and len(token) == 3:
        return rf"\x{ord(token[2]) % 32:02x}"
    return token


def _ranges(name: str, *, is_negated: bool) -> str:
    """The characters of a general category, as the inside of a class."""
    name = name.removeprefix("General_Category=").removeprefix("gc=")
    category = _LONG_NAMES.get(name, name)
    if not any(each.startswith(category) for each, _, _ in _categories()):
        raise _NoEquivalent
    return "".join(
        rf"\U{first:08x}-\U{last:08x}"
        for each, first, last in _categories()
        if each.startswith(category) != is_negated
    )


@cache
def _categories() -> list[tuple[str, int, int]]:
    """Each run of code points that share a category, with its first and its last."""
    runs, first = [], 0
    for category, run in groupby(map(unicodedata.category, map(chr, range(sys.maxunicode + 1)))):
        length = sum(1 for _ in run)
        runs.append((category, first, first + length - 1))
        first += length
    return runs
