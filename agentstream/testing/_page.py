"""What the page does between requests: it answers calls, and decides whether to send."""

from typing import Any

from .._messages import MessagePart, is_tool
from ._transcript import Transcript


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

    return transcript.change_calls(lambda part: part["toolCallId"] == call_id, change)


def give_decision(transcript: Transcript, call: MessagePart, decision: dict[str, Any]) -> str:
    """`addToolApprovalResponse`, or the output that stands for it on version 5."""
    if call["state"] != "approval-requested":
        return give_output(transcript, call["toolCallId"], output=decision)

    def matches(part: MessagePart) -> bool:
        return part["state"] == call["state"] and part["approval"]["id"] == call["approval"]["id"]

    def change(part: MessagePart) -> None:
        part.update(state="approval-responded", approval=part["approval"] | decision)

    transcript.undelivered = id = transcript.change_calls(matches, change)
    return id


def id_to_submit(transcript: Transcript) -> str | None:
    """What `sendMessage()` continues: a message with a decision still to act on, or the last."""
    messages = transcript.messages
    decided = [
        message
        for message in messages
        if any(part.get("state") == "approval-responded" for part in message["parts"])
    ]
    return transcript.undelivered or ((decided or messages)[-1]["id"] if messages else None)


def sends_automatically(transcript: Transcript) -> bool:
    """Whether a `lastAssistantMessageIsCompleteWith…` helper of the last release says yes."""
    message, sdk_version = transcript.last_reply, transcript.sdk_version
    if message is None:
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
