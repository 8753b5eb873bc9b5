"""A run's tool calls, from their first piece to their result."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ... import events
from ..._base.json import loads
from ..._wire.arguments import parse_arguments
from ...events import Event
from .._shared.conversation import as_text
from .._shared.fields import Json, mappings, string
from ._dialects import CONFIRMATIONS, verdict
from ._history import PROVIDER, tool_call, tool_message
from ._transcript import Transcript


@dataclass(slots=True)
class Call:
    id: str
    name: str
    pieces: list[str] = field(default_factory=list)
    encrypted: dict[str, str] = field(default_factory=dict)
    complete: bool = False
    sent: dict[str, Any] = field(default_factory=dict)
    """The call as a message holds it."""

    @property
    def input(self) -> Any:
        return parse_arguments("".join(self.pieces))

    @property
    def hidden(self) -> bool:
        return self.name in CONFIRMATIONS

    def announcement(self) -> Event:
        metadata = {PROVIDER: self.encrypted} if self.encrypted else None
        return events.tool_call(self.id, self.name, self.input, provider_metadata=metadata)


class Calls:
    """Those of one agent."""

    def __init__(self, transcript: Transcript) -> None:
        self.open: dict[str, Call] = {}
        """The calls that this run made, and that have no result."""
        self.settled: set[str] = set()
        self._transcript = transcript
        self._latest = ""

    def start(self, event: Json) -> Iterator[Event]:
        id, name = string(event.get("toolCallId")), string(event.get("toolCallName"))
        if not (id and name):
            return
        repeated = self.open.get(id)
        call = self.open[id] = Call(id, name, sent=repeated.sent if repeated else {})
        self._latest = id
        if not (repeated or call.hidden):
            self._transcript.add_call(call.sent)
        if not call.hidden:
            yield events.tool_input_delta(id, "", name=name)

    def arguments(self, event: Json) -> Iterator[Event]:
        self._latest = string(event.get("toolCallId")) or self._latest
        call, delta = self.open.get(self._latest), string(event.get("delta"))
        # Some servers send a stray piece after a call's end.
        if call and delta and not (call.complete and call.pieces and isinstance(call.input, dict)):
            call.pieces.append(delta)
            if not call.hidden:
                yield events.tool_input_delta(call.id, delta)
            call.complete = False

    def chunk(self, event: Json) -> Iterator[Event]:
        if string(event.get("toolCallId")) not in self.open:
            yield from self.start(event)
        yield from self.arguments(event)

    def end(self, event: Json) -> Iterator[Event]:
        if call := self.open.get(string(event.get("toolCallId"))):
            yield from self._complete(call)

    def end_all(self) -> Iterator[Event]:
        """A call that came in chunks has no end of its own."""
        for call in self.open.values():
            yield from self._complete(call)

    def encrypt(self, id: str, value: str) -> Iterator[Event]:
        if call := self.open.get(id):
            call.encrypted = {"encryptedValue": value}
            if call.complete:
                call.complete = False
                yield from self._complete(call)

    def result(self, event: Json) -> Iterator[Event]:
        id, content = string(event.get("toolCallId")), event.get("content")
        error = string(event.get("error"))
        name = self.open[id].name if id in self.open else self._transcript.name_of(id)
        status, output = ("failed", error) if error else verdict(_output(content), name)
        if not id or status == "waiting":
            return
        if call := self.open.pop(id, None):
            yield from self._complete(call)
            if call.hidden:  # It ran, so it is a tool that only has that name.
                self._transcript.add_call(call.sent)
                yield call.announcement()
        self.settled.add(id)
        self._transcript.add(tool_message(id, as_text(content), status == "succeeded"))
        if status == "failed":
            yield events.tool_result(id, output, is_error=True)
        else:
            yield events.tool_result(id, output, denied=status == "denied" or None)

    def _complete(self, call: Call) -> Iterator[Event]:
        if not call.complete:
            call.complete = True
            arguments = "".join(call.pieces) or "{}"
            call.sent.update(tool_call(call.id, call.name, arguments), **call.encrypted)
            if not call.hidden:
                yield call.announcement()


def _output(content: Any) -> Any:
    """The protocol carries a value as its JSON. Text that only looks like a number stays text."""
    if (parts := mappings(content)) and all(part.get("type") == "text" for part in parts):
        content = "".join(string(part.get("text")) for part in parts)
    if isinstance(content, str) and content.startswith(("{", "[", '"')):
        with suppress(ValueError):
            return loads(content)
    return content
