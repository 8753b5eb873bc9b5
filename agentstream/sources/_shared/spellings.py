"""How a framework spelled a call's input or output for its model.

The page holds the value, but a provider wants the very same text in the next turn. So a spelling
that differs from the framework's usual one is noted in the message's metadata.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

from ... import events
from ..._base.limits import DEFAULT_LIMITS
from ..._base.values import TooLarge, plain
from ..._wire.arguments import parse_arguments
from ..._wire.browser import canonical
from ..._wire.messages import agent_id
from ..._wire.parts import UIMessage
from .conversation import PastCall, as_text
from .fields import mapping, string
from .tool_media import split_media
from .tools import arguments_of

Style = Literal["compact", "spaced", "python"]

_FIELD = "spellings"
_STYLES: dict[str, Callable[[Any], str]] = {
    "compact": as_text,
    "spaced": lambda value: json.dumps(value, ensure_ascii=False),
    "python": str,
}
_LONGEST_NOTE = DEFAULT_LIMITS.event_bytes // 8


def note_arguments(call_id: str, text: str, usual: Style) -> Iterator[events.Event]:
    if isinstance(input := parse_arguments(text), dict):
        yield from note_spelling(call_id, input, text, usual)


def note_spelling(call_id: str, value: Any, text: str, usual: Style) -> Iterator[events.Event]:
    """`value` is what the page is shown, and `text` is what the model wrote or read."""
    if not text or text == value or len(text) > _LONGEST_NOTE:
        return
    try:
        value = plain(value, DEFAULT_LIMITS)
    except TooLarge:
        return
    styles = [usual, *_STYLES] if _survives_the_browser(value) else []
    style = next((style for style in styles if _STYLES[style](value) == text), None)
    if style != usual and split_media(value)[0] == value:
        note = {"style": style} if style else {"text": text}
        yield events.metadata({_FIELD: {_key(call_id, value): note}})


class Spellings:
    def __init__(self, messages: Iterable[UIMessage]) -> None:
        self._notes: dict[str, Any] = {}
        for message in messages:
            self._notes |= mapping(mapping(message.get("metadata")).get(_FIELD))

    def noted(self, call: PastCall, value: Any) -> str | None:
        if not self._notes:
            return None
        note = mapping(self._notes.get(_key(agent_id(call.id), value)))
        style = _STYLES.get(string(note.get("style")))
        return style(value) if style else string(note.get("text")) or None

    def arguments(self, call: PastCall) -> str:
        return self.noted(call, call.input) or arguments_of(call)

    def output(self, call: PastCall, usual: Style) -> str:
        """With a placeholder for each file in it."""
        if noted := self.noted(call, call.output):
            return noted
        output = split_media(call.output)[0]
        return output if isinstance(output, str) else _STYLES[usual](output)


def _key(call_id: str, value: Any) -> str:
    """It holds the value, so a note no longer applies once an application has changed that."""
    return hashlib.sha256(canonical([call_id, value])).hexdigest()[:16]


def _survives_the_browser(value: Any) -> bool:
    """JavaScript respells whole floats and large integers, and moves keys that are numbers."""
    if isinstance(value, dict):
        return all(not key.isdigit() and _survives_the_browser(value[key]) for key in value)
    if isinstance(value, list):
        return all(map(_survives_the_browser, value))
    if isinstance(value, float):
        return not value.is_integer()
    return not isinstance(value, int) or abs(value) < 2**53
