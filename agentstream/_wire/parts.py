"""What the client reads: the parts of the UI message stream, and the data in our own parts.

Each type is as strict as the first release of a major. `Since` marks what only later majors
know. The files in `schemas/` are generated from these types.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, NotRequired, TypedDict

SdkVersion = Literal[5, 6, 7]
"""The page's major version of the `ai` package. A stream for 6 is also right on 7."""
FinishReason = Literal["stop", "length", "content-filter", "tool-calls", "error", "other"]
ProviderMetadata = dict[str, dict[str, Any]]
UIMessage = dict[str, Any]
"""A message as `useChat` holds it: `id`, `role`, `parts` and perhaps `metadata`."""


def check_version(sdk_version: object) -> None:
    if sdk_version not in (5, 6, 7):
        raise ValueError(f"sdk_version must be 5, 6 or 7, not {sdk_version!r}")


@dataclass(frozen=True)
class Since:
    major: int


class Start(TypedDict):
    type: Literal["start"]
    messageId: NotRequired[str]
    messageMetadata: NotRequired[Any]


class Finish(TypedDict):
    type: Literal["finish"]
    finishReason: NotRequired[Annotated[FinishReason, Since(6)]]
    messageMetadata: NotRequired[Any]


class Abort(TypedDict):
    type: Literal["abort"]
    reason: NotRequired[Annotated[str, Since(7)]]


class Error(TypedDict):
    type: Literal["error"]
    errorText: str


class MetadataUpdate(TypedDict):
    type: Literal["message-metadata"]
    messageMetadata: Any


class StepBoundary(TypedDict):
    type: Literal["start-step", "finish-step"]


class BlockBoundary(TypedDict):
    type: Literal["text-start", "text-end", "reasoning-start", "reasoning-end"]
    id: str
    providerMetadata: NotRequired[ProviderMetadata]


class BlockDelta(TypedDict):
    type: Literal["text-delta", "reasoning-delta"]
    id: str
    delta: str
    providerMetadata: NotRequired[ProviderMetadata]


class _OfCall(TypedDict):
    toolCallId: str
    providerExecuted: NotRequired[bool]
    dynamic: NotRequired[bool]
    toolMetadata: NotRequired[Annotated[dict[str, Any], Since(7)]]


class ToolInputStart(_OfCall):
    type: Literal["tool-input-start"]
    toolName: str
    title: NotRequired[Annotated[str, Since(6)]]
    providerMetadata: NotRequired[Annotated[ProviderMetadata, Since(7)]]


class ToolInputDelta(TypedDict):
    type: Literal["tool-input-delta"]
    toolCallId: str
    inputTextDelta: str


class _ToolInput(_OfCall):
    toolName: str
    input: Any
    title: NotRequired[Annotated[str, Since(6)]]
    providerMetadata: NotRequired[ProviderMetadata]


class ToolInputAvailable(_ToolInput):
    type: Literal["tool-input-available"]


class ToolInputError(_ToolInput):
    type: Annotated[Literal["tool-input-error"], Since(6)]
    errorText: str


class ToolApprovalRequest(TypedDict):
    type: Annotated[Literal["tool-approval-request"], Since(6)]
    approvalId: str
    toolCallId: str
    isAutomatic: NotRequired[Annotated[bool, Since(7)]]
    signature: NotRequired[Annotated[str, Since(7)]]


class ToolApprovalResponse(TypedDict):
    type: Annotated[Literal["tool-approval-response"], Since(7)]
    approvalId: str
    approved: bool
    reason: NotRequired[str]
    providerExecuted: NotRequired[bool]
    providerMetadata: NotRequired[ProviderMetadata]


class ToolOutputAvailable(_OfCall):
    type: Literal["tool-output-available"]
    output: Any
    preliminary: NotRequired[Annotated[bool, Since(6)]]
    providerMetadata: NotRequired[Annotated[ProviderMetadata, Since(7)]]


class ToolOutputError(_OfCall):
    type: Literal["tool-output-error"]
    errorText: str
    providerMetadata: NotRequired[Annotated[ProviderMetadata, Since(7)]]


class ToolOutputDenied(TypedDict):
    type: Annotated[Literal["tool-output-denied"], Since(6)]
    toolCallId: str


class SourceUrl(TypedDict):
    type: Literal["source-url"]
    sourceId: str
    url: str
    title: NotRequired[str]
    providerMetadata: NotRequired[ProviderMetadata]


class SourceDocument(TypedDict):
    type: Literal["source-document"]
    sourceId: str
    mediaType: str
    title: str
    filename: NotRequired[str]
    providerMetadata: NotRequired[ProviderMetadata]


class _File(TypedDict):
    url: str
    mediaType: str
    providerMetadata: NotRequired[ProviderMetadata]


class File(_File):
    type: Literal["file"]


class ReasoningFile(_File):
    type: Annotated[Literal["reasoning-file"], Since(7)]


class Custom(TypedDict):
    type: Annotated[Literal["custom"], Since(7)]
    kind: str
    providerMetadata: NotRequired[ProviderMetadata]


class Data(TypedDict):
    type: str
    """`data-` and a name."""
    id: NotRequired[str]
    data: Any
    transient: NotRequired[bool]


