"""A chat as Pydantic AI's messages."""

import copy
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError
from pydantic_ai.messages import (
    AudioUrl,
    BinaryContent,
    BinaryImage,
    CompactionPart,
    DocumentUrl,
    ImageUrl,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ModelResponsePart,
    NativeToolCallPart,
    NativeToolReturnPart,
    SystemPromptPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserContent,
    UserPromptPart,
    VideoUrl,
)

from ..._wire.answers import Decision
from ..._wire.arguments import parse_arguments
from ..._wire.messages import NO_RESULT_TEXT
from .._shared.attachments import AllowUrl, read_file
from .._shared.conversation import File, PastCall, Reasoning, Step, Text, as_text, spell
from .._shared.endings import DEFERRED
from .._shared.fields import Json, integer, mapping, mappings, only, string
from .._shared.spellings import Spellings
from .._shared.tool_media import names_a_location
from .._shared.tools import CallIds, legal_name, object_input

NAMESPACE = "pydantic_ai"
"""Of the provider metadata."""
ORIGIN = ("id", "provider_name", "provider_details")
WITHHELD = "The result is not shown."

_TEXT = TypeAdapter(TextPart)
_COMPACTED = ("content", "encrypted_content")
_URL_TYPES = {"image": ImageUrl, "audio": AudioUrl, "video": VideoUrl, "application": DocumentUrl}
_OUTCOMES: dict[str, Literal["success", "failed", "denied"]] = {
    "succeeded": "success",
    "denied": "denied",
}


def from_steps(
    steps: list[Step], spellings: Spellings, decisions: list[Decision], allow_url: AllowUrl
) -> list[ModelMessage]:
    """An agent runs a call that has no result, so only a verified or denied one is left open."""
    open_calls = {d.call_id: d for d in decisions if d.verified or not d.approved}
    ids = CallIds(steps)
    return spell(
        steps,
        system=lambda text: ModelRequest([SystemPromptPart(text)]),
        user=lambda step: ModelRequest([UserPromptPart(_content(step, allow_url))]),
        assistant=lambda step: _model_call(step, ids, spellings, open_calls),
        is_answered=lambda call: not _is_native(call),
    )


def _content(step: Step, allow_url: AllowUrl) -> str | list[UserContent]:
    parts = [_part(item, allow_url) for item in step.content]
    return parts[0] if len(parts) == 1 and isinstance(parts[0], str) else parts


def _part(item: Text | File, allow_url: AllowUrl) -> UserContent:
    if isinstance(item, Text):
        return item.text
    file = read_file(item, allow_url)
    if not (file.is_image or file.is_pdf or file.is_recording):
        return file.as_text()
    if file.link:
        url: UserContent = _URL_TYPES[file.kind](file.link, media_type=file.media_type)
        return url
    return BinaryContent.narrow_type(BinaryContent(file.content or b"", media_type=file.media_type))


def _model_call(
    step: Step, ids: CallIds, spellings: Spellings, open_calls: dict[str, Decision]
) -> Iterator[ModelMessage]:
    parts: list[ModelResponsePart] = []
    hosted_results: list[tuple[int, NativeToolReturnPart]] = []
    results: list[ToolReturnPart] = []
    for item in step.items:
        if isinstance(item, Text):
            parts += _text_parts(item)
        elif isinstance(item, Reasoning):
            parts += _thought(item)
        elif isinstance(item, PastCall) and _is_native(item):
            if pair := _hosted_call(item, ids, spellings):
                gap = integer(mapping(_metadata(item).get("result")).get("gap")) or 0
                parts.append(pair[0])
                hosted_results.append((len(parts) + max(gap, 0), pair[1]))
        elif isinstance(item, PastCall):
            id, origin = ids.take(item), _origin(_metadata(item))
            if item.status == "pending" and (decision := open_calls.pop(id, None)):
                input = dict(mapping(decision.input))
                parts.append(ToolCallPart(decision.name, input, id, **origin))
                continue
            name, outcome = legal_name(item.name), _OUTCOMES.get(item.status, "failed")
            parts.append(ToolCallPart(name, _arguments(item, spellings), id, **origin))
            results.append(ToolReturnPart(name, _output(item, spellings), id, outcome=outcome))
        hosted_results.sort(key=lambda placed: placed[0])
        while hosted_results and hosted_results[0][0] <= len(parts):
            parts.append(hosted_results.pop(0)[1])
    parts = _without_stray_thoughts([*parts, *(result for _, result in hosted_results)])
    if parts:
        yield ModelResponse(parts)
    if results:
        yield ModelRequest(results)


