"""A stored turn that is open, though no worker runs it: how to close it, and how to take it over.

The history has the message as it was at the turn's last call, and the store's log has it to the
last token. With `recover`, the log catches up before each write, so it is never behind.
"""

from dataclasses import dataclass, replace
from typing import Self

from .. import events
from .._approvals.decisions import decision_on
from .._approvals.ids import exact_input
from .._base.errors import RequestError
from .._base.tasks import off_loop_if_large
from .._classifier import failure_for
from .._wire.messages import NO_RESULT_TEXT, UNKNOWN_OUTCOME_TEXT, MessagePart, is_tool
from .._wire.parts import Part, UIMessage
from .._wire.recorder import Recorder
from .._wire.repair import with_calls_failed
from .._wire.request import ChatRequest
from .._wire.sse import DONE, encode_frames
from ..stores import Store
from .conversation import Plan
from .outline import Outline, parts_in
from .settings import Settings
from .stored_chat import StoredChat
from .stored_conversation import StoredConversation

MOST_ATTEMPTS = 3


@dataclass(frozen=True, slots=True)
class LostTurn:
    _settings: Settings
    _chat: StoredChat
    _message: UIMessage
    _log: bytes | None
    """None if the log is behind the history, so that its readers cannot be led on."""

    @classmethod
    async def of(cls, settings: Settings, chat: StoredChat) -> Self:
        await chat.decode(settings.config.limits)
        message, log = (
            chat.messages[-1],
            await _whole_log(settings.store, chat.id, chat.state.runs[-1]),
        )
        if len(log) < chat.state.logged_bytes:
            return cls(settings, chat, with_calls_failed(message, {}), None)
        if log:
            message = await off_loop_if_large(len(log), lambda: _caught_up(message, log, settings))
        return cls(settings, chat, with_calls_failed(message, {}), log)

    @property
    def has_ended(self) -> bool:
        """Its readers were given an ending, and only the last write failed."""
        return self._log is not None and self._log.endswith(DONE)

    async def close(self, *, stopped: bool) -> bool:
        """False if someone else has written to the chat meanwhile."""
        chat, log, message = self._chat, self._log or b"", self._message
        ending: list[Part] = []
        if not self.has_ended:
            request = ChatRequest(chat_id=chat.id, messages=[message])
            translator = self._settings.translator(request, silent=True, spent=chat.state.usage)
            recorder, outline = translator.record(), Outline()
            outline.follow(log)
            lost = failure_for("producer_lost", self._settings.config.errors)
            ending = [
                *outline.end_block(),
                *translator.start()[1:],
                *translator.interrupt(None if stopped else lost),
            ]
            message = recorder.message
        state = replace(
            chat.state,
            outcome="cancelled" if stopped else "failed",
            logged_bytes=len(log),
            ending="" if self._log is None else encode_frames(ending).decode(),
            extra={},
        )
        return await chat.write(len(chat.rows) - 1, [message], state, in_place=True)

    def take_over(self) -> StoredConversation:
        chat, before = self._chat, self._chat.state
        messages = [*chat.messages[:-1], self._message]
        request = ChatRequest(chat_id=chat.id, messages=messages, extra=before.extra)
        plan = self._plan(self._settings.trusted(request))
        if before.attempts >= MOST_ATTEMPTS:
            failure: events.Event = {"type": "error", "code": "producer_lost"}
            plan = replace(
                plan, for_agent=replace(plan.for_agent, decisions=[]), starts_agent=False
            )
            plan = replace(plan, first_events=[*plan.first_events, failure])
        runs = () if self._log is None else before.runs
        state = replace(before, runs=runs, logged_bytes=0, attempts=before.attempts + 1)
        if not self._message["parts"]:  # There is nothing to continue, so the agent starts afresh.
            plan = replace(plan, for_agent=replace(plan.for_agent, messages=messages[:-1]))
        return StoredConversation(
            chat, replace(plan, spent=before.usage), len(messages) - 1, state, ""
        )

    def _plan(self, request: ChatRequest) -> Plan:
        """A call that may have begun is never run again. Any other approved one runs now."""
        started, errors = self._chat.state.started, {}
        ours = {tool.name for tool in self._settings.config.tools}
        for call in request._calls:
            is_approved = bool(call.approved and call.in_pause)
            never_began = (
                started is not None
                and call.name in ours
                and not call.parent_id
                and call.id not in started
            )
            if call.approved is False and call.in_pause:
                continue
            if is_approved and never_began:
                try:
                    input = exact_input(call.approval_id or "", call.input)
                    request.decisions.append(replace(decision_on(call), input=input, verified=True))
                except RequestError:  # The approval has expired.
                    errors[call.wire_id] = NO_RESULT_TEXT
            elif is_approved or (call.status == "running" and not call.awaits_output):
                is_harmless = never_began or call.part["state"] == "input-streaming"
                errors[call.wire_id] = NO_RESULT_TEXT if is_harmless else UNKNOWN_OUTCOME_TEXT
        is_pausing = any(call.status == "asking" for call in request._calls)
        return replace(Plan.failing_calls(request, errors), starts_agent=not is_pausing)


async def _whole_log(store: Store, chat_id: str, run_id: str) -> bytes:
    chunks: list[bytes] = []
    while page := (await store.read(chat_id, run_id, len(chunks))).chunks:
        chunks += page
    return b"".join(chunks)


def _caught_up(stored: UIMessage, log: bytes, settings: Settings) -> UIMessage:
    recorder = Recorder(None, settings.sdk_version)
    recorder.record(list(parts_in(log)))
    message = recorder.message
    calls = {part["toolCallId"]: part for part in stored["parts"] if is_tool(part)}
    return message | {
        "parts": [_merged(part, calls.get(part.get("toolCallId"))) for part in message["parts"]]
    }


def _merged(logged: MessagePart, stored: MessagePart | None) -> MessagePart:
    """Before version 7 a log cannot restate an answered approval, so the history's is kept."""
    if stored is None:
        return logged
    if logged["state"] == "input-streaming" and stored["state"] != "input-streaming":
        return stored
    return {"approval": stored["approval"], **logged} if "approval" in stored else logged
