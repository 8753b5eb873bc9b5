"""The value that the client shows for JSON that has not all arrived."""

import re
from typing import Any

from .strict_json import forbidden_key, parse_json

_TOKEN = re.compile(
    r"""
      (?P<string> " (?: [^"\\]++ | \\u[0-9a-fA-F]{4} | \\[^u] )*+ ) (?P<quote> " )?
    | (?P<number> -?\d++ (?: \.\d++ )? ) (?P<exponent> [eE][-+]?\d++ )?
    | (?P<word> true | false | null | (?: tr?u? | fa?l?s? | nu?l? ) \Z )
    | [][{}:,]
    """,
    re.VERBOSE | re.ASCII,
)
_WORDS = {"t": "true", "f": "false", "n": "null"}
_CLOSERS = {"[": "]", "{": "}"}
_CUT_ESCAPE = re.compile(r"\\u[0-9a-fA-F]{0,3}")
_CUT_FIRST_NUMBER = re.compile(r"\[\s*-")


def parse_partial(text: str, major: int) -> Any:
    """Raises `ValueError` where the client shows no value."""
    try:
        value = parse_json(text)
    except ValueError:
        value = parse_json(_complete(text, major))
    if forbidden_key(value):
        raise ValueError("it has a key that the client refuses")
    return value


def _complete(text: str, major: int) -> str:
    """Keep the text up to its last value, finish that value, and close what is open."""
    closers: list[str] = []
    kept, ending, at_key = 0, "", False
    for token in _TOKEN.finditer(text):
        lexeme = token[0]
        if lexeme in (",", ":"):
            at_key = lexeme == "," and closers[-1:] == ["}"]
            continue
        if lexeme in _CLOSERS:
            closers.append(_CLOSERS[lexeme])
            at_key = lexeme == "{"
            kept = token.end()
        elif lexeme in ("]", "}"):
            del closers[-1:]
            kept, at_key = token.end(), False
        elif not at_key:
            kept, ending = _end_of_value(token, in_object=closers[-1:] == ["}"])
        if not closers or (token["string"] and not token["quote"]):
            break
    # Two cuts that older majors cannot mend.
    if major == 5 and ending == '"' and _CUT_ESCAPE.fullmatch(text, kept):
        raise ValueError("it ends inside an escape")
    if major < 7 and kept and not ending and _CUT_FIRST_NUMBER.fullmatch(text, kept - 1):
        raise ValueError("it ends inside a number")
    return text[:kept] + ending + "".join(reversed(closers))


def _end_of_value(token: re.Match[str], *, in_object: bool) -> tuple[int, str]:
    if token["string"]:
        return token.end(), "" if token["quote"] else '"'
    if word := token["word"]:
        return token.end(), _WORDS[word[0]].removeprefix(word)
    # In an object the client overlooks an exponent with a plus until a later value follows.
    return token.end("number" if in_object and "+" in token[0] else 0), ""
