"""The Claude Agent SDK's messages, or the JSON lines that they come from, as events. No I/O."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

from ... import events
from ..._base.errors import STEPS, limit_reached
from ...events import ApprovalRequest, Event
from .._shared.endings import stopped
from .._shared.errors import as_event, failed, refused
from .._shared.fields import Json, integer, mapping, mappings, string
from ..anthropic._mapper import usage_of
from ._subagents import Subagents

_TYPE_OF_CLASS = {
    "StreamEvent": "stream_event",
    "AssistantMessage": "assistant",
    "UserMessage": "user",
    "ResultMessage": "result",
    "TextBlock": "text",
    "ThinkingBlock": "thinking",
    "ToolUseBlock": "tool_use",
    "ServerToolUseBlock": "server_tool_use",
    "ToolResultBlock": "tool_result",
    "ServerToolResultBlock": "tool_result",
}
_SAYING: dict[str, Callable[[str], Event]] = {"text": events.message, "thinking": events.thought}
_CALLS = ("tool_use", "server_tool_use")
# The SDK's words for a failed model call, where they differ from those that the classifier knows.
_API_ERRORS = {
    "authentication_failed": "authentication_error",
    "oauth_org_not_allowed": "permission_error",
    "account_on_hold": "permission_error",
    "verification_required": "permission_error",
    "cloud_credential_error": "authentication_error",
    "rate_limit": "rate_limit_error",
    "server_error": "overloaded_error",
}
# Claude Code has no word of its own for some of the API's 400s.
_REFUSED_REQUEST = ("invalid_request", "unknown")
_LIMITS = {"error_max_turns": STEPS, "error_max_budget_usd": "spending limit"}


class MessageMapper:
    def __init__(self, *, subagents: bool = False) -> None:
        self.subagents = Subagents(subagents)
        self.mid_message = False
        self.cost = 0.0
        """The session's running total, which goes on when the session is resumed."""
        self.was_refused = False
        """The last model call failed, perhaps for something in the session's messages."""
        self._message_id: Any = None
        self._streamed: set[str] = set()
        """The kinds of block that came as deltas in the current message."""
        self._calls_by_index: dict[int | None, str] = {}
        self._carded: set[str] = set()
        self._failure: Event | None = None
        self._answered = False
        self._finished = False

    def feed(self, chunk: Any) -> list[Event]:
        message = _fields(chunk)
        parent = string(message.get("parent_tool_use_id"))
        match message.get("type"):
            case "stream_event" if not parent:
                mapped = self._partial(mapping(message.get("event")))
            case "assistant":
                mapped = self._whole(message, parent)
            case "user":
                mapped = self._results(_blocks(message), parent)
            case "result":
                mapped = self._result(message)
            case _:
                return []
        return list(mapped)

    def finish(self) -> list[Event]:
        return [] if self._finished else [self._failure or failed("stream_truncated")]

    def card(self, id: str, name: str, input: Any, title: str | None) -> ApprovalRequest:
        """The card holds what will run, so the model's own account of it is ignored from now on."""
        self._carded.add(id)
        return events.approval_request(id, name, input, title=title)

    def _partial(self, event: Json) -> Iterator[Event]:
        index, delta = integer(event.get("index")), mapping(event.get("delta"))
        match event.get("type"):
            case "message_start":
                yield from self._begin(mapping(event.get("message")).get("id"))
                self.mid_message = True
            case "message_stop":
                self.mid_message = False
            case "content_block_start":
                block = mapping(event.get("content_block"))
                id = string(block.get("id"))
                if block.get("type") in _CALLS and id not in self._carded:
                    self._calls_by_index[index] = id
                    yield events.tool_input_delta(id, "", name=block.get("name"))
            case "content_block_delta":
                if text := string(delta.get("text")):
                    self._streamed.add("text")
                    self._answered = True
                    yield events.message_delta(text)
                elif text := string(delta.get("thinking")):
                    self._streamed.add("thinking")
                    yield events.thought_delta(text)
                elif (id := self._calls_by_index.get(index, "")) and id not in self._carded:
                    yield events.tool_input_delta(id, string(delta.get("partial_json")))
            case "content_block_stop":
                self._calls_by_index.pop(index, None)
                yield from (events.message_end(), events.thought_end())

    def _begin(self, message_id: Any) -> Iterator[Event]:
        self._message_id, self._failure = message_id, None
        self._streamed, self._calls_by_index = set(), {}
        self._finished = self.mid_message = False
        yield events.step_start()

    def _whole(self, message: Json, parent: str) -> Iterator[Event]:
        """One model message comes as several of these, a block in each, beside its deltas."""
        blocks, body = _blocks(message), mapping(message.get("message", message))
        id = message.get("message_id") or body.get("id")
        if parent:
            yield from self.subagents.usage(string(id), mapping(body.get("usage")))
        else:
            error = string(message.get("error"))
            self.was_refused = error in _REFUSED_REQUEST
            if error:
                # Its text is the API's refusal. The result says whether the agent recovered.
                text = "\n".join(string(block.get("text")) for block in blocks)
                self._failure, self._finished = _api_failure(error, text), False
                return
            self._failure, self._finished = None, False
            if id not in (None, self._message_id):
                yield from self._begin(id)
        for block in blocks:
            kind, id = string(block.get("type")), string(block.get("id"))
            if kind in _CALLS and id not in self._carded:
                name, input = string(block.get("name")), block.get("input")
                yield from self.subagents.call(parent, id, name, input)
            elif parent:
                # Its failure is in the result of the call that started it.
                if kind in _SAYING and not message.get("error"):
                    yield from self.subagents.said(parent, _SAYING[kind](string(block.get(kind))))
            elif kind == "text" and kind not in self._streamed:
                self._answered = True
                yield events.message(string(block.get("text")))
            elif kind == "thinking" and kind not in self._streamed:
                yield events.thought(string(block.get("thinking")))
        yield from self._results(blocks, parent)

    def _results(self, blocks: list[Json], parent: str) -> Iterator[Event]:
        for result in _results(blocks):
            yield from self.subagents.result(parent, result)

    def _result(self, result: Json) -> Iterator[Event]:
        is_cut = self.mid_message and not result.get("stop_reason")
        self._finished, self.mid_message = True, False
        yield from self._usage(result)
        subtype, text = string(result.get("subtype")), string(result.get("result"))
        if string(result.get("terminal_reason")).startswith("aborted"):
            yield events.done("cancelled")
        elif subtype in _LIMITS:
            yield as_event(limit_reached(_LIMITS[subtype]))
        elif self._failure is not None:
            yield self._failure
        elif result.get("is_error"):
            errors = result.get("errors")
            reasons = "; ".join(map(string, errors)) if isinstance(errors, list) else ""
            yield events.error(reasons or text)
        elif is_cut:
            yield failed("stream_truncated")
        else:
            if text and not self._answered:  # A slash command answers only here.
                self._answered = True
                yield events.message(text)
            if result.get("structured_output") is not None:
                self._answered = True
                yield events.data("output", result["structured_output"])
            yield stopped(_stop_reason(result), answered=self._answered)

    def _usage(self, result: Json) -> Iterator[Event]:
        cost = result.get("total_cost_usd")
        if isinstance(cost, int | float):
            earlier = self.cost if cost >= self.cost else 0.0  # Or it has begun to count again.
            cost, self.cost = cost - earlier, cost
        return usage_of(mapping(result.get("usage")), cost=cost)


