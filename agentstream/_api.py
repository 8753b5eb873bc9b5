"""Every public name of the package itself."""

from . import events
from ._agent import (
    Answer,
    Question,
    Run,
    RunConfig,
    RunInput,
    RunResult,
    Snapshot,
    Tool,
    ToolCall,
    agent_events,
    run_agent,
    tool,
)
from ._chat import ChatApp, allow_all
from ._classifier import ErrorPolicy, ErrorRule, classify_error
from ._errors import Abort, AgentError, EventError, Failure, RequestError, ToolError
from ._history import reduce_events, repair_history
from ._limits import Limits
from ._parts import Part, UIMessage
from ._reducer import reduce_parts
from ._request import ChatRequest, Decision, PendingApproval, ToolOutput, parse_request
from ._response import UIMessageStreamResponse
from ._sse import SSE_HEADERS
from ._stream import sse_stream, ui_message_stream
from ._translator import Outcome

__all__ = [
    "SSE_HEADERS",
    "Abort",
    "AgentError",
    "Answer",
    "ChatApp",
    "ChatRequest",
    "Decision",
    "ErrorPolicy",
    "ErrorRule",
    "EventError",
    "Failure",
    "Limits",
    "Outcome",
    "Part",
    "PendingApproval",
    "Question",
    "RequestError",
    "Run",
    "RunConfig",
    "RunInput",
    "RunResult",
    "Snapshot",
    "Tool",
    "ToolCall",
    "ToolError",
    "ToolOutput",
    "UIMessage",
    "UIMessageStreamResponse",
    "agent_events",
    "allow_all",
    "classify_error",
    "events",
    "parse_request",
    "reduce_events",
    "reduce_parts",
    "repair_history",
    "run_agent",
    "sse_stream",
    "tool",
    "ui_message_stream",
]
