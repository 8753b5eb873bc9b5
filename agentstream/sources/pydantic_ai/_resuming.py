"""A paused run as it is kept, and what it goes on with once its cards are answered."""

from dataclasses import dataclass, replace
from typing import Any, NotRequired, TypedDict

from pydantic_ai import DeferredToolResults, RunContext, ToolDefinition, ToolDenied, ToolFailed
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ToolCallPart,
    ToolReturnPart,
)

from ..._wire.answers import Decision
from ..._wire.messages import NO_RESULT_TEXT, denial_text
from ...events import Event
from .._shared.fields import mapping
from ._approval import SHOWN

SUBAGENT = "agentstream_subagent"
"""In a call's metadata: its sub-agent's `Waiting` at a pause, and then its `Resumed`, by task."""


class PausedRun(TypedDict):
    messages: str
    approval_ids: list[str]
    """Of the cards on its own calls."""
    subagents: dict[str, "PausedRun"]
    """By the id of the call that waits for each."""
    task: NotRequired[str]
    """For a sub-agent's run: the agent's name and its prompt."""
    approved: NotRequired[dict[str, Any]]
    """For a sub-agent's run: what its tool had been approved with, if anything."""


class Waiting(TypedDict):
    run: PausedRun
    cards: list[Event]


@dataclass(frozen=True, slots=True)
class Resumed:
    messages: list[ModelMessage]
    results: DeferredToolResults
    answers: list[Decision]
    """To all the cards of the pause, also those of other agents."""


class EditableFields(AbstractCapability[Any]):
    """Notes what each tool that is called lets a person edit."""

    def __init__(self, by_tool: dict[str, list[str]]) -> None:
        self._by_tool = by_tool

    async def before_tool_validate(
        self, ctx: RunContext[Any], *, tool_def: ToolDefinition, args: Any, **_: Any
    ) -> Any:
        fields = mapping(tool_def.metadata).get("editable") or ()
        self._by_tool[tool_def.name] = [fields] if isinstance(fields, str) else list(fields)
        return args


def restore(
    run: PausedRun, decisions: list[Decision], outputs: dict[str, tuple[str, bool]]
) -> Resumed:
    own = [decision for decision in decisions if decision.approval_id in run["approval_ids"]]
    resumed = resume(ModelMessagesTypeAdapter.validate_json(run["messages"]), own, outputs)
    for id, inner in run["subagents"].items():
        del resumed.results.calls[id]
        resumed.results.approvals[id] = True
        waiting = {inner["task"]: restore(inner, decisions, {})}
        resumed.results.metadata[id] = {**inner["approved"], SUBAGENT: waiting}
    return replace(resumed, answers=decisions)


def resume(
    messages: list[ModelMessage], decisions: list[Decision], outputs: dict[str, tuple[str, bool]]
) -> Resumed:
    """An answer for each open call. Those without a card were left to the browser."""
    results, calls = DeferredToolResults(), _open_calls(messages)
    for decision in decisions:
        denial = ToolDenied(denial_text(decision.reason))
        results.approvals[decision.call_id] = decision.approved or denial
        results.metadata[decision.call_id] = {SHOWN: decision.manifest}
        if decision.edits:
            # `override_args` would leave the model its own input, and so would the item's id.
            call = calls[decision.call_id]
            call.args, call.id = {**call.args_as_dict(), **decision.edits}, None
    for id in calls.keys() - results.approvals.keys():
        text, succeeded = outputs.get(id, (NO_RESULT_TEXT, False))
        results.calls[id] = text if succeeded else ToolFailed(text)
    return Resumed(messages, results, decisions)


def _open_calls(messages: list[ModelMessage]) -> dict[str, ToolCallPart]:
    done: set[str] = set()
    for message in reversed(messages):
        if not isinstance(message, ModelRequest):
            return {c.tool_call_id: c for c in message.tool_calls if c.tool_call_id not in done}
        done |= {part.tool_call_id for part in message.parts if isinstance(part, ToolReturnPart)}
    return {}
