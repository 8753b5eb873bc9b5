"""Is this what was approved? Ties a person's answers to the cards that asked for them."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from .._base.limits import DEFAULT_LIMITS, Limits
from .._base.values import plain
from .._wire.answers import Decision, decision_on
from .._wire.arguments import unwrap
from .._wire.browser import canonical, same_in_browser
from .._wire.messages import ShownCall, shown_calls
from .._wire.request import ChatRequest, calls_of, context_of
from ..events import ApprovalRequest

_NOT_ANSWERED = "The request for approval was not answered."


def read_answers(request: ChatRequest) -> dict[str, Decision]:
    """An answer for each card of the continued pause, by approval id. Silence is a denial.

    Those that are not `verified` are among them, so the caller must hold each against its own run.
    """
    context = context_of(request)
    given = {each.approval_id: each for each in (*context.unconfirmed, *request.decisions)}
    answers = _unanswered(calls_of(request)) | given
    return {id: answer for id, answer in answers.items() if id not in context.acted_on}


def is_about(decision: Decision, name: str, input: Any) -> bool:
    return decision.name == name and _as_shown(decision.input) == _as_shown(input)


def showed(decision: Decision, manifest: Any, limits: Limits = DEFAULT_LIMITS) -> bool:
    """Whether its card had this manifest."""
    return is_unchanged(decision.manifest, manifest, limits)


def is_unchanged(shown: Any, manifest: Any, limits: Limits = DEFAULT_LIMITS) -> bool:
    """Whether a manifest that was built again is the one that a card showed."""
    return same_in_browser(shown, plain(manifest, limits))


def key_of_cards(request: ChatRequest, cards: Iterable[ApprovalRequest]) -> str:
    """Where to keep a run. Only answers to these very cards, in this chat, lead to that key."""
    return _key(request, [(c["approvalId"], c["toolName"], c.get("input")) for c in cards])


def key_of_answers(request: ChatRequest, answers: Iterable[Decision]) -> str:
    return _key(request, [(a.approval_id, a.name, a.input) for a in answers])


def key_left_behind(request: ChatRequest) -> str | None:
    """The key of a pause that the person passed over by writing a new message."""
    if request.continued is not None or len(request.messages) < 2:
        return None
    cards = _unanswered(shown_calls(request.messages[-2]))
    return key_of_answers(request, cards.values()) if cards else None


def _as_shown(value: Any) -> bytes:
    """The same bytes for an agent's value, and for what a browser that was shown it posts."""
    shown = unwrap(plain(value, DEFAULT_LIMITS))
    return canonical({} if shown is None else shown)


def _key(request: ChatRequest, cards: list[tuple[Any, str, Any]]) -> str:
    shown = sorted([id, name, _as_shown(input).decode()] for id, name, input in cards)
    return hashlib.sha256(canonical([request.chat_id, shown])).hexdigest()


def _unanswered(calls: Iterable[ShownCall]) -> dict[str, Decision]:
    cards = (decision_on(call) for call in calls if call.is_card and call.in_pause)
    return {c.approval_id: replace(c, approved=False, reason=_NOT_ANSWERED) for c in cards}
