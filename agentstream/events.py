"""What an agent yields: a `TypedDict` for each event, and a constructor for each.

The constructors only build dicts, so `message("Hi")` and `{"type": "message", "text": "Hi"}` are
the same event. The translator and the JSON Schema both take their rules from these types.
"""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NotRequired, TypedDict, TypeVar, cast

__all__ = [
    "ApprovalRequest",
    "AttachmentDelivery",
    "CallManifest",
    "Data",
    "Done",
    "Error",
    "Event",
    "File",
    "InteractionRequest",
    "InteractionResponse",
    "Link",
    "McpServerFailed",
    "Metadata",
    "Notice",
    "Source",
    "Stage",
    "Status",
    "StepStart",
    "Subagent",
    "Task",
    "Text",
    "TextBoundary",
    "TextDelta",
    "ToolCall",
    "ToolInputDelta",
    "ToolResult",
    "Turn",
    "Usage",
    "approval_request",
    "attachment_delivery",
    "browser_call",
    "data",
    "done",
    "error",
    "file",
    "interaction_request",
    "interaction_response",
    "link",
    "manifest",
    "mcp_server_failed",
    "message",
    "message_delta",
    "message_end",
    "message_start",
    "metadata",
    "notice",
    "source",
    "stage",
    "status",
    "step_start",
    "subagent",
    "task",
    "thought",
    "thought_delta",
    "thought_end",
    "thought_start",
    "tool_call",
    "tool_input_delta",
    "tool_result",
    "turn",
    "usage",
]

Id = str | int
ProviderMetadata = Mapping[str, Mapping[str, Any]]


class _FromProvider(TypedDict):
    providerMetadata: NotRequired[ProviderMetadata]


class Text(_FromProvider):
    """A whole block of answer (`message`) or reasoning (`thought`)."""

    type: Literal["message", "thought"]
    text: str


class TextBoundary(_FromProvider):
    """A hint that a streamed block starts or ends."""

    type: Literal["message_start", "message_end", "thought_start", "thought_end"]
    id: NotRequired[Id]


class TextDelta(_FromProvider):
    """A piece of a streamed block."""

    type: Literal["message_delta", "thought_delta"]
    id: NotRequired[Id]
    delta: str


class ToolInputDelta(_FromProvider):
    """A piece of a call's arguments, as JSON text. The first piece needs `name`."""

    type: Literal["tool_input_delta"]
    id: Id
    name: NotRequired[str]
    delta: str
    dynamic: NotRequired[bool]


class ToolCall(_FromProvider):
    """A call, or a refresh of one. The first mention needs `name`."""

    type: Literal["tool_call"]
    id: Id
    name: NotRequired[str]
    input: NotRequired[Any]
    rawInput: NotRequired[Any]
    title: NotRequired[str]
    providerExecuted: NotRequired[bool]
    dynamic: NotRequired[bool]
    render: NotRequired[Any]


class ToolResult(_FromProvider):
    """A call's result. `data` wins over `output` unless it is null."""

    type: Literal["tool_result"]
    id: Id
    name: NotRequired[str]
    data: NotRequired[Any]
    output: NotRequired[Any]
    isError: NotRequired[bool]
    denied: NotRequired[bool]
    preliminary: NotRequired[bool]
    render: NotRequired[Any]


class ApprovalRequest(TypedDict):
    """A call that waits for a person's answer."""

    type: Literal["tool-approval-request"]
    approvalId: NotRequired[Id]
    toolCallId: Id
    toolName: NotRequired[str]
    input: NotRequired[Any]
    title: NotRequired[str]
    manifest: NotRequired[Any]
    editable: NotRequired[list[str]]
    """The fields of the input that the person may change before approving."""


class CallManifest(TypedDict):
    """What a gated call will do, sent before or after its request."""

    type: Literal["manifest"]
    toolCallId: Id
    manifest: Any


class InteractionRequest(TypedDict):
    """A `user_approval`, a `client_tool`, a `user_input`, or a kind of your own."""

    type: Literal["interaction_request"]
    id: NotRequired[Id]
    kind: str
    payload: NotRequired[Any]


class InteractionResponse(TypedDict):
    """A request was answered on the server's side, and is no longer pending."""

    type: Literal["interaction_response"]
    id: NotRequired[Id]
    payload: NotRequired[Mapping[str, Any]]


class Data(TypedDict):
    """A `data-<name>` part. A repeated `id` updates it in place."""

    type: Literal["data"]
    name: str
    data: NotRequired[Any]
    id: NotRequired[Id]
    transient: NotRequired[bool]


