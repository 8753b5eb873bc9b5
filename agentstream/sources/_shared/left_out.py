"""A chat without the parts that a provider has refused. The model reads notes in their place."""

from collections.abc import Container, Sequence
from typing import Any

from ..._wire.left_out import key_of, left_out, reasoning_in_force
from ..._wire.messages import OWN_METADATA, MessagePart, as_object, is_tool
from ..._wire.parts import UIMessage
from .tool_media import without_images

_WHY = "left out, because the model's provider refused it"


def without_refused(messages: Sequence[UIMessage]) -> list[UIMessage]:
    """A copy in which every part keeps its place, so that it can be given here again."""
    marks = left_out(messages)
    if not marks:
        return list(messages)
    keys, reasoning_start = set(map(key_of, marks)), reasoning_in_force(messages, marks)
    chat: list[UIMessage] = []
    for position, message in enumerate(messages):
        parts = []
        for index, part in enumerate(message["parts"]):
            if (str(message.get("id")), part["type"], index) in keys:
                part = _note_for(part)
            elif message["role"] == "assistant":
                part = _unsigned(part) if (position, index) < reasoning_start else part
                part = _of_model(part, str(message.get("id")), keys)
            parts.append(part)
        chat.append({**message, "parts": parts})
    return chat


def _note_for(part: MessagePart) -> MessagePart:
    what = f"The file {part.get('filename') or 'here'}" if part["type"] == "file" else "A message"
    return {"type": "text", "text": f"[{what} was {_WHY}.]"}


def _of_model(part: MessagePart, message_id: str, keys: Container[Any]) -> MessagePart:
    if not is_tool(part):
        return part
    if (message_id, "input", part["toolCallId"]) in keys and part["state"].startswith("output-"):
        part = {**part, "input": {"note": f"[The input was {_WHY}.]"}}
    if (message_id, "result", part["toolCallId"]) in keys and part["state"] == "output-error":
        return {**part, "errorText": f"[The call failed. Its error was {_WHY}.]"}
    if part["state"] != "output-available":
        return part
    if (message_id, "result", part["toolCallId"]) in keys:
        note = f"[The call succeeded. Its result was {_WHY}.]"
        return {**(_unsigned(part) if part.get("providerExecuted") else part), "output": note}
    if (message_id, "images", part["toolCallId"]) in keys:
        return {**part, "output": without_images(part.get("output"), _WHY)}
    return part


def _unsigned(part: MessagePart) -> MessagePart:
    """Without what only its own model can take back. A hosted call becomes a plain one."""
    if part["type"] == "reasoning":
        return {"type": "data-left-out", "data": None}
    if not is_tool(part):
        return {**part, "providerMetadata": {}}
    if part["state"].startswith("approval-"):  # The provider needs its own fields to resume it.
        return part
    ours = as_object(as_object(part.get("callProviderMetadata")).get(OWN_METADATA))
    return {**part, "providerExecuted": False, "callProviderMetadata": {OWN_METADATA: ours}}
