"""A chat as a run's input."""

from typing import Any

from agents.models.fake_id import FAKE_RESPONSES_ID

from ..._wire.parts import UIMessage
from .._shared.attachments import AllowUrl
from .._shared.conversation import File, Item, Step, read_steps, spell
from .._shared.fields import Json, mapping, mappings, only
from .._shared.spellings import Spellings
from .._shared.tool_media import split_media
from .._shared.tools import LONG_ID, PORTABLE_ID, CallIds
from ..openai_responses import _content, _is_answered, _model_call
from ..openai_responses._programs import Programs, without_stray_results

NAMESPACE = "openai_agents"
"""Of the provider metadata, which only replies that the SDK converted from another API have."""
_CALL_TYPES = ("function_call", "custom_tool_call")
REASONING_FIELDS = ("summary", "content", "encrypted_content", "provider_data")


def from_messages(messages: list[UIMessage], keep_system: bool, allow_url: AllowUrl) -> list[Any]:
    # Only a `RunState` can resume a call, and a card that is not in the last message is closed.
    closed: list[UIMessage] = [*messages, {"id": "", "role": "user", "parts": []}]
    steps = without_stray_results(read_steps(closed, keep_system=keep_system))
    ids = CallIds(steps, PORTABLE_ID if any(map(_is_converted, steps)) else LONG_ID)
    programs, spellings = Programs(steps), Spellings(messages)

    def assistant(step: Step) -> list[Json]:
        items = _respelled(step, _model_call(step, ids, programs, {}), spellings)
        return _converted(step, items) if _is_converted(step) else items

    return spell(
        steps,
        system=lambda text: {"role": "system", "content": text},
        user=lambda step: {"role": "user", "content": _content(step, allow_url)},
        assistant=assistant,
        is_answered=_is_answered,
    )


def _metadata(item: Item) -> Json:
    return {} if isinstance(item, File) else mapping(item.provider_metadata.get(NAMESPACE))


def _is_converted(step: Step) -> bool:
    return any(map(_metadata, step.items))


def _respelled(step: Step, items: list[Json], spellings: Spellings) -> list[Json]:
    """Each call and its output as the SDK had them."""
    made = [item["call_id"] for item in items if item.get("type") in _CALL_TYPES]
    calls = dict(zip(made, filter(_is_answered, step.calls), strict=True))
    respelled = []
    for item in items:
        type, call = item.get("type"), calls.get(item.get("call_id"))
        if call and type == "function_call":
            signed = only(_metadata(call), "provider_data")
            item = {**item, "arguments": spellings.arguments(call), **signed}
        elif call and type == "function_call_output" and not call.output_images:
            item = {**item, "output": _text_blocks(call.output) or spellings.output(call, "python")}
        respelled.append(item)
    return respelled


def _text_blocks(output: Any) -> list[Json]:
    """The SDK takes an output of this shape, such as an MCP tool's, for content."""
    blocks = [mapping(block) for block in (output if isinstance(output, list) else [output])]
    if all(block.get("type") == "text" and isinstance(block.get("text"), str) for block in blocks):
        return [{"type": "input_text", "text": split_media(block["text"])[0]} for block in blocks]
    return []


def _converted(step: Step, items: list[Json]) -> list[Json]:
    """The SDK joins reasoning, text and calls into one message only if they are its own items."""
    thoughts = [each for item in step.items for each in mappings(_metadata(item).get("reasoning"))]
    own = {"id": FAKE_RESPONSES_ID}
    reasoning = [{"type": "reasoning", **own, **only(each, *REASONING_FIELDS)} for each in thoughts]
    text = {"type": "output_text", "text": step.text, "annotations": []}
    message = {"type": "message", **own, "role": "assistant", "status": "completed"}
    said = [{**message, "content": [text]}] if step.text else []
    return [*reasoning, *said, *(item for item in items if "call_id" in item)]
