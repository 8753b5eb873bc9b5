"""The Agent Client Protocol's session updates, in their wire spelling, as events. No I/O."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ... import events
from ..._base.errors import STEPS, limit_reached
from ..._wire.messages import UNKNOWN_OUTCOME_TEXT
from ...events import ApprovalRequest, Event
from .._shared.endings import Citations, stopped, usage
from .._shared.errors import as_event, failed
from .._shared.fields import Json, integer, mapping, mappings, string

_CALL_FIELDS = ("name", "title", "kind", "status", "content", "rawInput", "rawOutput")
_TASK_STATUS = {"pending": "pending", "in_progress": "running", "completed": "done"}


@dataclass(slots=True)
class _Call:
    """An update holds only what has changed, so this gathers them."""

    id: str
    fields: dict[str, Any] = field(default_factory=dict)
    parent: str = ""
    name: str = ""
    """Fixed once it is shown: a page cannot rename a part."""
    announced: Event | None = None
    carded: bool = False
    """From then on only another card restates it: new input would read as another call."""
    is_asking: bool = False
    is_approved: bool = False
    settled: bool = False

    def shown_name(self) -> str:
        known = (string(self.fields.get(key)) for key in ("name", "kind"))
        self.name = self.name or next(filter(None, known), "other")
        return self.name

    @property
    def title(self) -> str | None:
        return string(self.fields.get("title")) or None

    def card(self) -> ApprovalRequest:
        self.carded = True
        # An edit's diff is what the person is asked about, and no part of the model's input.
        content = mappings(self.fields.get("content"))
        return events.approval_request(
            self.id,
            self.shown_name(),
            self.fields.get("rawInput"),
            title=self.title,
            manifest={"content": content} if content else None,
        )

    def output(self) -> Any:
        content, raw = mappings(self.fields.get("content")), self.fields.get("rawOutput")
        blocks = [mapping(item.get("content")) for item in content]
        if blocks and all(block.get("type") == "text" for block in blocks):
            text = "\n".join(string(block.get("text")) for block in blocks)
            return text if raw is None or self.fields.get("status") == "failed" else raw
        return (content or None) if raw is None else raw


class UpdateMapper:
    def __init__(self) -> None:
        self.session_id: str | None = None
        """If it is set, any other session is a sub-agent's."""
        self._calls: dict[str, _Call] = {}
        self._links = Citations()
        self._tasks = 0
        self._answered = False
        self._counted = False
        """Updates have reported tokens, so a sum in the prompt's response would repeat them."""
        self._finished = False

    @property
    def has_worked(self) -> bool:
        return self._answered or bool(self._calls)

    def feed(self, chunk: Any) -> list[Event]:
        """Takes an update, the notification that holds one, or the response to the prompt."""
        if hasattr(chunk, "model_dump"):
            chunk = chunk.model_dump(mode="json", by_alias=True, exclude_none=True)
        item = mapping(chunk)
        if "stopReason" in item:
            return list(self._response(item))
        return list(self._update(mapping(item.get("update", item)), item.get("sessionId")))

    def finish(self) -> list[Event]:
        return [] if self._finished else [failed("stream_truncated")]

    def asked(self, update: Json, session_id: Any) -> _Call:
        """Copilot CLI asks about parallel calls under one id. Each needs a card of its own."""
        first = self._calls.get(self._id(update, session_id))
        if first is not None and first.is_asking:
            update = {**first.fields, **update, "toolCallId": f"{first.id}:{len(self._calls)}"}
        elif first is not None and not first.settled and "rawInput" not in first.fields:
            # Kimi has the whole command only in earlier content, and cuts it short when it asks.
            earlier, given = mappings(first.fields.get("content")), mappings(update.get("content"))
            if given and not update.get("rawInput"):
                update = {
                    **update,
                    "content": [each for each in earlier if each not in given] + given,
                }
        call = self.call(update, session_id)
        call.is_asking = True
        return call

    def call(self, update: Json, session_id: Any) -> _Call:
        """Take in what an update or a permission request says of a call."""
        id, claude = self._id(update, session_id), _claude_fields(update)
        call = self._calls.get(id)
        if call is None or (call.settled and update.get("sessionUpdate") != "tool_call_update"):
            call = self._calls[id] = _Call(id)
        given = {key: update.get(key) for key in _CALL_FIELDS}
        given["name"] = given["name"] or claude.get("toolName")
        call.fields |= {key: value for key, value in given.items() if value not in (None, {})}
        call.parent = string(claude.get("parentToolUseId")) or call.parent
        return call

    def _id(self, update: Json, session_id: Any) -> str:
        """An id is unique only in its session."""
        id = string(update.get("toolCallId"))
        return f"{session_id}:{id}" if self._is_other(session_id) else id

    def _is_other(self, session_id: Any) -> bool:
        return self.session_id is not None and session_id != self.session_id

    def _update(self, update: Json, session_id: Any) -> Iterator[Event]:
        kind = update.get("sessionUpdate")
        if kind in ("tool_call", "tool_call_update") and string(update.get("toolCallId")):
            yield from self._progress(self.call(update, session_id))
        elif kind == "token_usage":  # A sub-agent's tokens are spent too.
            for event in _usage(mapping(update.get("usage"))):
                self._counted = True
                yield event
        elif self._is_other(session_id) or _claude_fields(update).get("parentToolUseId"):
            return  # A sub-agent reports in the result of the call that started it.
        elif kind == "agent_message_chunk":
            yield from self._content(mapping(update.get("content")), update.get("messageId"))
        elif kind == "agent_thought_chunk":
            text = string(mapping(update.get("content")).get("text"))
            yield events.thought_delta(text, id=update.get("messageId"))
        elif kind == "plan":
            yield from self._plan(mappings(update.get("entries")))
        elif kind == "notice":
            severity = string(update.get("severity")) or "info"
            yield events.notice(string(update.get("title")), kind=severity)
        elif kind == "usage_update":
            yield events.metadata({"context": {key: update.get(key) for key in ("used", "size")}})

    def _progress(self, call: _Call) -> Iterator[Event]:
        if call.settled:
            return
        origin = {"claudeCode": {"parentToolUseId": call.parent}} if call.parent else None
        name, input = call.shown_name(), call.fields.get("rawInput")
        announcement = events.tool_call(
            call.id, name, input, title=call.title, provider_metadata=origin
        )
        if announcement != call.announced and not call.carded:
            call.announced = announcement
            yield announcement
        status = call.fields.get("status")
        if status in ("completed", "failed"):
            yield events.tool_result(call.id, call.output(), is_error=status == "failed")
            call.settled = True

    def _content(self, block: Json, message_id: Any) -> Iterator[Event]:
        kind, resource = block.get("type"), mapping(block.get("resource"))
        self._answered = True
        if kind == "text":
            yield events.message_delta(string(block.get("text")), id=message_id)
        elif kind == "resource_link":
            self._links.page(block.get("uri"), block.get("title") or block.get("name"))
        elif "text" in resource:
            yield events.message(string(resource["text"]))
        elif data := string(block.get("data") or resource.get("blob")):
            media_type = string((resource or block).get("mimeType")) or "application/octet-stream"
            yield events.file(f"data:{media_type};base64,{data}", media_type)

    def _plan(self, entries: list[Json]) -> Iterator[Event]:
        for number, entry in enumerate(entries, 1):
            status = _TASK_STATUS.get(string(entry.get("status")), "pending")
            yield events.task(f"plan-{number}", string(entry.get("content")), status=status)
        # Each plan replaces the last, and a part cannot be taken out of a message.
        for number in range(len(entries) + 1, self._tasks + 1):
            yield events.task(f"plan-{number}", status="dropped")
        self._tasks = len(entries)

    def _response(self, response: Json) -> Iterator[Event]:
        self._finished = True
        yield from self._links.release()
        for call in self._calls.values():
            if call.is_approved and not call.settled:
                yield events.tool_result(call.id, UNKNOWN_OUTCOME_TEXT, is_error=True)
        if not self._counted:
            yield from _usage(mapping(response.get("usage")))
        if (reason := string(response.get("stopReason"))) == "max_turn_requests":
            yield as_event(limit_reached(STEPS))
        else:
            yield stopped(reason or "unknown", answered=self._answered)


def _usage(tokens: Json) -> Iterator[Event]:
    input, output, total, read, written = (
        integer(tokens.get(f"{name}Tokens"))
        for name in ("input", "output", "total", "cachedRead", "cachedWrite")
    )
    if input is not None:
        # Agents differ on whether it includes the cached tokens. Their total tells.
        with_cached = input + (read or 0) + (written or 0)
        input = with_cached if with_cached + (output or 0) <= (total or 0) else input
    reasoning = tokens.get("thoughtTokens")
    return usage(input, output, total, cacheRead=read, cacheWrite=written, reasoning=reasoning)


def _claude_fields(update: Json) -> Json:
    """What Claude Code's adapter adds: the tool's name, and the call that a sub-agent works for."""
    return mapping(mapping(update.get("_meta")).get("claudeCode"))
