"""Reading a message as the browser holds it. Any of it may be forged, so read leniently."""

import re
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from .browser import steady
from .parts import UIMessage

MessagePart = dict[str, Any]

DENIED_TEXT = "The call was denied."
NO_RESULT_TEXT = "The call ended without a result."
UNKNOWN_OUTCOME_TEXT = (
    "The call was interrupted, so its outcome is unknown. It may have taken effect, "
    "and was not run again."
)
UNCONFIRMED_TEXT = (
    "The approval could not be confirmed, so the call was not run for it. "
    "To ask again, make the call again."
)
QUESTION_TOOL = "ask_user"
OWN_METADATA = "agentstream"
"""Our key in a part's provider metadata."""

_USE_SUFFIX = re.compile(r"__use(\d{1,18})\Z")
_SIGNED = re.compile(r"(?P<own>.*)~as[12]\.[^.~]*\.[^~]*", re.DOTALL)


def new_message_id() -> str:
    return f"msg-{secrets.token_hex(12)}"


def wire_id(call_id: str, use: int) -> str:
    """The id of a call's part. A page needs it unique in the chat, so later uses are marked."""
    if use == 1 and ("__use" not in call_id or not _USE_SUFFIX.search(call_id)):
        return call_id
    return f"{call_id}__use{use}"


def agent_id(wire_id: str) -> str:
    """The id that the agent gave the call."""
    return _USE_SUFFIX.sub("", wire_id)


def use_of(wire_id: str) -> int:
    return int(found[1]) if (found := _USE_SUFFIX.search(wire_id)) else 1


def is_signed(approval_id: str) -> bool:
    """Whether an earlier release made this id."""
    return _SIGNED.fullmatch(approval_id) is not None


def own_approval_id(approval_id: str) -> str:
    """The id that the agent gave the card."""
    signed = _SIGNED.fullmatch(approval_id)
    return signed["own"] if signed else agent_id(approval_id)


def denial_text(reason: str | None) -> str:
    """What the model is told of a denied call."""
    return f"{DENIED_TEXT} Reason: {reason}" if reason else DENIED_TEXT


def is_tool(part: MessagePart) -> bool:
    return bool(part["type"] == "dynamic-tool" or part["type"].startswith("tool-"))


def tool_name(part: MessagePart) -> str:
    name: str = part["toolName"] if part["type"] == "dynamic-tool" else part["type"][5:]
    return name


def text_of(message: UIMessage) -> str:
    return "".join(part["text"] for part in message["parts"] if part["type"] == "text")


CallStatus = Literal[
    "running", "asking", "answered", "succeeded", "failed", "denied", "abandoned", "interrupted"
]
"""`asking` waits for a person's answer, and `answered` for the server to act on it. `abandoned` was
closed for want of a result, and `interrupted` when it may have been running."""

# Version 5 has no state for a denial, and no version has one for the other two.
_BY_ERROR_TEXT: dict[object, CallStatus] = {
    DENIED_TEXT: "denied",
    NO_RESULT_TEXT: "abandoned",
    UNKNOWN_OUTCOME_TEXT: "interrupted",
}


@dataclass(slots=True)
class ShownCall:
    """A tool part, read together with the data parts that belong to it.

    This is the one place that knows how each release spells a call's status.
    """

    part: MessagePart
    status: CallStatus
    in_last_step: bool
    in_pause: bool
    """In the last step, and not listed in `settledCalls`: its answer, if any, is new."""
    manifest: Any
    approval_id: str | None
    approved: bool | None
    """The person's answer, while the status is `answered`."""
    reason: str | None
    _large_numbers: dict[str, Any]

    @property
    def wire_id(self) -> str:
        id: str = self.part["toolCallId"]
        return id

    @property
    def id(self) -> str:
        return agent_id(self.wire_id)

    @property
    def name(self) -> str:
        """The name that its card was asked under, which a part's type cannot always become."""
        name = self._ours.get("name")
        return name if isinstance(name, str) else tool_name(self.part)

    @property
    def parent_id(self) -> str | None:
        """For a sub-agent's card or browser call, the id on the wire of the call behind it."""
        id = self._ours.get("parent")
        return id if isinstance(id, str) else None

    @property
    def editable(self) -> list[str] | None:
        fields = self._ours.get("editable")
        return list(map(str, fields)) if isinstance(fields, list) else None

    @property
    def is_question(self) -> bool:
        return self.wire_id.startswith(f"{QUESTION_TOOL}-") and self.name == QUESTION_TOOL

    @property
    def _ours(self) -> dict[str, Any]:
        metadata = self.part.get("callProviderMetadata")
        return as_object(metadata.get(OWN_METADATA)) if isinstance(metadata, dict) else {}

    @property
    def input(self) -> Any:
        return self.part.get("input")

    @property
    def output(self) -> Any:
        return self.part.get("output") if self.status == "succeeded" else None

    @property
    def exact_input(self) -> Any:
        """The same before and after a trip through the browser, with no number rounded."""
        return steady(self.input, self._large_numbers.get(f"input:{self.wire_id}"))

    @property
    def exact_output(self) -> Any:
        return steady(self.output, self._large_numbers.get(f"output:{self.wire_id}"))

    @property
    def error(self) -> str | None:
        """What a model is told of a call that ended without an output."""
        if self.status == "denied":
            return denial_text(self.reason)
        return self.part.get("errorText") or "" if self.part["state"] == "output-error" else None

    @property
    def is_card(self) -> bool:
        return self.status in ("asking", "answered")

    @property
    def has_result(self) -> bool:
        return self.status in ("succeeded", "failed", "denied")

    @property
    def is_parked(self) -> bool:
        """It waits for its sub-agent or its question, and its output is only a placeholder."""
        is_output = self.part["state"] == "output-available" and not self.part.get("preliminary")
        return is_output and self.status == "running"

    @property
    def awaits_output(self) -> bool:
        """It was left to the browser."""
        stated = self.status == "running" and self.part["state"] == "input-available"
        return stated and not self.part.get("providerExecuted")


