"""Failures that their words alone do not tell apart, and their figures do."""

import re

# Rules match these as they match a body's types.
OVER_THE_ALLOWANCE = "<over the allowance>"
NO_ROOM_FOR_INPUT = "<no room for input>"
CALL_DEADLINE = "<call deadline>"

_ALLOWANCE = r"\blimit:? (\d{1,12}), (?:used:? \d{1,12}, )?requested:? ~?(\d{1,12})"
_WINDOW = r"context length is (?:only )?(\d{1,12})"
_OUTPUT = (
    r"tokens' is too large: (\d{1,12})|\b(\d{1,12}) (?:(?:in|for) the (?:completion|output)"
    r"|output tokens)"
)
_MOST_OF_THE_WINDOW = 0.9
_SLOW_CALL = r"\btool call \S{1,200}+ exceeded \d{1,12}ms\b"


def types_in_figures(text: str) -> set[str]:
    """`text` is in lower case."""
    if (tokens := re.search(_ALLOWANCE, text)) and int(tokens[2]) > int(tokens[1]):
        return {OVER_THE_ALLOWANCE}
    window, output = re.search(_WINDOW, text), re.search(_OUTPUT, text)
    if window and output and int(output[1] or output[2]) > _MOST_OF_THE_WINDOW * int(window[1]):
        return {NO_ROOM_FOR_INPUT}
    return {CALL_DEADLINE} if re.search(_SLOW_CALL, text) else set()