Part = (
    Start
    | Finish
    | Abort
    | Error
    | MetadataUpdate
    | StepBoundary
    | BlockBoundary
    | BlockDelta
    | ToolInputStart
    | ToolInputDelta
    | ToolInputAvailable
    | ToolInputError
    | ToolApprovalRequest
    | ToolApprovalResponse
    | ToolOutputAvailable
    | ToolOutputError
    | ToolOutputDenied
    | SourceUrl
    | SourceDocument
    | File
    | ReasoningFile
    | Custom
    | Data
)
"""One part of the UI message stream, as a dict. `schemas/parts-N.json` has each shape."""


class AgentErrorData(TypedDict):
    """Why the turn failed. It comes directly before the `error` part."""

    code: str
    errorText: str


class AgentNoticeData(TypedDict):
    """A passing remark, such as a retry. It is transient: read it in `onData`."""

    kind: str
    text: str


class AgentTaskData(TypedDict):
    """A piece of work, updated in place."""

    id: str
    title: str
    status: str


class AgentStatusData(TypedDict):
    """A line on what the agent is doing, updated in place."""

    text: str
    phase: NotRequired[str]
    """From Agenta's runner, such as `environment_starting`."""


class AgentStageData(TypedDict):
    """The phase that the run is in, updated in place."""

    name: str


class AgentLinkData(TypedDict):
    """Something to open. The URL is the agent's word."""

    url: str
    title: NotRequired[str]


class ApprovalManifestData(TypedDict):
    """What a gated call will do. It comes directly before the request."""

    toolCallId: str
    approvalId: str
    manifest: Any


class ApprovalRequestData(TypedDict):
    """The approval request of version 5. With `approved`, the server has answered it."""

    approvalId: str
    toolCallId: str
    approved: NotRequired[bool]
    reason: NotRequired[str]


class AttachmentDeliveryData(TypedDict):
    """What became of a file that the person attached."""

    attachmentId: str
    outcome: str
    reasonCode: NotRequired[str]
    workingPath: NotRequired[str]


class ChatChangedData(TypedDict):
    """Transient. The page lacks messages of this chat, and should load it again."""


class InteractionData(TypedDict):
    """A request of a kind that the page and the agent agree on."""

    kind: str
    payload: Any


class McpServerFailedData(TypedDict, total=False):
    """An MCP server did not connect, and the turn went on without its tools."""

    serverName: str
    reasonCode: str
    status: float
    message: str
    detail: dict[str, Any]


class RenderData(TypedDict):
    """A hint on how to draw a call."""

    toolCallId: str
    render: Any


class SubagentData(TypedDict):
    """One part of the work of the agent behind a call, updated in place."""

    toolCallId: str
    """A call of the message, or of another sub-agent."""
    name: NotRequired[str]
    part: Any
    """An ordinary message part. Long text is cut into several, which join without a gap."""


DATA_PARTS: dict[str, Any] = {
    "agent-error": AgentErrorData,
    "agent-link": AgentLinkData,
    "agent-notice": AgentNoticeData,
    "agent-stage": AgentStageData,
    "agent-status": AgentStatusData,
    "agent-task": AgentTaskData,
    "approval-manifest": ApprovalManifestData,
    "approval-request": ApprovalRequestData,
    "attachment-delivery": AttachmentDeliveryData,
    "chat-changed": ChatChangedData,
    "input-request": Any,
    "interaction": InteractionData,
    "mcp-server-failed": McpServerFailedData,
    "render": RenderData,
    "subagent": SubagentData,
}


class UsageMetadata(TypedDict, total=False):
    """The last `usage` event, which may hold other keys too."""

    input: float
    output: float
    total: float
    cost: Any


class ErrorMetadata(TypedDict):
    code: str
    retryable: bool
    retryAfter: float | None


class ApprovalRecord(TypedDict):
    """Who answered a card, and when."""

    approved: bool
    by: str
    at: str


class LeftOut(TypedDict):
    """A part of the chat that the model no longer gets, since its provider refused it."""

    kind: Literal["file", "text", "input", "result", "images", "reasoning"]
    """`images` are those in a call's result. `reasoning` is all of it, up to that message."""
    messageId: str
    part: NotRequired[int]
    """The index of a file or a text in its message."""
    filename: NotRequired[str]
    toolCallId: NotRequired[str]


class MessageMetadata(TypedDict, total=False):
    """The keys that we set in a message's metadata. An agent may add its own."""

    sessionId: str
    traceId: str
    approvals: dict[str, ApprovalRecord]
    """With a history, for each answered card, by the id of its call."""
    turnId: str
    """The agent's own id for the latest turn."""
    usage: UsageMetadata
    """The latest turn's alone."""
    totalUsage: UsageMetadata
    """Summed over the message's turns, from its second on."""
    error: ErrorMetadata | None
    cancelled: bool
    """The turn was stopped before its end."""
    incomplete: Literal["length", "content-filter", "other"] | None
    """Why the model ended the answer early. A message does not keep its finish reason."""
    leftOut: list[LeftOut]
    """Set when a provider refuses a request. The chat's latest list is the one in force."""
    largeNumbers: dict[str, list[str]]
    """The digits of calls' numbers past 2**53, which a page rounds, for the model's next turn."""
    receipt: str
    """Signs the results so far, at a pause for the browser."""
    waitingCalls: list[str]
    """At a pause, the calls that have not ended, and whose output is only a placeholder."""
    settledCalls: list[str]
    """Calls beside a pause that are no part of it, so the next request does not answer them."""
