"""A run of the OpenAI Agents SDK: the model's own events, and the items that the SDK adds."""

import json
import re
from collections.abc import Iterator
from typing import Any

from agents import (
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
from .._shared.crashes import CRASHED, is_crash
from .._shared.endings import usage
from .._shared.errors import as_event, failed
from .._shared.fields import Json, as_sent, string
from .._shared.pauses import new_card
from .._shared.spellings import note_arguments, note_spelling
from .._shared.subagents import Path, within
from ..openai_responses._mapper import ResponsesMapper
from ._converted import Converted
from ._inside_tools import Ended, Relayed, Spent
from ._nesting import paths_of_interruptions, waiting_calls

# The SDK reports a denial or a failure as an output. Only its wording tells them apart.
_DENIAL = "Tool execution was not approved."
_FAILURE = re.compile(r"An error occurred while running the tool\.|Tool '.+' timed out after .+")
_CUT_OFF = re.compile(r"stream ended before")


class AgentMapper:
    """One agent's events. It has a mapper for each of its sub-agents that is relayed."""

    def __init__(self) -> None:
        self.settled: set[Any] = set()
        """The calls that have got a result."""
        self.calls: dict[Any, events.ToolCall] = {}
        self.manifests: dict[Any, Any] = {}
        self.stop_reason: str | None = None
        self.subagents: dict[str, AgentMapper] = {}
        self._responses = ResponsesMapper()
        self._converted = Converted()

    def feed(self, event: Any) -> Iterator[Event]:
        if isinstance(event, RawResponsesStreamEvent):
            mapped = list(self._converted.annotate(event.data, self._responses.feed(event.data)))
        elif isinstance(event, RunItemStreamEvent):
            mapped = list(_item(event.item))
        elif isinstance(event, Ended) and self._runs_beside_another(event.call_id):
            mapped = [_result(event.call_id, event.output)]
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
        if self._main.stop_reason == "max_output_tokens":
            return events.done(self._main.stop_reason)
        return failed("stream_truncated") if _CUT_OFF.search(str(error)) else None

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


def _result(id: str, output: Any, *, has_failed: bool = False) -> Event:
    if is_crash(output):
        return events.tool_result(id, CRASHED, is_error=True)
    text = string(output)
    is_error = has_failed or bool(_FAILURE.fullmatch(text))
    return events.tool_result(id, output, is_error=is_error or None, denied=text == _DENIAL or None)


def _is_json(value: Any) -> bool:
    try:
        json.dumps(value)
    except (TypeError, ValueError, RecursionError):
        return False
    return True


def _item(item: Any) -> Iterator[Event]:
    if isinstance(item, ToolCallOutputItem) and item.call_id:
        has_failed = as_sent(item.raw_item).get("status") == "failed"
        yield _result(item.call_id, item.output, has_failed=has_failed)
        if is_crash(item.output):
            return
        # Of any other object the model reads the `repr`, which may hold what the page must not.
        if _is_json(item.output) and (read := string(as_sent(item.raw_item).get("output"))):
            yield from note_spelling(item.call_id, item.output, read, "python")
    elif isinstance(item, ToolCallItem):
        call = as_sent(item.raw_item)
        if call.get("type") == "function_call":
            yield from note_arguments(call["call_id"], string(call.get("arguments")), "compact")
    elif isinstance(item, HandoffOutputItem):
        raw, output = as_sent(item.raw_item), {"agent": item.target_agent.name}
        yield events.tool_result(raw["call_id"], output)
        yield from note_spelling(raw["call_id"], output, string(raw.get("output")), "python")
    elif isinstance(item, MCPApprovalResponseItem) and not item.raw_item["approve"]:
        yield events.tool_result(item.raw_item["approval_request_id"], denied=True)
