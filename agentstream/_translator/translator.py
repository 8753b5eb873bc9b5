"""The translator: it routes each event to the state that it concerns, and ends the turn."""

import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from .._base.errors import STEPS, AgentError, EventError, Failure, is_abort, limit_reached
from .._base.limits import DEFAULT_LIMITS, Limits
from .._base.log import log
from .._base.ordinary import OrdinaryEncoder
from .._base.values import TooLarge, mend, plain
from .._classifier import DEFAULT_POLICY, ErrorPolicy, classify_error, classify_event, failure_for
from .._wire.answers import wire_id_of
from .._wire.context import Question, TurnContext
from .._wire.left_out import LEFT_OUT
from .._wire.messages import MessagePart, new_message_id
from .._wire.parts import Part, SdkVersion, check_version
from .._wire.recorder import Recorder
from .._wire.request import ChatRequest, calls_of, context_of
from .._wire.restate import endings
from .blocks import Blocks
from .calls import Calls
from .ending import Ending, Outcome
from .extras import Extras
from .interactions import as_approval_request, as_tool_call
from .ledger import Ledger
from .pauses import Pauses
from .reading import EventReader, Fields, flatten
from .records import Records
from .refused import after_refusal
from .shortcut import Shortcut
from .steps import Steps
from .subagents import Subagents


