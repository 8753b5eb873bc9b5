"""Reads a request for a mount that has no history, and holds its answers against the record."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from .._base.errors import StoreError, store_unavailable
from .._base.limits import DEFAULT_APPROVAL_TTL, DEFAULT_LIMITS, Limits, check_positive
from .._base.log import log
from .._base.tasks import off_loop_if_large
from .._wire.request import ChatRequest, context_of, read_body
from .answers import Reading, RefusedEdit, with_answers
from .desk import Desk
from .keepers import CardsInProcess, CardsInStore, Change, Conversation, Entries
from .released import Released, Secret, read_keys

Body = bytes | str | Mapping[str, Any]


def parse_request(
    body: Body,
    *,
    secret: Secret | None = None,
    approval_ttl: float = DEFAULT_APPROVAL_TTL,
    limits: Limits = DEFAULT_LIMITS,
) -> ChatRequest:
    """Read a request's body, or raise a `RequestError` that names the field or the limit.

    `decisions` holds only answers to cards that this process showed, and that still wait: each
    for `approval_ttl` seconds. With several workers, use `accept_request`. `secret` is only for
    cards that an earlier release signed.
    """
    check_positive(finite=True, approval_ttl=approval_ttl)
    request = read_body(body, limits)
    keeper = CardsInProcess(request.chat_id or "", approval_ttl, _conversation_of(request))
    record = keeper.read()
    adopted = Released(request, read_keys(secret), approval_ttl).doubted(record)
    try:
        request, desk = with_answers(
            request, Reading(record=record, approval_ttl=approval_ttl, adopted=adopted)
        )
    except RefusedEdit as refusal:
        keeper.update_now(refusal.spend)
        raise
    desk.keeper = keeper
    if context_of(request).unconfirmed:
        log.warning(
            "This process did not show a card that a request answers, so the agent must ask "
            "again, unless it has a checkpointer or a shared paused=. With several workers, or to "
            "keep cards over a restart, use accept_request(body, store=...) or ChatApp."
        )
    return request


async def accept_request(
    body: Body,
    *,
    store: Entries,
    secret: Secret | None = None,
    approval_ttl: float = DEFAULT_APPROVAL_TTL,
    limits: Limits = DEFAULT_LIMITS,
) -> ChatRequest:
    """`parse_request` for several workers: the record of the chat's cards is in `store`.

    If the store is down, the `RequestError` has the status 503.
    """
    check_positive(finite=True, approval_ttl=approval_ttl)
    size = len(body) if isinstance(body, bytes | str) else 0
    request = await off_loop_if_large(size, lambda: read_body(body, limits))
    key = f"endpoint\0{request.chat_id or ''}"
    keeper = CardsInStore(store, key, approval_ttl, _conversation_of(request))
    try:
        return (await accepted(request, keeper, read_keys(secret), None, size))[0]
    except StoreError as error:
        raise store_unavailable(error) from error


async def accepted(
    request: ChatRequest,
    keeper: CardsInStore,
    keys: tuple[bytes, ...],
    agent: str | None,
    size: int,
) -> tuple[ChatRequest, Desk]:
    """With `agent`, for a `ChatApp` that has found the chat free. Raises `RequestError`."""
    record, ttl = await keeper.read(), keeper.approval_ttl
    if agent is not None and record.outcome is None:  # That turn has lost its worker.
        record = replace(record, outcome="failed")
    released = Released(request, keys, ttl)
    adopted = await released.marked(record, keeper.store)
    reading = Reading(record=record, approval_ttl=ttl, agent=agent, adopted=adopted)
    try:
        request, desk = await off_loop_if_large(size, lambda: with_answers(request, reading))
    except RefusedEdit as refusal:
        spend = refusal.spend
        await keeper.update(lambda now: spend(replace(now, cards={**adopted, **now.cards})))
        raise
    taken = [id for id in desk.answers if id in adopted]
    desk.keeper = _Marking(keeper, released, taken) if keys else keeper
    return request, desk


def _conversation_of(request: ChatRequest) -> Conversation:
    return Conversation([str(each.get("id"))[:256] for each in request.messages] or [""])


@dataclass(slots=True)
class _Marking:
    """Leaves an earlier release's marks, before the turn's first change to the record."""

    keeper: CardsInStore
    released: Released | None
    taken: list[str]

    async def update(self, change: Change) -> None:
        released, self.released = self.released, None
        if released is not None:
            await released.leave_marks(self.keeper.store, self.taken)
        await self.keeper.update(change)
