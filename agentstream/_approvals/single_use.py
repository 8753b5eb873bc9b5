"""An approval is good for one run."""

import copy
import dataclasses
from collections.abc import Iterable
from typing import Protocol

from .. import events
from .._base.errors import RequestError
from .._base.expiring import Expiring
from .._wire.messages import shown_calls
from .._wire.request import ChatRequest, Decision
from .errors import approval_expired

_UNUSED, _SPENT, _COMPLETED = range(3)
_NOT_RUN_AGAIN = "This approval was used by a turn that did not finish. The call was not run again."


_spent = Expiring[bool](max_entries=100_000)


def spend(answers: Iterable[Decision]) -> None:
    """Refuse an answer that this process has acted on, for a source that has no shared record."""
    if any(_spent.put(answer.approval_id, True) for answer in answers):
        raise approval_expired()


class Marks(Protocol):
    """The part of a store that remembers approvals."""

    async def mark(self, chat_id: str, name: str, level: int, ttl: float) -> int: ...


class Approvals:
    """The answers of one request. Each has a mark, which says how far its run came.

    Denials count too, or a denied card could be posted again as approved.
    """

    def __init__(self, store: Marks, chat_id: str, request: ChatRequest, ttl: float) -> None:
        self._store = store
        self._chat_id = chat_id
        self._request = request
        self._ttl = ttl
        self._decisions = {d._signed_id: d for d in request.decisions if d._signed_id}
        self.refusals: list[events.Event] = []
        """The results of the calls that `spend` held back."""

    async def refuse_if_completed(self) -> None:
        if _COMPLETED in (await self._mark(_UNUSED)).values():
            raise RequestError("This approval was already answered.", status_code=409)

    async def spend(self) -> ChatRequest:
        """The request for the agent. After an error or Stop, a page posts spent approvals again."""
        levels = await self._mark(_SPENT)
        spent = {id: d for id, d in self._decisions.items() if levels[id] and d.approved}
        if not spent:
            return self._request
        self.refusals = [
            events.tool_result(d.call_id, _NOT_RUN_AGAIN, is_error=True) for d in spent.values()
        ]
        *history, message = self._request.messages
        message = copy.deepcopy(message)
        for call in shown_calls(message):
            if call.approval_id in spent:
                call.part.pop("output", None)
                call.part.update(state="output-error", errorText=_NOT_RUN_AGAIN)
        decisions = [d for d in self._request.decisions if d._signed_id not in spent]
        return dataclasses.replace(self._request, messages=[*history, message], decisions=decisions)

    async def complete(self) -> None:
        await self._mark(_COMPLETED)

    async def _mark(self, level: int) -> dict[str, int]:
        return {
            id: await self._store.mark(self._chat_id, id, level, self._ttl)
            for id in self._decisions
        }