def text_fields(part: TextPart) -> dict[str, Any]:
    """All but its words, which the page's one text holds for several parts."""
    fields = _TEXT.dump_python(part, mode="json", exclude_none=True, fallback=lambda _: None)
    return {"length": len(part.content), **only(fields, "citations", *ORIGIN)}


def _text_parts(text: Text) -> list[TextPart]:
    parts, start = [], 0
    with suppress(ValidationError):
        for fields in mappings(_metadata(text).get("parts")):
            end = start + max(integer(fields.get("length")) or 0, 0)
            given = {"content": text.text[start:end], **only(fields, "citations", *ORIGIN)}
            parts.append(_TEXT.validate_python(given))
            start = end
    return parts if start == len(text.text) else [TextPart(text.text)]


def _thought(thought: Reasoning) -> Iterator[ModelResponsePart]:
    metadata = _metadata(thought)
    if origin := _origin(compaction := mapping(metadata.get("compaction"))):
        content = {name: string(compaction.get(name)) or None for name in _COMPACTED}
        yield CompactionPart(**content, **origin)  # type: ignore[arg-type]
    elif origin := _origin(metadata):
        signature = string(metadata.get("signature")) or None
        yield ThinkingPart(thought.text, signature=signature, **origin)


def _without_stray_thoughts(parts: list[ModelResponsePart]) -> list[ModelResponsePart]:
    """Reasoning that leads to nothing is refused. OpenAI's must lead to an item with an id."""
    kept: list[ModelResponsePart] = []
    for part in reversed(parts):
        if isinstance(part, ThinkingPart):
            needs_id = (part.id or "").startswith("rs_")
            if not kept or (needs_id and not getattr(kept[-1], "id", None)):
                continue
        kept.append(part)
    return kept[::-1]


def _hosted_call(
    call: PastCall, ids: CallIds, spellings: Spellings
) -> tuple[NativeToolCallPart, NativeToolReturnPart] | None:
    """Only with its result: a provider runs a call that has none, and a browser wrote this."""
    metadata = _metadata(call)
    origin = _origin(metadata)
    has_result = call.status == "succeeded" and call.output not in (DEFERRED, WITHHELD)
    if not origin or not has_result or "tool_kind" in metadata or names_a_location(call.output):
        return None
    id, result = ids.take(call), mapping(metadata.get("result"))
    returned = NativeToolReturnPart(
        call.name,
        copy.deepcopy(call.output),
        id,
        provider_name=origin["provider_name"],
        provider_details=dict(mapping(result.get("provider_details"))) or None,
    )
    return NativeToolCallPart(call.name, _arguments(call, spellings), id, **origin), returned


def _arguments(call: PastCall, spellings: Spellings) -> str | dict[str, Any]:
    return spellings.noted(call, call.input) or object_input(call)


def _output(call: PastCall, spellings: Spellings) -> Any:
    if call.status == "pending":
        return NO_RESULT_TEXT
    if call.output is None:  # Each provider has its own spelling of it.
        return None
    images = [
        BinaryImage(b64decode(image.base64), media_type=image.media_type)
        for image in call.output_images
    ]
    if len(images) == 1 and mapping(call.output).get("kind") == "binary":
        return images[0]
    text = spellings.output(call, "compact")
    if images:
        return [text, *images]
    # Once saved and loaded, an object whose `kind` says that it is a file's URL becomes one.
    if '"kind"' in text or not isinstance(call.output, list | dict):
        return text
    return call.output if text == as_text(call.output) else parse_arguments(text)


def _is_native(call: PastCall) -> bool:
    return bool(_metadata(call).get("native"))


def _metadata(item: Text | Reasoning | PastCall) -> Json:
    return mapping(item.provider_metadata.get(NAMESPACE))


def _origin(metadata: Json) -> dict[str, Any]:
    if not string(metadata.get("provider_name")):
        return {}
    return {
        "id": string(metadata.get("id")) or None,
        "provider_name": metadata["provider_name"],
        "provider_details": dict(mapping(metadata.get("provider_details"))) or None,
    }
