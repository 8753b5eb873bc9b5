"""With a history, a request only proposes one change to the server's copy. These are the rules.

They do no I/O. What becomes of a posted card is the same for every mount: see `_approvals/`.
"""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from .._approvals.answers import Reading, with_answers
from .._approvals.desk import Desk
from .._approvals.errors import passed_over
from .._base.errors import RequestError
from .._wire.answers import ToolOutput
from .._wire.browser import same_in_browser
from .._wire.left_out import LEFT_OUT
from .._wire.messages import ShownCall, as_object, is_tool, shown_calls, text_of, with_own_parts
from .._wire.parts import UIMessage
from .._wire.request import ChatRequest, calls_of, context_of, server_request
from ..history import StoredMessage
from ..history._rows import decoded, filled
from .files import with_references
from .http import checked_text
from .record import Repeat
from .settings import Settings
from .stored_chat import StoredChat

_TIME_TO_REPLAY = timedelta(seconds=60)
_HOW_IT_ENDED = {
    "succeeded": "it has its result",
    "failed": "it failed",
    "denied": "it was denied",
    "abandoned": "it ended without a result",
    "interrupted": "it was interrupted, and its outcome is unknown",
    "answered": "it was already answered",
    "running": "it is the server's to answer",
    "asking": "it waits for an approval",
}


@dataclass(frozen=True, slots=True)
class Change:
    request: ChatRequest
    """Its only message is the new question or the continued answer. A regenerate has none."""
    desk: Desk
    position: int
    """How many stored messages stay as they are."""
    parent_id: str | None
    is_behind: bool = False
    """The page lacks messages before its question, or text of the answer that it continues."""


def named_in(posted: ChatRequest) -> list[Any]:
    """The ids of the stored messages that the rules need, beside the last."""
    ids = [
        *(message["id"] for message in posted.messages),
        posted.message_id,
        posted.extra.get("after"),
    ]
    return [id for id in ids if isinstance(id, str)]


def propose(
    settings: Settings, posted: ChatRequest, chat: StoredChat, last: UIMessage | None
) -> Change:
    """`posted` has only its last message. `last` is the chat's, if that one is continued."""
    message = posted.messages[-1] if posted.messages else None
    named = chat.current(posted.message_id)
    if posted.trigger == "regenerate-message":
        if change := _regenerate(settings, posted, chat, message):
            return change
    elif named and named.role != "user" and message and posted.message_id != message["id"]:
        # The request names an earlier answer, and the page would add this turn's parts to it.
        raise passed_over()
    assert message is not None
    if message["role"] != "assistant":
        return _ask(settings, posted, chat, message)
    if last is None or last["id"] != message["id"] or last["role"] != "assistant":
        raise passed_over()
    return _continue(settings, posted, chat, last)


def _regenerate(
    settings: Settings, posted: ChatRequest, chat: StoredChat, message: UIMessage | None
) -> Change | None:
    """None for a question that never arrived, which is then simply asked."""
    if chat.versions(posted.message_id) and not chat.current(posted.message_id):
        raise _conflict("That answer has been replaced already. Reload the chat to see it.")
    if message is not None:
        row = chat.current(message["id"])
    else:
        row = chat.current(posted.message_id) if posted.message_id else chat.last
    if row is None:
        if message is None or message["role"] != "user" or chat.versions(message["id"]):
            raise _conflict("There is no such answer to regenerate.")
        return None
    place = _after(row) if row.role == "user" else (row.position, row.parent_id)
    return Change(*_read(settings, chat, _own_request(posted, [])), *place)


def _ask(settings: Settings, posted: ChatRequest, chat: StoredChat, question: UIMessage) -> Change:
    if question["role"] != "user" or any(map(is_tool, question["parts"])):
        raise RequestError("A new message must be the user's, and hold no tool call.")
    if forged := as_object(question.get("metadata")).keys() & {LEFT_OUT, "approvals"}:
        raise RequestError(f"metadata.{min(forged)} is the server's to set.")
    question, id = with_references(question, chat.id), checked_text("message.id", question["id"])
    versions, known = chat.versions(id), chat.current(id)
    if any(row.role != "user" for row in versions):
        raise RequestError("A new message must not have the id of an answer.")
    if posted.message_id != id and any(_is_same(row, question) for row in versions):
        raise _repeat(chat, id)
    request = replace(_own_request(posted, [question]), trigger="submit-message", message_id=None)
    if known is not None:
        edit = replace(request, message_id=id)
        return Change(*_read(settings, chat, edit), known.position, known.parent_id)
    if "after" not in posted.extra:
        follows = context_of(posted).follows
        is_behind = (
            follows is not None and chat.last is not None and follows != chat.last.message_id
        )
        return Change(*_read(settings, chat, request), *_after(chat.last), is_behind)
    after = posted.extra["after"]
    if not isinstance(after, str | None):
        raise RequestError("after must be the id of a message, or null.")
    if (row := chat.current(after)) is None and after is not None:
        raise _conflict("The chat has no such message to go on from. Reload it.")
    if row is not chat.last:  # To a source that keeps a thread of its own, this is an edit.
        request = replace(request, message_id=id)
    return Change(*_read(settings, chat, request), *_after(row))


