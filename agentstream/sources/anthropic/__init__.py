"""Anthropic's Messages API, and servers that speak it. The `anthropic` package is not imported."""

from collections.abc import AsyncGenerator, Iterable, Iterator
from dataclasses import replace
from itertools import groupby, pairwise
from typing import Any

from ...events import Event
from .._shared.attachments import AllowUrl, Attachment, read_file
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
from .._shared.fields import Json, mapping, only, string
from .._shared.fitting import ANTHROPIC, fitted
from .._shared.tool_media import Image
from .._shared.tools import LONG_ID, CallIds, Tool, describe, legal_name, object_input
from ._argument_names import renamed, with_legal_names
from ._hosted import HostedCalls
from ._mapper import COMPACTION_FIELDS, HOSTED_CALLS, AnthropicMapper
from ._texts import text_blocks

__all__ = ["to_events", "to_messages", "to_tools"]

_THINKING = ("thinking", "redacted_thinking")


def to_events(stream: Stream) -> AsyncGenerator[Event, None]:
    """The events of `client.messages.create(stream=True)`, awaited or not."""
    return map_replies(stream, AnthropicMapper())


def to_messages(
    history: History, *, keep_system: bool = False, allow_url: AllowUrl = None
) -> list[Any]:
    """A chat as `messages`. A call that waits on a decision has no result yet.

    A file is sent by its `http` URL only if `allow_url` accepts that URL. A system message that is
    kept is sent as the user's: the API's own place for one is the `system` argument.
    """
    steps = fitted(read_steps(history, keep_system=keep_system), ANTHROPIC)
    ids = CallIds(steps, LONG_ID)
    messages: list[Json] = spell(
        map(_without_refused_calls, _parted(steps)),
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
    """These tools, as the API's `tools` argument."""
    described = describe(tools, "input_schema")
    return [{**tool, "input_schema": with_legal_names(tool["input_schema"])} for tool in described]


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


def _parted(steps: list[Step]) -> Iterator[Step]:
    """Sets apart each step that began another reply. Older messages do not say which did."""
    yield from steps[:1]
    for before, step in pairwise(steps):
        is_known = any("during" in _metadata(call) for call in before.calls)
        goes_on = any(_metadata(item).get("goesOn") for item in step.items)
        yield replace(step, adjoins=False) if is_known and not goes_on else step


def _without_refused_calls(step: Step) -> Step:
    last = max((i for i, item in enumerate(step.items) if _is_fallback(item)), default=0)
    kept = [
        item for item in step.items[:last] if not isinstance(item, PastCall) or _is_hosted(item)
    ]
    return replace(step, items=kept + step.items[last:])


def _model_call(step: Step, ids: CallIds) -> Iterator[Json]:
    """The model's message, and one with the results of its calls."""
    blocks: list[Json] = []
    results: list[Json] = []
    hosted = HostedCalls()
    last_signed = max((i for i, item in enumerate(step.items) if _is_signed(item)), default=0)
    has_gap = False
    for index, item in enumerate(step.items):
        if isinstance(item, PastCall) and _is_hosted(item):
            added = hosted.add(item, ids.take(item), _metadata(item))
            blocks += added
            has_gap = has_gap or not added
            continue
        if has_gap and _is_signed(item):
            continue  # Its signature covers a call that is left out.
        blocks += hosted.results()
        if _is_fallback(item):
            # Another model took over here, and would refuse the first one's signatures.
            blocks = [block for block in blocks if block["type"] not in _THINKING]
            has_gap = False
        if isinstance(item, Text):
            blocks += text_blocks(item.text, _metadata(item), is_signed=index < last_signed)
        elif isinstance(item, Reasoning) and (block := _reasoning(item)):
            blocks.append(block)
        elif isinstance(item, PastCall):
            id, toolset = ids.take(item), only(_metadata(item), "toolset_name")
            input = renamed(object_input(item), mapping(_metadata(item).get("argumentNames")))
            use = {"id": id, "name": legal_name(item.name), "input": input}
            blocks.append({"type": "tool_use", **use, **toolset})
            if item.status != "pending":
                results.append({**_result(id, item), **toolset})
    blocks += hosted.results()
    while blocks and (blocks[-1]["type"] in _THINKING or blocks[-1].get("text", "").isspace()):
        blocks.pop()  # The turn was stopped here, and a message may not end in thinking or a blank.
    if blocks:
        yield {"role": "assistant", "content": blocks}
    if results:
        yield {"role": "user", "content": results}


def _is_hosted(call: PastCall) -> bool:
    return _metadata(call).get("type") in HOSTED_CALLS


def _is_signed(item: Item) -> bool:
    return isinstance(item, Reasoning) and _reasoning(item).get("type") in _THINKING


def _is_fallback(item: Item) -> bool:
    return isinstance(item, Reasoning) and bool(_metadata(item).get("fallback"))


def _metadata(item: Item) -> Json:
    return {} if isinstance(item, File) else mapping(item.provider_metadata.get("anthropic"))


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
    if fallback := mapping(metadata.get("fallback")):
        return {"type": "fallback", **only(fallback, "from", "to")}
    return {}


def _result(id: str, call: PastCall) -> Json:
    result = {"type": "tool_result", "tool_use_id": id}
    if call.status == "succeeded":
        images = [{"type": "image", "source": _inline(image)} for image in call.output_images]
        text = call.output_text
        return {**result, "content": [_text(text), *images] if images else text}
    return {**result, "content": call.output_text or "The tool failed.", "is_error": True}