class Translator:
    """One turn. Call `start`, then `feed` until `ended`, or else `finish`, `fail` or `interrupt`.

    Each returns the parts to send. Once the turn has ended, they return none. A `silent` one logs
    nothing, since another translator reports on the same turn. With `spent`, it takes over a turn
    that another began, and that has had this usage so far.
    """

    def __init__(
        self,
        *,
        request: ChatRequest | None = None,
        sdk_version: SdkVersion = 6,
        message_id: str | None = None,
        session_id: str | None = None,
        trace_id: str | None = None,
        errors: ErrorPolicy = DEFAULT_POLICY,
        limits: Limits = DEFAULT_LIMITS,
        strict: bool = False,
        silent: bool = False,
        spent: Fields | None = None,
        issues_cards: bool = True,
    ) -> None:
        check_version(sdk_version)
        if not isinstance(request, ChatRequest | None):
            raise TypeError("request must be the ChatRequest that parse_request returns")
        continued = request.continued if request else None
        self.context = context = context_of(request) if request else TurnContext()
        # Only the translator whose parts the page gets may enter cards in the record.
        desk = context.desk if issues_cards else None
        fresh_id = str(message_id or new_message_id())
        self.request = request
        self.continued = continued
        self.sdk_version = sdk_version
        self.message_id: str = continued["id"] if continued else fresh_id
        self.outcome: Outcome | None = None
        self.failure: Failure | None = None
        self.was_interrupted = spent is not None

        self._ids = {"sessionId": session_id, "traceId": trace_id}
        self._errors = errors
        self._limits, self._strict = limits, strict
        self._silent = silent
        self._out = out = list[Part]()
        self._reader = EventReader(limits, strict, silent)
        self.ledger = ledger = Ledger()
        if request:
            ledger.reserve([*request.history, *context.later])
            ledger.load(calls_of(request))
        if request and context.desk and not context.is_trusted:
            ledger.doubt(request.decisions)
        self._steps = steps = Steps(out, ledger)
        self._blocks = blocks = Blocks(out, steps, limits)
        self._extras = extras = Extras(out, steps, blocks, continued)
        self._calls = calls = Calls(
            out, ledger, steps, blocks, extras, sdk_version, self._reader.copier
        )
        self.pauses = Pauses(out, ledger, steps, calls, extras, sdk_version, desk, context)
        self._ending = Ending(out, sdk_version, continued, spent)
        self._is_taken_over = spent is not None and bool(continued and continued["parts"])
        # With no cycle, the request's messages are freed when the turn ends, and not much later.
        this = weakref.proxy(self)
        take, for_subagent = (
            partial(Translator._take, this),
            partial(Translator._for_subagent, this),
        )
        self._subagents = Subagents(
            out, ledger, steps, self.pauses, extras, self._ending, take, for_subagent
        )
        if continued:
            self._subagents.load(continued, limits)
        self._records = Records(has_answer=lambda: blocks.answered)

        self.recorder: Recorder | None = None
        self.extension = blocks.extension
        self.delta_part = blocks.delta_part
        self.pending_approvals = self.pauses.pending_approvals

    @property
    def ended(self) -> bool:
        return self.outcome is not None

    @property
    def usage(self) -> Fields:
        return self._ending.turn_usage

    def record(self) -> Recorder:
        """Keep the message that the parts add up to. Call it before `start`."""
        self.recorder = self.recorder or Recorder(self.continued, self.sdk_version)
        return self.recorder

    def shortcut(self) -> Callable[[Any], bytes | None]:
        """From an event straight to its frames, if it is plain. No recorder sees those."""
        state = self.ledger, self._steps, self._blocks, self._calls, self.pauses, self._subagents
        return Shortcut(self._out, *state, OrdinaryEncoder(self._limits)).frames

    def start(self) -> list[Part]:
        start: Any = {"type": "start", "messageId": self.message_id}
        if ids := {name: mend(str(id)) for name, id in self._ids.items() if id is not None}:
            start["messageMetadata"] = ids
        self._out.append(start)
        if self.request is not None and self.continued is not None:
            self._report_answers(self.request)
        return self._flush()

    def feed(self, item: Any) -> list[Part]:
        if (delta := self.extension(item)) and (part := self.delta_part(delta)):
            self._out.append(part)
        elif self.outcome is None:
            self._take(item)
        return self._flush()

    def finish(self) -> list[Part]:
        """The source has ended."""
        if self.outcome is None:
            if self._records.unfinished:
                self._end_in_failure(failure_for("stream_truncated", self._errors))
            elif self._records.seen and (failure := self._failure_in_stop_reason()):
                self._end_in_failure(failure)
            elif self._is_empty():
                self._end_in_failure(self._explain_emptiness())
            else:
                self._end(completed=True)
        return self._flush()

    def fail(self, error: BaseException) -> list[Part]:
        """The source has raised."""
        if self.outcome is None:
            failure = classify_error(error, self._errors)
            outcome: Outcome = "failed"
            if is_abort(error):
                outcome = "aborted"
            elif failure.code == "runner_error" and not isinstance(error, AgentError):
                outcome = "crashed"
            self._end_in_failure(failure, outcome)
        return self._flush()

    def interrupt(self, failure: Failure | None = None) -> list[Part]:
        """The source is being stopped from outside. Without a failure, the turn is cancelled."""
        self.was_interrupted |= self.outcome is None
        if self.outcome is None and failure is not None:
            self._end_in_failure(failure, from_outside=True)
        elif self.outcome is None:
            self._end(completed=False)
        return self._flush()

    def in_place_of_finish(self) -> list[Part]:
        """For a turn that has ended well, and was not saved. The turn itself stays as it ended."""
        self._ending.fail(failure_for("save_failed", self._errors))
        parts, self._out[:] = self._out.copy(), []
        return parts

    def _report_answers(self, request: ChatRequest) -> None:
        """Bring the page's copy of the continued message up to date."""
        missed = (call for call in calls_of(request) if call.wire_id in self.context.missed)
        self._out += endings(missed, self.sdk_version, self._limits)
        self.pauses.resume_parked({call.wire_id for call in calls_of(request) if call.is_parked})
        self.pauses.report_denials()
        self._subagents.report_answers()
        answers = (*request.decisions, *self.context.unconfirmed)
        with suppress(TooLarge):
            self.pauses.report_edits(
                {wire_id_of(d): plain(d.edited_input, self._limits) for d in answers if d.edits}
            )

    def ask_again(self) -> list[Part]:
        """In place of the source's events, for a turn whose context has `asks_again`."""
        for id, (input, editable) in self.context.asks_again.items():
            self.pauses.show_again(id, Question(plain(input, self._limits), editable))
        return self._flush()

    def _flush(self) -> list[Part]:
        parts = self._out.copy()
        self._out.clear()
        if self.recorder is not None:
            self.recorder.record(parts)
        return parts

    def _take(self, item: Any, *, in_record: bool = False) -> None:
        if type(item) is not dict or len(item) == 2:
            self._blocks.may_hold_notices &= self._records.seen or not isinstance(item, str)
            item = flatten(item)
            if not isinstance(item, Mapping):
                self._reader.complain(type(item).__name__, "it must be a mapping or a string")
                return
        kind = item.get("type")
        if kind is None and not in_record:
            self._take_record(item)
        elif not isinstance(kind, str):
            self._reader.complain("", "`type` must be a string")
        elif kind == "error":
            message = item.get("message") or item.get("errorText") or item.get("error")
            code, detail = item.get("code"), item.get("detail")
            self._end_in_failure(classify_event(message, code, self._errors, detail))
        else:
            try:
                self._handle(kind, item)
            except EventError as problem:
                self._reader.complain(kind, problem)
            except TooLarge:
                self._end_in_failure(failure_for("event_too_large", self._errors))

    def _take_record(self, record: Mapping[Any, Any]) -> None:
        events = self._records.unpack(record)
        if events is None:
            self._reader.complain("", "`type` is missing, and it is no event or result record")
        for event in events or ():
            if self.outcome is None:
                self._take(event, in_record=True)

    def _handle(self, kind: str, event: Mapping[Any, Any]) -> None:
        fields = self._reader.read(kind, event)
        if self.ledger.held and kind not in _KEEP_CALLS_HELD:
            self._calls.release_held()
        _ROUTES[kind](self, fields)

    def _for_subagent(self, parts: list[MessagePart]) -> "Translator":
        request = ChatRequest(
            chat_id=None, messages=[{"id": "", "role": "assistant", "parts": parts}]
        )
        # Version 7 holds the most, and these parts are never read by a client.
        return Translator(
            request=request,
            sdk_version=7,
            errors=self._errors,
            limits=self._limits,
            strict=self._strict,
            silent=True,
        )

    def _call(self, event: Fields) -> None:
        # Only in a runner's records: a tool loop in this process must find each call in the ledger.
        self.pauses.announce(event, may_hold=self._records.seen)

    def _result(self, event: Fields) -> None:
        self.pauses.result(event)
        if self._subagents.by_call:
            self._subagents.on_result(self.ledger.by_id[event["id"]], event)

    def _interaction_request(self, event: Fields) -> None:
        if event["kind"] == "user_approval":
            self._handle("tool-approval-request", as_approval_request(event))
        elif event["kind"] == "client_tool":
            self.pauses.leave_to_browser(self._reader.read("tool_call", as_tool_call(event)))
        else:
            self._extras.interaction(event)

    def _interaction_response(self, event: Fields) -> None:
        payload = event.get("payload", {})
        call_id = None if payload.get("toolCallId") is None else str(payload["toolCallId"])
        self.pauses.answered(event.get("id"), call_id, payload)

    def _step_start(self, event: Fields) -> None:
        self._blocks.may_hold_notices &= self._records.seen
        self._blocks.close()
        for call in self.ledger.supersede():
            self._calls.abandon(call)
        self._steps.due = True

    def _metadata(self, event: Fields) -> None:
        self._out.append({"type": "message-metadata", "messageMetadata": event["metadata"]})

    def _turn(self, event: Fields) -> None:
        self._metadata({"metadata": event})

    def _failure_in_stop_reason(self) -> Failure | None:
        """A runner passes on its harness's stop reason, and calls the run `ok` whatever that is."""
        if self._ending.is_out_of_steps:
            return classify_error(limit_reached(STEPS), self._errors)
        if self._ending.is_filtered and not self._blocks.answered:
            return failure_for("content_filtered", self._errors)
        return None

    def _is_empty(self) -> bool:
        produced = self._blocks.answered or self._extras.produced or self._calls.active
        return not (
            produced
            or self.ledger.held
            or self._is_taken_over
            or self.pauses.has_browser_calls
            or self._ending.cancelled
        )

    def _explain_emptiness(self) -> Failure:
        """Some harnesses swallow their error and end as if all were well."""
        try:
            swallowed = self._errors.recover() if self._errors.recover else None
        except Exception:
            log.exception("ErrorPolicy.recover raised.")
            swallowed = None
        if swallowed:
            return classify_error(swallowed, self._errors)
        if self._ending.is_out_of_context:
            return failure_for("context_length_exceeded", self._errors)
        if self._ending.is_out_of_tokens:  # The model spent them on reasoning, as a retry would.
            return classify_error(limit_reached("output limit"), self._errors)
        return failure_for("no_output", self._errors)

    def _end(self, *, completed: bool) -> None:
        self._calls.release_held()
        self._blocks.close()
        parents = self._subagents.close(completed=completed)
        waiting = set(
            self.pauses.close(
                keep_cards=True,
                completed=completed,
                from_outside=not completed,
                parents=set(parents),
            )
        )
        beside = [call.wire_id for call in self.ledger.in_step if call not in waiting]
        if waiting and beside:
            self._ending.metadata["settledCalls"] = beside
        padded = self._steps.end(paused=bool(waiting))
        if not completed or (self._ending.cancelled and not waiting):
            self.outcome = "cancelled"
            self._ending.metadata["cancelled"] = True
        else:
            self.outcome = "paused" if waiting or self._ending.paused else "success"
        self._ending.finish(self.outcome, must_write=padded)

    def _end_in_failure(
        self, failure: Failure, outcome: Outcome = "failed", *, from_outside: bool = False
    ) -> None:
        self.outcome, self.failure = outcome, failure
        if outcome == "crashed":
            log.error("The agent crashed.", exc_info=failure.error)
        elif not self._silent:
            log.warning("The turn failed (%s): %s", failure.code, failure.detail or failure.message)
        self._calls.release_held()
        self._blocks.close()
        self._subagents.close(completed=False)
        self.pauses.close(keep_cards=False, completed=False, from_outside=from_outside)
        if not (from_outside or self._silent):
            self._leave_out_refused(failure)
        self._steps.end(paused=False)
        self._ending.fail(failure)

    def _leave_out_refused(self, failure: Failure) -> None:
        if self.request is None:
            return
        # This turn's parts have gone to the page. These stand for what matters of them.
        written: list[MessagePart] = []
        if self._steps.current:
            written.append({"type": "step-start"})
            written.append({"type": "reasoning" if self._blocks.has_reasoned else "text"})
        written += self._calls.last_results()
        messages = self.request.messages
        marks = after_refusal(failure, self._errors, messages, self.message_id, written)
        if marks is not None:
            with suppress(TooLarge):
                self._ending.metadata[LEFT_OUT] = plain(marks, self._limits)


