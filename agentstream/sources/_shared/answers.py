"""Ties a person's answers to the pause that asked for them."""

import hashlib
import secrets
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from ... import events
from ..._browser import canonical
from ..._json import dumps, loads
from ..._limits import DEFAULT_LIMITS
from ..._messages import agent_id, shown_calls, tool_name
from ..._parts import UIMessage
from ..._request import ChatRequest, Decision
from ..._signing import unsigned
from ..._translator.call import unwrap
from ..._values import plain
from ..paused import InMemory, PausedRuns
from .conversation import as_text
from .errors import approval_expired
from .expiring import Expiring

_NOT_ANSWERED = "The request for approval was not answered."

_spent = Expiring[bool](max_entries=100_000)

IN_MEMORY = InMemory()
"""Where runs wait, unless the application says otherwise."""


def read_answers(request: ChatRequest) -> dict[str, Decision]:
    """An answer for each card of the continued pause, by approval id. Silence is a denial."""
    if request.continued is None:
        return {}
    return _cards(request.continued) | {d.approval_id: d for d in request.decisions}


def denials(answers: Iterable[Decision]) -> Iterator[events.Event]:
    """Frameworks report a denial as an output, or not at all."""
    return (events.tool_result(a.call_id, denied=True) for a in answers if not a.approved)


def browser_outputs(request: ChatRequest) -> dict[str, tuple[str, bool]]:
    """By call id: what to tell the model, and whether the call succeeded."""
    return {
        each.call_id: (as_text(each.output), True) if each.error is None else (each.error, False)
        for each in request.tool_outputs
    }


def spend(answers: Iterable[Decision]) -> None:
    """Refuse an answer that this process has acted on, where no `take` can do so."""
    if any(_spent.put(answer.approval_id, True) for answer in answers):
        raise approval_expired()


def new_approval_id() -> str:
    return f"approval-{secrets.token_hex(12)}"


def new_card(call_id: str, name: str, input: Any, manifest: Any = None) -> events.ApprovalRequest:
    """Under an id of its own, so that an answer to an earlier card cannot pass for its answer."""
    id = new_approval_id()
    return events.approval_request(call_id, name, input, approval_id=id, manifest=manifest)


async def keep_run(
    paused: PausedRuns, request: ChatRequest, cards: list[events.ApprovalRequest], run: bytes
) -> None:
    ids = [(card["approvalId"], card["toolCallId"]) for card in cards]
    await paused.put(key_of_cards(request, cards), dumps(ids) + b"\n" + run)


async def take_run(
    paused: PausedRuns, request: ChatRequest, answers: Mapping[str, Decision]
) -> tuple[bytes, list[Decision]]:
    """The run, and the answers in the order of its cards, with the call ids that it gave."""
    kept = await paused.take(key_of_answers(request, answers.values()))
    if kept is None:
        raise approval_expired()
    ids, _, run = kept.partition(b"\n")
    return run, [replace(answers[id], call_id=call_id) for id, call_id in loads(ids)]


async def drop_run_left_behind(paused: PausedRuns, request: ChatRequest) -> None:
    if key := key_left_behind(request):
        await paused.take(key)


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
    shown = unwrap(plain(value, DEFAULT_LIMITS))
    return canonical({} if shown is None else shown)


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
