"""Each type that a framework can send has a decided mapping, so a release's new one fails here."""

import inspect
import re
from pathlib import Path
from types import UnionType
from typing import Annotated, Literal, Union, get_args, get_origin, get_type_hints

import agents
import pytest
from langchain_core import exceptions as langchain_errors
from langchain_core.messages import AnyMessage
from langchain_core.messages.content import KNOWN_BLOCK_TYPES
from langgraph import errors as langgraph_errors
from langgraph.types import StreamMode
from pydantic_ai import exceptions as pydantic_errors, messages

from agentstream import classify_error
from agentstream.sources import langgraph, openai_agents, pydantic_ai


def members(type):
    type = getattr(type, "__value__", type)
    if get_origin(type) is Annotated:
        return members(get_args(type)[0])
    if get_origin(type) in (Union, UnionType):
        return [member for each in get_args(type) for member in members(each)]
    return list(get_args(type)) if get_origin(type) is Literal else [type]


def errors_in(*modules):
    return [
        kind
        for module in modules
        for name, kind in inspect.getmembers(module, inspect.isclass)
        if kind.__module__ == module.__name__ and not name.startswith("_")
        if issubclass(kind, Exception) and not issubclass(kind, Warning)
    ]


def name_of(kind):
    return getattr(kind, "__name__", kind)


def is_read_by(source, kind):
    """Whether the source's code names this value, or this class or one of its bases."""
    code = "".join(file.read_text() for file in Path(source.__file__).parent.glob("*.py"))
    if isinstance(kind, str):
        return f'"{kind}"' in code
    return any(re.search(rf"\b{base.__name__}\b", code) for base in kind.__mro__[:-1])


# For each union: the source, the members that it reads, and the others by the reason.
UNIONS = {
    "LangGraph's modes": (
        langgraph,
        members(StreamMode),
        "messages updates tasks custom tools",
        {"the whole state, which stays on the server": "values checkpoints debug"},
    ),
    "LangChain's blocks": (
        langgraph,
        KNOWN_BLOCK_TYPES,
        """text refusal reasoning image audio video file server_tool_call server_tool_call_chunk
        server_tool_result""",
        {
            "read from the message's own fields": "tool_call tool_call_chunk invalid_tool_call",
            "only a prompt has it": "text-plain",
            "a provider's own, which is not shown": "non_standard",
        },
    ),
    "LangChain's messages": (
        langgraph,
        members(AnyMessage),
        "AIMessage AIMessageChunk ToolMessage ToolMessageChunk",
        {
            "no part of an answer": """HumanMessage HumanMessageChunk SystemMessage
            SystemMessageChunk ChatMessage ChatMessageChunk""",
            "it names no call": "FunctionMessage FunctionMessageChunk",
        },
    ),
    "Pydantic AI's events": (
        pydantic_ai,
        members(messages.AgentStreamEvent),
        """PartStartEvent PartDeltaEvent PartEndEvent FunctionToolCallEvent FunctionToolResultEvent
        OutputToolCallEvent OutputToolResultEvent ModelResponseRejectedEvent CustomEvent""",
        {
            "the run's result or the calls' own events say it": """FinalResultEvent
            DeferredToolRequestsEvent DeferredToolResultsEvent DeferredToolCallsWaitStartEvent
            DeferredToolCallsWaitEndEvent""",
            "about what the model is sent": """EnqueuedMessagesEvent ToolAvailabilityDeltaEvent
            CapabilityLoadDeltaEvent ModelSettingsDeltaEvent CompactionStartEvent
            CompactionEndEvent CapabilityEvent""",
            "only in a realtime session": """RealtimeTurnCompleteEvent RealtimeInputSpeechStartEvent
            RealtimeInputSpeechEndEvent RealtimeOutputSpeechStartEvent RealtimeOutputSpeechEndEvent
            RealtimeResponseInterruptedEvent RealtimeInputTranscriptionErrorEvent
            RealtimeSessionReconnectEvent RealtimeSessionErrorEvent""",
        },
    ),
    "Pydantic AI's parts": (
        pydantic_ai,
        [*members(messages.ModelResponsePart), *members(messages.ModelResponsePartDelta)],
        """TextPart ThinkingPart CompactionPart FilePart ToolCallPart ToolSearchCallPart
        LoadCapabilityCallPart NativeToolCallPart NativeToolSearchCallPart NativeToolReturnPart
        NativeToolSearchReturnPart TextPartDelta ThinkingPartDelta ToolCallPartDelta""",
        {"only in a realtime session": "SpeechPart SpeechPartDelta"},
    ),
    "Pydantic AI's outcomes": (
        pydantic_ai,
        members(get_type_hints(messages.BaseToolReturnPart)["outcome"]),
        "success denied",
        {"a failed call, as any other is": "failed interrupted retried skipped"},
    ),
    "Pydantic AI's states": (
        pydantic_ai,
        members(messages.ModelResponseState),
        "incomplete",
        {
            "its stop reason decides": "complete",
            "a run never goes on from it, or ends on it": "suspended interrupted",
        },
    ),
    "The Agents SDK's events": (
        openai_agents,
        members(agents.StreamEvent),
        "RawResponsesStreamEvent RunItemStreamEvent AgentUpdatedStreamEvent",
        {},
    ),
    "The Agents SDK's items": (
        openai_agents,
        members(agents.RunItem),
        """ToolCallItem ToolCallOutputItem HandoffCallItem HandoffOutputItem ToolApprovalItem
        MCPApprovalResponseItem""",
        {
            "read from the model's own events": """MessageOutputItem ReasoningItem ProviderItem
            ToolSearchCallItem ToolSearchOutputItem MCPListToolsItem MCPApprovalRequestItem
            CompactionItem""",
            "no part of an answer": "InputItem",
        },
    ),
}


