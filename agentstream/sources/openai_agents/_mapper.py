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
from ..._base.errors import limit_reached
from ..._wire.arguments import parse_arguments
from ...events import ApprovalRequest, Event
from .._shared.crashes import CRASHED, is_crash
from .._shared.endings import usage
from .._shared.errors import STEPS, as_event, failed
from .._shared.fields import as_sent, string
from .._shared.pauses import new_card
from .._shared.spellings import note_arguments, note_spelling
from ..openai_responses._mapper import ResponsesMapper
from ._converted import Converted

# The SDK reports a denial or a failure as an output. Only its wording tells them apart.
_DENIAL = "Tool execution was not approved."
_FAILURE = re.compile(r"An error occurred while running the tool\.|Tool '.+' timed out after .+")
_CUT_OFF = re.compile(r"stream ended before")


class RunMapper:
    def __init__(self, result: RunResultStreaming) -> None:
        self.settled: set[Any] = set()
        """The calls that have got a result."""
        self._result = result
        self._responses = ResponsesMapper()
        self._converted = Converted()
        self._calls: dict[Any, events.ToolCall] = {}
        self._manifests: dict[Any, Any] = {}
        so_far = result.context_wrapper.usage
        self._counted = {"input": so_far.input_tokens, "output": so_far.output_tokens}
        self._stop_reason: str | None = None

    def feed(self, event: Any) -> Iterator[Event]:
        if isinstance(event, RawResponsesStreamEvent):
            mapped = list(self._converted.annotate(event.data, self._responses.feed(event.data)))
        elif isinstance(event, RunItemStreamEvent):
            mapped = list(_item(event.item))
        else:
            return
        for each in mapped:
            self._note(each)
            # The SDK may answer an MCP request itself. What waits is in `interruptions`.
            if each["type"] != "tool-approval-request":
                yield each

    def explain(self, error: Exception) -> Event | None:
        """The SDK raises for some endings that are no crash."""
        if isinstance(error, ModelRefusalError):
            return events.done("refusal")
        if isinstance(error, MaxTurnsExceeded):
            return as_event(limit_reached(STEPS))
        if not isinstance(error, ModelBehaviorError):
            return None
        if self._stop_reason == "max_output_tokens":
            return events.done(self._stop_reason)
        return failed("stream_truncated") if _CUT_OFF.search(str(error)) else None

    def usage_of_sub_agents(self) -> Iterator[Event]:
        total = self._result.context_wrapper.usage
        input = total.input_tokens - self._counted["input"]
        output = total.output_tokens - self._counted["output"]
        if input > 0 and output >= 0:
            yield from usage(input, output)

    def cards(self) -> list[ApprovalRequest]:
        cards: list[ApprovalRequest] = []
        for item in self._result.interruptions:
            id, name, input = self._identify(item)
            if not id or any(card["toolCallId"] == id for card in cards):
                id = f"{id}-{len(cards)}"
            cards.append(new_card(id, name, input, self._manifests.get(id)))
        return cards

    def _identify(self, item: ToolApprovalItem) -> tuple[str, str, Any]:
        id, name = item.call_id or "", item.name or "unknown"
        input = parse_arguments(item.arguments or "")
        if (call := self._calls.get(id)) is None:
            return id, name, input
        # A sub-agent's call may have the id of its parent's.
        is_function = as_sent(item.raw_item).get("type") == "function_call"
        if is_function and (name, input) != (call["name"], call.get("input")):
            return f"{id}-{name}", name, input
        return id, call["name"], call.get("input")

    def _note(self, event: Event) -> None:
        if event["type"] == "tool_call":
            self._calls[event["id"]] = event
        elif event["type"] == "tool_result":
            self.settled.add(event["id"])
        elif event["type"] == "tool-approval-request":
            self._manifests[event["toolCallId"]] = event.get("manifest")
        elif event["type"] == "done":
            self._stop_reason = event.get("stopReason")
        elif event["type"] == "usage":
            self._counted["input"] += int(event.get("input", 0))
            self._counted["output"] += int(event.get("output", 0))


def _is_json(value: Any) -> bool:
    try:
        json.dumps(value)
    except (TypeError, ValueError, RecursionError):
        return False
    return True


def _item(item: Any) -> Iterator[Event]:
    if isinstance(item, ToolCallOutputItem) and item.call_id:
        if is_crash(item.output):
            yield events.tool_result(item.call_id, CRASHED, is_error=True)
            return
        text = string(item.output)
        has_failed = as_sent(item.raw_item).get("status") == "failed" or _FAILURE.fullmatch(text)
        yield events.tool_result(
            item.call_id,
            item.output,
            is_error=bool(has_failed) or None,
            denied=text == _DENIAL or None,
        )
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