class File(TypedDict):
    """A file that the agent made, by URL or data URL."""

    type: Literal["file"]
    url: str
    mediaType: str


class Source(TypedDict):
    """A cited page (`url`) or document (`mediaType` and `title`)."""

    type: Literal["source"]
    id: NotRequired[Id]
    url: NotRequired[str]
    mediaType: NotRequired[str]
    title: NotRequired[str]
    filename: NotRequired[str]


class AttachmentDelivery(TypedDict):
    """What became of a file that the person attached."""

    type: Literal["attachment_delivery"]
    attachmentId: Id
    outcome: str
    reasonCode: NotRequired[str]
    workingPath: NotRequired[str]


class McpServerFailed(TypedDict):
    """An MCP server did not connect. The turn goes on without its tools."""

    type: Literal["mcp_server_failed"]
    serverName: NotRequired[str]
    reasonCode: NotRequired[str]
    status: NotRequired[float]
    message: NotRequired[str]
    detail: NotRequired[Mapping[str, Any]]


class Notice(TypedDict):
    """A passing remark for the page, which the message does not keep."""

    type: Literal["notice"]
    kind: NotRequired[str]
    text: str


class Task(TypedDict):
    """A piece of work. A repeated `id` updates it, and keeps the fields that it leaves out."""

    type: Literal["task"]
    id: Id
    title: NotRequired[str]
    status: NotRequired[str]


class Status(TypedDict):
    """A line on what the agent is doing. It replaces the last one with the same `id`."""

    type: Literal["status"]
    id: NotRequired[Id]
    text: str


class Stage(TypedDict):
    """The phase that the run is in."""

    type: Literal["stage"]
    name: str


class Link(TypedDict):
    """Something to open, such as a preview or a pull request."""

    type: Literal["link"]
    id: NotRequired[Id]
    url: str
    title: NotRequired[str]


class StepStart(TypedDict):
    """A hint that a new model call begins."""

    type: Literal["step_start"]


class Subagent(TypedDict):
    """Any event, as the work of the agent behind a call."""

    type: Literal["subagent"]
    toolCallId: Id
    name: NotRequired[str]
    event: Any


class Metadata(TypedDict):
    """Fields to merge into the message's metadata."""

    type: Literal["metadata"]
    metadata: Mapping[str, Any]


class Turn(TypedDict):
    """The agent's own id for this turn, which a page may need in order to stop it."""

    type: Literal["turn"]
    turnId: Id


class Usage(TypedDict):
    """The turn's totals so far. The last one wins, and other keys pass through.

    With `incremental`, it holds one model call's figures, which are added to the totals.
    """

    type: Literal["usage"]
    input: NotRequired[float]
    output: NotRequired[float]
    total: NotRequired[float]
    cost: NotRequired[Any]
    incremental: NotRequired[bool]


class Error(TypedDict):
    """Ends the turn."""

    type: Literal["error"]
    message: NotRequired[Any]
    code: NotRequired[Any]
    detail: NotRequired[Any]
    """A cause as `{code, message}`. It can decide the error's code, and is never shown."""


class Done(TypedDict):
    """Records why the model stopped. The turn itself ends when the source does."""

    type: Literal["done"]
    stopReason: NotRequired[str]
    traceId: NotRequired[Id]


Event = (
    Text
    | TextBoundary
    | TextDelta
    | ToolInputDelta
    | ToolCall
    | ToolResult
    | ApprovalRequest
    | CallManifest
    | InteractionRequest
    | InteractionResponse
    | Data
    | File
    | Source
    | AttachmentDelivery
    | McpServerFailed
    | Notice
    | Task
    | Status
    | Stage
    | Link
    | StepStart
    | Subagent
    | Metadata
    | Turn
    | Usage
    | Error
    | Done
)
"""Any of the events in this module."""

_E = TypeVar("_E")


def _event(shape: type[_E], type: str, **fields: Any) -> _E:
    given = {name: value for name, value in fields.items() if value is not None}
    return cast(_E, {"type": type, **given})


def message(text: str, *, provider_metadata: ProviderMetadata | None = None) -> Text:
    """A whole block of the answer's text."""
    return _event(Text, "message", text=text, providerMetadata=provider_metadata)


def message_start(id: Id | None = None) -> TextBoundary:
    """Begin a block of the answer's text. Optional: a delta begins one too."""
    return _event(TextBoundary, "message_start", id=id)


