"""What a graph's stream leaves out about its model calls."""

import re
from collections import deque
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import LLMResult
from langgraph.constants import TAG_NOSTREAM

from ..._wire.arguments import is_whole
from .._shared.endings import forbids_calls
from ._reply import stop_reason_of

_GAVE_UP = re.compile(r"Model call failed after \d+ attempts? with \w+: ")


class CutReply(Exception):
    """LangChain completes a cut call's JSON, and would run the tool on what that gives."""


class ModelCalls(BaseCallbackHandler):
    run_inline = True
    raise_error = True

    def __init__(self) -> None:
        self.hidden = deque[AIMessage]()
        """The replies of models that are tagged `nostream`, until they are counted."""
        self.cut_calls: set[str | None] = set()
        """The calls of replies that were cut off or refused."""
        self.broke_off = False
        """One of those replies simply stopped, in the middle of a call."""
        self.last_error: BaseException | None = None
        self._arguments: dict[UUID, dict[object, list[str]]] = {}
        """As each model call has streamed them, before LangChain completes their JSON."""

    @property
    def ignore_chain(self) -> bool:
        return True

    def on_llm_new_token(self, *_: Any, run_id: UUID, chunk: Any = None, **__: Any) -> None:
        for piece in getattr(getattr(chunk, "message", None), "tool_call_chunks", ()):
            calls = self._arguments.setdefault(run_id, {})
            place = len(calls) if piece.get("index") is None else piece["index"]
            calls.setdefault(place, []).append(piece.get("args") or "")

    def on_llm_end(
        self, response: LLMResult, *, run_id: UUID, tags: list[str] | None = None, **_: Any
    ) -> None:
        streamed = map("".join, self._arguments.pop(run_id, {}).values())
        for generations in filter(None, response.generations):
            if isinstance(message := getattr(generations[0], "message", None), AIMessage):
                if TAG_NOSTREAM in (tags or ()):
                    self.hidden.append(message)
                ids = {call["id"] for call in (*message.tool_calls, *message.invalid_tool_calls)}
                self.cut_calls -= ids
                reason = stop_reason_of(message)
                has_ended = reason or message.response_metadata.get("status") == "completed"
                self.broke_off = not (has_ended or all(map(is_whole, streamed)))
                if forbids_calls(reason) or self.broke_off:
                    self.cut_calls |= ids

    def on_tool_start(self, *_: Any, tool_call_id: str | None = None, **__: Any) -> None:
        if tool_call_id and tool_call_id in self.cut_calls:
            raise CutReply("The model's reply was cut off or refused, so its calls do not run.")

    def on_llm_error(self, error: BaseException, **_: Any) -> None:
        self.last_error = error

    def cause_of(self, failure: AIMessage) -> Exception:
        error = self.last_error
        if isinstance(error, Exception) and failure.text.endswith(str(error)):
            return error
        return RuntimeError(failure.text)


def is_failure_notice(message: BaseMessage) -> bool:
    """`ModelRetryMiddleware` gives up by writing the exception's text as the model's answer."""
    is_text = isinstance(message, AIMessage) and isinstance(message.content, str)
    return is_text and not message.response_metadata and bool(_GAVE_UP.match(message.text))
