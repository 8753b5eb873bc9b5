"""What ADK, Strands and Agent Framework each say in their own way."""

import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from ... import events
from ..._approvals.errors import approval_expired
from ..._base.log import log
from ..._classifier.codes import is_slug
from ...events import Event
from .._shared.crashes import CRASHED
from .._shared.errors import as_event
from .._shared.fields import Json, integer, mapping, mappings, string

ADK_CONFIRMATION = "adk_request_confirmation"
CONFIRMATIONS = (ADK_CONFIRMATION, "confirm_changes")
"""Extra calls that ask about a real one."""
CUSTOM_INTERRUPT = "on_interrupt"

_ECHOES = ("function_approval_request", "PredictState")
_NO_SUCH_PAUSE = re.compile(
    r"UNKNOWN_INTERRUPT(_ID)?|INTERRUPT_(EXPIRED|RESUME_ERROR)|APPROVAL_RESUME_NOT_FOUND"
)
_STOCK_QUESTION = re.compile(
    r"Approve (call to|running) \S+\?|Please approve or reject the tool call \S+ by responding .*"
)
# The protocol has no flag for a result that is no output. Only the wording tells.
_PLACEHOLDER = "This tool call requires confirmation, please approve or reject."
_DENIAL = re.compile(
    r"This tool call is rejected\.|User denied approval for '.+'\."
    r"|Error: Tool call invocation was rejected by user\."
)
_CRASH = re.compile(
    "|".join(
        [
            r"Error: ([A-Z][A-Z0-9]*[a-z]\w*|\w*error) - .*",  # Strands, with an exception's class
            r"Tool execution failed: .*",  # Strands' MCP client
            r"Error: (Function|Argument parsing) failed\.( Exception: .*)?",  # Agent Framework
            r"Error: Tool call invocation failed\.",
            r"Error: Tool execution was aborted (by middleware )?before a result was produced\..*",
            r"Error: .*\n Please fix your mistakes\.",  # LangGraph's ToolNode
            r"Error executing tool '.+' with kwargs .*\n Please fix the error and try again\.",
            r"An error occurred while running the tool\. Please try again\. Error: .*",  # OpenAI's
            r"Failed to fetch \S+: .*\n\nFix the errors and try again\.",  # Pydantic AI's web_fetch
        ]
    ),
    re.DOTALL,
)
# An MCP server, and LangChain's retries, name the tool that they were running.
_CRASH_OF_TOOL = re.compile(
    r"Error (?:executing|calling) tool '?([^\s':]+)'?: "
    r"|Tool '([^']+)' failed after \d+ attempts? with "
)


class Named(NamedTuple):
    """A call, as an interrupt or another call names it."""

    id: str
    name: str
    input: Any


class RunFailed(Exception):
    """The classifier reads its text. As with any exception, that text is not shown."""


def confirmed_call(name: str, input: Any) -> Named | None:
    """The real call, if this one only asks about it."""
    given = mapping(input)
    if name == ADK_CONFIRMATION:
        return _named(given.get("originalFunctionCall"), "id", "name", "args")
    if name in CONFIRMATIONS and "function_call_id" in given:
        return _named(given, "function_call_id", "function_name", "function_arguments")
    return None


def interrupted_call(interrupt: Json) -> Named | None:
    """The call that the framework will run, if the interrupt spells it out."""
    metadata = mapping(interrupt.get("metadata"))
    adk = mapping(metadata.get("adk")).get("originalFunctionCall")
    agent_framework = mapping(metadata.get("agent_framework")).get("function_call")
    strands = {**metadata, "id": interrupt.get("toolCallId")}
    spellings = (
        _named(adk, "id", "name", "args"),
        _named(agent_framework, "call_id", "name", "arguments"),
        _named(strands, "id", "tool_name", "tool_input"),
    )
    return next((call for call in spellings if call.id and call.name), None)


def question(interrupt: Json) -> str:
    """What it asks, if that says more than the card does."""
    text = string(interrupt.get("message"))
    return "" if _STOCK_QUESTION.fullmatch(text) else text


def verdict(
    output: Any, tool: str
) -> tuple[Literal["succeeded", "failed", "denied", "waiting"], Any]:
    """How a call ended, with its output or error text."""
    is_error = isinstance(output, dict) and output.keys() == {"error"} and bool(output["error"])
    text = string(output["error"] if is_error else output)
    if text == _PLACEHOLDER:
        return "waiting", None
    if _DENIAL.fullmatch(text):
        return "denied", None
    for said in (text, *(string(block.get("text")) for block in mappings(output))):
        if _is_crash(said, tool):
            log.error("A tool crashed: %s", said)
            return "failed", CRASHED
    return ("failed", text) if text and is_error else ("succeeded", output)


def custom(name: str, value: Any) -> Iterator[Event]:
    counts = [integer(mapping(value).get(f"{n}_token_count")) for n in ("input", "output", "total")]
    if name == "usage" and any(counts):  # Agent Framework's totals so far.
        yield events.usage(input=counts[0], output=counts[1], total=counts[2])
    elif name and name not in _ECHOES:
        yield events.data(name, value)


def failure(event: Json) -> Event:
    message, code = string(event.get("message")), string(event.get("code"))
    if _NO_SUCH_PAUSE.fullmatch(code):
        return as_event(approval_expired())
    if code and not is_slug(code):  # A framework's own code comes with the text of an exception.
        return {"type": "error", "message": RunFailed(f"{code}: {message}")}
    return events.error(message, code=code or None)


def _is_crash(text: str, tool: str) -> bool:
    if named := _CRASH_OF_TOOL.match(text):
        return not tool or tool.endswith(named[1] or named[2])  # A client may add a prefix.
    return bool(_CRASH.fullmatch(text))


def _named(holder: Any, id: str, name: str, input: str) -> Named:
    given = mapping(holder)
    return Named(string(given.get(id)), string(given.get(name)), given.get(input) or {})
