"""The names that `__init__.py` loads on first use, for type checkers and editors."""

from . import events as events
from ._agent.arguments import Preview as Preview
from ._agent.config import Agent as Agent, RunConfig as RunConfig
from ._agent.input import RunInput as RunInput
from ._agent.interaction import (
    Answer as Answer,
    Interaction as Interaction,
    Question as Question,
    ask_in_page as ask_in_page,
)
from ._agent.open_calls import ToolCall as ToolCall
from ._agent.result import RunResult as RunResult, Snapshot as Snapshot
from ._agent.run import Run as Run
from ._agent.run_agent import run_agent as run_agent
from ._agent.source import agent_events as agent_events
from ._agent.tools import Tool as Tool, tool as tool
from ._approvals.parsing import accept_request as accept_request, parse_request as parse_request
from ._approvals.released import Secret as Secret
from ._base.errors import (
    Abort as Abort,
    AgentError as AgentError,
    EventError as EventError,
    Failure as Failure,
    RequestError as RequestError,
    ToolError as ToolError,
)
from ._base.limits import Limits as Limits
from ._chat.access import Authorize as Authorize, Owner as Owner, allow_all as allow_all
from ._chat.app import ChatApp as ChatApp
from ._classifier import (
    ErrorPolicy as ErrorPolicy,
    ErrorRule as ErrorRule,
    classify_error as classify_error,
)
from ._response.response import UIMessageStreamResponse as UIMessageStreamResponse
from ._translator import Outcome as Outcome, reduce_events as reduce_events
from ._turn.streams import sse_stream as sse_stream, ui_message_stream as ui_message_stream
from ._turn.turn import OnFinish as OnFinish
from ._wire.answers import (
    Decision as Decision,
    PendingApproval as PendingApproval,
    ToolOutput as ToolOutput,
)
from ._wire.parts import Part as Part, SdkVersion as SdkVersion, UIMessage as UIMessage
from ._wire.reducer import reduce_parts as reduce_parts
from ._wire.repair import repair_history as repair_history
from ._wire.request import ChatRequest as ChatRequest
from ._wire.sse import SSE_HEADERS as SSE_HEADERS
