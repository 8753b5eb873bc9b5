"""A turn of a conversation that the server owns: written at its start, at each call, at its end."""

from dataclasses import replace
from typing import Self

from .._base.json import dumps
from .._base.limits import Limits
from .._wire.request import ChatRequest
from ..stores import StoreError
from .changes import Change
from .conversation import Plan, Progress, answer_id, question_id
from .stored_chat import StoredChat, TurnRecord

_MOST_EXTRA_BYTES = 64 * 1024


class StoredConversation:
    is_stored = True

    def __init__(
        self, chat: StoredChat, plan: Plan, kept: int, state: TurnRecord, owner: str
    ) -> None:
        """`kept` stored messages stay as they are, and `state` is what the turn begins with."""
        self.question_id = question_id(plan.request.messages)
        self.size = chat.state.size
        self.answer_id = answer_id(plan.request.continued)
        self._chat, self._plan, self._kept, self._state, self._owner = (
            chat,
            plan,
            kept,
            state,
            owner,
        )

    @classmethod
    def of(
        cls, chat: StoredChat, change: Change, owner: str, limits: Limits, *, recover: bool
    ) -> Self:
        request: ChatRequest = change.request
        if request.continued is None:
            chat.check_room(request.messages[change.kept :], limits)
        state = TurnRecord(outcome=None, asked_by=owner)
        if recover:
            fits = len(dumps(request.extra)) <= _MOST_EXTRA_BYTES
            # Until the first write, the message has these calls' inputs without their edits.
            edited = [decision.call_id for decision in request.decisions if decision.edits]
            state = replace(state, started=edited, extra=request.extra if fits else {})
        return cls(chat, Plan(request, request, change.missed), change.kept, state, owner)

    async def plan(self) -> Plan:
        return self._plan

    async def claim(self, run_id: str) -> bool:
        request = self._plan.request
        answer = request.continued or {"id": self.answer_id, "role": "assistant", "parts": []}
        state = replace(self._state, runs=[*self._state.runs, run_id])
        new, in_place = [*request.history[self._kept :], answer], request.continued is not None
        return await self._chat.write(self._kept, new, state, in_place=in_place, owner=self._owner)

    async def save(self, progress: Progress) -> None:
        chat, before = self._chat, self._chat.state
        state = replace(
            before,
            outcome=progress.outcome,
            logged_bytes=progress.logged_bytes,
            ending=progress.ending.decode(),
            usage=progress.usage,
            started=None if before.started is None else progress.started,
            is_stopping=progress.is_stopping,
            attempts=0 if progress.has_new_result else before.attempts,
            extra={} if progress.outcome else before.extra,
        )
        if not await chat.write(len(chat.rows) - 1, [progress.message], state, in_place=True):
            raise StoreError("The chat was deleted, or another run has taken it over")
