"""The cards that wait across all chats, and their answers from Python, by a page's rules."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from .._approvals.errors import already_answered, passed_over
from .._base.errors import RequestError
from .._wire.messages import set_answer, shown_calls, with_own_parts
from .._wire.request import ChatRequest, decode_body
from ..history._rows import decoded, storable
from .http import checked_text, no_such_chat
from .in_history import InHistory, stamped
from .paging import checked_limit, cursor_of, read_cursor
from .record import Asker
from .running.producer import Producer
from .running.worker import Visit
from .stored_chat import StoredChat, asking
from .turn import BEGIN, DECIDE, Busy, check
from .view import Json

_MOST_RACES = 16


async def pending(records: InHistory, owner: str | None, limit: int, cursor: str | None) -> Json:
    owner = None if owner is None else checked_text("owner", owner)
    limit, after = checked_limit(limit), None if cursor is None else read_cursor(cursor, 2)
    agent = storable(records.settings.agent)
    found = await asking(records.history.cards(agent, owner, limit + 1, after))
    last = found[limit - 1] if found[limit:] else None
    return {
        "approvals": [
            {
                "chatId": card.chat_id,
                "owner": card.owner,
                **decoded(card.body),
                "askedAt": card.asked_at.isoformat(),
            }
            for card in found[:limit]
        ],
        "next": last and cursor_of(last.asked_at, last.chat_id, last.key),
    }


async def decide(
    records: InHistory,
    asker: Asker,
    approval_id: str,
    approved: bool,
    reason: str | None,
    edits: Mapping[str, Any] | None,
    visit: Visit,
) -> Producer | None:
    """The turn that goes on, if no other card or browser tool waits."""
    if not (
        isinstance(approved, bool)
        and isinstance(reason, str | None)
        and isinstance(approval_id, str)
    ):
        raise RequestError("approved must be True or False, and approval_id and reason strings.")
    fields = {"edits": {approval_id: {} if edits is None else edits}, "reason": reason}
    edited = {"edits": decode_body(fields, records.settings.config.limits)["edits"]}
    for _ in range(_MOST_RACES):
        chat = await records.look(asker.chat_id)
        if chat.last is None:
            raise no_such_chat()
        message = with_own_parts(await chat.message(chat.last))
        _check_waits(chat.with_signed_cards(message), approval_id)
        check(chat.state, BEGIN)
        calls = [call for call in shown_calls(message) if call.in_pause]
        others = [
            c
            for c in calls
            if c.approval_id != approval_id and (c.status == "asking" or c.awaits_output)
        ]
        for call in calls:
            if call.approval_id == approval_id:
                set_answer(call, approved, reason)
        posted = ChatRequest(
            chat_id=chat.id, messages=[message], extra={**chat.record.extra, **edited}
        )
        asker = replace(asker, user=chat.record.asked_by, chat_owner=chat.owner)
        if not others:
            if producer := await visit.take(
                partial(records.claim, chat, asker, posted, chat.last.size)
            ):
                return producer
        elif await _keep_answer(records, chat, asker, posted, approval_id):
            return None
    raise Busy


def _check_waits(chat: StoredChat, approval_id: str) -> None:
    if (card := chat.record.cards.cards.get(approval_id)) is None:
        raise RequestError("This chat has no such approval.", status_code=404)
    if not card.awaits_answer:
        raise passed_over() if card.status == "dropped" else already_answered()


async def _keep_answer(
    records: InHistory, chat: StoredChat, asker: Asker, posted: ChatRequest, approval_id: str
) -> bool:
    """Until the rest are in, since a framework takes a pause's answers all at once."""
    change, chat = await records.proposal(chat, asker, posted, None, 0)
    check(chat.state, DECIDE)
    assert chat.last is not None and change.request.continued is not None
    edits, cards = dict(change.desk.answers[approval_id].edits), chat.record.cards
    cards = cards.with_cards(
        {approval_id: replace(cards.cards[approval_id], status="answered", edits=edits)}
    )
    answer = stamped(change.request.continued, change.desk, asker, chat)
    record = replace(chat.record, cards=cards)
    write = chat.change(record, [(chat.last, answer)], cards=chat.waiting(answer, cards))
    return await chat.write(write) is not None
