"""With a history, a request only proposes one change to the server's copy. These are the rules."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from .. import events
from .._approvals.decisions import add_edits, decision_on
from .._approvals.errors import passed_over
from .._approvals.ids import exact_input
from .._base.errors import RequestError
from .._wire.browser import same_in_browser
from .._wire.messages import MessagePart, Ongoing, ShownCall, is_tool, shown_calls
from .._wire.parts import UIMessage
from .._wire.request import ChatRequest, ToolOutput

_HOW_IT_ENDED = {
    "succeeded": "it has its result",
    "failed": "it failed",
    "denied": "it was denied",
    "abandoned": "it ended without a result",
    "interrupted": "it was interrupted, and its outcome is unknown",
    "answered": "it was already answered",
    "running": "it is the server's to answer",
    "asking": "it has changed, and asks again",
}


@dataclass(frozen=True, slots=True)
class Change:
    request: ChatRequest
    """Its messages are the current path, once the change is made."""
    kept: int
    """How many stored messages stay as they are."""
    missed: Sequence[events.Event] = ()
    """Results that the server has, and that the page still waits for."""


def propose(posted: ChatRequest, stored: list[UIMessage], outcome: str | None) -> Change:
    """`posted` holds only its last message. Raises `RequestError`."""
    positions = {message["id"]: position for position, message in enumerate(stored)}
    last = posted.messages[-1] if posted.messages else None
    named = positions.get(posted.message_id)
    if posted.trigger == "regenerate-message":
        at = positions.get(last["id"]) if last else named if posted.message_id else len(stored) - 1
        if at is not None and stored:
            return _regenerate(posted, stored, at)
        if last is None or last["role"] != "user":
            raise _conflict("There is no such answer to regenerate.")
    assert last is not None
    is_other_answer = (
        named is not None and stored[named]["role"] != "user" and posted.message_id != last["id"]
    )
    if (
        is_other_answer and posted.trigger == "submit-message"
    ):  # The page would write into that one.
        raise passed_over()
    if last["role"] == "assistant":
        if not stored or stored[-1]["id"] != last["id"]:
            raise passed_over()
        return _continue(posted, stored, outcome)
    return _ask(posted, stored, positions.get(last["id"]))


def _ask(posted: ChatRequest, stored: list[UIMessage], known_at: int | None) -> Change:
    [question] = posted.messages
    if question["role"] != "user" or any(map(is_tool, question["parts"])):
        raise RequestError("A new message must be the user's, and hold no tool call.")
    if known_at is None:
        request = replace(
            posted, messages=[*stored, question], trigger="submit-message", message_id=None
        )
        return Change(request, len(stored))
    if stored[known_at]["role"] != "user":
        raise RequestError("A new message must not have the id of an answer.")
    request = replace(posted, messages=[*stored[:known_at], question], message_id=question["id"])
    return Change(request, known_at + (stored[known_at] == question))


def _regenerate(posted: ChatRequest, stored: list[UIMessage], at: int) -> Change:
    kept = at + (stored[at]["role"] == "user")
    return Change(replace(posted, messages=stored[:kept]), kept)


def _continue(posted: ChatRequest, stored: list[UIMessage], outcome: str | None) -> Change:
    message = {**stored[-1], "parts": [dict(part) for part in stored[-1]["parts"]]}
    request = replace(
        posted, messages=Ongoing([*stored[:-1], message]), decisions=[], tool_outputs=[]
    )
    ours = {call.wire_id: call for call in shown_calls(message)}
    theirs = {call.wire_id: call for call in posted._calls}
    outdated = None
    for id, claim in theirs.items():
        call = ours.get(id)
        if claim.status == "answered" and claim.in_pause:
            _take_decision(request, claim, call)
        elif call is None or claim.status not in ("succeeded", "failed") or not claim.in_pause:
            continue
        elif call.awaits_output and call.in_pause:
            _take_output(request, claim, call)
        elif not same_in_browser([claim.output, claim.error], [call.output, call.error]):
            outdated = call

    add_edits(request, ours)
    if not (request.decisions or request.tool_outputs):
        if outdated is not None:
            raise _no_longer_waits(outdated)
        if outcome == "success":
            raise _conflict("That answer has finished. Reload the chat to see it.")
        if any(call.status == "asking" or call.awaits_output for call in ours.values()):
            raise _conflict("That answer waits for a reply to its call. Reload the chat to see it.")
    return Change(request, len(stored) - 1, list(_missed(theirs, ours)))


def _take_decision(request: ChatRequest, claim: ShownCall, call: ShownCall | None) -> None:
    if call is None:
        raise _conflict("That answer has no such call. Reload the chat.")
    if call.status != "asking" or call.approval_id != claim.approval_id:
        raise _no_longer_waits(call)
    # The id is the server's own copy, so it needs no signature.
    input = exact_input(call.approval_id or "", call.input)
    answer: MessagePart = {"approved": claim.approved} | (
        {"reason": claim.reason} if claim.reason is not None else {}
    )
    if call.part["state"] == "approval-requested":
        call.part.update(state="approval-responded", approval=call.part["approval"] | answer)
    else:
        call.part.update(state="output-available", output=answer)
    request.decisions.append(replace(decision_on(call), input=input, verified=True, **answer))


def _take_output(request: ChatRequest, claim: ShownCall, call: ShownCall) -> None:
    if claim.error is None:
        call.part.update(state="output-available", output=claim.output)
    else:
        call.part.update(state="output-error", errorText=claim.error)
    request.tool_outputs.append(
        ToolOutput(call.id, call.name, call.input, claim.output, claim.error)
    )


def _missed(theirs: dict[str, ShownCall], ours: dict[str, ShownCall]) -> Iterator[events.Event]:
    for call in {call.id: call for call in ours.values()}.values():
        claim = theirs.get(call.wire_id)
        if claim is not None and claim.status == "running" and call.status != "denied":
            if call.error is not None:
                yield events.tool_result(call.id, call.error, is_error=True)
            elif call.status == "succeeded":
                yield events.tool_result(call.id, call.output)


def _no_longer_waits(call: ShownCall) -> RequestError:
    return _conflict(f"That call no longer waits for this answer: {_HOW_IT_ENDED[call.status]}.")


def _conflict(line: str) -> RequestError:
    return RequestError(line, status_code=409)
