"""What one agent says and does: the run's own agent, or a sub-agent."""

from collections.abc import Iterator

from ... import events
from ...events import Event
from .._shared.fields import Json, string
from ._calls import Calls
from ._dialects import custom
from ._history import PROVIDER
from ._transcript import Transcript


class Speaker:
    def __init__(self, transcript: Transcript) -> None:
        self.calls = Calls(transcript)
        self.texts: dict[str, list[str]] = {}
        """The pieces of each message that it streamed, by id."""
        self._transcript = transcript
        self._writing: str | None = None
        self._not_its_own: set[str] = set()
        self._thought_id = ""
        self._thought: list[str] = []

    def feed(self, event: Json) -> Iterator[Event]:
        match event.get("type"):
            case "TEXT_MESSAGE_START" | "TEXT_MESSAGE_CONTENT" | "TEXT_MESSAGE_CHUNK":
                yield from self._text(event)
            case "TEXT_MESSAGE_END":
                yield events.message_end(string(event.get("messageId")) or self._writing)
                self._writing = None
            # Reasoning is left open for its encrypted value, which may follow its end.
            case (
                "REASONING_MESSAGE_CONTENT"
                | "REASONING_MESSAGE_CHUNK"
                | "THINKING_TEXT_MESSAGE_CONTENT"
            ):
                yield from self._reasoning(event)
            case "REASONING_ENCRYPTED_VALUE":
                yield from self._encrypted(event)
            case "TOOL_CALL_START":
                yield from self.calls.start(event)
            case "TOOL_CALL_ARGS":
                yield from self.calls.arguments(event)
            case "TOOL_CALL_CHUNK":
                yield from self.calls.chunk(event)
            case "TOOL_CALL_END":
                yield from self.calls.end(event)
            case "TOOL_CALL_RESULT":
                yield from self.calls.result(event)
            case "STEP_STARTED":
                yield events.step_start()
                if name := string(event.get("stepName")):
                    yield events.stage(name)
            case "CUSTOM":
                yield from custom(string(event.get("name")), event.get("value"))

    def _text(self, event: Json) -> Iterator[Event]:
        id = self._writing = string(event.get("messageId")) or self._writing or "text"
        if event.get("role") not in (None, "assistant"):
            self._not_its_own.add(id)
        if (delta := string(event.get("delta"))) and id not in self._not_its_own:
            self.texts.setdefault(id, []).append(delta)
            self._transcript.add_text(delta)
            yield events.message_delta(delta, id=id)

    def _reasoning(self, event: Json) -> Iterator[Event]:
        id = string(event.get("messageId")) or self._thought_id or "reasoning"
        delta = string(event.get("delta"))
        if id != self._thought_id:
            # ADK repeats its reasoning, whole and under a new id, before it ends the text.
            if self._writing and delta and delta == "".join(self._thought):
                return
            self._thought_id, self._thought = id, []
        if delta:
            self._thought.append(delta)
            yield events.thought_delta(delta, id=id)

    def _encrypted(self, event: Json) -> Iterator[Event]:
        id, value = string(event.get("entityId")), string(event.get("encryptedValue"))
        if event.get("subtype") == "tool-call":
            yield from self.calls.encrypt(id, value)
        elif value:
            text = "".join(self._thought) if id == self._thought_id else ""
            self._transcript.add({"role": "reasoning", "content": text, "encryptedValue": value})
            yield events.thought_end(id, provider_metadata={PROVIDER: {"encryptedValue": value}})
