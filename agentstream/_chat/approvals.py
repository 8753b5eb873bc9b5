"""An approval is good for one run. Its mark in the store says how far that run came."""

import copy
import dataclasses
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from .. import events
from .._errors import RequestError
from .._messages import shown_calls
from .._request import ChatRequest
from ..stores import Store

_UNUSED, _SPENT, _COMPLETED = range(3)
_NOT_RUN_AGAIN = "This approval was used by a turn that did not finish. The call was not run again."


class Approvals:
    """Denials count too, or a denied card could be posted again as approved."""

    def __init__(self, store: Store, chat_id: str, request: ChatRequest, ttl: float) -> None:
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


def after(first: list[events.Event], rest: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
    async def both() -> AsyncGenerator[Any, None]:
        async with aclosing(rest):
            for refusal in first:
                yield refusal
            async for event in rest:
                yield event

    return both() if first else rest
