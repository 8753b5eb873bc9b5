"""Put any Python agent behind the Vercel AI SDK's `useChat`."""

from . import events
from ._classifier import ErrorPolicy, ErrorRule, classify_error
from ._errors import Abort, AgentError, EventError, Failure, RequestError
from ._limits import Limits
from ._parts import Part, UIMessage
from ._request import ChatRequest, Decision, ToolOutput, parse_request
from ._response import UIMessageStreamResponse
from ._sse import SSE_HEADERS
from ._stream import sse_stream, ui_message_stream

__all__ = [
    "SSE_HEADERS",
    "Abort",
    "AgentError",
    "ChatRequest",
    "Decision",
    "ErrorPolicy",
    "ErrorRule",
    "EventError",
    "Failure",
    "Limits",
    "Part",
    "RequestError",
    "ToolOutput",
    "UIMessage",
    "UIMessageStreamResponse",
    "classify_error",
    "events",
    "parse_request",
    "sse_stream",
    "ui_message_stream",
]
