"""What a running tool says of its progress, as its call's preliminary output."""

from collections.abc import Iterator
from typing import Any

from ... import events
from ...events import Event
from .._shared.fields import Json

_LONGEST_TEXT = 2000
"""Each update sends the whole output again, so only the end of a long text is kept."""


class Progress:
    def __init__(self) -> None:
        self._running: dict[str, str] = {}
        """The text so far of each call that runs."""

    def tool_event(self, event: Json) -> Iterator[Event]:
        id, delta = event["tool_call_id"], event.get("delta")
        if event.get("event") == "tool-started":
            self._running[id] = ""
        elif event.get("event") != "tool-output-delta":
            self._running.pop(id, None)
        elif id in self._running:
            if isinstance(delta, str):
                delta = self._running[id] = (self._running[id] + delta)[-_LONGEST_TEXT:]
            yield events.tool_result(id, delta, preliminary=True)

    def written(self, item: Any) -> Iterator[Event]:
        """The stream does not say who wrote it, so that is known only while one call runs."""
        if len(self._running) == 1:
            yield events.tool_result(next(iter(self._running)), item, preliminary=True)
