"""One tool call, and the rules for reading and comparing its name and input."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from .._browser import same_in_browser
from .reading import Fields

UNKNOWN_TOOL = "unknown"


class State(Enum):
    DRAFT = auto()
    """Mentioned, but not shown: it may turn out to repeat a call that has a part already."""
    STREAMING = auto()
    RUNNING = auto()
    GATED = auto()
    """Its card waits for a person."""
    APPROVED = auto()
    """The agent may or may not report its result."""
    ABANDONED = auto()
    """Closed as an error for want of a result, which may still come."""
    SETTLED = auto()
    DENIED = auto()


# Python 3.11 is slow to look a member up on its class.
DRAFT, STREAMING, RUNNING, GATED, APPROVED, ABANDONED, SETTLED, DENIED = State

OPEN = (STREAMING, RUNNING, GATED)
"""The turn cannot end, nor a step begin, without dealing with these."""
DORMANT = (APPROVED, ABANDONED)
"""These need nothing, but the agent may take them up again."""


@dataclass(slots=True, eq=False)
class Call:
    id: str
    name: str
    state: State = DRAFT
    wire_id: str = ""
    step: int = -1
    """The step that holds its part."""
    input: Any = None
    pieces: list[str] | None = None
    """Streamed arguments, not yet parsed."""
    pieces_size: int = 0
    title: str | None = None
    dynamic: bool = False
    provider_executed: bool = False
    provider_metadata: dict[str, Any] | None = None
    flagged: bool = False
    """Its part says `providerExecuted: true` now."""
    approval_id: str | None = None
    wire_approval_id: str | None = None
    manifest: Any = None
    render: Any = None
    """A hint that is not sent yet."""
    earlier: "Call | None" = None
    """For a draft: the last call under the same id."""
    from_history: bool = False
    """It was settled before this request, so a second mention is a replay."""

    @property
    def shown_input(self) -> Any:
        return {} if self.input is None else self.input


def is_placeholder(input: Any) -> bool:
    """Runners announce a call with `{}` before they know its arguments."""
    return input is None or input == {}


def input_of(fields: Fields) -> Any:
    """`rawInput` or `input`, whichever says something, out of its MCP envelope."""
    input = fields.get("rawInput")
    if input is None or input == {}:
        input = fields.get("input", input)
    return unwrap(input)


def unwrap(input: Any) -> Any:
    if type(input) is dict and len(input) == 3 and input.keys() == {"server", "tool", "arguments"}:
        named = isinstance(input["server"], str) and isinstance(input["tool"], str)
        if named and isinstance(input["arguments"], dict | None):
            return input["arguments"]
    return input


def same_input(one: Call, other: Call) -> bool:
    return same_in_browser(one.shown_input, other.shown_input)


def same_tool(one: Call, other: Call) -> bool:
    """A runner may name one tool `mcp.files.read`, `mcp__files__read` and `read`."""
    short, long = sorted((one.name, other.name), key=len)
    return long == short or long.endswith((f".{short}", f"__{short}"))
