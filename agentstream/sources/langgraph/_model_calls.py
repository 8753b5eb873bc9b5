"""What a graph's stream leaves out about its model calls."""

import re
from collections import deque
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import LLMResult
from langgraph.constants import TAG_NOSTREAM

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
        self.last_error: BaseException | None = None

    @property
    def ignore_chain(self) -> bool:
        return True

    def on_llm_end(self, response: LLMResult, *, tags: list[str] | None = None, **_: Any) -> None:
        for generations in filter(None, response.generations):
            if isinstance(message := getattr(generations[0], "message", None), AIMessage):
                if TAG_NOSTREAM in (tags or ()):
                    self.hidden.append(message)
                ids = {call["id"] for call in (*message.tool_calls, *message.invalid_tool_calls)}
                self.cut_calls -= ids
                if forbids_calls(stop_reason_of(message)):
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