def message_delta(delta: str, *, id: Id | None = None) -> TextDelta:
    """A piece of the answer's text. Yielding a plain string does the same."""
    if id is None:
        return {"type": "message_delta", "delta": delta}
    return {"type": "message_delta", "id": id, "delta": delta}


def message_end(
    id: Id | None = None, *, provider_metadata: ProviderMetadata | None = None
) -> TextBoundary:
    """End a block of the answer's text. Optional: no block is left open."""
    return _event(TextBoundary, "message_end", id=id, providerMetadata=provider_metadata)


def thought(text: str, *, provider_metadata: ProviderMetadata | None = None) -> Text:
    """A whole block of reasoning."""
    return _event(Text, "thought", text=text, providerMetadata=provider_metadata)


def thought_start(id: Id | None = None) -> TextBoundary:
    """Begin a block of reasoning. Optional: a delta begins one too."""
    return _event(TextBoundary, "thought_start", id=id)


def thought_delta(delta: str, *, id: Id | None = None) -> TextDelta:
    """A piece of reasoning."""
    if id is None:
        return {"type": "thought_delta", "delta": delta}
    return {"type": "thought_delta", "id": id, "delta": delta}


def thought_end(
    id: Id | None = None, *, provider_metadata: ProviderMetadata | None = None
) -> TextBoundary:
    """End a block of reasoning. Optional: no block is left open."""
    return _event(TextBoundary, "thought_end", id=id, providerMetadata=provider_metadata)


def tool_input_delta(
    id: Id, delta: str, *, name: str | None = None, dynamic: bool | None = None
) -> ToolInputDelta:
    """A piece of a call's arguments, as JSON text. The first piece needs `name`."""
    return _event(
        ToolInputDelta, "tool_input_delta", id=id, name=name, delta=delta, dynamic=dynamic
    )


def tool_call(
    id: Id,
    name: str,
    input: Any = None,
    *,
    title: str | None = None,
    provider_executed: bool | None = None,
    dynamic: bool | None = None,
    render: Any = None,
    provider_metadata: ProviderMetadata | None = None,
) -> ToolCall:
    """Show a call to a tool. A repeated `id` refreshes that call."""
    return _event(
        ToolCall,
        "tool_call",
        id=id,
        name=name,
        input=input,
        title=title,
        providerExecuted=provider_executed,
        dynamic=dynamic,
        render=render,
        providerMetadata=provider_metadata,
    )


def tool_result(
    id: Id,
    output: Any = None,
    *,
    is_error: bool | None = None,
    denied: bool | None = None,
    preliminary: bool | None = None,
    render: Any = None,
    provider_metadata: ProviderMetadata | None = None,
) -> ToolResult:
    """The output, error or denial of the call `id`. A later result replaces a `preliminary` one."""
    return _event(
        ToolResult,
        "tool_result",
        id=id,
        output=output,
        isError=is_error,
        denied=denied,
        preliminary=preliminary,
        render=render,
        providerMetadata=provider_metadata,
    )


def approval_request(
    call_id: Id,
    name: str | None = None,
    input: Any = None,
    *,
    approval_id: Id | None = None,
    title: str | None = None,
    manifest: Any = None,
    editable: Iterable[str] = (),
) -> ApprovalRequest:
    """Show a card that asks a person to approve a call. End the events after it.

    `name` and `input` may be left out for a call that was already announced. `editable` names the
    fields of the input that the person may change.
    """
    return _event(
        ApprovalRequest,
        "tool-approval-request",
        approvalId=approval_id,
        toolCallId=call_id,
        toolName=name,
        input=input,
        title=title,
        manifest=manifest,
        editable=list(editable) or None,
    )


def manifest(call_id: Id, manifest: Any) -> CallManifest:
    """What a call will do, to show on its card. It may come before or after `approval_request`."""
    return {"type": "manifest", "toolCallId": call_id, "manifest": manifest}


def browser_call(call_id: Id, name: str, input: Any = None) -> InteractionRequest:
    """A call that the page answers with `addToolOutput`."""
    payload = {"toolCallId": call_id, "toolName": name, "input": input}
    return interaction_request(call_id, "client_tool", payload)


def interaction_request(id: Id, kind: str, payload: Any = None) -> InteractionRequest:
    """A request of the kind `user_approval`, `client_tool`, `user_input`, or one of your own."""
    return _event(InteractionRequest, "interaction_request", id=id, kind=kind, payload=payload)


