"""The Responses API's stream, event by event."""

from collections.abc import Iterator
from typing import Any

from ... import events
from ...events import Event
from .._shared.endings import cut_off, deferred, stopped, usage
from .._shared.errors import failed, refused
from .._shared.fields import Json, as_sent, mapping, mappings, string
from .._shared.tools import new_call_id
from . import _calls as calls
from ._items import Item, Items
from ._texts import Texts, unstreamed

# What streams in pieces: the type of its item, and its field in the event that gives it whole.
_STREAMED = {
    "response.output_text": ("message", "text"),
    "response.refusal": ("message", "refusal"),
    "response.audio.transcript": ("message", "transcript"),
    "response.reasoning_summary_text": ("reasoning", "text"),
    "response.reasoning_text": ("reasoning", "text"),
    "response.reasoning": ("reasoning", "text"),
    "response.function_call_arguments": ("function_call", "arguments"),
    "response.mcp_call_arguments": ("mcp_call", "arguments"),
    "response.custom_tool_call_input": ("custom_tool_call", "input"),
    "response.code_interpreter_call_code": ("code_interpreter_call", "code"),
}
_ITEM = "response.output_item"
_ANNOTATION = "response.output_text.annotation"
_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "response.done")
_TEXTS = ("message", "reasoning")


class ResponsesMapper:
    """Give `feed` each event of one or more responses, as an SDK object or a dict."""

    def __init__(self) -> None:
        self.recognised = False
        self._response: _Response | None = None
        self._cut_off = False

    def feed(self, chunk: Any) -> list[Event]:
        return list(self._map(as_sent(chunk)))

    def finish(self) -> list[Event]:
        held = self._response.texts.citations.release() if self._response else []
        whole = self.recognised and self._response is None and not self._cut_off
        return [] if whole else [*held, failed("stream_truncated")]

    def _map(self, event: Json) -> Iterator[Event]:
        type = string(event.get("type"))
        if event.get("object") == "response" and not type:
            type, event = "response.done", {"response": event}
        if type in ("error", "response.error") or (not type and event.get("error")):
            self.recognised = True
            yield refused(event.get("error") or event)
            return
        stem, _, stage = type.rpartition(".")
        is_output = stem in _STREAMED or stem in (_ITEM, _ANNOTATION)
        if not (is_output or type in _ENDINGS or type == "response.created"):
            return
        self.recognised = True
        fields = mapping(event.get("response"))
        if self._response and self._response.items.all and type == "response.created":
            self._response, self._cut_off = None, True
        if self._response is None:
            self._response = _Response(stored=fields.get("store") is not False)
            yield events.step_start()
        if type in _ENDINGS:
            response, self._response = self._response, None
            yield from response.end(stage, fields)
        elif is_output:
            yield from self._response.take(stem, stage, event)


