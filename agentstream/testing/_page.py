"""What the page does between requests: it answers calls, and decides whether to send."""

from typing import Any

from .._wire.messages import MessagePart
from ._chat_state import ChatState
from ._checker.releases import RELEASES, last_step


def give_output(
    chat: ChatState, call_id: str, *, output: Any = None, error: str | None = None
) -> str:
    """`addToolOutput`. Returns the id of the message that it changed."""

    def change(part: MessagePart) -> None:
        for key in ("output", "errorText"):
            part.pop(key, None)
        if chat.sdk_version == 7 and not part.get("approval", {}).get("approved"):
            part.pop("approval", None)
        if error is None:
            part.update(state="output-available", output=output)
        else:
            part.update(state="output-error", errorText=error)

    return chat.change_calls(lambda part: part["toolCallId"] == call_id, change)


def give_decision(chat: ChatState, call: MessagePart, decision: dict[str, Any]) -> str:
    """`addToolApprovalResponse`, or the output that stands for it on version 5."""
    if call["state"] != "approval-requested":
        return give_output(chat, call["toolCallId"], output=decision)

    def matches(part: MessagePart) -> bool:
        asked = part["state"] == "approval-requested"
        return bool(asked and part["approval"]["id"] == call["approval"]["id"])

    def change(part: MessagePart) -> None:
        part.update(state="approval-responded", approval=part["approval"] | decision)

    id = chat.change_calls(matches, change)
    chat.undelivered = id
    return id


def id_to_submit(chat: ChatState) -> str | None:
    """What `sendMessage()` continues: a message with a decision still to act on, or the last."""
    messages = chat.messages
    decided = [
        message
        for message in messages
        if any(part.get("state") == "approval-responded" for part in message["parts"])
    ]
    return chat.undelivered or ((decided or messages)[-1]["id"] if messages else None)


def sends_automatically(chat: ChatState) -> bool:
    """Whether a `lastAssistantMessageIsCompleteWith…` helper of the last release says yes."""
    parts = message["parts"] if (message := chat.last_reply) else []
    release = next(r for r in RELEASES if r.major == chat.sdk_version and not r.first)
    return release.sends(last_step(parts))
