"""A run of the OpenAI Agents SDK: the model's own events, and the items that the SDK adds."""

import json
from collections.abc import Iterator
from typing import Any

from agents import (
    AgentUpdatedStreamEvent,
    HandoffCallItem,
    HandoffOutputItem,
    MaxTurnsExceeded,
    MCPApprovalResponseItem,
    ModelBehaviorError,
    ModelRefusalError,
    RawResponsesStreamEvent,
    RunItemStreamEvent,
    RunResultStreaming,
    ToolApprovalItem,
    ToolCallItem,
    ToolCallOutputItem,
)

from ... import events
from ..._base.errors import STEPS, limit_reached
from ..._wire.answers import Decision, is_subagents
from ..._wire.arguments import parse_arguments
from ...events import Event
from .._shared.crashes import CRASHED
from .._shared.endings import usage
from .._shared.errors import as_event, failed
from .._shared.fields import Json, as_sent, mapping, string
from .._shared.pauses import new_card
from .._shared.spellings import note_arguments, note_spelling
from .._shared.subagents import Path, within
from ..openai_responses._mapper import ResponsesMapper
from ._converted import Converted
from ._cut_replies import CutCall
from ._inside_tools import Ended, Relayed, Spent
from ._internals import is_mcp_error
from ._nesting import paths_of_interruptions, waiting_calls
from ._results import result_of

# The SDK has one type of error for all that a model does wrong.
_CUT_OFF = "stream ended before"
_OUT_OF_TOKENS = "terminated with finish_reason='length'"


class AgentMapper:
    """One agent's events. It has a mapper for each of its sub-agents that is relayed."""

    def __init__(self) -> None:
        self.settled: set[Any] = set()
        """The calls that have got a result."""
        self.calls: dict[Any, events.ToolCall] = {}
        self.manifests: dict[Any, Any] = {}
        self.stop_reason: str | None = None
        self.was_cut = False
        """The last reply was cut off or refused, for which the SDK may raise."""
        self._handoffs: list[str] = []
        self.subagents: dict[str, AgentMapper] = {}
        self._responses = ResponsesMapper()
        self._converted = Converted()

    def feed(self, event: Any) -> Iterator[Event]:
        if isinstance(event, RawResponsesStreamEvent):
            self.was_cut = getattr(event.data, "type", None) == "response.incomplete"
            mapped = list(self._converted.annotate(event.data, self._responses.feed(event.data)))
        elif isinstance(event, RunItemStreamEvent):
            mapped = list(self._item(event.item))
        elif isinstance(event, AgentUpdatedStreamEvent):
            mapped = list(self._hand_off(event.new_agent.name))
        elif isinstance(event, Ended) and self._runs_beside_another(event.call_id):
            mapped = [self._result(event.call_id, event.output, event.is_mcp_error)]
        else:
            return
        for each in mapped:
            self._note(each)
            # The SDK may answer an MCP request itself. What waits is in `interruptions`.
            if each["type"] != "tool-approval-request":
                yield each

    def at(self, path: Path) -> "AgentMapper":
        return self.subagents.setdefault(path[0], AgentMapper()).at(path[1:]) if path else self

    def path_to(self, id: str, name: str, input: Any) -> Path | None:
        """Of the agent behind this call, if one in this tree has made the call and waits for it."""
        for parent, subagent in self.subagents.items():
            if path := subagent.path_to(id, name, input):
                return parent, *path
        call = self.calls.get(id)
        is_ours = call is not None and (call["name"], call.get("input")) == (name, input)
        return (id,) if is_ours and id not in self.settled else None

    def _item(self, item: Any) -> Iterator[Event]:
        raw = as_sent(item.raw_item)
        if isinstance(item, ToolCallOutputItem) and item.call_id:
            is_flagged = raw.get("status") == "failed" or is_mcp_error(item.custom_data)
            yield (result := self._result(item.call_id, item.output, is_flagged))
            # Of any other object the model reads the `repr`, which may hold what the page must not.
            if result.get("output") is not CRASHED and _is_json(item.output):
                read = string(raw.get("output"))
                yield from note_spelling(item.call_id, item.output, read, "python")
        elif isinstance(item, ToolCallItem) and raw.get("type") == "function_call":
            yield from note_arguments(raw["call_id"], string(raw.get("arguments")), "compact")
        elif isinstance(item, HandoffCallItem):
            self._handoffs.append(raw["call_id"])
        elif isinstance(item, HandoffOutputItem):
            output = {"agent": item.target_agent.name}
            yield events.tool_result(raw["call_id"], output)
            yield from note_spelling(raw["call_id"], output, string(raw.get("output")), "python")
        elif isinstance(item, MCPApprovalResponseItem) and not raw["approve"]:
            yield events.tool_result(raw["approval_request_id"], denied=True)

    def _result(self, id: str, output: Any, is_flagged: bool) -> Event:
        name = string(mapping(self.calls.get(id)).get("name"))
        return result_of(id, name, output, is_flagged=is_flagged)

    def _hand_off(self, agent: str) -> Iterator[Event]:
        """A handoff's `input_filter` may have taken its result out of the stream."""
        handoffs, self._handoffs = self._handoffs, []
        if handoffs and handoffs[0] not in self.settled:
            yield events.tool_result(handoffs[0], {"agent": agent})

    def _runs_beside_another(self, id: str) -> bool:
        """Alone, a call's own item follows at once."""
        running = self.calls.keys() - self.settled
        return id in running and len(running) > 1

    def _note(self, event: Event) -> None:
        if event["type"] == "tool_call":
            self.calls[event["id"]] = event
            self.settled.discard(event["id"])
        elif event["type"] == "tool_result":
            self.settled.add(event["id"])
            self.subagents.pop(str(event["id"]), None)
        elif event["type"] == "tool-approval-request":
            self.manifests[event["toolCallId"]] = event.get("manifest")
        elif event["type"] == "done":
            self.stop_reason = event.get("stopReason")


