"""One model call's message, whole or in chunks, and a tool's message, as events."""

from collections.abc import Iterator
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, ToolMessage

from ... import events
from ..._wire.arguments import parse_arguments
from ...events import Event
from .._shared.crashes import CRASHED, is_crash
from .._shared.endings import Citations, stopped, usage
from .._shared.fields import Json, mapping, mappings, string
from ._history import NOT_THE_MODELS

_FILES = ("image", "audio", "video", "file")


class Reply:
    def __init__(self, id: str) -> None:
        self.calls: dict[str, str] = {}
        """The name of each call that it has announced, by id."""
        self._id = id
        self._pieces: list[str] = []
        self._ids_by_index: dict[Any, str] = {}
        self._citations = Citations()
        self._stop_reason = ""

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    def read(self, message: AIMessage) -> Iterator[Event]:
        about = message.response_metadata
        reason = string(about.get("finish_reason") or about.get("stop_reason"))
        cut = string(mapping(about.get("incomplete_details")).get("reason"))
        self._stop_reason = cut or reason or self._stop_reason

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

    def end(self) -> Iterator[Event]:
        yield events.message_end(self._id)
        yield events.thought_end(self._id)
        for id in dict.fromkeys(self._ids_by_index.values()):
            if id in self.calls:
                yield events.tool_call(id, self.calls[id])
        yield from self._citations.release()
        if self._stop_reason:
            yield stopped(self._stop_reason, answered=bool(self._pieces))

    def amend(self, text: str) -> str:
        """What a rewrite adds to the text, or all of the rewrite if it changes the text."""
        before, self._pieces = self.text, [text]
        return "" if text.strip() == before.strip() else text.removeprefix(before)

    def _say(self, text: str) -> Iterator[Event]:
        if text:
            self._pieces.append(text)
            yield events.message_delta(text, id=self._id)

    def _block(self, block: Json) -> Iterator[Event]:
        type = block.get("type")
        if type in ("text", "refusal"):
            yield from self._say(string(block.get(type)))
            for note in mappings(block.get("annotations")):
                self._citations.page(note.get("url"), note.get("title"))
        elif type == "reasoning" and string(block.get(type)):
            yield events.thought_delta(block[type], id=self._id)
        elif type in _FILES:
            yield from _file(block)
        elif type == "server_tool_call" and block.get("id") and block.get("name"):
            yield _hosted_call(block["id"], block["name"], block.get("args"))
        elif type == "server_tool_call_chunk":
            if block.get("id") and block.get("name"):
                yield _hosted_call(block["id"], block["name"], None)
            yield from self._piece(block, ("hosted", block.get("index")))
        elif type == "server_tool_result" and (id := block.get("tool_call_id")):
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
            yield events.tool_input_delta(id, string(piece.get("args")), name=name)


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


def result_of(message: ToolMessage) -> Event:
    """Its `artifact` stays on the server: LangChain keeps that even from the model."""
    output: Any = message.content
    failed = message.status == "error"
    if failed and is_crash(output):
        output = CRASHED
    # A tool's dict or list arrives as JSON text.
    if not failed and isinstance(output, str) and output.startswith(("{", "[")):
        output = parse_arguments(output)
    result = events.tool_result(message.tool_call_id, output, is_error=failed or None)
    return {**result, "name": message.name} if message.name else result
