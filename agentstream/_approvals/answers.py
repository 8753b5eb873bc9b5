"""Holds a request's answers against the record. One rule set, for every way of mounting. No I/O.

| The posted card is, in the record | The answer is |
|---|---|
| Waiting | A decision |
| Doubted | A decision if it denies, or brings edits. Otherwise the card asks again. |
| Ended | Nothing. That is 409, unless it is beside a new answer or in the retry of a failed turn. |
| Unknown | 409 under `ChatApp`. Elsewhere no decision, so that the agent asks again. |
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from .._base.errors import RequestError
from .._wire.answers import Decision, ToolOutput, card_of, decision_on
from .._wire.context import Question
from .._wire.messages import (
    DENIED_TEXT,
    NO_RESULT_TEXT,
    UNKNOWN_OUTCOME_TEXT,
    ShownCall,
    set_answer,
    shown_calls,
    with_own_parts,
)
from .._wire.parts import UIMessage
from .._wire.repair import with_calls_failed
from .._wire.request import ChatRequest, calls_of, context_of
from .desk import Desk
from .errors import already_answered, of_another_agent, passed_over
from .record import CardRecord, IssuedCard, digest_of
from .repairs import repaired


class RefusedEdit(RequestError):
    """The one refusal that changes the record. A retry must not run what the person changed."""

    def __init__(self, line: str, message_id: str, approval_ids: Collection[str]) -> None:
        super().__init__(line)
        self._message_id, self._approval_ids = message_id, approval_ids

    def spend(self, record: CardRecord) -> CardRecord:
        changed = {}
        for id in self._approval_ids:
            if (card := record.card(id, self._message_id)) is None:
                changed[id] = IssuedCard(message_id=self._message_id, status="dropped")
            elif card.status == "waiting":
                changed[id] = replace(card, status="doubted")
        return record.with_cards(changed)


@dataclass(frozen=True, slots=True, kw_only=True)
class Reading:
    """What a request is held against."""

    record: CardRecord
    approval_ttl: float
    agent: str | None = None
    """Given by `ChatApp`, whose record knows every card that it may be asked about."""
    adopted: Mapping[str, IssuedCard] = field(default_factory=dict)
    """Cards of an earlier release. Those that are `doubted` may have been used."""


@dataclass(slots=True)
class _Claims:
    """The posted cards of the last pause, by what the record says of each."""

    new: list[ShownCall] = field(default_factory=list)
    ended: list[ShownCall] = field(default_factory=list)
    unknown: list[ShownCall] = field(default_factory=list)


def with_answers(
    request: ChatRequest, reading: Reading, posted: list[ShownCall] | None = None
) -> tuple[ChatRequest, Desk]:
    """The request with its decisions, and the desk that will take them. Raises `RequestError`.

    With a history, `request` has the server's messages, and `posted` are the page's calls.
    """
    context, record = context_of(request), reading.record
    record = replace(record, cards={**reading.adopted, **record.cards})
    desk = context.desk = Desk(
        context=context,
        record=record,
        answers={},
        approval_ttl=reading.approval_ttl,
        agent=reading.agent,
        adopted=reading.adopted,
        continues=request.continued is not None,
        earlier_ids=[message.get("id") for message in request.messages] if record.cards else (),
    )
    if request.continued is not None and request.trigger == "submit-message":
        if posted is None:
            posted, request = calls_of(request), replace(request, tool_outputs=_outputs(request))
        request = _answered(request, posted, reading, desk)
    if record.cards and not context.is_trusted:
        earlier = [as_it_ended(message, record) for message in request.history]
        request = replace(request, messages=[*earlier, *request.messages[len(earlier) :]])
    return request, desk


def as_it_ended(message: UIMessage, record: CardRecord) -> UIMessage:
    """A message that the chat has moved on from, with what really became of its cards."""
    if not any(card.message_id == message.get("id") for card in record.cards.values()):
        return message
    errors = _endings(list(shown_calls(message)), message["id"], record)
    return with_calls_failed(message, errors) if errors else message


def _answered(
    request: ChatRequest, posted: list[ShownCall], reading: Reading, desk: Desk
) -> ChatRequest:
    context, record, message = (
        context_of(request),
        desk.record,
        with_own_parts(request.messages[-1]),
    )
    message_id, calls = message["id"], {call.wire_id: call for call in shown_calls(message)}
    claims = _sorted(posted, calls, message_id, record, reading.agent)
    if claims.unknown and reading.agent is not None:
        raise RequestError("That approval is no longer pending. Reload the chat.", status_code=409)
    if not (claims.new or claims.unknown or (context.is_trusted and request.tool_outputs)):
        _check_retry(request, claims.ended, record)
    if record.answer_id == message_id and context.receipt is None:
        context.receipt = record.receipt

    edits = _edits(request, claims, message_id, record)
    _check_same_answers(claims.ended, calls, edits, record)
    cards = {claim.wire_id: record.cards[claim.approval_id or ""] for claim in claims.new}
    if any(_is_in_doubt(claim, cards[claim.wire_id], edits, reading) for claim in claims.new):
        # A framework takes the answers to a pause all at once, so all its cards ask again.
        context.asks_again = {
            id: Question(repaired(calls[id].input, card.repairs), card.editable)
            for id, card in cards.items()
        }
        for id in cards:
            set_answer(calls[id], None)
    else:
        for claim in claims.new:
            set_answer(calls[claim.wire_id], claim.approved, claim.reason)
        desk.answers = _decisions(message, claims, edits, record)

    if not context.is_trusted and (errors := _endings(claims.ended, message_id, record)):
        message, context.missed = with_calls_failed(message, errors), errors.keys()
    context.unconfirmed = [answer for answer in desk.answers.values() if not answer.verified]
    decisions = [answer for answer in desk.answers.values() if answer.verified]
    return replace(request, messages=[*request.history, message], decisions=decisions)


def _sorted(
    posted: list[ShownCall],
    calls: Mapping[str, ShownCall],
    message_id: str,
    record: CardRecord,
    agent: str | None,
) -> _Claims:
    claims = _Claims()
    # By id, so that a part which was posted twice is one answer.
    for claim in {call.wire_id: call for call in posted}.values():
        if not (claim.is_card and claim.in_pause):
            continue
        card, call = record.card(claim.approval_id, message_id), calls.get(claim.wire_id)
        if card is not None and not card.awaits_answer:
            claims.ended.append(claim)
        elif claim.status == "asking":
            continue
        elif card is None:
            claims.unknown.append(claim)
        elif not card.is_for(agent):
            raise of_another_agent()
        elif call is None or digest_of(card_of(call)) != card.digest:
            raise RequestError("An approval does not match what this chat was asked to approve.")
        elif card.has_expired:
            raise RequestError("An approval has expired. Ask for the action again.")
        else:
            claims.new.append(claim)
    return claims


def _check_retry(request: ChatRequest, ended: list[ShownCall], record: CardRecord) -> None:
    """A page whose turn failed may not have seen what became of the answers that it sent."""
    held = (message.get("id") for message in (request.messages[-1], *context_of(request).later))
    is_retry = record.has_failed and record.answer_id in held
    for claim in ended:
        status = record.cards[claim.approval_id or ""].status
        if status == "dropped" and not is_retry:
            raise passed_over()
        contradicts = (claim.approved, status) in ((True, "denied"), (False, "approved"))
        if contradicts or not is_retry:
            raise already_answered()


def _check_same_answers(
    ended: list[ShownCall],
    calls: Mapping[str, ShownCall],
    edits: Mapping[str, Any],
    record: CardRecord,
) -> None:
    """A card that `decide` has answered runs with this turn, so the page must not say otherwise."""
    for claim in ended:
        card, call = record.cards[id := claim.approval_id or ""], calls.get(claim.wire_id)
        if card.status != "answered" or claim.status == "asking" or call is None:
            continue
        if claim.approved != call.approved or edits.get(id, card.edits) != card.edits:
            raise already_answered()


def _is_in_doubt(
    claim: ShownCall, card: IssuedCard, edits: Mapping[str, Any], reading: Reading
) -> bool:
    if card.status != "doubted" or not claim.approved:
        return False
    return reading.adopted.get(claim.approval_id or "") is card or claim.approval_id not in edits


def _decisions(
    message: UIMessage, claims: _Claims, edits: Mapping[str, Any], record: CardRecord
) -> dict[str, Decision]:
    new = {claim.wire_id: claim.approval_id for claim in claims.new}
    unknown = {claim.wire_id for claim in claims.unknown}
    decisions = {}
    for call in shown_calls(message):
        id, card = call.approval_id or "", record.card(call.approval_id, message["id"])
        given = edits.get(id, {}) if call.approved else {}
        if card is None and call.wire_id in unknown and call.status == "answered":
            decisions[id] = replace(decision_on(call), edits=given)
        elif card is not None and (new.get(call.wire_id) == id or card.status == "answered"):
            decisions[id] = confirmed(call, card, card.edits or given)
    return decisions


def confirmed(call: ShownCall, card: IssuedCard, edits: Mapping[str, Any]) -> Decision:
    input = repaired(call.input, card.repairs)
    return replace(decision_on(call), input=input, edits=edits, verified=True)


def _edits(
    request: ChatRequest, claims: _Claims, message_id: str, record: CardRecord
) -> Mapping[str, Any]:
    """The body's `edits`, by approval id. If any cannot be applied, nothing may run."""
    approvals = {c.approval_id or "": c for c in (*claims.new, *claims.unknown) if c.approved}
    edits = request.extra.get("edits")
    if edits is None or not approvals:
        return {}

    def refused(line: str) -> RefusedEdit:
        return RefusedEdit(line, message_id, approvals.keys())

    if not (isinstance(edits, dict) and all(isinstance(each, dict) for each in edits.values())):
        raise refused("edits must be an object that gives each approval's id an object of fields.")
    if edits.keys() - {c.approval_id for c in (*claims.new, *claims.unknown, *claims.ended)}:
        raise refused("edits names an approval that this request does not answer.")
    for id, claim in approvals.items():
        card = record.card(id, message_id)
        allowed = card.editable if card else claim.editable or []
        fields = edits.get(id, {})
        if fields.keys() - allowed or (fields and not isinstance(claim.input, dict)):
            raise refused(f"Only these fields may be edited: {', '.join(allowed) or 'none'}.")
    return edits


def _endings(calls: list[ShownCall], message_id: str, record: CardRecord) -> dict[str, str]:
    """For each card that will not be acted on, what the model is to be told of its call."""
    errors = {}
    for call in calls:
        if not call.is_card or (card := record.card(call.approval_id, message_id)) is None:
            continue
        if card.status == "approved":
            errors[call.wire_id] = UNKNOWN_OUTCOME_TEXT
        elif card.status == "denied" and call.approved is not False:
            errors[call.wire_id] = DENIED_TEXT
        elif call.approved:
            errors[call.wire_id] = NO_RESULT_TEXT
    return errors


def _outputs(request: ChatRequest) -> list[ToolOutput]:
    pause = {call.wire_id: call for call in calls_of(request) if call.in_pause}
    return [
        ToolOutput(call.id, call.name, call.input, call.output, call.error)
        for call in pause.values()
        if call.status in ("succeeded", "failed") and not call.part.get("providerExecuted")
    ]
