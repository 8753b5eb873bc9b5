"""An agent with a fixed script starts from its top after a pause, and says its lines again.

Words alone prove nothing, since a model may well repeat itself. So lines that match the message so
far are held back until the agent either repeats one of its calls too, or says something new.
"""

from collections.abc import Mapping
from typing import Any

from .._translator import flatten
from .._wire.request import ChatRequest, calls_of

_LINES = {
    "message": ("text", "text"),
    "message_delta": ("text", "delta"),
    "thought": ("reasoning", "text"),
    "thought_delta": ("reasoning", "delta"),
}
_EDGES_OF_LINES = ("message_start", "message_end", "thought_start", "thought_end")
_NOT_A_REPLAY = ("step_start", "tool_call", "tool_input_delta", "error")
"""A model begins a step, and streams its arguments."""


class Echo:
    def __init__(self, request: ChatRequest) -> None:
        parts = request.continued["parts"] if request.continued else ()
        self._said = {
            kind: "".join(part["text"] for part in parts if part["type"] == kind)
            for kind in ("text", "reasoning")
        }
        self._matched = dict.fromkeys(self._said, 0)
        self._calls = [(call.id, call.name) for call in calls_of(request)]
        self._held: list[tuple[Any, bool]] = []
        """Each event, and whether it is a line that was said before."""
        self._is_replay = False
        self.is_over = not (self._calls and any(self._said.values()))

    def sift(self, item: Any) -> list[Any]:
        """The events that may go on now."""
        event = flatten(item)
        type = event.get("type") if isinstance(event, Mapping) else None
        if isinstance(type, str) and type in _LINES:
            kind, field = _LINES[type]
            line = event.get(field)
            if not (
                isinstance(line, str) and self._said[kind].startswith(line, self._matched[kind])
            ):
                return [*self.release(), item]
            self._matched[kind] += len(line)
            self._held += [] if self._is_replay else [(item, True)]
        elif type == "tool_call" and (event.get("id"), event.get("name")) in self._calls:
            others = [held for held, is_line in self._held if not is_line]
            self._held, self._is_replay = [], True
            return [*others, item]
        elif type in _NOT_A_REPLAY:
            return [*self.release(), item]
        elif self._held and type in _EDGES_OF_LINES:
            self._held.append((item, False))
        else:
            return [item]
        return []

    def release(self) -> list[Any]:
        """The agent has left its script, or ended."""
        held, self._held, self.is_over = self._held, [], True
        return [item for item, _ in held]
