"""A chat as LangChain messages, and LangChain messages out of a graph's state."""

import copy
import re
from collections.abc import Iterator, Mapping
from typing import Any

from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolCall,
    ToolMessage,
    convert_to_messages,
)

from ..._wire.arguments import parse_arguments
from ..._wire.messages import agent_id
from .._shared.attachments import AllowUrl, read_file
from .._shared.conversation import File, PastCall, Step, Text, as_text, spell
from .._shared.fields import mapping
from .._shared.spellings import Spellings
from .._shared.tool_media import split_media
from .._shared.tools import CallIds, legal_name, object_input
from ._native import restore

NOT_THE_MODELS = {"langgraph": {"replay": False}}
"""Marks a part that looks like a call, but that no model must be told it made."""

_CHUNK = "AIMessageChunk"


def from_steps(steps: list[Step], spellings: Spellings, allow_url: AllowUrl) -> list[BaseMessage]:
    ids = CallIds(steps)
    return spell(
        steps,
        system=SystemMessage,
        user=lambda step: HumanMessage(_content(step, allow_url)),
        assistant=lambda step: _model_call(step, ids, spellings),
        is_answered=_is_the_models,
    )


def _content(step: Step, allow_url: AllowUrl) -> str | list[str | dict[Any, Any]]:
    blocks = [_block(item, allow_url) for item in step.content]
    return blocks[0]["text"] if len(blocks) == 1 and "text" in blocks[0] else [*blocks]


def _block(item: Text | File, allow_url: AllowUrl) -> dict[str, Any]:
    if isinstance(item, Text):
        return {"type": "text", "text": item.text}
    file = read_file(item, allow_url)
    if not (file.is_image or file.is_pdf or file.is_recording):
        return {"type": "text", "text": file.as_text()}
    where = {"url": file.link} if file.link else {"base64": file.base64}
    name = {"extras": {"filename": file.name}} if file.is_pdf else {}
    return {
        "type": "file" if file.is_pdf else file.kind,
        **where,
        "mime_type": file.media_type,
        **name,
    }


def _model_call(step: Step, ids: CallIds, spellings: Spellings) -> Iterator[BaseMessage]:
    calls = {ids.take(call): call for call in step.calls if _is_the_models(call)}
    if step.text or calls:
        made = [
            ToolCall(id=id, name=legal_name(c.name), args=_input(c, spellings))
            for id, c in calls.items()
        ]
        new_ids = {agent_id(call.id): id for id, call in calls.items()}
        yield AIMessage(**restore(step, new_ids), tool_calls=made)
    for id, call in calls.items():
        status = "success" if call.status == "succeeded" else "error"
        yield ToolMessage(
            _output(call, spellings), tool_call_id=id, name=legal_name(call.name), status=status
        )


def _input(call: PastCall, spellings: Spellings) -> dict[str, Any]:
    noted = spellings.noted(call, call.input)
    exact = parse_arguments(noted) if noted else None
    return exact if isinstance(exact, dict) else copy.deepcopy(object_input(call))


def _output(call: PastCall, spellings: Spellings) -> str | list[str | dict[Any, Any]]:
    """Content blocks go back as they are, if each is text or an image that holds its own bytes."""
    if isinstance(call.output, list) and all(map(_is_content, call.output)):
        return copy.deepcopy(call.output)
    return spellings.output(call, "spaced")


def _is_content(block: Any) -> bool:
    type, (rest, images) = mapping(block).get("type"), split_media(block)
    if type == "text":
        return rest == block and isinstance(block.get("text"), str)
    is_inline = len(images) == 1 and not re.search(r"://|file_id", as_text(rest))
    return type in ("image", "image_url") and is_inline


def _is_the_models(call: PastCall) -> bool:
    """A graph would run a pending call on the browser's input, so that is left out too."""
    marked = mapping(call.provider_metadata.get("langgraph")).get("replay") is False
    return not marked and call.status != "pending"


def as_message(value: Any) -> BaseMessage | None:
    """Nodes write messages as objects, dicts and pairs, and a remote graph sends dicts."""
    if isinstance(value, BaseMessage):
        return value
    try:
        if isinstance(value, Mapping) and value.get("type") == _CHUNK:
            return AIMessageChunk(**value)
        return convert_to_messages([value])[0]
    except (ValueError, TypeError, KeyError, NotImplementedError):
        return None


def messages_in(state: Any) -> list[BaseMessage]:
    """The conversation in a state or an update: its `messages`, or itself if it is a list."""
    if isinstance(state, list):
        return [m for item in state for m in ([item] if _is_message(item) else messages_in(item))]
    held = state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", None)
    held = getattr(held, "value", held)  # An `Overwrite`.
    if held is None:
        return []
    return list(filter(None, map(as_message, held if isinstance(held, list) else [held])))


def _is_message(value: Any) -> bool:
    return isinstance(value, BaseMessage)


def unanswered_calls(messages: list[BaseMessage]) -> list[ToolCall]:
    """Those of the last model call, if nothing but results has followed it."""
    answered = set()
    for message in reversed(messages):
        if isinstance(message, ToolMessage):
            answered.add(message.tool_call_id)
        elif isinstance(message, AIMessage):
            return [call for call in message.tool_calls if call["id"] not in answered]
        else:
            break
    return []