@pytest.mark.parametrize("union", UNIONS)
def test_each_member_is_read_or_left_out_for_a_reason(union):
    source, kinds, read, others = UNIONS[union]
    decided = " ".join([read, *others.values()]).split()
    assert [name_of(kind) for kind in kinds if name_of(kind) not in decided] == []
    assert all(is_read_by(source, kind) for kind in kinds if name_of(kind) in read.split())


# By the code that its class alone gives. An error's cause, such as a provider's 429, may say more.
ERRORS = {
    langgraph: (
        errors_in(langgraph_errors, langchain_errors),
        {
            "the source's": "GraphRecursionError IncompleteStreamError ModelRefusalError",
            "context_length_exceeded": "ContextOverflowError",
            "provider_unavailable": "ModelConnectionError ModelTimeoutError",
            "runner_error": """GraphBubbleUp GraphDrained GraphInterrupt NodeInterrupt ParentCommand
            InvalidUpdateError EmptyInputError TaskNotFound UnknownInterruptError NodeCancelledError
            NodeTimeoutError LangChainException TracerException ExpectedCancellation
            OutputParserException ModelError ModelAuthenticationError ModelPermissionDeniedError
            ModelInvalidRequestError ModelNotFoundError ModelRateLimitError ModelAPIError""",
        },
    ),
    pydantic_ai: (
        errors_in(pydantic_errors),
        {
            "the source's": "UsageLimitExceeded OutputTokenLimitExceeded IncompleteToolCall",
            "content_filtered": "ContentFilterError",
            "context_length_exceeded": "ModelContextWindowExceededError",
            "provider_unavailable": "ModelConnectionError ModelTimeoutError ModelRequestTimeout",
            "runner_error": """ModelRetry ToolFailed CallDeferred ApprovalRequired SkipModelRequest
            RetryModelRequest SkipToolValidation SkipToolExecution ToolRetryError ToolFailedError
            UserError UndrainedPendingMessagesError AgentRunError RunCancelled RunTimedOut
            SuspendedResponseExpired ConcurrencyLimitExceeded UnexpectedModelBehavior
            ToolRetriesExceeded OutputRetriesExceeded ModelAPIError ModelHTTPError
            ModelRateLimitError ModelQuotaExceededError ModelUnavailableError ModelOverloadedError
            ModelServerError ModelRequestRejectedError ModelAuthenticationError ModelNotFoundError
            ModelSchemaTooComplexError ModelFeatureUnsupportedError ModelEmptyResponseError
            ModelInvalidResponseError FallbackExceptionGroup""",
        },
    ),
    openai_agents: (
        errors_in(agents.exceptions),
        {
            "the source's": "MaxTurnsExceeded ModelBehaviorError ModelRefusalError",
            "provider_unavailable": "ModelTimeoutError",
            "content_filtered": """InputGuardrailTripwireTriggered OutputGuardrailTripwireTriggered
            ToolInputGuardrailTripwireTriggered ToolOutputGuardrailTripwireTriggered""",
            "runner_error": "AgentsException UserError MCPToolCancellationError ToolTimeoutError",
        },
    ),
}


@pytest.mark.parametrize("source", ERRORS, ids=name_of)
def test_each_error_has_its_code(source):
    kinds, by_code = ERRORS[source]
    decided = {name: code for code, names in by_code.items() for name in names.split()}

    def code_of(kind):
        if decided.get(kind.__name__) == "the source's" and is_read_by(source, kind):
            return "the source's"
        if issubclass(kind, ExceptionGroup):
            return classify_error(kind("", [Exception()])).code
        # Without its constructor, whose arguments play no part here.
        return classify_error(
            (TimeoutError if issubclass(kind, TimeoutError) else kind).__new__(kind)
        ).code

    assert {k.__name__: code_of(k) for k in kinds} == {
        k.__name__: decided.get(k.__name__) for k in kinds
    }
