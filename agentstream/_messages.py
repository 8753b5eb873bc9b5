"""Reading a message as the browser holds it. All of it is the browser's word, so read leniently."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ._parts import UIMessage

MessagePart = dict[str, Any]

DENIED_TEXT = "The call was denied."
NO_RESULT_TEXT = "The call ended without a result."

_USE_SUFFIX = re.compile(r"__use\d+\Z")


def wire_id(call_id: str, use: int) -> str:
    """The id of a call's part. Some providers give every call one id, so later uses are marked."""
    if use == 1 and ("__use" not in call_id or not _USE_SUFFIX.search(call_id)):
        return call_id
    return f"{call_id}__use{use}"


def agent_id(wire_id: str) -> str:
    """The id that the agent gave the call."""
    return _USE_SUFFIX.sub("", wire_id)


def denial_text(reason: str | None) -> str:
    """What the model is told of a denied call."""
    return f"{DENIED_TEXT} Reason: {reason}" if reason else DENIED_TEXT


def is_tool(part: MessagePart) -> bool:
    return bool(part["type"] == "dynamic-tool" or part["type"].startswith("tool-"))


def is_denied(part: MessagePart) -> bool:
    """Version 5 has no state for it, so there a denial is an error with a fixed text."""
    state = part["state"]
    return bool(
        state == "output-denied" or (state, part.get("errorText")) == ("output-error", DENIED_TEXT)
    )


def tool_name(part: MessagePart) -> str:
    name: str = part["toolName"] if part["type"] == "dynamic-tool" else part["type"][5:]
    return name


def text_of(message: UIMessage) -> str:
    return "".join(part["text"] for part in message["parts"] if part["type"] == "text")


@dataclass(frozen=True, slots=True)
class ShownCall:
    """A tool part, read together with the data parts that belong to it."""

    part: MessagePart
    in_last_step: bool
    in_pause: bool
    """In the last step, and not listed in `settledCalls`: its answer, if any, is news."""
    manifest: Any
    approval_id: str | None
    approved: bool | None
    """The person's answer, while the server has not acted on it."""
    reason: str | None
    awaits_approval: bool

    @property
    def is_card(self) -> bool:
        """It waits for a person's answer, or for the server to act on that answer."""
        return self.awaits_approval or self.approved is not None


def shown_calls(message: UIMessage) -> Iterator[ShownCall]:
    parts: list[MessagePart] = message["parts"]
    last_step = max((i for i, part in enumerate(parts) if part["type"] == "step-start"), default=0)
    manifests = _data_by_id(parts, "data-approval-manifest")
    version_5_requests = _data_by_id(parts, "data-approval-request")
    listed = as_object(message.get("metadata")).get("settledCalls")
    settled = {id for id in listed if isinstance(id, str)} if isinstance(listed, list) else set()

    for index, part in enumerate(parts):
        if not is_tool(part):
            continue
        id, state = part["toolCallId"], part["state"]
        request = version_5_requests.get(id)
        if request is None or "approved" in request:
            answer = as_object(part.get("approval"))
            approval_id = answer.get("id")
            answered, waiting = state == "approval-responded", state == "approval-requested"
        else:
            answer = as_object(part.get("output"))
            approval_id = request.get("approvalId")
            answered = state == "output-available" and answer.keys() <= {"approved", "reason"}
            waiting = state == "input-available"
        approved, reason = answer.get("approved"), answer.get("reason")
        yield ShownCall(
            part,
            in_last_step=index >= last_step,
            in_pause=index >= last_step and id not in settled,
            manifest=manifests.get(id, {}).get("manifest"),
            approval_id=approval_id if isinstance(approval_id, str) else None,
            approved=approved if answered and isinstance(approved, bool) else None,
            reason=reason if isinstance(reason, str) else None,
            awaits_approval=waiting,
        )


def _data_by_id(parts: list[MessagePart], type: str) -> dict[str, dict[str, Any]]:
    return {
        part["id"]: as_object(part.get("data"))
        for part in parts
        if part["type"] == type and isinstance(part.get("id"), str)
    }


def as_object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
