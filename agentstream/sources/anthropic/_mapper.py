"""Anthropic's Messages stream, event by event."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ... import events
from ..._wire.arguments import parse_arguments
from ...events import Event
from .._shared.endings import Citations, Meter, cut_off, deferred, forbids_calls, stopped, usage
from .._shared.errors import as_event, failed, invalid_output, refused
from .._shared.fields import Json, as_sent, integer, mapping, mappings, only, string
from .._shared.tools import own_name
from ._argument_names import with_own_names
from ._texts import TextRun

HOSTED_CALLS = ("server_tool_use", "mcp_tool_use")
COMPACTION_FIELDS = ("content", "encrypted_content", "signature", "tool_changes")

_CALLS = ("tool_use", *HOSTED_CALLS)
_PARTS = ("thinking", "redacted_thinking", "compaction", "fallback", *_CALLS)
_COUNTS = (
    "input_tokens",
    "output_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
)
_EVENTS = (
    "message",
    "message_start",
    "message_delta",
    "content_block_start",
    "content_block_delta",
    "content_block_stop",
)
_FAILURES: dict[str, Event] = {
    "server_timeout": failed("stream_truncated"),
    "schema_enforcement_failed": as_event(
        invalid_output("The model's answer did not have the required form. Try again.")
    ),
}


class AnthropicMapper:
    """Give `feed` each event of one or more messages, as an SDK object or a dict."""

    def __init__(self) -> None:
        self.recognised = False
        self._message: _Message | None = None
        self._cut_off = False

    def feed(self, chunk: Any) -> list[Event]:
        return list(self._map(as_sent(chunk)))

    def finish(self) -> list[Event]:
        ending = list(self._end(has_stopped=False))
        return (
            ending
            if self.recognised and not self._cut_off
            else [*ending, failed("stream_truncated")]
        )

    def _map(self, event: Json) -> Iterator[Event]:
        type = event.get("type")
        if type == "error" or (type is None and event.get("error")):
            self.recognised = True
            yield from self._message.report() if self._message else ()
            yield refused(event.get("error") or event)
        elif type == "message_stop":
            yield from self._end(has_stopped=True)
        elif type in _EVENTS:
            self.recognised = True
            yield from self._take(type, event)

    def _take(self, type: str, event: Json) -> Iterator[Event]:
        start = event if type == "message" else mapping(event.get("message"))
        if start and self._message:
            if start.get("id") == self._message.id and not self._message.stop_reason:
                return  # A proxy has repeated it.
            yield from self._end(has_stopped=False)
        if self._message is None:
            self._message = _Message(start.get("id"))
            yield events.step_start()
        message, index = self._message, integer(event.get("index"))
        if type == "content_block_start":
            yield from message.open(index, mapping(event.get("content_block")))
        elif type == "content_block_delta":
            yield from message.extend(index, mapping(event.get("delta")))
        elif type == "content_block_stop":
            yield from message.close(index, incomplete=event.get("incomplete") is True)
        elif type == "message_delta":
            yield from message.note(mapping(event.get("delta")), mapping(event.get("usage")))
        else:
            yield from message.note(start, mapping(start.get("usage")))
            for block in mappings(start.get("content")):
                yield from message.open(None, block)
                yield from message.close(None)
        if type == "message":
            yield from self._end(has_stopped=True)

    def _end(self, *, has_stopped: bool) -> Iterator[Event]:
        message, self._message = self._message, None
        if message and (has_stopped or message.stop_reason):
            yield from message.end()
        elif message:
            self._cut_off = True
            yield from message.report()


@dataclass(slots=True)
class _Block:
    type: str
    fields: dict[str, Any]
    input: list[str] = field(default_factory=list)
    unfinished: bool = False

    def add(self, name: str, text: Any) -> None:
        if string(text):
            self.fields[name] = string(self.fields.get(name)) + text


class _Message:
    def __init__(self, id: Any) -> None:
        self.id = id
        self.stop_reason = ""
        self._blocks: dict[int | None, _Block] = {}
        self._usage: dict[str, Any] = {}
        self._meter = Meter()
        self._citations = Citations()
        self._answered = False
        self._text = TextRun()
        self._calls: list[_Block] = []
        """The application's. They wait for the stop reason, which says whether they may run."""
        self._running: dict[str, str] = {}
        """The name of each hosted call that has no result yet."""
        self._place: Json = {}
        """Marks what follows a hosted result. The page cannot tell that from another reply."""

    def note(self, fields: Json, figures: Json) -> Iterator[Event]:
        """The input is counted at the start and the output at the end. Later figures replace."""
        self.stop_reason = string(fields.get("stop_reason")) or self.stop_reason
        self._usage |= {name: n for name, n in figures.items() if n or name not in self._usage}
        return self._meter.news(usage_of(_with_iterations(self._usage)))

    def open(self, index: int | None, fields: Json) -> Iterator[Event]:
        yield from self.close(index)
        block = self._blocks[index] = _Block(string(fields.get("type")), dict(fields))
        if block.type == "text":
            self._text.open()
            yield from self._say(fields.get("text"))
            for citation in mappings(fields.get("citations")):
                self._cite(citation)
            return
        if block.type in _PARTS:
            yield from self._text.close(self._place)
        if block.type == "thinking" or block.type in _CALLS:
            yield from self._citations.release()
        if block.type == "thinking" and (thinking := string(fields.get("thinking"))):
            yield events.thought_delta(thinking)
        elif block.type in _CALLS:
            yield events.tool_input_delta(_id(block), "", name=_name(block))
        elif block.type.endswith("_tool_result"):
            if self._running.pop(string(fields.get("tool_use_id")), None) is not None:
                self._place = {"goesOn": True}
            yield _result(fields)
        elif block.type == "fallback":
            for call in self._calls:
                call.unfinished = True  # The model that made it was refused.

    def extend(self, index: int | None, delta: Json) -> Iterator[Event]:
        type, block = delta.get("type"), self._blocks.get(index)
        if type == "text_delta":
            yield from self._say(delta.get("text"))
        elif type == "thinking_delta":
            yield events.thought_delta(string(delta.get("thinking")))
        elif type == "citations_delta":
            self._cite(mapping(delta.get("citation")))
        elif block and type == "signature_delta":
            block.add("signature", delta.get("signature"))
        elif block and type == "compaction_delta":
            block.add("content", delta.get("content"))
            block.fields |= only(delta, "encrypted_content")
        elif block and type == "input_json_delta" and block.type in _CALLS:
            block.input.append(string(delta.get("partial_json")))
            yield events.tool_input_delta(_id(block), block.input[-1])

    def close(self, index: int | None, *, incomplete: bool = False) -> Iterator[Event]:
        block = self._blocks.pop(index, None)
        if block is None:
            return
        if block.type == "thinking":
            signature = "" if incomplete else string(block.fields.get("signature"))
            signed = {"signature": signature} if signature else {}
            yield events.thought_end(provider_metadata=_tagged({**signed, **self._place}))
        elif block.type == "tool_use":
            block.unfinished = incomplete
            self._calls.append(block)
        elif block.type in HOSTED_CALLS and incomplete:
            yield cut_off(_id(block), _name(block))
        elif block.type in HOSTED_CALLS:
            yield _call(block, {"during": list(self._running), **self._place})
            self._running[_id(block)] = _name(block)
        elif not incomplete and (unseen := _for_the_model(block)):
            yield events.thought("", provider_metadata=_tagged({**unseen, **self._place}))

    def end(self) -> Iterator[Event]:
        is_cut = forbids_calls(self.stop_reason) or self.stop_reason in _FAILURES
        for index in list(self._blocks):
            yield from self.close(index, incomplete=is_cut)
        yield from self._text.close(self._place)
        for call in self._calls:
            is_whole = not (is_cut or call.unfinished)
            yield _call(call, self._place) if is_whole else cut_off(_id(call), _name(call))
        for id, name in self._running.items():
            yield cut_off(id, name) if is_cut else deferred(id)
        yield from self.report()
        failure = _FAILURES.get(self.stop_reason)
        yield failure.copy() if failure else stopped(self.stop_reason, answered=self._answered)

    def report(self) -> Iterator[Event]:
        yield from self._text.close(self._place)
        yield from self._citations.release()

    def _say(self, text: Any) -> Iterator[Event]:
        if string(text):
            self._answered = self._answered or not text.isspace()
            yield self._text.write(text)

    def _cite(self, citation: Json) -> None:
        self._text.cite(citation)
        if url := citation.get("url") or citation.get("source"):
            self._citations.page(url, citation.get("title"))
        elif (index := integer(citation.get("document_index"))) is not None:
            media_type = (
                "application/pdf" if citation.get("type") == "page_location" else "text/plain"
            )
            self._citations.document(
                citation.get("document_title") or f"Document {index + 1}", media_type
            )


