"""The messages of sub-agents. Each names the call that started its agent."""

from collections import Counter
from collections.abc import Iterator

from ... import events
from ...events import ApprovalRequest, Event
from .._shared.fields import Json, integer, mapping, string
from .._shared.subagents import Path, within
from ..anthropic._mapper import usage_of


class Subagents:
    """Unless they are `shown`, their text is left out, and their calls are the main agent's."""

    def __init__(self, shown: bool) -> None:
        self._shown = shown
        self._paths: dict[str, Path] = {}
        """Of the agent that made each call."""
        self._names: dict[str, str] = {}
        self._card_paths: dict[str, Path] = {}
        self._held: dict[str, events.ToolCall] = {}
        self._counted: dict[str, Counter[str]] = {}

    def said(self, parent: str, event: Event) -> Iterator[Event]:
        if self._shown:
            yield within(self._behind(parent), event, self._names.get(parent))

    def call(self, parent: str, id: str, name: str, input: object) -> Iterator[Event]:
        """A call of any agent. The main one has no `parent`."""
        self._paths[id] = self._behind(parent)
        if type := string(mapping(input).get("subagent_type")):
            self._names[id] = type
        if not parent:
            yield events.tool_call(id, name, input)
        elif self._shown:
            yield from self.said(parent, events.tool_call(id, name, input))
        else:
            # Once it has a part beside its parent, its card could not get a step of its own.
            origin = {"claudeCode": {"parentToolUseId": parent}}
            self._held[id] = events.tool_call(id, name, input, provider_metadata=origin)

    def place(self, card: ApprovalRequest) -> Iterator[Event]:
        id = str(card["toolCallId"])
        path = self._paths.get(id, ())
        path = self._card_paths.setdefault(id, path if self._shown else path[:1])
        yield within(path, card)
        if held := self._held.pop(id, None):
            origin = held["providerMetadata"]
            yield within(path, events.tool_call(id, held["name"], provider_metadata=origin))

    def question(self, id: str, name: str, input: object, request: Event) -> list[Event]:
        """Under the call that asks it, which then stays running while the page answers."""
        announced = [] if id in self._paths else list(self.call("", id, name, input))
        path = (*self._paths[id], id)
        return [*announced, within(path if self._shown else path[:1], request)]

    def result(self, parent: str, result: events.ToolResult) -> Iterator[Event]:
        id = str(result["id"])
        if id in self._held:
            yield self._held.pop(id)
        path = self._card_paths.get(id, self._behind(parent) if self._shown else ())
        yield within(path, result)

    def usage(self, message_id: str, figures: Json) -> Iterator[Event]:
        """The result's tokens leave these out. Each block of a message repeats its figures."""
        counted = self._counted.setdefault(message_id, Counter())
        new = (
            Counter({name: n for name, raw in figures.items() if (n := integer(raw)) is not None})
            - counted
        )
        counted += new
        if new:
            yield from usage_of({"output_tokens": 0, **new})

    def _behind(self, parent: str) -> Path:
        return (*self._paths.get(parent, ()), parent) if parent else ()
