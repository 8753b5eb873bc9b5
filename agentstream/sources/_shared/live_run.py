"""One turn of an agent that blocks in a callback while a person decides.

The agent works in a task of its own, so it outlives the request that showed its cards.
"""

import asyncio
import secrets
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import anyio

from ... import events
from ..._approvals.matching import is_about
from ..._approvals.record import new_approval_id
from ..._base.log import log
from ..._base.tasks import Job, is_failure
from ..._wire.answers import Decision
from ..._wire.messages import QUESTION_TOOL
from ...events import ApprovalRequest, Event

# No protocol says that a batch of permission requests is whole, so a pause waits for silence.
QUIET_SECONDS = 0.1
LONGEST_WAIT_SECONDS = 2.0
GRACE_SECONDS = 2.0
_EVENTS_BUFFERED = 256
_SLICES = 4

QUESTION_PREFIX = f"{QUESTION_TOOL}-live-"

Work = Callable[["LiveRun"], Awaitable[None]]


class Permission(NamedTuple):
    approved: bool
    reason: str | None


@dataclass(slots=True)
class _Question:
    card: Callable[[], ApprovalRequest]
    """The call as it stands now: an agent may describe it after asking."""
    answer: asyncio.Future[Permission | None]
    id: str = field(default_factory=new_approval_id)


@dataclass(slots=True)
class _BrowserCall:
    show: Callable[[], Iterable[Event]]
    answer: asyncio.Future[Any]