def _with_iterations(figures: Json) -> Json:
    """The top-level figures leave out compactions, advisors, and attempts before a fallback."""
    counted = dict(figures)
    for name in _COUNTS:
        replies = others = 0
        for iteration in mappings(figures.get("iterations")):
            if iteration.get("type") in ("message", "fallback_message"):
                replies += integer(iteration.get(name)) or 0
            else:
                others += integer(iteration.get(name)) or 0
        if replies or others:
            counted[name] = max(integer(figures.get(name)) or 0, replies) + others
    return counted


def usage_of(figures: Json, cost: Any = None) -> Iterator[Event]:
    """Anthropic counts cached tokens apart from the rest of the input."""
    read = figures.get("cache_read_input_tokens")
    written = figures.get("cache_creation_input_tokens")
    inputs = [
        n for n in map(integer, (figures.get("input_tokens"), read, written)) if n is not None
    ]
    return usage(
        sum(inputs) if inputs else None,
        figures.get("output_tokens"),
        cacheRead=read,
        cacheWrite=written,
        reasoning=mapping(figures.get("output_tokens_details")).get("thinking_tokens"),
        cost=cost,
    )


def _id(block: _Block) -> str:
    return string(block.fields.get("id"))


def _name(block: _Block) -> str:
    return own_name(string(block.fields.get("name")))


