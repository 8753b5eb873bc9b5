"""The agents that a run starts, each behind a call."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ... import events
from ...events import Event
from .._shared.fields import Json, mapping, string
from ._dialects import failure
from ._history import OWN_CALL
from ._speaker import Speaker
from ._transcript import Transcript

_OF_A_START = ("subagentRunId", "name", "parentToolCallId", "parentSubagentRunId")


@dataclass(slots=True)
class Subagent:
    call_id: str
    name: str | None = None
    parent: "Subagent | None" = None
    speaker: Speaker = field(default_factory=lambda: Speaker(Transcript([])))

    def says(self, said: Iterable[Event]) -> Iterator[Event]:
        return self.beside(events.subagent(self.call_id, event, name=self.name) for event in said)

    def beside(self, said: Iterable[Event]) -> Iterator[Event]:
        """As the work of the agent that called this one."""
        return self.parent.says(said) if self.parent else iter(said)


class Subagents:
    def __init__(self, earlier: Iterable[Json]) -> None:
        """`earlier` are the `starts` of the run that paused, which the next need not repeat."""
        self.by_id: dict[str, Subagent] = {}
        self.starts: list[Json] = []
        for start in earlier:
            self._add(start)

    def feed(self, id: str, event: Json) -> Iterator[Event]:
        if id not in self.by_id:
            is_start = event.get("type") == "SUBAGENT_STARTED"
            new = self._add(event if is_start else {"subagentRunId": id})
            if new.call_id.startswith(OWN_CALL):
                yield from new.beside([events.tool_call(new.call_id, new.name or "subagent")])
        agent = self.by_id[id]
        if event.get("type") == "SUBAGENT_ERROR":
            yield from agent.says([failure(event)])
        elif event.get("type") != "SUBAGENT_FINISHED":
            yield from agent.says(agent.speaker.feed(event))
        elif mapping(event.get("outcome")).get("type") != "suspended":
            yield from agent.says(agent.speaker.calls.end_all())
            if agent.call_id.startswith(OWN_CALL):
                yield from agent.beside([events.tool_result(agent.call_id, event.get("result"))])

    def asks(self, id: str, call_id: str, request: Event) -> Iterator[Event]:
        """A card or a browser call, as the work of the sub-agent that it is from, if any."""
        makers = (agent for agent in self.by_id.values() if call_id in agent.speaker.calls.open)
        agent = self.by_id.get(id) or next(makers, None)
        return agent.says([request]) if agent else iter([request])

    def _add(self, start: Json) -> Subagent:
        id, call_id = start["subagentRunId"], string(start.get("parentToolCallId"))
        parent = self.by_id.get(string(start.get("parentSubagentRunId")))
        self.starts.append({name: string(start.get(name)) for name in _OF_A_START})
        self.by_id[id] = Subagent(
            call_id or OWN_CALL + id, string(start.get("name")) or None, parent
        )
        return self.by_id[id]