def _continue(settings: Settings, posted: ChatRequest, chat: StoredChat, last: UIMessage) -> Change:
    assert chat.last is not None
    message, claims = with_own_parts(last), calls_of(posted)
    ours = {call.wire_id: call for call in shown_calls(message)}
    outputs, outdated = [], None
    for claim in {claim.wire_id: claim for claim in claims}.values():
        call = ours.get(claim.wire_id)
        if call is None or claim.status not in ("succeeded", "failed") or not claim.in_pause:
            continue
        if call.awaits_output and call.in_pause:
            outputs.append(_take_output(claim, call))
        elif not same_in_browser([claim.output, claim.error], [call.output, call.error]):
            outdated = call

    request = replace(_own_request(posted, [message]), tool_outputs=outputs)
    request, desk = _read(settings, chat, request, claims)
    context = context_of(request)
    if not (desk.answers or outputs or context.asks_again):
        _check_retry(chat, message, list(ours.values()), outdated)
    context.missed = {
        claim.wire_id
        for claim in claims
        if (claim.status == "running" or claim.is_card)
        and (call := ours.get(claim.wire_id))
        and not (call.is_card or call.status in ("running", "denied"))
    }
    is_behind = text_of(posted.messages[-1]) != text_of(last)
    return Change(request, desk, chat.last.position, chat.last.parent_id, is_behind)


def _check_retry(
    chat: StoredChat, message: UIMessage, calls: list[ShownCall], outdated: ShownCall | None
) -> None:
    if outdated is not None:
        raise _conflict(
            f"That call no longer waits for this answer: {_HOW_IT_ENDED[outdated.status]}."
        )
    if any(call.status == "asking" or call.awaits_output for call in calls):
        raise _conflict("That answer waits for a reply to its call. Reload the chat to see it.")
    record, metadata = chat.record.cards, as_object(message.get("metadata"))
    if record.answer_id == message["id"]:
        has_finished = record.outcome == "success"
    else:  # A version that was selected again.
        has_finished = not (metadata.get("error") or metadata.get("cancelled"))
    if has_finished:
        raise _conflict("That answer has finished. Reload the chat to see it.")


def _take_output(claim: ShownCall, call: ShownCall) -> ToolOutput:
    if claim.error is None:
        call.part.update(state="output-available", output=claim.output)
    else:
        call.part.update(state="output-error", errorText=claim.error)
    return ToolOutput(call.id, call.name, call.input, claim.output, claim.error)


def _own_request(posted: ChatRequest, messages: list[UIMessage]) -> ChatRequest:
    return server_request(
        posted.chat_id,
        messages,
        trigger=posted.trigger,
        message_id=posted.message_id,
        extra=posted.extra,
    )


def _read(
    settings: Settings,
    chat: StoredChat,
    request: ChatRequest,
    claims: list[ShownCall] | None = None,
) -> tuple[ChatRequest, Desk]:
    reading = Reading(
        record=chat.record.cards, approval_ttl=settings.approval_ttl, agent=settings.agent
    )
    return with_answers(request, reading, claims)


def _is_same(row: StoredMessage, question: UIMessage) -> bool:
    body = filled(row, question)[0].body
    return body == row.body or (len(body) == len(row.body) and decoded(body) == decoded(row.body))


def _repeat(chat: StoredChat, question_id: str) -> Repeat:
    """A browser sends a POST again by itself if the connection is reset before any reply."""
    assert chat.header is not None
    is_recent = chat.holder is not None or chat.now - chat.header.updated_at < _TIME_TO_REPLAY
    is_latest = chat.record.question_id == question_id
    return Repeat(chat.header.turn_id if is_recent and is_latest else None)


def _after(row: StoredMessage | None) -> tuple[int, str | None]:
    return (row.position + 1, row.id) if row else (0, None)


def _conflict(line: str) -> RequestError:
    return RequestError(line, status_code=409)