def interaction_response(id: Id, payload: Mapping[str, Any] | None = None) -> InteractionResponse:
    """Say that the request `id` was answered on the server, and no longer waits."""
    return _event(InteractionResponse, "interaction_response", id=id, payload=payload)


def data(name: str, data: Any, *, id: Id | None = None, transient: bool | None = None) -> Data:
    """A `data-<name>` part, which a repeated `id` updates. No message keeps a `transient` one."""
    return _event(Data, "data", name=name, data=data, id=id, transient=transient)


def file(url: str, media_type: str) -> File:
    """A file that the agent made, by URL or `data:` URL."""
    return {"type": "file", "url": url, "mediaType": media_type}


def source(
    url: str | None = None,
    *,
    title: str | None = None,
    media_type: str | None = None,
    filename: str | None = None,
    id: Id | None = None,
) -> Source:
    """Cite a page by `url`, or a document by `media_type` and `title`."""
    return _event(
        Source, "source", url=url, title=title, mediaType=media_type, filename=filename, id=id
    )


def attachment_delivery(
    attachment_id: Id,
    outcome: str,
    *,
    reason_code: str | None = None,
    working_path: str | None = None,
) -> AttachmentDelivery:
    """Say what became of a file that the person attached."""
    return _event(
        AttachmentDelivery,
        "attachment_delivery",
        attachmentId=attachment_id,
        outcome=outcome,
        reasonCode=reason_code,
        workingPath=working_path,
    )


def mcp_server_failed(
    server_name: str,
    *,
    reason_code: str | None = None,
    status: int | None = None,
    message: str | None = None,
    detail: Mapping[str, Any] | None = None,
) -> McpServerFailed:
    """Say that an MCP server did not connect. The turn goes on without its tools."""
    return _event(
        McpServerFailed,
        "mcp_server_failed",
        serverName=server_name,
        reasonCode=reason_code,
        status=status,
        message=message,
        detail=detail,
    )


def notice(text: str, *, kind: str = "info") -> Notice:
    """A passing remark for the page's `onData`, which the message does not keep."""
    return {"type": "notice", "kind": kind, "text": text}


def task(id: Id, title: str | None = None, *, status: str | None = None) -> Task:
    """Show a piece of work, or update the one with this `id`.

    `status` is `running` at first. Pages also expect `pending`, `done` and `failed`.
    """
    return _event(Task, "task", id=id, title=title, status=status)


def status(text: str, *, id: Id | None = None) -> Status:
    """A line on what the agent is doing. It replaces the last one with the same `id`."""
    return _event(Status, "status", id=id, text=text)


def stage(name: str) -> Stage:
    """Name the phase that the run is in."""
    return {"type": "stage", "name": name}


def link(url: str, title: str | None = None, *, id: Id | None = None) -> Link:
    """Something for the person to open, such as a preview or a pull request."""
    return _event(Link, "link", id=id, url=url, title=title)


def step_start() -> StepStart:
    """Say that a new model call begins."""
    return {"type": "step_start"}


def subagent(call_id: Id, event: Any, *, name: str | None = None) -> Subagent:
    """Show `event` as the work of the agent behind the call `call_id`."""
    return _event(Subagent, "subagent", toolCallId=call_id, name=name, event=event)


def metadata(metadata: Mapping[str, Any]) -> Metadata:
    """Merge these fields into the message's metadata."""
    return {"type": "metadata", "metadata": metadata}


def turn(turn_id: Id) -> Turn:
    """Put the agent's own id for this turn into the message's metadata, as `turnId`."""
    return {"type": "turn", "turnId": turn_id}


def usage(
    *,
    input: int | None = None,
    output: int | None = None,
    total: int | None = None,
    cost: float | None = None,
    incremental: bool | None = None,
    **more: Any,
) -> Usage:
    """The turn's tokens and cost so far. With `incremental`, they are added to the totals."""
    figures = {"input": input, "output": output, "total": total, "cost": cost, **more}
    return _event(Usage, "usage", **figures, incremental=incremental)


def error(message: str, *, code: str | None = None) -> Error:
    """End the turn with an error. The page gets a safe line and a code, as in `classify_error`."""
    return _event(Error, "error", message=message, code=code)


def done(stop_reason: str | None = None, *, trace_id: str | None = None) -> Done:
    """Say why the model stopped. The turn itself ends only when the events do."""
    return _event(Done, "done", stopReason=stop_reason, traceId=trace_id)
