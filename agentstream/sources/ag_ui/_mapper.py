"""An AG-UI run: whose each event is, and how the run ends."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from ... import events
from ..._approvals.errors import approval_expired
from ..._base.errors import AgentError
from ..._base.limits import DEFAULT_LIMITS, Limits
from ..._wire.messages import UNKNOWN_OUTCOME_TEXT
from ...events import Event
from .._shared.endings import usage
from .._shared.errors import as_event, failed, invalid_output
from .._shared.fields import Json, mapping, string
from ._calls import Call
from ._custom_interrupts import add_interrupts, suspended_calls
from ._dialects import CUSTOM_INTERRUPT, failure
from ._history import OWN_CALL, Message
from ._interrupts import Pause
from ._reading import Reader, each
from ._speaker import Speaker
from ._subagents import Subagents
from ._transcript import Transcript

if TYPE_CHECKING:
    from ._state import SharedState

_FAMILIES = ("RUN_", "TEXT_MESSAGE_", "TOOL_CALL_", "REASONING_", "STEP_", "STATE_", "MESSAGES_")
_NO_INTERRUPT = "The agent asked for approval with no interrupt. Set emit_interrupt_outcome=True."


class RunMapper:
    """`messages` are the run's input.

    A resumed run also has the decision on each call, `answered`, and the sub-agents that `started`.
    """

    def __init__(
        self,
        *,
        messages: Iterable[Message] = (),
        answered: Mapping[str, bool] | None = None,
        browser_tools: Collection[str] = (),
        state: "SharedState | None" = None,
        subagents: bool = False,
        started: Iterable[Json] = (),
        limits: Limits = DEFAULT_LIMITS,
    ) -> None:
        self.recognised = False
        self.pause: Pause | None = None
        self._given = list(messages)
        self._transcript = Transcript(self._given)
        self._answered = answered or {}
        self._browser_tools = browser_tools
        self._state = state
        self._show_subagents = subagents
        self._reader = Reader(limits)
        self._agent = Speaker(self._transcript)
        self._subagents = Subagents(started)
        self._snapshot: Any = None
        self._custom_interrupts: list[Json] = []
        self._finished = False

    def feed(self, chunk: Any) -> list[Event]:
        mapped: list[Event] = []
        try:
            for event in self._reader.feed(chunk):
                mapped += self._map(event)
        except AgentError as error:
            mapped.append(as_event(error))
        return mapped

    def finish(self) -> list[Event]:
        mapped = [mapped for event in self._reader.close() for mapped in self._map(event)]
        return mapped if self._finished else [*mapped, failed("stream_truncated")]

    def _map(self, event: Json) -> Iterator[Event]:
        type = string(event.get("type"))
        self.recognised = self.recognised or type.startswith(_FAMILIES)
        if type == "RUN_STARTED":
            self._finished = False
        elif type == "RUN_FINISHED":
            self._finished = True
            yield from _usage(event)
            yield from self._conclude(event)
        elif type == "RUN_ERROR":
            yield from _usage(event)
            yield failure(event)
        elif type == "MESSAGES_SNAPSHOT":
            self._snapshot = event.get("messages")
        elif type == "CUSTOM" and event.get("name") == CUSTOM_INTERRUPT:
            self._custom_interrupts.append(event)
        elif type in ("STATE_SNAPSHOT", "STATE_DELTA"):
            yield from self._state.feed(event) if self._state else ()
        elif id := self._subagent_of(event):
            said = list(self._subagents.feed(id, event))
            yield from said if self._show_subagents else ()
        else:
            yield from self._agent.feed(event)

    def _subagent_of(self, event: Json) -> str:
        """A call that had a card is on the page, whoever made it."""
        had_card = string(event.get("toolCallId")) in self._answered
        return "" if had_card else string(event.get("subagentRunId"))

    def _conclude(self, event: Json) -> Iterator[Event]:
        outcome = mapping(event.get("outcome"))
        said, self._custom_interrupts = self._custom_interrupts, []
        for chunk in suspended_calls(said):
            if chunk["toolCallId"] not in self._agent.calls.open:
                yield from self._agent.feed(chunk)
        yield from self._agent.calls.end_all()
        yield from self._never_streamed()
        if event.get("result") is not None:
            yield events.data("output", event["result"])
        if (ending := string(outcome.get("type"))) not in ("", "success", "interrupt"):
            yield events.done(ending)
            return
        speakers = [agent.speaker for agent in self._subagents.by_id.values()]
        open = {id: c for s in [*speakers, self._agent] for id, c in s.calls.open.items()}
        pause = Pause(
            each(outcome.get("interrupts")),
            open,
            self._transcript.messages(),
            self._subagents.starts,
        )
        if not pause.cards:  # The server can be told to send each in the protocol's way as well.
            its_own = {id: c for id, c in open.items() if c.name not in self._browser_tools}
            add_interrupts(pause, said, its_own)
        if error := self._unanswerable(pause, open):
            yield as_event(error)
            return
        pending = outcome.get("pendingToolCallIds") or outcome.get("pending_tool_call_ids")
        for call in open.values():
            named = isinstance(pending, list) and call.id in pending
            declared = call.name in self._browser_tools and not (call.hidden and pause.cards)
            if (named or declared) and call.id not in pause.interrupts:
                pause.browser_calls.append(call.id)
                yield from self._asks(
                    "", call.id, events.browser_call(call.id, call.name, call.input)
                )
        self.pause = pause
        for card, (call_id, asker) in zip(pause.cards, pause.askers.items(), strict=True):
            yield from self._asks(asker, call_id, card)
        if not (pause.cards or pause.browser_calls):
            for id in self._approved_without_result():
                yield events.tool_result(id, UNKNOWN_OUTCOME_TEXT, is_error=True)

    def _approved_without_result(self) -> list[str]:
        approved = (id for id, is_approved in self._answered.items() if is_approved)
        settled = self._agent.calls.settled
        return [id for id in approved if id not in settled and not id.startswith(OWN_CALL)]

    def _asks(self, asker: str, call_id: str, request: Event) -> Iterable[Event]:
        return self._subagents.asks(asker, call_id, request) if self._show_subagents else [request]

    def _unanswerable(self, pause: Pause, open: Mapping[str, Call]) -> AgentError | None:
        if pause.confirmations and not pause.cards:
            return invalid_output(_NO_INTERRUPT)
        # Given an approval and a denial at once, Agent Framework asks about the denial for ever.
        if any(self._answered.get(id) is False and id not in open for id in pause.interrupts):
            return approval_expired()
        return None

    def _never_streamed(self) -> Iterator[Event]:
        """From the last snapshot: the results of open calls, and a closing text."""
        snapshot, self._snapshot = each(self._snapshot), None
        given = {message["id"] for message in self._given}
        backwards = takewhile(
            lambda m: m.get("role") != "user" and string(m.get("id")) not in given, snapshot[::-1]
        )
        new = [message for message in backwards if not message.get("subagentRunId")]
        for message in reversed(new):
            id = string(message.get("toolCallId"))
            if id in self._agent.calls.open or id in self._approved_without_result():
                yield from self._agent.calls.result(message)
        # An agent may give a message another id in its snapshot, so the text is compared too.
        shown = "".join(piece for pieces in self._agent.texts.values() for piece in pieces)
        closing = takewhile(lambda m: m.get("role") == "assistant" and not m.get("toolCalls"), new)
        for message in reversed(list(closing)):
            id, text = string(message.get("id")), string(message.get("content"))
            if id not in self._agent.texts and text.strip() not in shown:
                chunk = {"type": "TEXT_MESSAGE_CHUNK", "messageId": id, "delta": text}
                yield from self._agent.feed(chunk)


def _usage(event: Json) -> Iterator[Event]:
    for model in each(event.get("usage")):
        yield from usage(
            model.get("inputTokens"),
            model.get("outputTokens"),
            model.get("totalTokens"),
            cacheRead=model.get("cachedInputTokens"),
            cacheWrite=model.get("cacheWriteInputTokens"),
            reasoning=model.get("reasoningTokens"),
        )
