"""Anthropic's Messages API, and servers that speak it. The `anthropic` package is not imported."""

from collections.abc import AsyncGenerator, Iterable, Iterator
from itertools import groupby
from typing import Any

from ..._base.json import loads
from ...events import Event
from .._shared.attachments import AllowUrl, Attachment, read_file
from .._shared.conversation import File, History, PastCall, Reasoning, Step, Text, read_steps, spell
from .._shared.driver import Stream, map_stream
from .._shared.fields import Json, mapping, only, string
from .._shared.tool_media import Image
from .._shared.tools import LONG_ID, CallIds, Tool, describe, legal_name, object_input
from ._mapper import COMPACTION_FIELDS, HOSTED_CALLS, AnthropicMapper

__all__ = ["to_events", "to_messages", "to_tools"]

_THINKING = ("thinking", "redacted_thinking")


def to_events(stream: Stream) -> AsyncGenerator[Event, None]:
    """The events of `client.messages.create(stream=True)`, awaited or not."""
    return map_stream(stream, AnthropicMapper())


def to_messages(
    history: History, *, keep_system: bool = False, allow_url: AllowUrl = None
) -> list[Any]:
    """A chat as `messages`. A call that waits on a decision has no result yet.

    A file is sent by its `http` URL only if `allow_url` accepts that URL. A system message that is
    kept is sent as the user's: the API's own place for one is the `system` argument.
    """
    steps = read_steps(history, keep_system=keep_system)
    ids = CallIds(steps, LONG_ID)
    messages: list[Json] = spell(
        steps,
        system=lambda text: {"role": "user", "content": [_text(text)]},
        user=lambda step: {"role": "user", "content": _content(step, allow_url)},
        assistant=lambda step: _model_call(step, ids),
        is_answered=lambda call: not _is_hosted(call),
    )
    # A system message joins the user's message beside it.
    return [
        {"role": role, "content": [block for message in run for block in message["content"]]}
        for role, run in groupby(messages, key=lambda message: message["role"])
    ]


def to_tools(tools: Iterable[Tool]) -> list[Any]:
    """Tools as `tools`."""
    return describe(tools, "input_schema")


def _content(step: Step, allow_url: AllowUrl) -> list[Json]:
    return [part for item in step.content if (part := _part(item, allow_url))]


def _part(item: Text | File, allow_url: AllowUrl) -> Json:
    if isinstance(item, Text):
        return _text(item.text)
    file = read_file(item, allow_url)
    source = _inline(file)
    if file.link:
        source = {"type": "url", "url": file.link}
    if file.is_image:
        return {"type": "image", "source": source}
    if file.is_pdf:
        return {"type": "document", "source": source, "title": file.name}
    return _text(file.as_text())


def _inline(file: Attachment | Image) -> Json:
    return {"type": "base64", "media_type": file.media_type, "data": file.base64}


def _text(text: str) -> Json:
    """The API refuses a blank block."""
    return {"type": "text", "text": text} if text.strip() else {}


def _model_call(step: Step, ids: CallIds) -> Iterator[Json]:
    """The model's message, and one with the results of its calls."""
    blocks: list[Json] = []
    results: list[Json] = []
    for item in step.items:
        if isinstance(item, Text):
            blocks.append(_text(item.text))
        elif isinstance(item, Reasoning) and _metadata(item).get("fallback"):
            # Another model took over here, and would refuse the first one's signatures.
            blocks = [block for block in blocks if block.get("type") not in _THINKING]
        elif isinstance(item, Reasoning):
            blocks.append(_reasoning(item))
        elif isinstance(item, PastCall) and _is_hosted(item):
            _add_hosted(blocks, item)
        elif isinstance(item, PastCall):
            id, toolset = ids.take(item), only(_metadata(item), "toolset_name")
            use = {"id": id, "name": legal_name(item.name), "input": object_input(item)}
            blocks.append({"type": "tool_use", **use, **toolset})
            if item.status != "pending":
                results.append({**_result(id, item), **toolset})
    blocks = [block for block in blocks if block]
    while blocks and blocks[-1]["type"] in _THINKING:
        blocks.pop()  # The turn was stopped here, and a message may not end in thinking.
    if blocks:
        yield {"role": "assistant", "content": blocks}
    if results:
        yield {"role": "user", "content": results}


def _is_hosted(call: PastCall) -> bool:
    return _metadata(call).get("type") in HOSTED_CALLS


def _metadata(item: Reasoning | PastCall) -> Json:
    return mapping(item.provider_metadata.get("anthropic"))


def _reasoning(item: Reasoning) -> Json:
    """Thinking without a signature would be refused."""
    metadata = _metadata(item)
    if signature := string(metadata.get("signature")):
        return {"type": "thinking", "thinking": item.text, "signature": signature}
    if data := string(metadata.get("redactedData")):
        return {"type": "redacted_thinking", "data": data}
    if compaction := mapping(metadata.get("compaction")):
        fields = (
            COMPACTION_FIELDS if compaction.get("signature") else ("content", "encrypted_content")
        )
        return {"type": "compaction", **only(compaction, *fields)}
    return {}


def _result(id: str, call: PastCall) -> Json:
    result = {"type": "tool_result", "tool_use_id": id}
    if call.status == "succeeded":
        images = [{"type": "image", "source": _inline(image)} for image in call.output_images]
        text = call.output_text
        return {**result, "content": [_text(text), *images] if images else text}
    return {**result, "content": call.output_text or "The tool failed.", "is_error": True}


def _add_hosted(blocks: list[Json], call: PastCall) -> None:
    """Only with its result: Anthropic runs a call that has none, and the browser wrote this one."""
    metadata = _metadata(call)
    result = _hosted_result(call)
    if result is None or _names_a_location(result):
        return
    use = {"id": call.id, "name": call.name, "input": object_input(call)}
    use |= only(metadata, "type", "server_name")
    # A call that was made by code stands between that code and its result.
    caller = mapping(metadata.get("caller"))
    ends = [block.get("tool_use_id") for block in blocks]
    if string(caller.get("tool_id")) and caller["tool_id"] in ends:
        position = ends.index(caller["tool_id"])
        blocks[position:position] = [{**use, "caller": caller}, {**result, "caller": caller}]
    else:
        blocks += [use, result]


def _hosted_result(call: PastCall) -> Json | None:
    content = _decoded(call.output) if call.status == "failed" else call.output
    result = {"tool_use_id": call.id, "content": content}
    if _metadata(call)["type"] == "mcp_tool_use":
        is_error = call.status != "succeeded"
        usable = isinstance(content, str | list)
        return {"type": "mcp_tool_result", **result, "is_error": is_error} if usable else None
    tool = "tool_search" if call.name.startswith("tool_search_") else call.name
    return {"type": f"{tool}_tool_result", **result} if isinstance(content, dict | list) else None


def _decoded(error: str) -> Any:
    """The page holds an error's object as JSON text."""
    try:
        content = loads(error)
    except ValueError:
        return error
    return content if isinstance(content, dict | list) else error


def _names_a_location(value: Any) -> bool:
    """A true result holds its documents, so one that points to a URL or a file is forged."""
    if isinstance(value, list):
        return any(map(_names_a_location, value))
    if not isinstance(value, dict):
        return False
    points = mapping(value.get("source")).get("type") in ("url", "file")
    return points or any(map(_names_a_location, value.values()))