def _tagged(metadata: Json) -> dict[str, Any] | None:
    return {"anthropic": metadata} if metadata else None


def _call(block: _Block, place: Json) -> Event:
    text, hosted = "".join(block.input), block.type in HOSTED_CALLS
    input = parse_arguments(text) if text.strip() else block.fields.get("input") or {}
    if hosted:
        metadata = only(block.fields, "type", "server_name", "caller")
    else:
        metadata = only(block.fields, "toolset_name")
        input, written = with_own_names(input)
        if written:
            metadata = {**metadata, "argumentNames": written}
    return events.tool_call(
        _id(block),
        _name(block),
        input,
        provider_executed=hosted or None,
        provider_metadata=_tagged({**metadata, **place}),
    )


def _result(block: Json) -> Event:
    content = block.get("content")
    is_error = block.get("is_error") is True or string(mapping(content).get("type")).endswith(
        "_error"
    )
    result = events.tool_result(
        string(block.get("tool_use_id")), content, is_error=is_error or None
    )
    result["name"] = block["type"].removesuffix("_tool_result")
    return result


def _for_the_model(block: _Block) -> Json:
    """What the next request needs of a block that has nothing for a person to read."""
    if block.type == "redacted_thinking":
        return {"redactedData": block.fields.get("data")}
    if block.type == "compaction":
        return {"compaction": only(block.fields, *COMPACTION_FIELDS)}
    if block.type == "fallback":
        return {"fallback": only(block.fields, "from", "to") or True}
    return {}
