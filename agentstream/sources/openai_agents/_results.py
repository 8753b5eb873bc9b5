"""How a call ended. The SDK reports a denial or a tool's exception as an ordinary output."""

import re
from typing import Any

from ... import events
from ...events import Event
from .._shared.crashes import CRASHED, is_crash, is_mcp_crash
from .._shared.fields import mapping, string

_DENIAL = "Tool execution was not approved."
_FAILURE = "An error occurred while running the tool."
_QUOTED_FAILURE = f"{_FAILURE} Please try again. "
"""Older releases go on with the exception's text."""


def result_of(id: str, name: str, output: Any, *, is_flagged: bool) -> Event:
    """`is_flagged` if an MCP server or a hosted tool said that the call failed."""
    text = string(output)
    may_quote = is_flagged or text.startswith(_QUOTED_FAILURE) or is_mcp_crash(name, output)
    if may_quote and is_crash(output):
        return events.tool_result(id, CRASHED, is_error=True)
    if is_flagged:
        return events.tool_result(id, _text_in(output) or output, is_error=True)
    timed_out = re.fullmatch(rf"Tool '{re.escape(name)}' timed out after \S+ seconds\.", text)
    is_error = text == _FAILURE or bool(timed_out)
    return events.tool_result(id, output, is_error=is_error or None, denied=text == _DENIAL or None)


def _text_in(output: Any) -> str:
    blocks = output if isinstance(output, list) else [output]
    return "\n".join(filter(None, (string(mapping(block).get("text")) for block in blocks)))
