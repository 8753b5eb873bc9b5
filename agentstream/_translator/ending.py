"""What a turn gathers for its end, and the parts that end it."""

from contextlib import suppress
from typing import Any, Literal

from .._base.errors import Failure
from .._base.limits import DEFAULT_LIMITS
from .._base.values import TooLarge, plain
from .._wire.messages import as_object
from .._wire.parts import FinishReason, Part, SdkVersion, UIMessage
from .._wire.stop_reasons import finish_reason_of, normalised
from .reading import Fields
from .usage import added, with_numbers, zeroed

Outcome = Literal["success", "paused", "aborted", "failed", "cancelled", "crashed"]
"""How a turn ended.

- `success`: the events ended.
- `paused`: a card or a browser tool waits for an answer.
- `aborted`: the agent raised `Abort`.
- `failed`: an `error` event, an `AgentError`, no output, or a provider's known refusal.
- `cancelled`: the turn was stopped or cancelled, and its message is partial.
- `crashed`: any other exception.
"""


class Ending:
    def __init__(
        self,
        out: list[Part],
        sdk_version: SdkVersion,
        continued: UIMessage | None,
        spent: Fields | None,
    ) -> None:
        self._out = out
        self._sdk_version = sdk_version
        self._stop_reason: str | None = None
        self.metadata: dict[str, Any] = {}
        # The client merges metadata, so what an earlier turn left must be overwritten.
        earlier = as_object(continued.get("metadata") if continued else None)
        blanks: Fields = {"error": None, "cancelled": False, "incomplete": None, "settledCalls": []}
        for name, blank in blanks.items():
            if earlier.get(name):
                self.metadata[name] = blank
        self._earlier_total = _figures(earlier.get("totalUsage") or earlier.get("usage"))
        # A turn that is taken over goes on, so it may still be the message's first.
        self._is_later_turn = bool(self._earlier_total) or (bool(continued) and spent is None)
        self._spent = spent or {}
        self._reported: Fields = {}
        self._of_subagents: Fields = {}
        if self._earlier_total or spent:
            self._state_usage()

    @property
    def turn_usage(self) -> Fields:
        return added(added(self._spent, self._of_subagents), self._reported)

    @property
    def cancelled(self) -> bool:
        return self._stop_reason in ("cancelled", "canceled", "aborted")

    @property
    def paused(self) -> bool:
        return self._stop_reason == "paused"

    @property
    def is_out_of_steps(self) -> bool:
        return self._stop_reason == "maxturnrequests"

    @property
    def is_filtered(self) -> bool:
        return finish_reason_of(self._stop_reason or "") == "content-filter"

    @property
    def is_out_of_context(self) -> bool:
        return self._stop_reason == "modelcontextwindowexceeded"

    @property
    def is_out_of_tokens(self) -> bool:
        return finish_reason_of(self._stop_reason or "") == "length"

    def usage(self, event: Fields) -> None:
        event = with_numbers(event)
        self._reported = added(self._reported, event) if event.pop("incremental", False) else event
        self._state_usage()

    def subagent_usage(self, total: Fields) -> None:
        self._of_subagents = total
        self._state_usage()

    def _state_usage(self) -> None:
        self.metadata["usage"] = added(zeroed(self._earlier_total), self.turn_usage)
        if self._is_later_turn:
            self.metadata["totalUsage"] = added(self._earlier_total, self.turn_usage)

    def done(self, event: Fields) -> None:
        if event.get("stopReason"):
            self._stop_reason = normalised(event["stopReason"])
        if "traceId" in event:
            self.metadata["traceId"] = event["traceId"]

    def finish(self, outcome: Outcome, *, must_write: bool) -> None:
        if self._stop_reason is None or outcome == "cancelled":
            reason: FinishReason = "stop" if outcome == "success" else "other"
        else:
            reason = finish_reason_of(self._stop_reason)
        if reason in ("length", "content-filter"):
            self.metadata["incomplete"] = reason
        elif reason in ("other", "error") and outcome == "success":
            self.metadata["incomplete"] = "other"
        # Only a `finish` with metadata makes the client write the message once more.
        self._write_finish(reason, self.metadata if self.metadata or must_write else None)

    def fail(self, failure: Failure) -> None:
        # The client stops reading at `error`, so all that it needs comes before.
        code, text = failure.code, failure.message
        error = {"code": code, "retryable": failure.retryable, "retryAfter": failure.retry_after}
        self._out += [
            {"type": "message-metadata", "messageMetadata": {**self.metadata, "error": error}},
            {"type": "data-agent-error", "data": {"code": code, "errorText": text}},
            {"type": "error", "errorText": text},
        ]
        self._write_finish("error", None)

    def _write_finish(self, reason: FinishReason, metadata: dict[str, Any] | None) -> None:
        part: Any = {"type": "finish"}
        if self._sdk_version > 5:
            part["finishReason"] = reason
        if metadata is not None:
            part["messageMetadata"] = metadata
        self._out.append(part)


def _figures(posted: Any) -> Fields:
    """They go back on the wire, so they get the same care as an agent's values."""
    with suppress(TooLarge):
        return as_object(plain(posted, DEFAULT_LIMITS))
    return {}
