"""An approval is good for one run, and only until the chat moves on.

A store keeps two kinds of mark. Each answered card has one, which says how far its run came. And a
chat with cards has an epoch, which each card carries in its id: a turn that passes over the cards
raises the epoch, and so outdates them all. Epochs begin at the clock's time, so that they keep
rising after a mark has expired.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

from .._base.errors import RequestError
from .._base.expiring import Expiring
from .._wire.messages import UNKNOWN_OUTCOME_TEXT, ShownCall, shown_calls
from .._wire.parts import UIMessage
from .._wire.repair import with_calls_failed
from .._wire.request import ChatRequest, Decision
from .decisions import card_of
from .errors import already_answered, approval_expired, passed_over
from .ids import Signer

# An approval is spent when its turn begins, and settled once its call's outcome is known. A card
# that was denied, or replaced unanswered, is void.
_UNUSED, _SPENT, _SETTLED, _VOID = range(4)
_EPOCH = "epoch"

_spent = Expiring[bool](max_entries=100_000)


def spend(answers: Iterable[Decision]) -> None:
    """Refuse an answer that this process has acted on, for a source that has no shared record."""
    if any(_spent.put(answer.approval_id, True) for answer in answers):
        raise approval_expired()


class Marks(Protocol):
    """The part of a store that remembers approvals."""

    async def mark(self, chat_id: str, name: str, level: int, ttl: float) -> int: ...


class Approvals:
    """The answers of one request. `spend` and `settle` need the chat's lease."""

    def __init__(self, marks: Marks, request: ChatRequest) -> None:
        assert isinstance(request._signer, Signer)
        self._marks = marks
        self._request = request
        self._signer = request._signer
        self._decisions = {d._signed_id: d for d in request.decisions if d._signed_id}
        self.in_doubt: set[str] = set()
        """The ids of cards that were approved before, in a turn that ended without a result."""

    async def check(self) -> None:
        """Raises `RequestError` if an answer comes too late."""
        if self._request._later:
            raise passed_over()
        for id, decision in self._decisions.items():
            self._judge(id, decision, await self._mark(id, _UNUSED))
        waiting = self._waiting_cards()
        for id in waiting:  # Another tab may have answered it, and this copy would undo that.
            if await self._mark(id, _UNUSED):
                raise already_answered()
        epochs = [self._signer.epoch_of(id) for id in (*self._decisions, *waiting)]
        if epochs and min(epochs) < await self._mark(_EPOCH, 0):
            raise passed_over()

    async def spend(self) -> ChatRequest:
        """Use the answers up. Returns the request, set to sign cards in this turn's epoch."""
        await self.check()
        for id, decision in self._decisions.items():
            self._judge(id, decision, await self._mark(id, _SPENT if decision.approved else _VOID))
        self._signer = replace(self._signer, epoch=await self._enter_epoch())
        return replace(self._request, messages=await self._corrected(), _signer=self._signer)

    async def settle(self, message: UIMessage, *, completed: bool) -> None:
        """The turn has ended in this message."""
        calls = list(shown_calls(message))
        waiting = {call.approval_id for call in calls if call.status == "asking"}
        for id in set(self._waiting_cards()) - waiting:
            await self._mark(id, _VOID)
        if waiting:
            await self._mark(_EPOCH, self._signer.epoch)
        known = {call.wire_id for call in calls if call.has_result}
        for call in self._request._calls:
            if call.approval_id in self._decisions and (completed or call.wire_id in known):
                await self._mark(call.approval_id, _SETTLED)

    async def _corrected(self) -> list[UIMessage]:
        """A tab that sends a new question may not have seen that its card's call ran."""
        messages = self._request.messages
        if self._request.continued or len(messages) < 2:
            return messages
        cards = self._signed(call for call in shown_calls(messages[-2]) if call.is_card)
        ran = [call for id, call in cards if await self._mark(id, _UNUSED) in (_SPENT, _SETTLED)]
        errors = {call.wire_id: UNKNOWN_OUTCOME_TEXT for call in ran}
        return (
            [*messages[:-2], with_calls_failed(messages[-2], errors), messages[-1]]
            if ran
            else messages
        )

    def _waiting_cards(self) -> list[str]:
        return [
            id for id, _ in self._signed(c for c in self._request._calls if c.status == "asking")
        ]

    def _signed(self, cards: Iterable[ShownCall]) -> Iterator[tuple[str, ShownCall]]:
        """Those that this server did sign, with their ids."""
        for card in cards:
            with suppress(RequestError):
                self._signer.verify(card.approval_id or "", card_of(card))
                yield card.approval_id or "", card

    def _judge(self, id: str, decision: Decision, level: int) -> None:
        if level >= _SETTLED or (level == _SPENT and not decision.approved):
            raise already_answered()
        if level == _SPENT:
            self.in_doubt.add(id)

    async def _enter_epoch(self) -> int:
        request, current = self._request, await self._mark(_EPOCH, 0)
        if any(call.is_card and call.in_pause for call in request._calls):
            return max(current, 1)
        epoch = max(current, int(time.time())) + 1
        # Most chats never show a card, and so need no mark. But a store may have lost one.
        if current or _may_pass_over_cards(request):
            await self._mark(_EPOCH, epoch)
        return epoch

    async def _mark(self, name: str, level: int) -> int:
        return await self._marks.mark(self._signer.chat_id, name, level, self._signer.ttl)


def _may_pass_over_cards(request: ChatRequest) -> bool:
    if request.trigger == "regenerate-message" or (request.message_id and not request.continued):
        return True
    return any(call.is_card for last in request.history[-2:] for call in shown_calls(last))
