"""What a worker keeps between requests: paused runs, and the agent's session for each chat."""

import asyncio
import hashlib
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import NamedTuple

from ..._errors import AgentError
from ..._json import dumps
from ..._messages import text_of
from ..._parts import UIMessage
from ..._request import ChatRequest
from ..._tasks import on_asyncio
from ...events import Event
from .._shared.errors import expired
from .._shared.expiring import Expiring
from .live_run import LiveRun
from .transcript import Piece, prompt


@dataclass(frozen=True, slots=True)
class NewTurn:
    request: ChatRequest
    session_id: str | None
    """The agent's session that holds this chat up to the new message, if there is one."""
    remember: Callable[[str], None]
    """Call it with the id of the session that has taken the new message."""

    def prompt(self, *, resumed: bool) -> list[Piece]:
        messages = self.request.messages
        return prompt(messages[_user_turns(messages)[-1] :] if resumed else messages)


class _Session(NamedTuple):
    id: str
    history: str


class Sessions:
    """One agent's state in this process. Each source has a default one.

    A run waits `approval_timeout` seconds for an answer; past `max_paused`, the oldest is ended
    early. A chat's session id is kept for `session_ttl` seconds, for at most `max_chats` chats.
    """

    def __init__(
        self,
        *,
        approval_timeout: float = 600.0,
        max_paused: int = 32,
        session_ttl: float = 24 * 3600.0,
        max_chats: int = 10_000,
    ) -> None:
        for name, value in {
            "approval_timeout": approval_timeout,
            "max_paused": max_paused,
            "session_ttl": session_ttl,
            "max_chats": max_chats,
        }.items():
            if not (isinstance(value, int | float) and value > 0):
                raise ValueError(f"{name} must be a positive number, not {value!r}")
        self._approval_timeout = approval_timeout
        self._max_paused = max_paused
        self._working: set[LiveRun] = set()
        self._paused: dict[LiveRun, asyncio.TimerHandle] = {}
        self._sessions = Expiring[_Session](session_ttl, max_chats)

    async def aclose(self) -> None:
        """Refuse what waits and end every agent, as a server does when it shuts down."""
        await self._end([*self._working, *self._paused])

    async def _stream(
        self, request: ChatRequest, answer: Callable[[LiveRun, NewTurn], Awaitable[None]]
    ) -> AsyncGenerator[Event, None]:
        if not on_asyncio():
            raise RuntimeError("This source needs asyncio: its agent outlives the request.")
        run = self._resume(request) if request.decisions else self._start(request, answer)
        try:
            async with aclosing(run.read()) as events:
                async for event in events:
                    yield event
        finally:
            if run.paused:
                self._hold(run)
            else:
                await self._end([run])

    def _start(
        self, request: ChatRequest, answer: Callable[[LiveRun, NewTurn], Awaitable[None]]
    ) -> LiveRun:
        turns = _user_turns(request.messages)
        sent_again = request.continued is not None and request.trigger == "submit-message"
        if sent_again or not turns or not prompt([request.messages[turns[-1]]]):
            raise AgentError("There is nothing to answer. Send a message.", code="no_message")
        chat_id = request.chat_id
        earlier = [r for r in {*self._working, *self._paused} if chat_id and r.chat_id == chat_id]
        for run in earlier:
            self._stop(run)

        async def work(run: LiveRun) -> None:
            await self._end(earlier)  # Two agents must not write to one session.
            await answer(run, self._new_turn(request, turns))

        run = LiveRun(chat_id, work)
        self._working.add(run)
        run.task.add_done_callback(lambda _: self._working.discard(run))
        return run

    def _resume(self, request: ChatRequest) -> LiveRun:
        for run in self._paused:
            is_ours = run.chat_id == request.chat_id and not run.task.cancelled()
            if is_ours and run.is_answered_by(request.decisions):
                self._paused.pop(run).cancel()
                run.resume(request.decisions)
                return run
        raise expired()

    def _hold(self, run: LiveRun) -> None:
        timer = asyncio.get_running_loop().call_later(self._approval_timeout, self._stop, run)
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

    def _new_turn(self, request: ChatRequest, turns: list[int]) -> NewTurn:
        """A session cannot be rewound, so it serves only a history that extends what it saw."""
        messages, key = request.messages, _digest(request.chat_id)

        def remember(id: str) -> None:
            if request.chat_id:
                self._sessions.put(key, _Session(id, _fingerprint(messages[: turns[-1] + 1])))

        known = self._sessions.take(key)
        if known and len(turns) > 1 and known.history == _fingerprint(messages[: turns[-2] + 1]):
            return NewTurn(request, known.id, remember)
        return NewTurn(request, None, remember)


def _user_turns(messages: list[UIMessage]) -> list[int]:
    return [index for index, message in enumerate(messages) if message["role"] == "user"]


def _fingerprint(messages: list[UIMessage]) -> str:
    # An edit keeps its message's id, and a regenerated answer has a new one.
    return _digest([(m.get("id"), m["role"] == "user" and text_of(m)) for m in messages])


def _digest(value: object) -> str:
    return hashlib.sha256(dumps(value)).hexdigest()
