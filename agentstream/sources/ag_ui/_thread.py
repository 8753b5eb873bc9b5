"""Which of the agent's threads a turn belongs to.

A thread only goes forward. ADK answers no message twice, and all three frameworks refuse a new one
while an interrupt is open. So when the chat goes back, or leaves a call behind, it moves to a new
branch: a thread that starts from the page's history. Each later message names that branch.

The page chooses a chat's id, and can use it again. So under `ChatApp` a chat begins on a branch,
and each message also names the chat and agent that own the branch.

A thread that begins from `with_messages` lacks part of the chat, so it serves only one answer.
"""

from collections.abc import Collection
from typing import NamedTuple
from uuid import NAMESPACE_OID, uuid4, uuid5

from ..._base.expiring import Expiring
from ..._base.json import dumps
from ..._wire.context import RELEASED
from ..._wire.messages import as_object, shown_calls, text_of
from ..._wire.parts import UIMessage
from ..._wire.request import ChatRequest, context_of, original_of
from .._shared.fields import string
from .._shared.prompts import has_other_history
from .._shared.refused import first_turn_to_rewrite
from ._history import PROVIDER

_last_questions = Expiring[str](max_entries=10_000)
"""Of each thread. Without a history, nothing else shows that a page has cut its messages short."""


class Thread(NamedTuple):
    id: str
    mark: dict[str, str]
    """For the answer's metadata, from which the next turn finds this thread."""


def is_retry(request: ChatRequest, browser_tools: Collection[str]) -> bool:
    """Of a request that answers no card: it continues a message, and brings nothing new."""
    has_outputs = any(output.name in browser_tools for output in request.tool_outputs)
    return request.continued is not None and not has_outputs


def thread_for(request: ChatRequest, agent: str, *, retry: bool) -> Thread:
    is_partial = has_other_history(request) and (retry or request.continued is None)
    request, context = original_of(request), context_of(request)
    owner = _digest(context.home.key, agent) if context.home else ""
    branch = None if retry or is_partial or _goes_back(request) else _last_branch(request, owner)
    if branch is None or _has_dropped_a_question(request, _id(request, branch), agent):
        branch = uuid4().hex
    id = _id(request, branch)
    if not context.is_trusted and (questions := _questions(request.messages)):
        _last_questions.put(_digest(id, agent), questions[-1])
    mark = {"branch": branch, "owner": owner, "partial": branch if is_partial else ""}
    return Thread(id, {name: value for name, value in mark.items() if value})


def _last_branch(request: ChatRequest, owner: str) -> str | None:
    """Empty for the thread that has the chat's id. None if no thread holds the chat so far."""
    context = context_of(request)
    replies = (message for message in request.messages if message["role"] == "assistant")
    marks = [as_object(as_object(reply.get("metadata")).get(PROVIDER)) for reply in replies]
    mark = marks[-1] if marks else {}
    if request.chat_id is None:
        return None
    if request.continued is None and "partial" in mark and mark["partial"] == mark.get("branch"):
        return None
    if context.home is None:
        return string(mark.get("branch"))
    if any("owner" in each for each in marks):
        return string(mark.get("branch")) if mark.get("owner") == owner else None
    # Either an earlier release wrote these answers, or another source did. A history knows which.
    is_released = not context.is_trusted or (RELEASED, request.chat_id) in context.home.left
    return string(mark.get("branch")) if marks and is_released else None


def _id(request: ChatRequest, branch: str) -> str:
    """The page names the branch, so it must not be able to reach another chat's thread with it."""
    return _digest(request.chat_id, branch) if branch else request.chat_id or ""


def _goes_back(request: ChatRequest) -> bool:
    if request.trigger == "regenerate-message":
        return True
    if request.continued is not None:
        return False
    *earlier, last = request.messages
    is_edit = request.message_id is not None and request.message_id == last.get("id")
    holds_a_refused_part = first_turn_to_rewrite(request.messages) is not None
    return is_edit or holds_a_refused_part or (bool(earlier) and _left_a_call(earlier[-1]))


def _left_a_call(message: UIMessage) -> bool:
    metadata = as_object(message.get("metadata"))
    cut_off = metadata.get("error") or metadata.get("cancelled")
    return any(cut_off or not call.has_result for call in shown_calls(message))


def _has_dropped_a_question(request: ChatRequest, thread_id: str, agent: str) -> bool:
    """As an edit under a new id does."""
    last = _last_questions.peek(_digest(thread_id, agent))
    if last is None or request.continued is not None:
        return False
    earlier = _questions(request.messages[:-1])
    # A page may post each question alone, and leave the history to the agent.
    return last not in earlier and (bool(earlier) or request.extra.get("after", "") is None)


def _questions(messages: list[UIMessage]) -> list[str]:
    return [_digest(each.get("id"), text_of(each)) for each in messages if each["role"] == "user"]


def _digest(*values: object) -> str:
    return str(uuid5(NAMESPACE_OID, dumps(values).decode()))