# These may come between a runner's call and the `interaction_response` that names it.
_KEEP_CALLS_HELD = ("tool_call", "tool_result", "interaction_response", "usage", "done")

_ROUTES: dict[str, Callable[[Translator, Fields], None]] = {
    "message": lambda t, event: t._blocks.whole("text", event),
    "message_start": lambda t, event: t._blocks.start("text", event),
    "message_delta": lambda t, event: t._blocks.delta("text", event),
    "message_end": lambda t, event: t._blocks.end("text", event),
    "thought": lambda t, event: t._blocks.whole("reasoning", event),
    "thought_start": lambda t, event: t._blocks.start("reasoning", event),
    "thought_delta": lambda t, event: t._blocks.delta("reasoning", event),
    "thought_end": lambda t, event: t._blocks.end("reasoning", event),
    "tool_input_delta": lambda t, event: t._calls.stream_input(event),
    "tool_call": Translator._call,
    "tool_result": Translator._result,
    "tool-approval-request": lambda t, event: t.pauses.gate(event),
    "manifest": lambda t, event: t.pauses.manifest(event),
    "interaction_request": Translator._interaction_request,
    "interaction_response": Translator._interaction_response,
    "data": lambda t, event: t._extras.data(event),
    "file": lambda t, event: t._extras.file(event),
    "source": lambda t, event: t._extras.source(event),
    "attachment_delivery": lambda t, event: t._extras.attachment_delivery(event),
    "mcp_server_failed": lambda t, event: t._extras.mcp_server_failed(event),
    "notice": lambda t, event: t._extras.notice(event),
    "task": lambda t, event: t._extras.task(event),
    "status": lambda t, event: t._extras.status(event),
    "stage": lambda t, event: t._extras.stage(event),
    "link": lambda t, event: t._extras.link(event),
    "step_start": Translator._step_start,
    "subagent": lambda t, event: t._subagents.feed(event),
    "metadata": Translator._metadata,
    "turn": Translator._turn,
    "usage": lambda t, event: t._ending.usage(event),
    "done": lambda t, event: t._ending.done(event),
}