def shown_calls(message: UIMessage) -> Iterator[ShownCall]:
    parts: list[MessagePart] = message["parts"]
    if not any(map(is_tool, parts)):
        return
    last_step = max((i for i, part in enumerate(parts) if part["type"] == "step-start"), default=0)
    manifests = _data_by_id(parts, "data-approval-manifest")
    version_5_requests = _data_by_id(parts, "data-approval-request")
    metadata = as_object(message.get("metadata"))
    large_numbers = as_object(metadata.get("largeNumbers"))
    settled, parked = _ids(metadata.get("settledCalls")), _ids(metadata.get("waitingCalls"))

    for index, part in enumerate(parts):
        if not is_tool(part):
            continue
        id, state = part["toolCallId"], part["state"]
        request = version_5_requests.get(id, {})
        if id not in version_5_requests or "approved" in request:
            answer = as_object(part.get("approval"))
            approval_id = answer.get("id")
            answered, asking = state == "approval-responded", state == "approval-requested"
        else:
            answer = as_object(part.get("output"))
            approval_id = request.get("approvalId")
            answered = state == "output-available" and reads_as_answer(answer)
            asking = state == "input-available"
        answered = answered and isinstance(answer.get("approved"), bool)
        reason = answer.get("reason", request.get("reason"))
        status = _status(part, is_parked=id in parked)
        if answered or asking:
            status = "answered" if answered else "asking"
        yield ShownCall(
            part,
            status=status,
            in_last_step=index >= last_step,
            in_pause=index >= last_step and id not in settled,
            manifest=manifests.get(id, {}).get("manifest"),
            approval_id=approval_id if isinstance(approval_id, str) else None,
            approved=answer["approved"] if answered else None,
            reason=reason if isinstance(reason, str) else None,
            _large_numbers=large_numbers,
        )


def reads_as_answer(output: Any) -> bool:
    """Whether a call's output has the form in which version 5 answers a card."""
    fields = as_object(output)
    return isinstance(fields.get("approved"), bool) and fields.keys() <= {"approved", "reason"}


def with_own_parts(message: UIMessage) -> UIMessage:
    """A copy whose parts can be changed in place."""
    return {**message, "parts": [dict(part) for part in message["parts"]]}


def set_answer(card: ShownCall, approved: bool | None, reason: str | None = None) -> None:
    """Change a card's part as a page does when a person answers. None takes the answer back."""
    part = card.part
    answer = {"approved": approved} | ({} if reason is None else {"reason": reason})
    if part["state"].startswith("approval-"):
        state = "approval-requested" if approved is None else "approval-responded"
        part.update(
            state=state, approval={"id": card.approval_id} | ({} if approved is None else answer)
        )
    elif approved is None:  # Version 5 gives the answer as the call's output.
        part.pop("output", None)
        part.update(state="input-available")
    else:
        part.update(state="output-available", output=answer)


def _ids(listed: Any) -> set[str]:
    return {id for id in listed if isinstance(id, str)} if isinstance(listed, list) else set()


def _status(part: MessagePart, *, is_parked: bool) -> CallStatus:
    state, error = part["state"], part.get("errorText")
    if state == "output-error":
        return _BY_ERROR_TEXT.get(error, "failed")
    if state == "output-available" and not (part.get("preliminary") or is_parked):
        return "succeeded"
    return "denied" if state == "output-denied" else "running"


def _data_by_id(parts: list[MessagePart], type: str) -> dict[str, dict[str, Any]]:
    return {
        part["id"]: as_object(part.get("data"))
        for part in parts
        if part["type"] == type and isinstance(part.get("id"), str)
    }


def as_object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
