"""One model call's message, whole or in chunks, and a tool's message, as events."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, ToolMessage
from langchain_core.messages.ai import add_ai_message_chunks

from ... import events
from ..._wire.arguments import parse_arguments
from ...events import Event, ProviderMetadata
from .._shared.crashes import CRASHED, is_crash
from .._shared.endings import Citations, stopped, usage
from .._shared.fields import Json, mapping, mappings, string
from .._shared.spellings import note_spelling
from ._history import NOT_THE_MODELS
from ._native import has_extras, record_of

_FILES = ("image", "audio", "video", "file")


class Reply:
    def __init__(self, id: str) -> None:
        self.calls: dict[str, str] = {}
        """The name of each call that it has announced, by id."""
        self.hosted: set[str] = set()
        """Those that the provider runs, until they have a result."""
        self.id = id
        self._pieces: list[str] = []
        self._ids_by_index: dict[Any, str] = {}
        self._citations = Citations()
        self._stop_reason = ""
        self._messages: list[AIMessage] = []
        self._arguments: dict[str, list[str]] = {}

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    def read(self, message: AIMessage) -> Iterator[Event]:
        self._stop_reason = stop_reason_of(message) or self._stop_reason
        self._messages.append(message)

        if isinstance(message.content, str) and not message.additional_kwargs:
            yield from self._say(message.content)  # `content_blocks` is slow for every token.
        else:
            for block in message.content_blocks:
                yield from self._block(block)
        if isinstance(message, AIMessageChunk):
            for piece in message.tool_call_chunks:
                yield from self._piece(piece, piece.get("index"))
        else:
            for call in (*message.tool_calls, *message.invalid_tool_calls):
                if call["id"] and call["name"]:
                    self.calls[call["id"]] = call["name"]
                    yield events.tool_call(call["id"], call["name"], call["args"])
            for call in message.tool_calls:
                yield from _note_input(call["id"] or "", call["args"])

    def end(self) -> Iterator[Event]:
        record = self._record()
        carrier = next((id for id in self.calls if id not in self.hosted), None)
        yield events.message_end(self.id, provider_metadata=None if carrier else record)
        yield events.thought_end(self.id)
        for id, name in self.calls.items():
            if id in self._arguments or (id == carrier and record):
                yield events.tool_call(
                    id, name, provider_metadata=record if id == carrier else None
                )
            if id in self._arguments:
                yield from _note_input(id, parse_arguments("".join(self._arguments[id])))
        yield from self._citations.release()
        if self._stop_reason:
            yield stopped(self._stop_reason, answered=bool(self._pieces))

    def _record(self) -> ProviderMetadata | None:
        messages, self._messages = self._messages, []
        if not any(map(has_extras, messages)):
            return None
        chunks = [message for message in messages if isinstance(message, AIMessageChunk)]
        try:
            return record_of(add_ai_message_chunks(*chunks) if chunks else messages[-1])
        except (TypeError, ValueError):  # Chunks that LangChain cannot join, or too large a reply.
            return None

    def _say(self, text: str) -> Iterator[Event]:
        if text:
            self._pieces.append(text)
            yield events.message_delta(text, id=self.id)

    def _block(self, block: Json) -> Iterator[Event]:
        type = block.get("type")
        if type in ("text", "refusal"):
            yield from self._say(string(block.get(type)))
            for note in mappings(block.get("annotations")):
                self._citations.page(note.get("url"), note.get("title"))
        elif type == "reasoning" and string(block.get(type)):
            yield events.thought_delta(block[type], id=self.id)
        elif type in _FILES:
            yield from _file(block)
        elif type == "server_tool_call" and block.get("id") and block.get("name"):
            self.hosted.add(block["id"])
            yield _hosted_call(block["id"], block["name"], block.get("args"))
        elif type == "server_tool_call_chunk":
            if block.get("id") and block.get("name"):
                self.hosted.add(block["id"])
                yield _hosted_call(block["id"], block["name"], None)
            yield from self._piece(block, ("hosted", block.get("index")))
        elif type == "server_tool_result" and (id := block.get("tool_call_id")):
            self.hosted.discard(id)
            if name := self.calls.pop(id, None):
                yield _hosted_call(id, name, None)
            yield events.tool_result(
                id, block.get("output"), is_error=block.get("status") == "error"
            )

    def _piece(self, piece: Json, index: Any) -> Iterator[Event]:
        """Only a call's first piece has its id and name."""
        if piece.get("id"):
            self._ids_by_index[index] = piece["id"]
        id = self._ids_by_index.get(index)
        if id and (name := self.calls.get(id) or piece.get("name")):
            self.calls[id] = name
            self._arguments.setdefault(id, []).append(string(piece.get("args")))
            yield events.tool_input_delta(id, string(piece.get("args")), name=name)


def stop_reason_of(message: AIMessage) -> str:
    """Each of LangChain's providers has a field of its own for it."""
    about = message.response_metadata
    cut = string(mapping(about.get("incomplete_details")).get("reason"))
    reasons = map(about.get, ("finish_reason", "stop_reason", "stopReason", "done_reason"))
    unfinished = about["status"] if about.get("status") in ("incomplete", "failed") else ""
    reason = cut or unfinished or string(next(filter(None, reasons), None))
    # LangChain joins the reasons of all chunks, and some servers send theirs twice.
    return reason[: (reason * 2).find(reason, 1)] if reason else ""


def _note_input(id: str, input: Any) -> Iterator[Event]:
    """LangChain keeps the parsed input, so only what a browser would change in that counts."""
    with suppress(TypeError, ValueError):
        if isinstance(input, dict):
            yield from note_spelling(id, input, json.dumps(input, ensure_ascii=False), "spaced")


def _hosted_call(id: str, name: str, input: Any) -> Event:
    return events.tool_call(
        id, name, input, provider_executed=True, provider_metadata=NOT_THE_MODELS
    )


def _file(block: Json) -> Iterator[Event]:
    media_type = string(block.get("mime_type")) or "application/octet-stream"
    if block.get("base64"):
        yield events.file(f"data:{media_type};base64,{block['base64']}", media_type)
    elif string(block.get("url")):
        yield events.file(block["url"], media_type)


def usage_of(message: AIMessage) -> Iterator[Event]:
    figures = mapping(message.usage_metadata)
    cache = mapping(figures.get("input_token_details"))
    return usage(
        figures.get("input_tokens"),
        figures.get("output_tokens"),
        figures.get("total_tokens"),
        cacheRead=cache.get("cache_read"),
        cacheWrite=cache.get("cache_creation"),
        reasoning=mapping(figures.get("output_token_details")).get("reasoning"),
    )


def result_of(message: ToolMessage, denial: str | None) -> Iterator[Event]:
    """Its `artifact` stays on the server: LangChain keeps that even from the model.

    `denial` is what the page will say of the call, if a person has denied it.
    """
    output: Any = message.content
    failed = message.status == "error"
    if failed and is_crash(output):
        output = CRASHED
    # A tool's dict or list arrives as JSON text.
    if not failed and isinstance(output, str) and output.startswith(("{", "[")):
        output = parse_arguments(output)
    result = events.tool_result(message.tool_call_id, output, is_error=failed or None)
    yield {**result, "name": message.name} if message.name else result
    if isinstance(message.content, str) and output is not CRASHED:
        yield from note_spelling(message.tool_call_id, denial or output, message.content, "spaced")
