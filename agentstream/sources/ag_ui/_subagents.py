"""The agents that a run starts, each behind a call."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ... import events
from ...events import Event
from .._shared.fields import Json, mapping, string
from ._dialects import failure
from ._history import OWN_CALL
from ._speaker import Speaker
from ._transcript import Transcript


@dataclass(slots=True)
class Subagent:
    call_id: str
    name: str | None = None
    parent: "Subagent | None" = None
    speaker: Speaker = field(default_factory=lambda: Speaker(Transcript([])))

    def says(self, said: Iterable[Event]) -> Iterator[Event]:
        wrapped: Any = (
            {"type": "subagent", "toolCallId": self.call_id, "name": self.name, "event": event}
            for event in said
        )
        return self.beside(wrapped)

    def beside(self, said: Iterable[Event]) -> Iterator[Event]:
        """As the work of the agent that called this one."""
        return self.parent.says(said) if self.parent else iter(said)


class Subagents:
    def __init__(self) -> None:
        self.by_id: dict[str, Subagent] = {}

    def feed(self, id: str, event: Json) -> Iterator[Event]:
        if id not in self.by_id:
            yield from self._start(id, event)
        agent = self.by_id[id]
        if event.get("type") == "SUBAGENT_ERROR":
            yield from agent.says([failure(event)])
        elif event.get("type") != "SUBAGENT_FINISHED":
            yield from agent.says(agent.speaker.feed(event))
        elif mapping(event.get("outcome")).get("type") != "suspended":
            yield from agent.says(agent.speaker.calls.end_all())
            if agent.call_id.startswith(OWN_CALL):
                yield from agent.beside([events.tool_result(agent.call_id, event.get("result"))])

    def _start(self, id: str, event: Json) -> Iterator[Event]:
        started = event if event.get("type") == "SUBAGENT_STARTED" else {}
        call_id, name = string(started.get("parentToolCallId")), string(started.get("name"))
        parent = self.by_id.get(string(started.get("parentSubagentRunId")))
        agent = self.by_id[id] = Subagent(call_id or OWN_CALL + id, name or None, parent)
        if not call_id:
            yield from agent.beside([events.tool_call(agent.call_id, name or "subagent")])
