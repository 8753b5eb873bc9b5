"""Questions that the page answers. Each is a browser call, so it pauses the run."""

import hashlib
from itertools import count
from typing import Any

from .. import events
from .._base.limits import Limits
from .._base.values import plain
from .._wire.browser import canonical
from .._wire.messages import QUESTION_TOOL
from .._wire.request import ChatRequest, calls_of
from .interaction import Answer
from .open_calls import ToolCall


class PageQuestions:
    """An agent starts again after a pause, so a question must get the same id each time.

    That comes from its words, from the tool call that asks it, and from how often it was asked.
    """

    def __init__(self, request: ChatRequest, limits: Limits, *, believed: bool) -> None:
        self._limits = limits
        self._shown = {call.id: call for call in calls_of(request) if call.is_question}
        # A call that is not believed is made again, perhaps under another id.
        self._askers = {call.wire_id: call for call in calls_of(request) if believed}
        self._asked: set[str] = set()

    def ask(self, input: dict[str, Any], asker: ToolCall | None) -> Answer | events.Event:
        """The answer, or the event that asks for it."""
        subject = plain([input, asker and [asker.name, asker.input]], self._limits)
        digest = hashlib.sha256(canonical(subject)).hexdigest()[:10]
        ids = (f"{QUESTION_TOOL}-{digest}-{number}" for number in count(1))
        id = next(id for id in ids if id not in self._asked and not self._is_anothers(id, asker))
        self._asked.add(id)
        if (call := self._shown.get(id)) is not None:
            if call.status == "failed" or (call.status == "succeeded" and call.output is None):
                return Answer("unavailable")
            if call.status == "succeeded" and _is_allowed(call.output, input):
                return Answer("answered", call.output)
        request = events.browser_call(id, QUESTION_TOOL, input)
        return request if asker is None else events.subagent(asker.call_id, request)

    def _is_anothers(self, id: str, asker: ToolCall | None) -> bool:
        """Two calls with the same input may ask the same question."""
        shown = self._shown.get(id)
        owner = self._askers.get(shown.parent_id) if shown and shown.parent_id else None
        return bool(owner and asker and (owner.has_result or owner.id != asker.call_id))


def _is_allowed(answer: Any, input: dict[str, Any]) -> bool:
    if input.get("confirm"):
        return isinstance(answer, bool)
    return not input["choices"] or answer in input["choices"]
