"""A chat as Pydantic AI's messages."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from pydantic_ai.messages import (
    AudioUrl,
    BinaryContent,
    DocumentUrl,
    ImageUrl,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ModelResponsePart,
    SystemPromptPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserContent,
    UserPromptPart,
    VideoUrl,
)

from ..._wire.messages import NO_RESULT_TEXT
from ..._wire.request import Decision
from .._shared.attachments import AllowUrl, read_file
from .._shared.conversation import File, PastCall, Reasoning, Step, Text, spell
from .._shared.fields import mapping, string
from .._shared.tools import CallIds, legal_name, object_input
from ._mapper import NAMESPACE

_URL_TYPES = {"image": ImageUrl, "audio": AudioUrl, "video": VideoUrl, "application": DocumentUrl}
_OUTCOMES: dict[str, Literal["success", "failed", "denied"]] = {
    "succeeded": "success",
    "denied": "denied",
}


def from_steps(
    steps: list[Step], decisions: list[Decision], allow_url: AllowUrl
) -> list[ModelMessage]:
    """An agent runs a call that has no result, so only a verified or denied one is left open."""
    open_calls = {d.call_id: d for d in decisions if d.verified or not d.approved}
    ids = CallIds(steps)
    turn = max((index for index, step in enumerate(steps) if step.role == "user"), default=0)
    last_turn = set(map(id, steps[turn + 1 :]))
    return spell(
        steps,
        system=lambda text: ModelRequest([SystemPromptPart(text)]),
        user=lambda step: ModelRequest([UserPromptPart(_content(step, allow_url))]),
        assistant=lambda step: _model_call(
            step, ids, open_calls, in_last_turn=id(step) in last_turn
        ),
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
    step: Step, ids: CallIds, open_calls: dict[str, Decision], *, in_last_turn: bool
) -> Iterator[ModelMessage]:
    """Providers want reasoning back only within the turn that it belongs to."""
    parts: list[ModelResponsePart] = []
    results: list[ToolReturnPart] = []
    for item in step.items:
        if isinstance(item, Text):
            parts.append(TextPart(item.text))
        elif isinstance(item, Reasoning):
            if in_last_turn and (origin := _origin(item)):
                signature = string(_metadata(item).get("signature")) or None
                parts.append(ThinkingPart(item.text, signature=signature, **origin))
        elif isinstance(item, PastCall) and not _metadata(item).get("native"):
            id, origin = ids.take(item), _origin(item) if in_last_turn else {}
            if item.status == "pending" and (decision := open_calls.pop(id, None)):
                parts.append(
                    ToolCallPart(decision.name, dict(mapping(decision.input)), id, **origin)
                )
                continue
            name = legal_name(item.name)
            # As text: once saved and loaded, an object that looks like a file's URL becomes one.
            output = NO_RESULT_TEXT if item.status == "pending" else item.output_text
            parts.append(ToolCallPart(name, object_input(item), id, **origin))
            results.append(
                ToolReturnPart(name, output, id, outcome=_OUTCOMES.get(item.status, "failed"))
            )
    if parts:
        yield ModelResponse(parts)
    if results:
        yield ModelRequest(results)


def _metadata(item: Reasoning | PastCall) -> Mapping[str, Any]:
    return mapping(item.provider_metadata.get(NAMESPACE))


def _origin(item: Reasoning | PastCall) -> dict[str, Any]:
    metadata = _metadata(item)
    if not string(metadata.get("provider_name")):
        return {}
    return {
        "id": string(metadata.get("id")) or None,
        "provider_name": metadata["provider_name"],
        "provider_details": dict(mapping(metadata.get("provider_details"))) or None,
    }
