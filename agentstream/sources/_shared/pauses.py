"""A framework's run across a pause: kept under its cards, and taken up with their answers."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from ... import events
from ..._approvals.errors import approval_expired
from ..._approvals.ids import new_approval_id
from ..._approvals.matching import key_left_behind, key_of_answers, key_of_cards
from ..._base.json import dumps, loads
from ..._wire.request import ChatRequest, Decision
from ..paused import InMemory, PausedRuns
from .conversation import as_text

IN_MEMORY = InMemory()
"""Where runs wait, unless the application says otherwise."""


def denials(answers: Iterable[Decision]) -> Iterator[events.Event]:
    """Frameworks report a denial as an output, or not at all."""
    return (events.tool_result(a.call_id, denied=True) for a in answers if not a.approved)


def browser_outputs(request: ChatRequest) -> dict[str, tuple[str, bool]]:
    """By call id: what to tell the model, and whether the call succeeded."""
    return {
        each.call_id: (as_text(each.output), True) if each.error is None else (each.error, False)
        for each in request.tool_outputs
    }


def new_card(call_id: str, name: str, input: Any, manifest: Any = None) -> events.ApprovalRequest:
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
