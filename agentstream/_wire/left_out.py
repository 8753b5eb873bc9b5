"""`metadata.leftOut`: the parts of a chat that a provider has refused.

A failed answer holds the whole list as it then stood, so the latest list is the one in force. The
translator writes it (`_translator/refused.py`), and `read_steps` obeys it.
"""

from collections.abc import Sequence
from typing import Any, cast

from .messages import as_object
from .parts import LeftOut, UIMessage

LEFT_OUT = "leftOut"

_TYPES = {"kind": str, "messageId": str, "part": int, "toolCallId": str, "filename": str}


def left_out(messages: Sequence[UIMessage]) -> list[LeftOut]:
    for message in reversed(messages):
        marks = as_object(message.get("metadata")).get(LEFT_OUT)
        if isinstance(marks, list):
            return [cast(LeftOut, mark) for mark in marks if _is_mark(mark)]
    return []


def handed_on(answer: UIMessage, question: UIMessage) -> list[LeftOut]:
    """The list of an answer that is regenerated, for the question to hold in its place."""
    return [
        {**mark, "messageId": question["id"]} if mark["kind"] == "reasoning" else mark
        for mark in left_out([answer])
    ]


def key_of(mark: LeftOut) -> tuple[str, str, int | str | None]:
    return mark["messageId"], mark["kind"], mark.get("toolCallId", mark.get("part"))


def reasoning_in_force(messages: Sequence[UIMessage], marks: Sequence[LeftOut]) -> tuple[int, int]:
    """The message, and the part in it, before which all reasoning is left out."""
    refused = {mark["messageId"] for mark in marks if mark["kind"] == "reasoning"}
    for position in reversed(range(len(messages))):
        if str(messages[position].get("id")) in refused:
            # A retry goes on in the failed message, and the new model's reasoning is good.
            types = [part["type"] for part in messages[position]["parts"]]
            errors = (index for index, type in enumerate(types) if type == "data-agent-error")
            return position, max(errors, default=len(types))
    return 0, 0


def _is_mark(mark: Any) -> bool:
    """A browser may have written it."""
    return (
        isinstance(mark, dict)
        and mark.keys() >= {"kind", "messageId"}
        and all(type(value) is _TYPES.get(name) for name, value in mark.items())
    )
