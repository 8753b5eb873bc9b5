"""A chat as AG-UI messages."""

from collections.abc import Iterator
from typing import Any

from ..._wire.messages import agent_id
from ..._wire.parts import UIMessage
from ..._wire.request import ChatRequest
from .._shared.attachments import AllowUrl, read_file
from .._shared.conversation import File, History, PastCall, Reasoning, Step, Text, read_steps
from .._shared.fields import Json, mapping, only
from .._shared.left_out import without_refused
from .._shared.tools import arguments_of
from ._dialects import confirmed_call

Message = dict[str, Any]

PROVIDER = "agUi"
"""Our key in a part's provider metadata, and in a message's metadata."""
OWN_CALL = "ag-ui:"
"""Starts the id of a part that looks like a call, but that no model made."""
BLANK: UIMessage = {"id": "", "role": "user", "parts": []}
"""Says nothing, but closes the cards of the message before it."""


def from_history(history: History, keep_system: bool, allow_url: AllowUrl) -> list[Message]:
    """Ids are the same in every request, since ADK tells new messages from old ones by them."""
    messages: list[Message] = []
    chat = without_refused(history.messages if isinstance(history, ChatRequest) else list(history))
    for index, shown in enumerate(chat):
        later = [] if index == len(chat) - 1 else [BLANK]
        steps = read_steps([shown, *later], keep_system=keep_system)
        spelled = (message for step in steps for message in _spell(step, allow_url))
        id = str(shown.get("id") or f"message-{index}")
        messages += ({"id": f"{id}-{n}" if n else id, **m} for n, m in enumerate(spelled))
    return messages


def tool_call(id: str, name: str, arguments: str) -> dict[str, Any]:
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def tool_message(call_id: str, text: str, succeeded: bool = True) -> Message:
    error = {} if succeeded else {"error": text}
    return {"role": "tool", "toolCallId": call_id, "content": text, **error}


def _spell(step: Step, allow_url: AllowUrl) -> Iterator[Message]:
    if step.role == "assistant":
        yield from _model_call(step)
    elif step.role == "user" and any(isinstance(item, File) for item in step.items):
        yield {"role": "user", "content": [_part(item, allow_url) for item in step.content]}
    elif step.text:
        yield {"role": step.role, "content": step.text}


def _model_call(step: Step) -> Iterator[Message]:
    for item in step.items:
        if isinstance(item, Reasoning) and (encrypted := _encrypted(item.provider_metadata)):
            yield {"role": "reasoning", "content": item.text, **encrypted}
    calls = list(filter(_is_the_models, step.calls))
    made = [
        tool_call(agent_id(c.id), c.name, arguments_of(c)) | _encrypted(c.provider_metadata)
        for c in calls
    ]
    if said := {name: v for name, v in {"content": step.text, "toolCalls": made}.items() if v}:
        yield {"role": "assistant", **said}
    for call in calls:
        if call.status != "pending":
            yield tool_message(agent_id(call.id), call.output_text, call.status == "succeeded")


def _is_the_models(call: PastCall) -> bool:
    # We never show a framework's confirmation call. A forged one could pass for an approval.
    return not call.id.startswith(OWN_CALL) and confirmed_call(call.name, call.input) is None


def _encrypted(provider_metadata: Json) -> dict[str, Any]:
    found = only(mapping(provider_metadata.get(PROVIDER)), "encryptedValue")
    return found if isinstance(found.get("encryptedValue"), str) else {}


def _part(item: Text | File, allow_url: AllowUrl) -> dict[str, Any]:
    if isinstance(item, Text):
        return {"type": "text", "text": item.text}
    file = read_file(item, allow_url)
    if not (file.is_image or file.is_pdf or file.is_recording):
        return {"type": "text", "text": file.as_text()}
    source = {"type": "url" if file.link else "data", "value": file.link or file.base64}
    type = "document" if file.is_pdf else file.kind
    return {"type": type, "source": {**source, "mimeType": file.media_type}}
