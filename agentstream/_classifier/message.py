"""Finds the sentence for people in an error's text or body."""

import re
from collections.abc import Mapping

from .evidence import text_of

_MAX_DEPTH = 6
_KEYS = ("message", "error", "detail", "msg", "errors")
_BODY_START = r"""(?:\[\s*+)?\{(?:\s|\\++n)*+\\*+["'][^"'\n]{1,80}+["']\s*+:"""
_WORDS_AFTER_BODY = r"\} [a-z]"
_STATUS = r"\b[45]\d\d\b"
# The closing quote is not needed, because bodies arrive cut short.
_STRING = r"""(?:"((?:\\.|[^"\\])*+)|'((?:\\.|[^'\\])*+))"""


def own_message(value: object, limit: int) -> str:
    """A text as it is, or a body's message; nothing for any other value."""
    for _ in range(_MAX_DEPTH):
        if isinstance(value, Mapping):
            value = next(filter(None, map(value.get, _KEYS)), None)
            value = value[0] if isinstance(value, list) else value
        elif isinstance(value, str | bytes):
            text = text_of(value, limit).strip()
            if (value := _without_body(text)) == text:
                return text
    return ""


def _without_body(text: str) -> str:
    """`text`, with the JSON or Python repr that begins on its first line reduced to a message."""
    start = re.search(_BODY_START, text)
    if start is None or "\n" in (lead := text[: start.start()]):
        return text
    body = text[start.start() :]
    if re.match(r"[\[{\s]*+\\", body):  # The body is itself inside a JSON string.
        return lead + _unescaped(body)
    message = _message_in(body)
    if not message and re.search(_WORDS_AFTER_BODY, body):
        return text
    if re.search(_STATUS, lead) or lead in ("", '"', "b'"):
        return message
    return lead + message if message else text


def _message_in(body: str) -> str:
    for key in _KEYS:
        if field := re.search(rf"""(?i)["'](?:error_?)?{key}["']\s*+:[\s\[]*+{_STRING}""", body):
            return _unescaped(field[1] or field[2] or "")
    return ""


def _unescaped(text: str) -> str:
    """JSON's escapes and Python's, neither of whose parsers reads the other or a cut string."""

    def character(escape: re.Match[str]) -> str:
        if digits := escape[1] or escape[2]:
            return chr(int(digits, 16))
        return {"n": "\n", "r": "\r", "t": "\t"}.get(escape[3], escape[3])

    return re.sub(r"\\(?:u([0-9a-fA-F]{4})|x([0-9a-f]{2})|(.))", character, text)
