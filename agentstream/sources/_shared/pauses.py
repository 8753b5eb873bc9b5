"""A framework's run across a pause: kept under its cards, and taken up with their answers."""

from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from ... import events
from ..._approvals.errors import approval_expired
from ..._approvals.ids import new_approval_id
from ..._approvals.matching import (
    Functions,
    Traits,
    is_same_agent,
    key_left_behind,
    key_of_answers,
    key_of_cards,
    traits_of,
)
from ..._base.json import dumps, loads
from ..._base.limits import DEFAULT_LIMITS
from ..._base.values import plain
from ..._wire.request import ChatRequest, Decision
from ..paused import InMemory, PausedRuns
from .conversation import as_text
from .edits import check_edits

IN_MEMORY = InMemory()
"""Where runs wait, unless the application says otherwise."""


def denials(answers: Iterable[Decision]) -> Iterator[events.Event]:
    """Frameworks report a denial as an output, or not at all."""
    # A sub-agent's call may have the id of the main agent's. The translator reports its denial.
    denied = (a for a in answers if not (a.approved or a._is_subagents))
    return (events.tool_result(answer.call_id, denied=True) for answer in denied)


def browser_outputs(request: ChatRequest) -> dict[str, tuple[str, bool]]:
    """By call id: what to tell the model, and whether the call succeeded."""
    return {
        each.call_id: (as_text(each.output), True) if each.error is None else (each.error, False)
        for each in request.tool_outputs
    }


def new_card(
    call_id: str, name: str, input: Any, manifest: Any = None, editable: Iterable[str] = ()
) -> events.ApprovalRequest:
    return events.approval_request(
        call_id, name, input, approval_id=new_approval_id(), manifest=manifest, editable=editable
    )


def agent_traits(paused: PausedRuns | None, name: str | None, tools: Functions) -> Traits:
    """A store outlives a deploy, which may move a function, so there only the name counts."""
    return traits_of(name, tools if isinstance(paused, InMemory) else {})


async def keep_run(
    paused: PausedRuns,
    request: ChatRequest,
    agent: Traits,
    cards: list[events.ApprovalRequest],
    run: bytes,
) -> None:
    head = {
        "agent": agent,
        "ids": [(card["approvalId"], card["toolCallId"]) for card in cards],
        "manifests": {c["approvalId"]: plain(c.get("manifest"), DEFAULT_LIMITS) for c in cards},
        "editable": {card["approvalId"]: card.get("editable", []) for card in cards},
    }
    await paused.put(key_of_cards(request, cards), dumps(head) + b"\n" + run)


@asynccontextmanager
async def take_run(
    paused: PausedRuns, request: ChatRequest, agent: Traits, answers: Mapping[str, Decision]
) -> AsyncIterator[tuple[bytes, list[Decision]]]:
    """The run, and the answers in the order of its cards, with the cards' ids and manifests.

    The run is put back if it is another agent's, if an edit is refused, or if the block fails.
    """
    key = key_of_answers(request, answers.values())
    kept = await paused.take(key)
    if kept is None:
        raise approval_expired()
    line, _, run = kept.partition(b"\n")
    head = loads(line)
    if isinstance(head, list):  # The first release kept only the ids.
        head = {"agent": {}, "ids": head, "manifests": {}}
    manifests = {id: answer.manifest for id, answer in answers.items()} | head["manifests"]
    decisions = [
        replace(answers[id], call_id=call_id, manifest=manifests[id]) for id, call_id in head["ids"]
    ]
    try:
        if not is_same_agent(head["agent"], agent):
            raise approval_expired()
        for decision in decisions:
            check_edits(decision, head.get("editable", {}).get(decision.approval_id, ()))
        yield run, decisions
    except Exception:
        await paused.put(key, kept)
        raise


async def drop_run_left_behind(paused: PausedRuns, request: ChatRequest) -> None:
    if key := key_left_behind(request):
        await paused.take(key)
