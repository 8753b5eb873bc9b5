"""What a worker keeps between requests: paused runs, and the agent's session for each chat."""

import asyncio
import hashlib
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

from ..._approvals.errors import not_this_agents
from ..._approvals.matching import read_answers
from ..._base.expiring import Expiring
from ..._base.json import dumps
from ..._base.limits import check_positive
from ..._base.tasks import on_asyncio
from ..._wire.messages import ShownCall, text_of
from ..._wire.parts import UIMessage
from ..._wire.request import ChatRequest, calls_of, context_of, original_of, question_id
from ...events import Event
from .edits import check_edits
from .errors import invalid_request
from .live_run import QUESTION_PREFIX, LiveRun
from .pauses import begin_turn
from .prompts import Piece, has_other_history, prompt

_GO_ON = "Go on with your answer to my last message."
_NOT_WAITING = (
    "Or its process has ended, or is on another worker. "
    "An agent without a `name` is known by its instructions, tools and settings."
)


class _Remember(Protocol):
    def __call__(self, id: str, cost: float = 0.0) -> None: ...


@dataclass(frozen=True, slots=True)
class NewTurn:
    messages: list[UIMessage]
    """The last is the user's message to answer."""
    session_id: str | None
    """The agent's session that holds this chat up to the new message, if there is one."""
    keep_system: bool
    remember: _Remember
    """Call it with the id of the session that has taken the new message."""
    forget: Callable[[], object]
    """Call it if that session can answer no more, so that the next turn starts another."""
    cost: float = 0.0
    """What that session has cost so far, for an agent that reports a running total."""

    def prompt(self, *, resumed: bool) -> list[Piece]:
        unseen = self.messages[-1:] if resumed else self.messages
        return prompt(unseen, keep_system=self.keep_system)


_Answer = Callable[[LiveRun, NewTurn], Awaitable[None]]


class _Session(NamedTuple):
    id: str
    agent: str
    history: str
    answer_id: str | None
    """The answer that it wrote last. The chat may have gone back to another version of it."""
    cost: float


class _Place(NamedTuple):
    """Whose run or session it is. Two agents may each number their sessions from one."""

    chat: str | None
    agent: str
    is_shared: bool
    """Outside `ChatApp` the key is the page's, so another agent may have another chat under it."""

    @property
    def session_key(self) -> str:
        return _digest([self.chat, self.agent]) if self.is_shared else self.chat or ""


class Sessions:
    """The sessions and paused runs of one agent, in this process. Each source has a default one.

    A run waits `approval_ttl` seconds for an answer; past `max_paused`, the oldest is ended early.
    A chat's session id is kept for `session_ttl` seconds, for at most `max_chats` chats.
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
        """Refuse every waiting approval and end every agent. Call it when the server shuts down."""
        await self._end([*self._working, *self._paused])

    async def _stream(
        self, request: ChatRequest, agent: object, answer: _Answer, keep_system: bool
    ) -> AsyncGenerator[Event, None]:
        if not on_asyncio():
            raise RuntimeError("This source needs asyncio: its agent outlives the request.")
        await begin_turn(request)
        context = context_of(request)
        if context.home:
            place = _Place(context.home.key, _digest(agent), is_shared=False)
            context.home.note("sessions", context.home.key, self, Sessions._forget)
        else:
            chat = _digest(request.chat_id) if request.chat_id else None
            place = _Place(chat, _digest(agent), is_shared=True)
        run = self._resume(request, place) or self._start(request, place, answer, keep_system)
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
        await self._end(self._runs_of(chat))  # First, since a run names its session as it ends.
        self._sessions.take(chat)

    def _runs_of(self, chat: str | None) -> list[LiveRun]:
        return [run for run in {*self._working, *self._paused} if chat and run.chat == chat]

    def _start(
        self, request: ChatRequest, place: _Place, answer: _Answer, keep_system: bool
    ) -> LiveRun:
        messages, original = _to_answer(request), original_of(request)
        posted = {str(each.get("id")) for each in original.messages}
        earlier = [
            run
            for run in self._runs_of(place.chat)
            if not place.is_shared or run.agent == place.agent or run.question_id in posted
        ]
        for run in earlier:
            self._stop(run)

        async def work(run: LiveRun) -> None:
            await self._end(earlier)  # Two agents must not write to one session.
            await answer(run, self._new_turn(request, place, messages, keep_system))

        run = LiveRun(place.chat, place.agent, question_id(original), work)
        self._working.add(run)
        run.task.add_done_callback(lambda _: self._working.discard(run))
        return run

    def _resume(self, request: ChatRequest, place: _Place) -> LiveRun | None:
        context = context_of(request)
        decisions = [*request.decisions, *context.unconfirmed]
        outputs = {call.id: call.output for call in _answered_questions(request)}
        for decision in decisions:
            check_edits(decision)
        for run in self._paused:
            is_ours = (run.chat, run.agent) == (place.chat, place.agent)
            if is_ours and not run.task.cancelled() and run.is_answered_by(decisions, outputs):
                self._paused.pop(run).cancel()
                run.resume(decisions, outputs)
                return run
        if decisions:
            raise not_this_agents(context, _NOT_WAITING)
        return None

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
        holds_the_chat = place.chat is not None and not has_other_history(request)

        def remember(id: str, cost: float = 0.0) -> None:
            if holds_the_chat:
                history = _fingerprint(_asked(request.messages))
                session = _Session(id, place.agent, history, context_of(request).answer_id, cost)
                self._sessions.put(place.session_key, session)

        forget = partial(self._sessions.take, place.session_key)
        known = forget()
        if holds_the_chat and known and known.agent == place.agent and _holds(known, messages[:-1]):
            return NewTurn(messages, known.id, keep_system, remember, forget, known.cost)
        return NewTurn(messages, None, keep_system, remember, forget)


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
    if not is_retry:
        return asked
    # An answer grants nothing, so it is still of use once the process that asked has ended.
    lines = [
        f"You asked {dumps(call.input).decode()}, and I answered {dumps(call.output).decode()}."
        for call in _answered_questions(request)
        if call.output is not None
    ]
    text = "\n".join([*lines, _GO_ON])
    return [
        *request.messages,
        {"id": "", "role": "user", "parts": [{"type": "text", "text": text}]},
    ]


def _answered_questions(request: ChatRequest) -> list[ShownCall]:
    calls = calls_of(request) if request.trigger == "submit-message" else []
    questions = (call for call in calls if call.id.startswith(QUESTION_PREFIX))
    return [call for call in questions if call.has_result and call.in_last_step]


def _holds(session: _Session, messages: list[UIMessage]) -> bool:
    asked = _asked(messages)
    answers = [message.get("id") for message in messages[len(asked) :]]
    is_same_answer = session.answer_id is None or session.answer_id in answers
    return is_same_answer and session.history == _fingerprint(asked)


def _asked(messages: list[UIMessage]) -> list[UIMessage]:
    """Up to and with the last message of the user's."""
    ends = [end for end, message in enumerate(messages, 1) if message["role"] == "user"]
    return messages[: max(ends, default=0)]


def _fingerprint(messages: list[UIMessage]) -> str:
    # An edit keeps its message's id, and a regenerated answer has a new one.
    return _digest([(m.get("id"), m["role"] == "user" and text_of(m)) for m in messages])


def _digest(value: object) -> str:
    return hashlib.sha256(dumps(value)).hexdigest()
