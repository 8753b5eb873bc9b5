"""OpenAI's Chat Completions, and compatible servers. The `openai` package is not imported."""

import re
from collections.abc import AsyncGenerator, Iterable, Iterator
from dataclasses import replace
from typing import Any

from ...events import Event
from .._shared.attachments import AllowUrl, read_file
from .._shared.conversation import (
    File,
    History,
    Item,
    PastCall,
    Reasoning,
    Step,
    Text,
    read_steps,
    spell,
)
from .._shared.driver import Stream, map_replies
from .._shared.fields import Json, mapping, mappings, string
from .._shared.fitting import OPENAI, fitted
from .._shared.tools import PORTABLE_ID, CallIds, Tool, arguments_of, describe, legal_name
from ._calls import PROVIDER, thought_signatures
from ._mapper import ChatMapper
from ._reasoning import IN_CONTENT, SIGNED_FIELDS, TEXT_FIELDS

__all__ = ["to_events", "to_messages", "to_tools"]

# Kimi reads the tool's name from an id such as `functions.search:0`.
_LEGAL_ID = re.compile(rf"{PORTABLE_ID.pattern}|(?=.{{1,40}}\Z)functions\.[\w-]+:\d+", re.ASCII)
_LIMITS = replace(OPENAI, takes_tool_images=False)
_MOST_CALLS = 128
"""In one message."""
_AUDIO_FORMATS = {"audio/wav": "wav", "audio/x-wav": "wav", "audio/mpeg": "mp3", "audio/mp3": "mp3"}


def to_events(stream: Stream) -> AsyncGenerator[Event, None]:
    """The events of `client.chat.completions.create(stream=True)`, awaited or not."""
    return map_replies(stream, ChatMapper())


def to_messages(
    history: History, *, keep_system: bool = False, allow_url: AllowUrl = None
) -> list[Any]:
    """A chat as `messages`. A call that waits on a decision has no result yet.

    A file is sent by its `http` URL only if `allow_url` accepts that URL.
    """
    steps = fitted(read_steps(history, keep_system=keep_system), _LIMITS)
    ids = CallIds(steps, _LEGAL_ID)
    messages: list[Json] = spell(
        steps,
        system=lambda text: {"role": "system", "content": text},
        user=lambda step: {"role": "user", "content": _content(step, allow_url)},
        assistant=lambda step: _model_call(step, ids),
        is_answered=lambda call: True,
    )
    return list(_with_reasoning_throughout(messages))


def to_tools(tools: Iterable[Tool]) -> list[Any]:
    """These tools, as the API's `tools` argument."""
    return [{"type": "function", "function": tool} for tool in describe(tools, "parameters")]


def _content(step: Step, allow_url: AllowUrl) -> str | list[Json]:
    parts = [_part(item, allow_url) for item in step.content]
    # Every compatible server takes a string. Not every one takes a list.
    return "\n\n".join(p["text"] for p in parts) if all("text" in p for p in parts) else parts


def _part(item: Text | File, allow_url: AllowUrl) -> Json:
    if isinstance(item, Text):
        return {"type": "text", "text": item.text}
    file = read_file(item, allow_url)
    if file.is_image:
        return {"type": "image_url", "image_url": {"url": file.url}}
    if file.is_pdf and file.content:
        return {"type": "file", "file": {"filename": file.name, "file_data": file.url}}
    if file.media_type in _AUDIO_FORMATS and file.content:
        audio = {"data": file.base64, "format": _AUDIO_FORMATS[file.media_type]}
        return {"type": "input_audio", "input_audio": audio}
    return {"type": "text", "text": file.as_text()}


def _model_call(step: Step, ids: CallIds) -> Iterator[Json]:
    if len(step.calls) > _MOST_CALLS:
        # The last message keeps the rest of the step, and any calls that have no result yet.
        first = [call for call in step.calls if call.status != "pending"][:_MOST_CALLS]
        rest = [item for item in step.items if not any(item is call for call in first)]
        if first:
            yield from _model_call(replace(step, items=[*first]), ids)
            yield from _model_call(replace(step, items=rest), ids)
            return
    calls = [(ids.take(call), call) for call in step.calls]
    text = step.text if step.text.strip() else None
    if not (text or calls):
        return
    made = {"tool_calls": [_call(id, call) for id, call in calls]} if calls else {}
    yield {
        "role": "assistant",
        "content": text,
        **_reasoning(step),
        **_signatures(*step.content),
        **made,
    }
    for id, call in calls:
        if call.status != "pending":
            yield {"role": "tool", "tool_call_id": id, "content": call.output_text}


def _metadata(item: Item) -> Json:
    return {} if isinstance(item, File) else mapping(item.provider_metadata.get(PROVIDER))


def _reasoning(step: Step) -> Json:
    """Under the name that it came by, since servers refuse each other's fields."""
    fields: dict[str, Any] = {}
    for item in step.items:
        metadata = _metadata(item)
        if (name := metadata.get("field")) in (*TEXT_FIELDS, IN_CONTENT):
            fields[name] = fields.get(name, "") + (item.text if isinstance(item, Reasoning) else "")
        for name in SIGNED_FIELDS:
            if blocks := mappings(metadata.get(name)):
                fields[name] = blocks
    if IN_CONTENT in fields:
        thinking = {"type": "thinking", "thinking": [{"type": "text", "text": fields[IN_CONTENT]}]}
        said = [{"type": "text", "text": step.text}] if step.text else []
        fields[IN_CONTENT] = [thinking, *said]
    return fields


def _with_reasoning_throughout(messages: list[Json]) -> Iterator[Json]:
    """Once it has reasoned, DeepSeek refuses a message of its own without the field."""
    has_reasoned = False
    for message in messages:
        has_reasoned = has_reasoned or "reasoning_content" in message
        if has_reasoned and message["role"] == "assistant":
            message = {**message, "reasoning_content": message.get("reasoning_content", "")}
        yield message


def _signatures(*items: Item) -> Json:
    found = (thought_signatures(_metadata(item).get("extraContent")) for item in items)
    return next(({"extra_content": signatures} for signatures in found if signatures), {})


def _call(id: str, call: PastCall) -> Json:
    metadata, name = _metadata(call), legal_name(call.name)
    if metadata.get("type") == "custom":
        return {
            "id": id,
            "type": "custom",
            "custom": {"name": name, "input": string(call.input)},
        }
    return {
        "id": id,
        "type": "function",
        "function": {"name": name, "arguments": arguments_of(call)},
        **_signatures(call),
    }
