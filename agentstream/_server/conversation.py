"""What a run needs from whoever owns its conversation: the browser, or a history."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import anyio

from .. import events
from .._approvals.single_use import Approvals
from .._base.errors import RequestError
from .._base.limits import MOST_PARTS_CONTINUED
from .._translator import Outcome
from .._wire.messages import UNKNOWN_OUTCOME_TEXT, new_message_id
from .._wire.parts import UIMessage
from .._wire.repair import with_calls_failed
from .._wire.request import ChatRequest
from ..stores import Store, StoreError

_SECONDS_FOR_STORE = 2.0


@dataclass(frozen=True, slots=True)
class Requester:
    """Who asks for a turn."""

    chat_id: str
    owner: str | None
    context: Any
    chat_owner: str | None = None
    arrived: float = field(default_factory=time.monotonic)


@dataclass(frozen=True, slots=True)
class Plan:
    """How a turn begins."""

    request: ChatRequest
    """With the continued message as the page holds it."""
    for_agent: ChatRequest
    first_events: Sequence[events.Event] = ()
    starts_agent: bool = True
    spent: dict[str, Any] | None = None
    """For a turn that is taken over, its usage so far."""

    @classmethod
    def failing_calls(cls, request: ChatRequest, errors: Mapping[str, str]) -> "Plan":
        """These calls, by their ids on the wire, get an error before the agent starts."""
        if request.continued is None or not errors:
            return cls(request, request)
        failed = [call for call in request._calls if call.wire_id in errors]
        ids = {call.id for call in failed}
        for_agent = replace(
            request,
            messages=[*request.history, with_calls_failed(request.continued, errors)],
            decisions=[decision for decision in request.decisions if decision.call_id not in ids],
        )
        results = [events.tool_result(c.id, errors[c.wire_id], is_error=True) for c in failed]
        return cls(request, for_agent, results)


@dataclass(frozen=True, slots=True)
class Progress:
    """How far a turn has come."""

    message: UIMessage
    usage: dict[str, Any]
    logged_bytes: int
    """How much of the run's log this message stands for."""
    outcome: Outcome | None = None
    ending: bytes = b""
    """The frames that follow those bytes, once there is an outcome."""
    started: Sequence[str] = ()
    """The ids of the calls whose `@tool` has begun, and has no result yet."""
    is_stopping: bool = False
    has_new_result: bool = False


class Conversation(Protocol):
    is_stored: bool
    question_id: str
    answer_id: str
    size: int
    """About how many bytes its messages take."""

    async def plan(self) -> Plan:
        """It is called with the chat's lease held, and `claim` follows."""

    async def claim(self, run_id: str) -> bool:
        """Begin the turn. False if the chat has changed meanwhile."""

    async def save(self, progress: Progress) -> None:
        """Raises `StoreError`. Unless it `is_stored`, it is called only at the turn's end."""


class PostedConversation:
    """The browser owns it, and the server remembers only which approvals were used."""

    is_stored = False

    def __init__(self, request: ChatRequest, store: Store, size: int) -> None:
        self.size = size
        self.question_id = question_id(request.messages)
        self.answer_id = answer_id(request.continued)
        self._approvals = Approvals(store, request)

    @classmethod
    async def checked(cls, request: ChatRequest, store: Store, size: int) -> "PostedConversation":
        """Refuses a late answer before the lease is taken."""
        if request.continued and len(request.continued["parts"]) > MOST_PARTS_CONTINUED:
            line = f"The message is over the limit of {MOST_PARTS_CONTINUED} parts. Send a new one."
            raise RequestError(line, status_code=413)
        conversation = cls(request, store, size)
        await conversation._approvals.check()
        return conversation

    async def claim(self, run_id: str) -> bool:
        return True

    async def plan(self) -> Plan:
        request = await self._approvals.spend()
        in_doubt = (call for call in request._calls if call.approval_id in self._approvals.in_doubt)
        return Plan.failing_calls(request, {c.wire_id: UNKNOWN_OUTCOME_TEXT for c in in_doubt})

    async def save(self, progress: Progress) -> None:
        completed = progress.outcome in ("success", "paused")
        with anyio.move_on_after(_SECONDS_FOR_STORE), suppress(StoreError):
            await self._approvals.settle(progress.message, completed=completed)


def question_id(messages: Sequence[UIMessage]) -> str:
    return next((str(m.get("id")) for m in reversed(messages) if m["role"] == "user"), "")


def answer_id(continued: UIMessage | None) -> str:
    return str(continued["id"]) if continued else new_message_id()