class LiveRun:
    def __init__(self, chat: str | None, agent: str, question_id: str, work: Work) -> None:
        self.chat, self.agent, self.question_id = chat, agent, question_id
        self.mid_message = False
        """The model is still writing, so silence does not mean that its calls are all in."""
        self.place: Callable[[ApprovalRequest], Iterable[Event]] = lambda card: [card]
        """Puts a sub-agent's card under its call."""
        self._events: deque[Event] = deque()
        self._error: BaseException | None = None
        self._questions: dict[str, _Question] = {}
        self._shown: dict[str, ApprovalRequest] = {}
        self._browser_calls: dict[str, _BrowserCall] = {}
        self._shown_calls: set[str] = set()
        self._news, self._room, self._stop = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._interrupt: Callable[[], Awaitable[object]] | None = None
        self._job = Job()
        self.task = asyncio.create_task(self._job.run(partial(self._work, work), self._wind_down))
        self.task.add_done_callback(lambda _: self._news.set())

    # The agent's side.

    def emit(self, items: Iterable[Event]) -> None:
        if not self.stopped:
            self._events.extend(items)
            self._news.set()

    async def wait_for_room(self) -> None:
        while len(self._events) >= _EVENTS_BUFFERED:
            self._room.clear()
            await self._room.wait()

    async def ask(self, card: Callable[[], ApprovalRequest]) -> Permission | None:
        """None if the run was stopped first. Cancelling this withdraws the question."""
        if self.stopped:
            return None
        question = _Question(card, asyncio.get_running_loop().create_future())
        self._questions[question.id] = question
        self._news.set()
        try:
            return await question.answer
        finally:
            del self._questions[question.id]

    async def ask_page(self, input: Any, place: Callable[[Event], Iterable[Event]]) -> Any:
        """As `ask`, for a question that needs more than yes or no. None if it got no answer."""
        if self.stopped:
            return None
        id = QUESTION_PREFIX + secrets.token_hex(12)
        show = partial(place, events.browser_call(id, QUESTION_TOOL, input))
        call = _BrowserCall(show, asyncio.get_running_loop().create_future())
        self._browser_calls[id] = call
        self._news.set()
        try:
            return await call.answer
        finally:
            del self._browser_calls[id]

    @contextmanager
    def answering(self, interrupt: Callable[[], Awaitable[object]]) -> Iterator[None]:
        """Inside it, `stop` asks the agent before it cancels."""
        self._interrupt = interrupt
        try:
            yield
        finally:
            self._interrupt = None
            self.protect()

    def protect(self) -> None:
        """The work is cleaning up, so `stop` must let it finish."""
        self._job.protect()

    # The request's side.

    @property
    def stopped(self) -> bool:
        return self._stop.is_set()

    @property
    def paused(self) -> bool:
        return bool(self._shown or self._shown_calls) and not self.stopped

    async def read(self) -> AsyncGenerator[Event, None]:
        """Events until the run ends or pauses.

        The cards come last, so that they follow their calls and none is answered mid-stream.
        """
        clock, deadline = asyncio.get_running_loop().time, None
        while True:
            self._news.clear()
            if deadline is None or not self._waiting():
                deadline = clock() + LONGEST_WAIT_SECONDS if self._waiting() else None
            for _ in range(len(self._events)):
                if self._events:
                    yield self._events.popleft()
            self._room.set()
            if self.stopped or self.task.cancelled():
                yield events.done("cancelled")
                return
            if self.task.done() and not self._events:
                if self._error is not None:
                    raise self._error
                return
            if deadline is None:
                await self._news.wait()
            elif await self._has_settled(deadline - clock()) and self._waiting():
                break
        cards = {id: q.card() for id, q in self._questions.items() if not q.answer.done()}
        calls = {id: call for id, call in self._browser_calls.items() if not call.answer.done()}
        for id, card in cards.items():
            for event in self.place({**card, "approvalId": id}):
                yield event
        for call in calls.values():
            for event in call.show():
                yield event
        self._shown, self._shown_calls = cards, set(calls)

    def is_answered_by(self, decisions: list[Decision], outputs: Mapping[str, Any]) -> bool:
        if not decisions:
            return not self._shown_calls.isdisjoint(outputs)
        return all(_is_for(self._shown.get(each.approval_id), each) for each in decisions)

    def resume(self, decisions: list[Decision], outputs: Mapping[str, Any]) -> None:
        shown, self._shown, self._shown_calls = self._shown, {}, set()
        for id, call in self._browser_calls.items():
            if id in outputs and not call.answer.done():
                call.answer.set_result(outputs[id])
        by_id = {decision.approval_id: decision for decision in decisions}
        for question in self._questions.values():
            decision = by_id.get(question.id)
            if decision is None or question.answer.done():
                continue
            if decision.approved and _substance(question.card()) != _substance(shown[question.id]):
                continue  # The call has changed since the person saw it, so it is shown again.
            question.answer.set_result(Permission(decision.approved, decision.reason))

    def stop(self) -> None:
        """Refuse what waits and end the agent. `task` is done once it has cleaned up."""
        self._events.clear()
        for question in self._waiting():
            question.answer.set_result(None)
        for event in (self._stop, self._room, self._news):
            event.set()

    def _waiting(self) -> list[_Question | _BrowserCall]:
        asked: list[_Question | _BrowserCall] = [
            *self._questions.values(),
            *self._browser_calls.values(),
        ]
        return [each for each in asked if not each.answer.done()]

    async def _has_settled(self, seconds_left: float) -> bool:
        if seconds_left <= 0:
            return True
        silence = seconds_left if self.mid_message else QUIET_SECONDS
        # In slices, so that one stall of the event loop does not pass for the agent's silence.
        for _ in range(_SLICES):
            with anyio.move_on_after(silence / _SLICES):
                await self._news.wait()
                return False
        return not self._news.is_set()

    async def _work(self, work: Work) -> None:
        try:
            await work(self)
        except BaseException as error:
            if not is_failure(error):
                raise
            if self.stopped:
                log.debug("A stopped agent raised.", exc_info=error)
            self._error = error

    async def _wind_down(self) -> None:
        await self._stop.wait()
        if self._interrupt is not None:
            with anyio.move_on_after(GRACE_SECONDS):
                with suppress(Exception):  # It may be dead already.
                    await self._interrupt()
                await anyio.sleep_forever()


def _substance(card: ApprovalRequest) -> list[Any]:
    return [card.get(field) for field in ("input", "title", "manifest")]


def _is_for(card: ApprovalRequest | None, decision: Decision) -> bool:
    if card is None or card["toolCallId"] != decision.call_id:
        return False
    return is_about(decision, card["toolName"], card.get("input"))
