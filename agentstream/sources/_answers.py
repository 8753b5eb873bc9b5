"""Ties a person's answers to the pause that asked for them."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

from .. import events
from .._browser import canonical
from .._errors import AgentError
from .._limits import DEFAULT_LIMITS
from .._messages import agent_id, shown_calls, tool_name
from .._parts import UIMessage
from .._request import ChatRequest, Decision
from .._signing import unsigned
from .._translator.call import unwrap
from .._values import Copier

_NOT_ANSWERED = "The request for approval was not answered."


def expired() -> AgentError:
    return AgentError(
        "This approval is no longer pending. Ask for the action again.", code="approval_expired"
    )


def read_answers(request: ChatRequest) -> dict[str, Decision]:
    """An answer for each card of the continued pause, by approval id. Silence is a denial."""
    if request.continued is None:
        return {}
    return _cards(request.continued) | {d.approval_id: d for d in request.decisions}


def denials(answers: Iterable[Decision]) -> Iterator[events.Event]:
    """Frameworks report a denial as an output, or not at all."""
    return (events.tool_result(a.call_id, denied=True) for a in answers if not a.approved)


def key_of_cards(request: ChatRequest, cards: Iterable[events.ApprovalRequest]) -> str:
    """Where to keep a run. Only answers to these very cards, in this chat, lead to that key."""
    return _key(request, [(c["approvalId"], c["toolName"], c.get("input")) for c in cards])


def key_of_answers(request: ChatRequest, answers: Iterable[Decision]) -> str:
    return _key(request, [(a.approval_id, a.name, a.input) for a in answers])


def key_left_behind(request: ChatRequest) -> str | None:
    """The key of a pause that the person passed over by writing a new message."""
    if request.continued is not None or len(request.messages) < 2:
        return None
    cards = _cards(request.messages[-2])
    return key_of_answers(request, cards.values()) if cards else None


def as_shown(value: Any) -> bytes:
    """The same bytes for an agent's value, and for what a browser that was shown it posts."""
    plain = unwrap(Copier(DEFAULT_LIMITS).copy(value))
    return canonical({} if plain is None else plain)


def _key(request: ChatRequest, cards: list[tuple[Any, str, Any]]) -> str:
    shown = sorted([id, name, as_shown(input).decode()] for id, name, input in cards)
    return hashlib.sha256(canonical([request.chat_id, shown])).hexdigest()


def _cards(message: UIMessage) -> dict[str, Decision]:
    cards = (
        Decision(
            call_id=agent_id(call.part["toolCallId"]),
            approval_id=unsigned(call.approval_id or ""),
            name=tool_name(call.part),
            input=call.part.get("input"),
            approved=False,
            reason=_NOT_ANSWERED,
            manifest=call.manifest,
        )
        for call in shown_calls(message)
        if call.is_card and call.in_pause
    )
    return {card.approval_id: card for card in cards}
