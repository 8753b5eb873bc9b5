"""The repair of messages that were cut off."""

from collections.abc import Iterable, Mapping, Sequence

from .answers import Decision, wire_id_of
from .messages import (
    DENIED_TEXT,
    NO_RESULT_TEXT,
    UNCONFIRMED_TEXT,
    UNKNOWN_OUTCOME_TEXT,
    MessagePart,
    ShownCall,
    as_object,
    shown_calls,
)
from .parts import UIMessage

_OF_A_RUNNING_CALL = ("output", "preliminary", "providerExecuted", "rawInput", "approval")


def repair_history(messages: Iterable[UIMessage]) -> list[UIMessage]:
    """A copy in which every call has a result, since providers refuse a call without one.

    The cards of the last message are left alone: they can still be answered or acted on.
    """
    messages = list(messages)
    return [
        _repaired(message, keep_cards=index == len(messages) - 1)
        for index, message in enumerate(messages)
    ]


def as_ongoing(messages: Sequence[UIMessage], unconfirmed: Iterable[Decision]) -> list[UIMessage]:
    """A chat as the model is to read it in this turn, in which the model speaks next.

    An answer's last text is marked as still streaming, or the answer would pass for a finished one.
    """
    if not messages or (last := messages[-1])["role"] != "assistant":
        return list(messages)
    answers = {wire_id_of(answer): answer.approved for answer in unconfirmed}
    cards = (call for call in shown_calls(last) if call.status == "answered") if answers else ()
    if errors := {
        card.wire_id: UNCONFIRMED_TEXT if answers[card.wire_id] else DENIED_TEXT
        for card in cards
        if card.wire_id in answers
    }:
        last = with_calls_failed(last, errors)
    parts = list(last["parts"])
    for index in reversed(range(len(parts))):
        if parts[index]["type"] in ("text", "reasoning"):
            parts[index] = {**parts[index], "state": "streaming"}
            break
    return [*messages[:-1], {**last, "parts": parts}]


def _repaired(message: UIMessage, *, keep_cards: bool) -> UIMessage:
    closed = {
        id(call.part): _closed(call)
        for call in shown_calls(message)
        if not (keep_cards and call.is_card and call.in_last_step)
    }
    parts = [closed.get(id(part)) or _ended(part) for part in message["parts"]]
    return {**message, "parts": parts}


def _ended(part: MessagePart) -> MessagePart:
    return {**part, "state": "done"} if part.get("state") == "streaming" else dict(part)


def _closed(call: ShownCall) -> MessagePart:
    part = call.part
    if call.status != "running" and not call.is_card:
        return dict(part)
    closed = {name: value for name, value in part.items() if name not in _OF_A_RUNNING_CALL}
    if closed.get("input") is None:
        closed["input"] = {}
    approval = part.get("approval")
    if isinstance(approval, dict) and "approved" in approval:
        closed["approval"] = approval
        if call.approved is False:
            return closed | {"state": "output-denied"}
    # The request that carried an approval may have arrived, though its response did not.
    is_approved = call.approved or as_object(approval).get("approved") is True
    if call.approved is False:
        error = DENIED_TEXT
    else:
        error = UNKNOWN_OUTCOME_TEXT if is_approved else NO_RESULT_TEXT
    return closed | {"state": "output-error", "errorText": error}


def _failed(call: ShownCall, error: str) -> MessagePart:
    closed = _closed(call)
    if call.approved is False:  # That denial came too late.
        closed.pop("approval", None)
    return closed | {"state": "output-error", "errorText": error}


def with_calls_failed(message: UIMessage, errors: Mapping[str, str]) -> UIMessage:
    """A copy in which its text is done, and the calls with these ids have these errors."""
    failed = {
        id(call.part): _failed(call, errors[call.wire_id])
        for call in shown_calls(message)
        if call.wire_id in errors
    }
    return {**message, "parts": [failed.get(id(part)) or _ended(part) for part in message["parts"]]}
