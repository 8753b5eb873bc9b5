"""Which parts of a chat to leave out after a provider has refused a request.

The history is sent again in every turn, so one refused part would end the chat for good. A provider
seldom says which part it means. So each kind of refusal has its suspects, likeliest first, and each
refusal in a row adds the next group of them. A part is *new* if no model has answered since it was
written. If it is still refused when no suspect is left, none was the cause, and all come back.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._base.errors import Failure
from .._base.images import ANY_OPENING
from .._base.json import dumps
from .._classifier import Blame, ErrorPolicy, blame_for
from .._wire.left_out import key_of, left_out, reasoning_in_force
from .._wire.messages import OWN_METADATA, MessagePart, as_object, is_tool
from .._wire.parts import LeftOut, UIMessage

_SUSPECTS: dict[Blame, tuple[str, ...]] = {
    "image": ("new image", "image"),
    "file": ("new document", "new image", "document", "image"),
    "reasoning": ("reasoning",),
    "size": ("new large", "largest large", "largest medium"),
    "wording": ("new",),
    "history": ("new image", "new document", "reasoning", "new result", "image", "document"),
    "request": ("new image", "new document", "reasoning"),
}
_LARGE, _MEDIUM = 20_000, 2_000
"""Characters. Leaving out anything smaller would not make room in a model's context."""
_IMAGE = re.compile(rf'["\s,](?:{ANY_OPENING})')
_DOCUMENT_TYPES = ("application/pdf", "audio/", "video/")


@dataclass(frozen=True, slots=True)
class _Suspect:
    mark: LeftOut
    traits: frozenset[str]
    size: int = 0


def after_refusal(
    failure: Failure,
    policy: ErrorPolicy,
    messages: Sequence[UIMessage],
    answer_id: str,
    written: Sequence[MessagePart],
) -> list[LeftOut] | None:
    """The new `leftOut`, or None if it stays as it is.

    `written` stands for what this turn has added to its answer.
    """
    is_repeat = not written and _last_error(messages) == failure.code
    blame = blame_for(failure, policy)
    if is_repeat and failure.code == "content_filtered":
        blame = blame or "wording"  # Once may be the answer's fault. Twice is the question's.
    if blame is None:
        return None
    if is_repeat and blame == "request":
        blame = "history"
    marks = left_out(messages)
    chat: list[UIMessage] = [*messages, {"id": answer_id, "role": "assistant", "parts": [*written]}]
    answered = _last_answered(chat)
    known = set(map(key_of, marks))
    suspects = [each for each in _suspects(chat, answered) if key_of(each.mark) not in known]
    if _has_reasoning(chat, reasoning_in_force(messages, marks)):
        reasoning: LeftOut = {"kind": "reasoning", "messageId": answer_id}
        suspects.append(_Suspect(reasoning, frozenset({"reasoning"})))
    for group in _SUSPECTS[blame]:
        if found := _matching(suspects, group):
            return [*marks, *(each.mark for each in found if key_of(each.mark) not in known)]
    proven = left_out(messages[: answered[0] + 1])
    # A chat that is too long stays so, and what was left out would only add to it.
    return proven if proven != marks and blame != "size" else None


def _matching(suspects: list[_Suspect], group: str) -> list[_Suspect]:
    if not group.startswith("largest "):
        return [each for each in suspects if each.traits.issuperset(group.split())]
    large = sorted(_matching(suspects, group.removeprefix("largest ")), key=lambda each: -each.size)
    found, room = [], sum(each.size for each in large) / 2
    for each in large:
        if room > 0:
            found.append(each)
        room -= each.size
    return found


def _last_error(messages: Sequence[UIMessage]) -> Any:
    last = next((each for each in reversed(messages) if each["role"] == "assistant"), None)
    return last and as_object(as_object(last.get("metadata")).get("error")).get("code")


def _places(chat: Sequence[UIMessage]) -> Iterator[tuple[tuple[int, int], UIMessage, MessagePart]]:
    for position, message in enumerate(chat):
        for index, part in enumerate(message["parts"]):
            yield (position, index), message, part


def _last_answered(chat: Sequence[UIMessage]) -> tuple[int, int]:
    """Where the last model call that wrote anything began. All before that was accepted."""
    answered = step = (-1, 0)
    for place, message, part in _places(chat):
        if part["type"] == "step-start" or place[1] == 0:
            step = place
        is_models = part["type"] in ("text", "reasoning", "file") or is_tool(part)
        is_filtered = as_object(message.get("metadata")).get("incomplete") == "content-filter"
        if is_models and message["role"] == "assistant" and not is_filtered:
            answered = step
    return answered


def _suspects(chat: Sequence[UIMessage], answered: tuple[int, int]) -> Iterator[_Suspect]:
    for place, message, part in _places(chat):
        id, age = str(message.get("id")), "new" if place >= answered else "old"
        mark: LeftOut
        if message["role"] == "user" and part["type"] == "text":
            mark = {"kind": "text", "messageId": id, "part": place[1]}
            yield _suspect(mark, part["text"], age)
        elif message["role"] == "user" and part["type"] == "file":
            mark = {"kind": "file", "messageId": id, "part": place[1]}
            if isinstance(part.get("filename"), str):
                mark["filename"] = part["filename"]
            yield _suspect(mark, part["url"], age, _kind_of_file(part))
        elif message["role"] == "assistant" and part["type"] == "text":
            # A model accepts its own words, so only their size can be at fault.
            yield _suspect(
                {"kind": "text", "messageId": id, "part": place[1]}, part.get("text", "")
            )
        elif is_tool(part) and part["state"] in ("output-available", "output-error"):
            text = dumps(part.get("output", part.get("errorText"))).decode()
            mark = {"kind": "result", "messageId": id, "toolCallId": part["toolCallId"]}
            is_output = part["state"] == "output-available"
            yield _suspect(mark, text, age, "result") if is_output else _suspect(mark, text)
            yield _suspect({**mark, "kind": "input"}, dumps(part.get("input")).decode())
            if is_output and _IMAGE.search(text):
                yield _Suspect({**mark, "kind": "images"}, frozenset({age, "image"}))


def _suspect(mark: LeftOut, content: str, *traits: str) -> _Suspect:
    size = "large" if len(content) >= _LARGE else "medium" if len(content) >= _MEDIUM else "small"
    return _Suspect(mark, frozenset({*traits, size}), len(content))


def _kind_of_file(part: Mapping[str, Any]) -> str:
    """Any other file reaches a model as text."""
    type, opening = part["mediaType"].lower(), part["url"][:200]
    if type.startswith("image/") or _IMAGE.search(opening):
        return "image"
    return "document" if type.startswith(_DOCUMENT_TYPES) or ",JVBERi0" in opening else "text"


def _has_reasoning(chat: Sequence[UIMessage], start: tuple[int, int]) -> bool:
    """Or anything else that one provider wrote for itself: a signature, an encrypted result."""
    for place, message, part in _places(chat):
        if place >= start and message["role"] == "assistant":
            providers = as_object(part.get("providerMetadata") or part.get("callProviderMetadata"))
            if part["type"] == "reasoning" or providers.keys() - {OWN_METADATA}:
                return True
    return False