class RunMapper:
    def __init__(self, result: RunResultStreaming) -> None:
        self._result = result
        self._main = AgentMapper()
        so_far = result.context_wrapper.usage
        self._counted = Spent(so_far.input_tokens, so_far.output_tokens)
        self._approved: list[tuple[Path, str, AgentMapper]] = []
        self._relayed_paths: set[Path] = set()
        self._early: list[Relayed] = []
        """A nested agent's events may overtake the call that started it."""

    def resume(self, state: Json, decisions: list[Decision]) -> None:
        """Take up the calls that waited in this saved state."""
        for path, call in waiting_calls(state):
            id, input = call["call_id"], parse_arguments(call["arguments"])
            self._main.at(path).calls[id] = events.tool_call(id, call["name"], input)
        for path, decision in zip(paths_of_interruptions(state), decisions, strict=True):
            if decision.approved:
                path = path if is_subagents(decision) else ()
                id, agent = decision.call_id, self._main.at(path)
                agent.calls.setdefault(id, events.tool_call(id, decision.name, decision.input))
                self._approved.append((path, id, agent))

    def feed(self, event: Any) -> Iterator[Event]:
        if isinstance(event, Spent):
            yield from self._count(event)
        elif isinstance(event, Relayed):
            waiting, self._early = [*self._early, event], []
            for relayed in waiting:
                yield from self._relayed(relayed)
        else:
            for each in self._main.feed(event):
                if each["type"] == "usage":
                    input, output = int(each.get("input", 0)), int(each.get("output", 0))
                    self._counted = Spent(
                        self._counted.input + input, self._counted.output + output
                    )
                elif each["type"] == "tool_result":
                    yield from self.unreported_results((str(each["id"]),))
                yield each

    def _relayed(self, relayed: Relayed) -> Iterator[Event]:
        call, name = relayed.event["tool_call"], relayed.event["agent"].name
        assert call is not None
        path = self._main.path_to(call.call_id, call.name, parse_arguments(call.arguments))
        if path is None:
            self._early.append(relayed)
            return
        self._relayed_paths.add(path)
        for each in self._main.at(path).feed(relayed.event["event"]):
            if each["type"] == "tool_result":
                yield from self.unreported_results((*path, str(each["id"])))
            if each["type"] != "usage":  # `Spent` has it.
                yield within(path, each, name)

    def unreported_results(self, under: Path = ()) -> Iterator[Event]:
        """For the approved calls of the sub-agents at or below this path that are not relayed."""
        for path, id, agent in self._approved:
            if id not in agent.settled and path[: len(under)] == under:
                agent.settled.add(id)
                yield within(self._on_page(path), events.tool_result(id, "Approved."))

    def _on_page(self, path: Path) -> Path:
        """An agent that is not relayed has no calls on the page for another to stand under."""
        is_known = all(path[:n] in self._relayed_paths for n in range(1, len(path)))
        return path if is_known else path[:1]

    def output(self) -> Iterator[Event]:
        result = self._result
        is_typed = result.last_agent.output_type not in (None, str)
        if is_typed and result.final_output is not None and not result.interruptions:
            yield events.data("output", result.final_output)

    def explain(self, error: Exception) -> Event | None:
        """The SDK raises for some endings that are no crash."""
        if isinstance(error, ModelRefusalError):
            return events.done("refusal")
        if isinstance(error, MaxTurnsExceeded):
            return as_event(limit_reached(STEPS))
        if not isinstance(error, ModelBehaviorError):
            return None
        if self._main.was_cut:
            return events.done(self._main.stop_reason)
        if _OUT_OF_TOKENS in str(error):
            return events.done("length")
        is_cut_off = isinstance(error, CutCall) or _CUT_OFF in str(error)
        return failed("stream_truncated") if is_cut_off else None

    def usage_of_sub_agents(self) -> Iterator[Event]:
        total = self._result.context_wrapper.usage
        return self._count(Spent(total.input_tokens, total.output_tokens))

    def _count(self, total: Spent) -> Iterator[Event]:
        input, output = total.input - self._counted.input, total.output - self._counted.output
        if input > 0 and output >= 0:
            self._counted = total
            yield from usage(input, output)

    def cards(self, state: Json) -> list[Event]:
        """A sub-agent's are wrapped."""
        cards: list[Event] = []
        taken: set[tuple[Path, str]] = set()
        for path, item in zip(
            paths_of_interruptions(state), self._result.interruptions, strict=True
        ):
            path = self._on_page(path)
            agent = self._main.at(path)
            id, name, input = _identify(item, agent.calls.get(item.call_id))
            if not id or (path, id) in taken:
                id = f"{id}-{len(cards)}"
            taken.add((path, id))
            cards.append(within(path, new_card(id, name, input, agent.manifests.get(id))))
        return cards


def _identify(item: ToolApprovalItem, call: events.ToolCall | None) -> tuple[str, str, Any]:
    id, name = item.call_id or "", item.name or "unknown"
    input = parse_arguments(item.arguments or "")
    if call is None:
        return id, name, input
    # A sub-agent's call may have the id of another agent's.
    is_function = as_sent(item.raw_item).get("type") == "function_call"
    if is_function and (name, input) != (call["name"], call.get("input")):
        return f"{id}-{name}", name, input
    return id, call["name"], call.get("input")


def _is_json(value: Any) -> bool:
    try:
        json.dumps(value)
    except (TypeError, ValueError, RecursionError):
        return False
    return True
