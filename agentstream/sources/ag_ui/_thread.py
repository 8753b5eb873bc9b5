"""Which of the agent's threads a turn belongs to.

A thread only goes forward. ADK answers no message twice, and all three frameworks refuse a new one
while an interrupt is open. So when the chat goes back, or leaves a call behind, it moves to a new
branch: a thread that starts from the page's history. Each later message names that branch.
"""

from collections.abc import Collection
from uuid import NAMESPACE_OID, uuid4, uuid5

from ..._base.json import dumps
from ..._wire.messages import as_object, shown_calls
from ..._wire.parts import UIMessage
from ..._wire.request import ChatRequest, context_of
from .._shared.fields import string
from ._history import PROVIDER


def is_retry(request: ChatRequest, browser_tools: Collection[str]) -> bool:
    """Of a request that answers no card: it continues a message, and brings nothing new."""
    has_outputs = any(output.name in browser_tools for output in request.tool_outputs)
    return request.continued is not None and not has_outputs


def branch_of(request: ChatRequest, *, retry: bool) -> str:
    """Empty while the chat is on the thread that is named by its id."""
    if retry or request.chat_id is None or _goes_back(request):
        return uuid4().hex
    replies = (message for message in reversed(request.messages) if message["role"] == "assistant")
    if (reply := next(replies, None)) is None and context_of(request).home is not None:
        return uuid4().hex  # Another app, or a deleted chat, may have had this chat's id.
    metadata = as_object((reply or {}).get("metadata"))
    return string(as_object(metadata.get(PROVIDER)).get("branch"))


def thread_of(chat_id: str | None, branch: str) -> str:
    """The page names the branch, so it must not be able to reach another chat's thread with it."""
    return str(uuid5(NAMESPACE_OID, dumps([chat_id, branch]).decode())) if branch else chat_id or ""


def _goes_back(request: ChatRequest) -> bool:
    if request.trigger == "regenerate-message":
        return True
    if request.continued is not None:
        return False
    *earlier, last = request.messages
    is_edit = request.message_id is not None and request.message_id == last.get("id")
    return is_edit or (bool(earlier) and _left_a_call(earlier[-1]))


def _left_a_call(message: UIMessage) -> bool:
    metadata = as_object(message.get("metadata"))
    cut_off = metadata.get("error") or metadata.get("cancelled")
    return any(cut_off or not call.has_result for call in shown_calls(message))
