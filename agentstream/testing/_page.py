"""What the page does between requests: its view of JSON, its answers, and when it sends."""

import math
import re
from decimal import Decimal
from typing import Any

from .._messages import MessagePart, is_tool
from ._transcript import Transcript

_ARRAY_INDEX = re.compile(r"0|[1-9][0-9]{0,9}")
_INDEX_LIMIT = 2**32 - 1
_EXPONENT_FROM = 1e21


def through_javascript(value: Any) -> Any:
    """A copy of JSON data, as `JSON.stringify` would hand it back."""
    if isinstance(value, dict):
        items = sorted(value.items(), key=lambda item: _key_rank(str(item[0])))
        return {str(key): through_javascript(item) for key, item in items}
    if isinstance(value, list | tuple):
        return [through_javascript(item) for item in value]
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, int | float):
        return _number(float(Decimal(value)))  # Unlike an int, a Decimal overflows to infinity.
    raise TypeError(f"A browser can send only JSON data, not a {type(value).__name__}")


def _number(double: float) -> int | float | None:
    if not math.isfinite(double):
        return None
    if double.is_integer() and abs(double) < _EXPONENT_FROM:
        return int(Decimal(repr(double)))  # The shortest digits, then zeros.
    return double


def _key_rank(key: str) -> int:
    """Keys that look like array indices come first, in order."""
    return min(int(key), _INDEX_LIMIT) if _ARRAY_INDEX.fullmatch(key) else _INDEX_LIMIT


def give_output(
    transcript: Transcript, call_id: str, *, output: Any = None, error: str | None = None
) -> str:
    """`addToolOutput`. Returns the id of the message that it changed."""

    def change(part: MessagePart) -> None:
        for key in ("output", "errorText"):
            part.pop(key, None)
        if transcript.sdk_version == 7 and not part.get("approval", {}).get("approved"):
            part.pop("approval", None)
        if error is None:
            part.update(state="output-available", output=output)
        else:
            part.update(state="output-error", errorText=error)

    # The first message with this id is changed, even if a later turn has used the id again.
    index, message = next(
        (index, message)
        for index, message in enumerate(transcript.messages)
        if any(is_tool(part) and part["toolCallId"] == call_id for part in message["parts"])
    )
    transcript.change_call(call_id, index, change)
    return str(message["id"])


def give_decision(transcript: Transcript, call: MessagePart, decision: dict[str, Any]) -> str:
    """`addToolApprovalResponse`, or the output that stands for it on version 5."""
    if call["state"] != "approval-requested":
        return give_output(transcript, call["toolCallId"], output=decision)

    def change(part: MessagePart) -> None:
        if part["state"] == "approval-requested":
            part.update(state="approval-responded", approval=part["approval"] | decision)

    transcript.change_call(call["toolCallId"], -1, change)
    return str(transcript.messages[-1]["id"])


def sends_automatically(transcript: Transcript) -> bool:
    """Whether a `lastAssistantMessageIsCompleteWith…` helper of the last release says yes."""
    message, sdk_version = transcript.last_reply, transcript.sdk_version
    if message is None or message["id"] in transcript.interrupted:
        return False
    step: list[MessagePart] = []
    for part in message["parts"]:
        step = [] if part["type"] == "step-start" else step
        step.append(part)
    return _has_all_outputs(step, sdk_version) or _has_all_approvals(step, sdk_version)


def _has_all_outputs(step: list[MessagePart], sdk_version: int) -> bool:
    calls = [i for i, part in enumerate(step) if is_tool(part) and not part.get("providerExecuted")]
    if not calls or not all(_has_output(step[i], sdk_version) for i in calls):
        return False
    return all(part.get("state") == "done" for part in step[calls[-1] :] if part["type"] == "text")


def _has_all_approvals(step: list[MessagePart], sdk_version: int) -> bool:
    states = {p["state"] for p in step if is_tool(p) and not _has_output(p, sdk_version)}
    return states - {"output-denied"} == {"approval-responded"}


def _has_output(call: MessagePart, sdk_version: int) -> bool:
    if call["state"] == "output-available":
        return sdk_version == 5 or not call.get("preliminary")
    return bool(call["state"] == "output-error")