class _Response:
    def __init__(self, *, stored: bool) -> None:
        self.items = Items()
        self.texts = Texts()
        self._stored = stored
        self._call_ids: set[str] = set()
        self._unanswered: dict[str, list[str]] = {}
        self._awaits_caller = False
        self._held: list[tuple[Item, list[Event]]] = []
        """The application's calls. They wait for the ending, which says whether they may run."""
        self._running: dict[str, str] = {}
        """The name of each hosted call that has no result yet."""

    def take(self, stem: str, stage: str, event: Json) -> Iterator[Event]:
        if stem in _STREAMED:
            yield from self._stream(stem, stage, event)
        elif stem == _ANNOTATION:
            self.texts.cite(mapping(event.get("annotation")))
        elif type := string((fields := mapping(event.get("item"))).get("type")):
            if stage == "added":
                yield from self._announce(self.items.add(type, event, fields))
            elif stage == "done":
                item = self.items.find(type, event, fields)
                if item or not self.items.was_done(event, fields):
                    yield from self._close(item or self.items.add(type, event, fields), fields)

    def end(self, stage: str, response: Json) -> Iterator[Event]:
        status = string(response.get("status")) if stage == "done" else stage
        for item, fields in self.items.unfinished(mappings(response.get("output"))):
            is_whole = "completed" in (status, fields.get("status"))
            yield from self._close(item, fields if is_whole else {**fields, "status": "incomplete"})
        is_cut = status not in ("completed", "") or bool(response.get("error"))
        yield from self._end_calls(may_run=not (is_cut or self.texts.refused))
        yield from self.texts.citations.release()
        yield from _usage(mapping(response.get("usage")))
        if status == "failed" or response.get("error"):
            yield refused(response.get("error"))
        elif status in ("queued", "in_progress"):
            yield failed("stream_truncated")
        else:
            cut = string(mapping(response.get("incomplete_details")).get("reason"))
            yield stopped(cut or self._stop_reason(status), answered=self.texts.answered)

    def _end_calls(self, *, may_run: bool) -> Iterator[Event]:
        for item, held in self._held:
            if may_run and item.fields.get("status") != "incomplete":
                self._awaits_caller = True
                yield from held
            else:
                yield cut_off(item.call_id, calls.call_name(item.fields))
        for id, name in self._running.items():
            yield deferred(id) if may_run else cut_off(id, name)

    def _stop_reason(self, status: str) -> str:
        if status not in ("completed", ""):
            return status
        return "tool_calls" if self._awaits_caller else "refusal" if self.texts.refused else "stop"

    def _stream(self, stem: str, stage: str, event: Json) -> Iterator[Event]:
        type, field = _STREAMED[stem]
        text = string(event.get("delta" if stage == "delta" else field))
        item = self.items.find(type, event, {})
        if not text or (item is None and stage == "done" and self.items.all):
            return
        item = item or self.items.add(type, event, {})
        part = f"{stem} {event.get('summary_index') or event.get('content_index') or 0}"
        if stage == "done":
            streamed = "".join(item.parts[part]) if part in item.parts else ""
            text = unstreamed(text, streamed) if text != item.streamed else ""
        if text and stage in ("delta", "done"):
            yield from self._write(item, part, text)

    def _write(self, item: Item, part: str, text: str) -> Iterator[Event]:
        if item.type in _TEXTS:
            yield self.texts.write(item, part, text)
            return
        delta = calls.input_delta(item.type, text, first=not item.parts)
        item.parts.setdefault(part, []).append(text)
        if item.call_id:
            yield events.tool_input_delta(item.call_id, delta)

    def _announce(self, item: Item) -> Iterator[Event]:
        """Show a call at once. One that has to do with an approval comes whole, at its end."""
        gated = item.type == "mcp_approval_request" or item.fields.get("approval_request_id")
        if gated or item.type not in calls.CALLS:
            return
        if (name := calls.call_name(item.fields)) and calls.call_id(item.fields):
            item.call_id = self._call_id(item)
            yield events.tool_input_delta(item.call_id, "", name=name)

    def _close(self, item: Item, fields: Json) -> Iterator[Event]:
        self.items.close(item, fields)
        if item.type in _TEXTS:
            yield from self.texts.close(item)
        elif item.type in calls.CALLS:
            yield from self._close_call(item)
        elif item.type in calls.OUTPUTS:
            waiting = self._unanswered.get(calls.OUTPUTS[item.type])
            id = string(fields.get("call_id")) or (waiting.pop(0) if waiting else item.id)
            self._running.pop(id, None)
            yield calls.call_output(id or item.key, item.fields)
            if item.type == "program_output":
                yield calls.program_output(item.fields)
        elif item.type == "compaction" and (content := string(fields.get("encrypted_content"))):
            yield events.thought("", provider_metadata={"openai": {"compaction": content}})
        elif item.type == "mcp_list_tools" and fields.get("error"):
            label = string(fields.get("server_label"))
            yield events.notice(f"The tools of the MCP server {label} are missing.", kind="warning")

    def _close_call(self, item: Item) -> Iterator[Event]:
        is_shown, name = bool(item.call_id), calls.call_name(item.fields)
        id = item.call_id = item.call_id or self._call_id(item)
        if not item.fields.get("call_id"):
            self._unanswered.setdefault(item.type, []).append(id)
        context: dict[str, Any] = {"stored": self._stored}
        if self._stored and item.follows and item.follows.type == "reasoning":
            context["reasoningId"] = string(item.follows.fields.get("id"))
        finished = list(calls.finished_call(id, item.fields, item.streamed, context))
        if item.type == "mcp_approval_request":
            self._held.append((item, finished))
        elif not calls.is_hosted(item.fields):
            self._held.append((item, finished))
            if not is_shown:
                yield events.tool_input_delta(id, "", name=name or "unknown")
        else:
            if not any(event["type"] == "tool_result" for event in finished):
                self._running[id] = name
            yield from finished

    def _call_id(self, item: Item) -> str:
        id = calls.call_id(item.fields) or new_call_id()
        if id in self._call_ids:
            id = f"{id}_{item.key}"
        self._call_ids.add(id)
        return id


def _usage(figures: Json) -> Iterator[Event]:
    cache = mapping(figures.get("input_tokens_details"))
    return usage(
        figures.get("input_tokens"),
        figures.get("output_tokens"),
        figures.get("total_tokens"),
        cacheRead=cache.get("cached_tokens"),
        cacheWrite=cache.get("cache_write_tokens"),
        reasoning=mapping(figures.get("output_tokens_details")).get("reasoning_tokens"),
        cost=figures.get("cost"),
    )
