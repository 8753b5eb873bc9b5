"""The value that the client shows for JSON that has not all arrived."""

import re
from typing import Any

from .strict_json import forbidden_key, parse_json

# A state is named after what was read last; its first character is the bracket that is open.
_AFTER_VALUE = {"start": "end", "[": "[value", "[,": "[value", "{key:": "{value"}
_MOVES = {
    ("{", '"'): '{"',
    ("{,", '"'): '{"',
    ('{"', '"'): "{key",
    ("{key", ":"): "{key:",
    ("{value", ","): "{,",
    ("[value", ","): "[,",
}
_CLOSES = {("{", "}"), ("{value", "}"), ("[", "]"), ("[value", "]")}
_CLOSERS = {"[": "]", "{": "}"}

_STRING = re.compile(r'"(?:[^"\\]++|\\[^u]|\\u(?:[^0-9a-fA-F]*+.){4})*+', re.DOTALL)
_STRING_5 = re.compile(r'"(?:[^"\\]++|\\.)*+', re.DOTALL)
_NUMBER = re.compile(r"(?=[-0-9])(?P<digits>[-0-9eE.]*[0-9])?[-eE.]*")
_WORD = re.compile("true|tru|tr|t|false|fals|fal|fa|f|null|nul|nu|n")
_WORDS = {"t": "true", "f": "false", "n": "null"}


def parse_partial(text: str, major: int) -> Any:
    """Raises `ValueError` where the client shows no value."""
    try:
        return _parse(text)
    except ValueError:
        return _parse(_complete(text, major))


def _parse(text: str) -> Any:
    try:
        value = parse_json(text)
    except RecursionError:
        raise ValueError("it nests deeper than Python can read") from None
    if forbidden_key(value):
        raise ValueError("it has a key that the client refuses")
    return value


def _complete(text: str, major: int) -> str:
    """Keep the text up to its last value, finish that value, and close what is open.

    Like the client, this steps over what does not belong, and leaves it to the parser to object.
    """
    states = ["start"]
    at, kept, ending, scalar_end = 0, 0, "", -1
    while at < len(text):
        state, character, start = states[-1], text[at], at
        at += 1
        if (state, character) in _CLOSES:
            states.pop()
            kept = at
            continue
        if (state == "[value" and character != "," and start != scalar_end) or (
            state == "[" and major < 7
        ):
            kept = at
        if state not in _AFTER_VALUE:
            states[-1] = _MOVES.get((state, character), state)
        elif character in _CLOSERS:
            states[-1:] = _AFTER_VALUE[state], character
            kept = at
        elif string := (_STRING_5 if major == 5 else _STRING).match(text, start):
            states[-1], kept = _AFTER_VALUE[state], string.end()
            if not text.startswith('"', kept):
                ending = '"'
                break
            at = kept = kept + 1
        elif number := _NUMBER.match(text, start):
            states[-1], kept = _AFTER_VALUE[state], max(kept, number.end("digits"))
            at = scalar_end = number.end()
        elif word := _WORD.match(text, start):
            states[-1] = _AFTER_VALUE[state]
            at = scalar_end = kept = word.end()
            ending = _WORDS[character].removeprefix(word[0]) if at == len(text) else ""
    return text[:kept] + ending + "".join(_CLOSERS.get(state[0], "") for state in reversed(states))
