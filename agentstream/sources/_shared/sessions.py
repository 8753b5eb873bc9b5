"""What a worker keeps between requests: paused runs, and the agent's session for each chat."""

import asyncio
import hashlib
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import NamedTuple

from ..._approvals.errors import not_this_agents
from ..._approvals.matching import read_answers
from ..._base.expiring import Expiring
from ..._base.json import dumps
from ..._base.limits import check_positive
from ..._base.tasks import on_asyncio
from ..._wire.answers import Decision
from ..._wire.messages import text_of
from ..._wire.parts import UIMessage
from ..._wire.request import ChatRequest, context_of
from ...events import Event
from .edits import check_edits
from .errors import invalid_request
from .live_run import LiveRun
from .pauses import begin_turn
from .prompts import Piece, prompt

_GO_ON: UIMessage = {
    "id": "",
    "role": "user",
    "parts": [{"type": "text", "text": "Go on with your answer to my last message."}],
}


@dataclass(frozen=True, slots=True)
class NewTurn:
    messages: list[UIMessage]
    """The last is the user's message to answer."""
    session_id: str | None
    """The agent's session that holds this chat up to the new message, if there is one."""
    keep_system: bool
    remember: Callable[[str], None]
    """Call it with the id of the session that has taken the new message."""

    def prompt(self, *, resumed: bool) -> list[Piece]:
        unseen = self.messages[-1:] if resumed else self.messages
        return prompt(unseen, keep_system=self.keep_system)


_Answer = Callable[[LiveRun, NewTurn], Awaitable[None]]


class _Session(NamedTuple):
    id: str
    agent: str
    history: str


class _Place(NamedTuple):
    """Whose run or session it is. Two agents may each number their sessions from one."""

    chat: str | None
    agent: str


class Sessions:
    """One agent's state in this process. Each source has a default one.

    A run waits `approval_ttl` seconds for an answer; past `max_paused`, the oldest is ended
    early. A chat's session id is kept for `session_ttl` seconds, for at most `max_chats` chats.
    """

    def __init__(
        self,
        *,
        approval_ttl: float = 600.0,
        max_paused: int = 32,
        session_ttl: float = 24 * 3600.0,
        max_chats: int = 10_000,
    ) -> None:
        check_positive(
            approval_ttl=approval_ttl,
            max_paused=max_paused,
            session_ttl=session_ttl,
            max_chats=max_chats,
        )
        self._approval_ttl = approval_ttl
        self._max_paused = max_paused
        self._working: set[LiveRun] = set()
        self._paused: dict[LiveRun, asyncio.TimerHandle] = {}
        self._sessions = Expiring[_Session](session_ttl, max_chats)

    async def aclose(self) -> None:
        """Refuse what waits and end every agent, as a server does when it shuts down."""
        await self._end([*self._working, *self._paused])

    async def _stream(
        self, request: ChatRequest, agent: object, answer: _Answer, keep_system: bool
    ) -> AsyncGenerator[Event, None]:
        if not on_asyncio():
            raise RuntimeError("This source needs asyncio: its agent outlives the request.")
        await begin_turn(request)
        context = context_of(request)
        chat = context.home.key if context.home else request.chat_id
        place = _Place(chat, _digest(agent))
        if context.home:
            context.home.note("sessions", context.home.key, self, Sessions._forget)
        if decisions := [*request.decisions, *context.unconfirmed]:
            run = self._resume(request, place, decisions)
        else:
            run = self._start(request, place, answer, keep_system)
        try:
            async with aclosing(run.read()) as events:
                async for event in events:
                    yield event
        finally:
            if run.paused:
                self._hold(run)
            else:
                await self._end([run])

    async def _forget(self, chat: str) -> None:
        self._sessions.take(_digest(chat))
        await self._end(self._runs_of(chat))

    def _runs_of(self, chat: str | None) -> list[LiveRun]:
        return [run for run in {*self._working, *self._paused} if chat and run.chat == chat]

    def _start(
        self, request: ChatRequest, place: _Place, answer: _Answer, keep_system: bool
    ) -> LiveRun:
        messages, earlier = _to_answer(request), self._runs_of(place.chat)
        for run in earlier:
            self._stop(run)

        async def work(run: LiveRun) -> None:
            await self._end(earlier)  # Two agents must not write to one session.
            await answer(run, self._new_turn(request, place, messages, keep_system))

        run = LiveRun(*place, work)
        self._working.add(run)
        run.task.add_done_callback(lambda _: self._working.discard(run))
        return run

    def _resume(self, request: ChatRequest, place: _Place, decisions: list[Decision]) -> LiveRun:
        for decision in decisions:
            check_edits(decision)
        for run in self._paused:
            is_ours = (run.chat, run.agent) == place and not run.task.cancelled()
            if is_ours and run.is_answered_by(decisions):
                self._paused.pop(run).cancel()
                run.resume(decisions)
                return run
        raise not_this_agents(
            context_of(request), "Or its process has ended, or is on another worker."
        )

    def _hold(self, run: LiveRun) -> None:
        timer = asyncio.get_running_loop().call_later(self._approval_ttl, self._stop, run)
        self._paused[run] = timer
        if len(self._paused) > self._max_paused:
            self._stop(next(iter(self._paused)))

    def _stop(self, run: LiveRun) -> None:
        if timer := self._paused.pop(run, None):
            timer.cancel()
        run.stop()

    async def _end(self, runs: list[LiveRun]) -> None:
        for run in runs:
            self._stop(run)
        if working := [run.task for run in runs if not run.task.done()]:
            await asyncio.wait(working)

    def _new_turn(
        self, request: ChatRequest, place: _Place, messages: list[UIMessage], keep_system: bool
    ) -> NewTurn:
        """A session cannot be rewound, so it serves only a history that extends what it saw."""
        key = _digest(place.chat)

        def remember(id: str) -> None:
            if place.chat:
                self._sessions.put(
                    key, _Session(id, place.agent, _fingerprint(_asked(request.messages)))
                )

        known = self._sessions.take(key)
        if (
            known
            and known.agent == place.agent
            and known.history == _fingerprint(_asked(messages[:-1]))
        ):
            return NewTurn(messages, known.id, keep_system, remember)
        return NewTurn(messages, None, keep_system, remember)


def answer_in(
    sessions: Sessions, request: ChatRequest, agent: object, answer: _Answer, keep_system: bool
) -> AsyncGenerator[Event, None]:
    """Answer a new message, or resume the run that waits. `agent` is JSON data that names it."""
    return sessions._stream(request, agent, answer, keep_system)


def _to_answer(request: ChatRequest) -> list[UIMessage]:
    """These agents act only on a user's message, so a retry of an answer is given one."""
    asked = _asked(request.messages)
    is_retry = request.continued is not None and request.trigger == "submit-message"
    if not prompt(asked[-1:]) or (is_retry and read_answers(request)):
        raise invalid_request("There is nothing to answer. Send a message.")
    return [*request.messages, _GO_ON] if is_retry else asked


def _asked(messages: list[UIMessage]) -> list[UIMessage]:
    """Up to and with the last message of the user's."""
    ends = [end for end, message in enumerate(messages, 1) if message["role"] == "user"]
    return messages[: max(ends, default=0)]


def _fingerprint(messages: list[UIMessage]) -> str:
    # An edit keeps its message's id, and a regenerated answer has a new one.
    return _digest([(m.get("id"), m["role"] == "user" and text_of(m)) for m in messages])


def _digest(value: object) -> str:
    return hashlib.sha256(dumps(value)).hexdigest()
