"""A framework's run across a pause: kept under its cards, and taken up with their answers."""

import re
import secrets
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace
from typing import Any

from ... import events
from ..._approvals.errors import not_this_agents
from ..._approvals.matching import key_left_behind, key_of_answers, key_of_cards, read_answers
from ..._approvals.record import new_approval_id
from ..._base.errors import AgentError
from ..._base.json import dumps, loads
from ..._base.limits import DEFAULT_LIMITS
from ..._base.values import plain
from ..._turn.turn import take_answers
from ..._wire.answers import Decision, is_subagents
from ..._wire.request import ChatRequest, context_of, original_of
from ..paused import InMemory, PausedRuns
from .conversation import as_text
from .edits import check_edits
from .identity import NAME_IT, Traits, is_same_agent, lasting, mark_of

IN_MEMORY = InMemory()
"""Where runs wait, outside `ChatApp` and unless the application says otherwise."""

_MARKED = re.compile(r"[0-9a-f]{20}(?P<mark>[0-9a-f]{12})-0")


def denials(answers: Iterable[Decision]) -> Iterator[events.Event]:
    """Frameworks report a denial as an output, or not at all."""
    # A sub-agent's call may have the id of the main agent's. The translator reports its denial.
    denied = (a for a in answers if not (a.approved or is_subagents(a)))
    return (events.tool_result(answer.call_id, denied=True) for answer in denied)


def browser_outputs(request: ChatRequest) -> dict[str, tuple[str, bool]]:
    """By call id: what to tell the model, and whether the call succeeded."""
    return {
        each.call_id: (as_text(each.output), True) if each.error is None else (each.error, False)
        for each in request.tool_outputs
    }


def new_card(call_id: str, name: str, input: Any, manifest: Any) -> events.ApprovalRequest:
    return events.approval_request(
        call_id, name, input, approval_id=new_approval_id(), manifest=manifest
    )


def marked_id(agent: Traits) -> str:
    """An approval id that says which agent asked, for a run that is not kept."""
    return f"{secrets.token_hex(10)}{mark_of(agent)}-0"


def check_marks(request: ChatRequest, answers: Iterable[Decision], agent: Traits) -> None:
    for answer in answers:
        if (found := _MARKED.fullmatch(answer.approval_id)) and found["mark"] != mark_of(agent):
            raise not_this_agents(context_of(request), NAME_IT)


async def begin_turn(request: ChatRequest) -> dict[str, Decision]:
    """For a source whose agent starts its own tools. Returns what `read_answers` does."""
    await take_answers(request)
    context_of(request).own_tools = ()
    return read_answers(request)


@contextmanager
def giving_back_if_refused(request: ChatRequest) -> Iterator[None]:
    """Around a check of the answers against a source's own record, before anything runs."""
    try:
        yield
    except AgentError as refusal:
        if refusal.code == "approval_expired" and (desk := context_of(request).desk) is not None:
            desk.give_back()
        raise


class Pause:
    """The place in which this agent's run waits for this chat."""

    def __init__(self, paused: PausedRuns, request: ChatRequest, agent: Traits) -> None:
        self._request, self._home = request, context_of(request).home
        self._runs = self._home.paused if self._home and paused is IN_MEMORY else paused
        self._is_given = paused is not IN_MEMORY
        self._agent = agent if isinstance(self._runs, InMemory) else lasting(agent)

    async def keep(self, cards: list[events.ApprovalRequest], run: bytes) -> None:
        head = {
            "agent": self._agent,
            "ids": [(card["approvalId"], card["toolCallId"]) for card in cards],
            "manifests": {c["approvalId"]: plain(c.get("manifest"), DEFAULT_LIMITS) for c in cards},
            "editable": {card["approvalId"]: card.get("editable", []) for card in cards},
        }
        key = key_of_cards(self._request, cards)
        if self._home and self._is_given:
            self._home.note("paused", key, self._runs, type(self._runs).take)
        await self._runs.put(key, dumps(head) + b"\n" + run)

    @asynccontextmanager
    async def taken(
        self, answers: Mapping[str, Decision]
    ) -> AsyncIterator[tuple[bytes, list[Decision]]]:
        """The run, and the answers in the order of its cards, with the cards' ids and manifests.

        The run is put back if it is another agent's, if an edit is refused, or if the block fails.
        """
        key, context = key_of_answers(self._request, answers.values()), context_of(self._request)
        kept = await self._runs.take(key)
        if kept is None:
            raise not_this_agents(context, "Or the paused run has expired.")
        line, _, run = kept.partition(b"\n")
        head = loads(line)
        if isinstance(head, list):  # The first release kept only the ids.
            head = {"agent": {}, "ids": head, "manifests": {}}
        manifests = {id: answer.manifest for id, answer in answers.items()} | head["manifests"]
        decisions = [
            replace(answers[id], call_id=call_id, manifest=manifests[id])
            for id, call_id in head["ids"]
        ]
        try:
            if not is_same_agent(head["agent"], self._agent):
                raise not_this_agents(context, NAME_IT)
            for decision in decisions:
                check_edits(decision, head.get("editable", {}).get(decision.approval_id, ()))
            yield run, decisions
        except Exception:
            await self._runs.put(key, kept)
            raise

    async def drop_if_left_behind(self) -> None:
        if key := key_left_behind(original_of(self._request)):
            await self._runs.take(key)
