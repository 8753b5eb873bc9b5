"""One tool call, and the states that it goes through.

An agent may mention a call many times, under one id or several, and in more than one turn. The page
must get exactly one part for it. So each mention that matches no open call begins as a DRAFT, which
has no part. Once its name and input are known, the ledger either merges the draft into the call
that it repeats, or gives it a part. A runner may match an approval by a part of the input, so its
draft of an approved call's tool is held a little longer, for the runner to say whose call it is.

From there the agent's events move it: arguments make it STREAMING, a whole input RUNNING, a request
for approval GATED, and a result SETTLED or DENIED. When the turn ends, a call that is still open
and that the page is not asked to answer is ABANDONED. A continued message's calls are loaded in
the state that their parts show, which is how one becomes APPROVED.

`TRANSITIONS` lists every move, and `Ledger.move` makes no other.
"""

from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any

import orjson

from .._wire.arguments import unedited
from .._wire.browser import same_in_browser

UNKNOWN_TOOL = "unknown"


class State(IntEnum):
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

TRANSITIONS: dict[State, tuple[State, ...]] = {
    DRAFT: (STREAMING, RUNNING, GATED),
    STREAMING: (STREAMING, RUNNING, GATED),
    # The agent may stream new arguments, or ask about a call that it has announced.
    RUNNING: (STREAMING, RUNNING, GATED, SETTLED, DENIED, ABANDONED),
    # Back to RUNNING or on to APPROVED when the agent's side answers the card itself.
    GATED: (GATED, RUNNING, APPROVED, SETTLED, DENIED, ABANDONED),
    APPROVED: (RUNNING, GATED, SETTLED, DENIED, ABANDONED),
    ABANDONED: (RUNNING, GATED, SETTLED, DENIED, ABANDONED),
    # A later result replaces an earlier one. A denial is final.
    SETTLED: (SETTLED, DENIED, ABANDONED),
    DENIED: (DENIED,),
}


@dataclass(slots=True, eq=False)
class Call:
    id: str
    name: str
    state: State = DRAFT
    wire_id: str = ""
    step: int = -1
    """The step that holds its part."""
    _input: Any = None
    """As plain data, or as its JSON until someone needs that."""
    pieces: list[str] | None = None
    """Streamed arguments, not yet parsed."""
    pieces_size: int = 0
    asked_as: str | None = None
    """The name that its card was asked under, if the part began under another."""
    parent_id: str | None = None
    """For a sub-agent's card or browser call, the id on the wire of the call behind it."""
    editable: list[str] | None = None
    title: str | None = None
    dynamic: bool = False
    provider_executed: bool = False
    provider_metadata: dict[str, Any] | None = None
    flagged: bool = False
    """Its part says `providerExecuted: true` now."""
    approval_id: str | None = None
    wire_approval_id: str | None = None
    manifest: Any = None
    reason: str | None = None
    """Why the person denied it."""
    answer: dict[str, Any] | None = None
    """For a sub-agent's browser call that the page has answered, that answer as a result."""
    render: Any = None
    """A hint that is not sent yet."""
    earlier: "Call | None" = None
    """For a draft: the last call under the same id."""
    superseded: bool = False
    """It was loaded, and a new model call has begun since. Its id now means another call."""
    taken_up: bool = False
    """The agent has mentioned it, or its approval, in this turn. So it may have begun."""
    from_history: bool = False
    """It was settled before this request, so a second mention is a replay."""

    @property
    def input(self) -> Any:
        self._input = as_data(self._input)
        return self._input

    @input.setter
    def input(self, input: Any) -> None:
        self._input = input

    @property
    def own_id(self) -> str:
        """As its agent gave it. See `scoped`."""
        return self.id.rpartition("\0")[2] if self.parent_id else self.id

    @property
    def own_metadata(self) -> dict[str, Any]:
        """What its part says beside the provider's metadata, for the page and the next turn."""
        ours = {"name": self.asked_as, "parent": self.parent_id, "editable": self.editable}
        return {key: value for key, value in ours.items() if value is not None}

    @property
    def card_name(self) -> str:
        return self.asked_as or self.name

    @property
    def shown_input(self) -> Any:
        return {} if self.input is None else self.input


def as_data(value: Any) -> Any:
    """Plain data holds no bytes, so those are JSON that a shortcut has not decoded."""
    return orjson.loads(value) if type(value) is bytes else value


def scoped(parent_id: str, id: str) -> str:
    """The ledger's key for a sub-agent's call whose id another agent has in use."""
    return f"{parent_id}\0{id}"


def same_input(one: Call, other: Call) -> bool:
    return same_in_browser(one.shown_input, other.shown_input)


def repeats_input(earlier: Call, draft: Call) -> bool:
    """An agent that starts again states the input as it was before any edit."""
    editable = earlier.editable if earlier.state is SETTLED else None
    return same_in_browser(*(unedited(c.shown_input, editable) for c in (earlier, draft)))


def same_tool(one: Call, other: Call) -> bool:
    """A runner may name one tool `mcp.files.read`, `mcp__files__read` and `read`."""
    if one.asked_as == other.name:
        return True
    short, long = sorted((one.name, other.name), key=len)
    return long == short or long.endswith((f".{short}", f"__{short}"))