def _stop_reason(result: Json) -> str:
    """Of a result that calls itself a success, as it does even if a hook ended the turn."""
    for field, usual in (("terminal_reason", "completed"), ("subtype", "success")):
        if (ending := string(result.get(field))) not in ("", usual):
            return ending
    reason = string(result.get("stop_reason"))
    if reason == "tool_use":  # Structured output is given by a call. Any other is left unanswered.
        return "unanswered_call" if result.get("structured_output") is None else "end_turn"
    return reason or "end_turn"  # A slash command calls no model.


def _fields(value: Any) -> Json:
    if dataclasses.is_dataclass(value):
        return {**vars(value), "type": _TYPE_OF_CLASS.get(type(value).__name__)}
    return mapping(value)


def _blocks(message: Json) -> list[Json]:
    content = mapping(message.get("message", message)).get("content")
    return [_fields(block) for block in content] if isinstance(content, list) else []


def _results(blocks: list[Json]) -> Iterator[events.ToolResult]:
    for block in blocks:
        if id := string(block.get("tool_use_id")):
            output = block.get("content")
            items = mappings(output)
            if items and all(item.get("type") == "text" for item in items):
                output = "\n".join(string(item.get("text")) for item in items)
            yield events.tool_result(id, output, is_error=bool(block.get("is_error")))


def _api_failure(error: str, text: str) -> Event:
    return refused({"type": _API_ERRORS.get(error, error), "message": text})
