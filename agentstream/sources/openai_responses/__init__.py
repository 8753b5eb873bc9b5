"""OpenAI's Responses API, and servers that speak it. The `openai` package is not imported."""

from collections.abc import AsyncGenerator, Iterable, Iterator
from typing import Any

from ..._approvals.errors import approval_unverified
from ..._base.json import dumps
from ..._wire.answers import Decision, decision_on
from ..._wire.messages import shown_calls
from ..._wire.parts import UIMessage
from ..._wire.request import ChatRequest
from ...events import Event
from .._shared.attachments import AllowUrl, read_file
from .._shared.conversation import File, History, PastCall, Reasoning, Step, Text, read_steps, spell
from .._shared.driver import Stream, map_replies
from .._shared.edits import check_edits
from .._shared.fields import Json, mapping, only, string
from .._shared.fitting import OPENAI, fitted
from .._shared.tools import LONG_ID, CallIds, Tool, arguments_of, describe, legal_name
from ._calls import MCP_SERVER
from ._mapper import ResponsesMapper
from ._programs import Programs, metadata_of, without_stray_results

__all__ = ["to_events", "to_messages", "to_tools"]

_MCP_REQUEST = "mcp_approval_request"


def to_events(stream: Stream) -> AsyncGenerator[Event, None]:
    """The events of `client.responses.create(stream=True)`, awaited or not."""
    return map_replies(stream, ResponsesMapper())


def to_messages(
    history: History,
    *,
    keep_system: bool = False,
    allow_url: AllowUrl = None,
    decisions: Iterable[Decision] = (),
) -> list[Any]:
    """A chat as `input`, with its answers to MCP approvals.

    Any other call that waits on a decision has no output yet. A file is sent by its `http` URL only
    if `allow_url` accepts that URL. Answers in a list of messages count as unverified, unless
    their request's `decisions` are given too.
    """
    history = history if isinstance(history, ChatRequest | list) else list(history)
    steps = without_stray_results(fitted(read_steps(history, keep_system=keep_system), OPENAI))
    # One answer a request: else a forged denial could supply the arguments of an approval.
    answers = {decision.approval_id: decision for decision in (*_decisions(history), *decisions)}
    by_call = {decision.call_id: decision for decision in answers.values()}
    ids, programs = CallIds(steps, LONG_ID), Programs(steps)
    return spell(
        steps,
        system=lambda text: {"role": "system", "content": text},
        user=lambda step: {"role": "user", "content": _content(step, allow_url)},
        assistant=lambda step: _model_call(step, ids, programs, by_call),
        is_answered=_is_answered,
    )


def to_tools(tools: Iterable[Tool]) -> list[Any]:
    """These tools, as the API's `tools`. Not strict, which would make every argument required."""
    return [{"type": "function", **tool, "strict": False} for tool in describe(tools, "parameters")]


def _decisions(history: ChatRequest | list[UIMessage]) -> list[Decision]:
    if isinstance(history, ChatRequest):
        return history.decisions
    calls = (
        call for last in history[-1:] if last["role"] == "assistant" for call in shown_calls(last)
    )
    return [decision_on(call) for call in calls if call.status == "answered" and call.in_pause]


def _content(step: Step, allow_url: AllowUrl) -> str | list[Json]:
    parts = [_part(item, allow_url) for item in step.content]
    return parts[0]["text"] if len(parts) == 1 and "text" in parts[0] else parts


def _part(item: Text | File, allow_url: AllowUrl) -> Json:
    if isinstance(item, Text):
        return {"type": "input_text", "text": item.text}
    file = read_file(item, allow_url)
    if file.is_image:
        return _image(file.url)
    if file.is_pdf and file.link:
        return {"type": "input_file", "file_url": file.link}
    if file.is_pdf:
        return {"type": "input_file", "filename": file.name, "file_data": file.url}
    return {"type": "input_text", "text": file.as_text()}


def _model_call(
    step: Step, ids: CallIds, programs: Programs, decisions: dict[str, Decision]
) -> list[Json]:
    """Items go without their ids: with one, OpenAI looks for a stored item and its neighbours."""
    items: list[Json] = []
    outputs: list[Json] = []
    thoughts: list[Reasoning] = []
    for item in step.items:
        metadata = metadata_of(item)
        said: list[Json] = []
        if isinstance(item, Text):
            said = [{"role": "assistant", "content": item.text, **only(metadata, "phase")}]
        elif compacted := string(metadata.get("compaction")):
            said = [{"type": "compaction", "encrypted_content": compacted}]
        elif isinstance(item, Reasoning):
            if not (said := programs.output(item)):
                thoughts.append(item)
        elif isinstance(item, PastCall):
            if metadata.get("type") == _MCP_REQUEST and item.status == "pending":
                if decision := decisions.pop(item.id, None):
                    reasoning, thoughts = list(_reasoning(thoughts)), []
                    said = [*_with_stored_id(reasoning, item), _mcp_request(item, decision)]
                    outputs.append(_mcp_response(decision))
            elif metadata.get("type") == "program":
                said = programs.program(item)
            elif _is_answered(item):
                call, *output = _call(item, ids.take(item), programs.caller(item))
                said, outputs = [call], outputs + output
        if said:  # Reasoning that leads to nothing is refused.
            items += [*_reasoning(thoughts), *said]
            thoughts = []
    return items + outputs


def _is_answered(call: PastCall) -> bool:
    return metadata_of(call).get("type") in (None, "custom_tool_call", _MCP_REQUEST)


def _reasoning(thoughts: list[Reasoning]) -> Iterator[Json]:
    """An item's last part holds its encrypted content. A summary alone is of no use to a model."""
    summary: list[Json] = []
    content: list[Json] = []
    for thought in thoughts:
        metadata = metadata_of(thought)
        if metadata.get("type") == "reasoning_text":
            content.append({"type": "reasoning_text", "text": thought.text})
        elif thought.text:
            summary.append({"type": "summary_text", "text": thought.text})
        if encrypted := string(metadata.get("reasoningEncryptedContent")):
            raw = {"content": content} if content else {}
            yield {"type": "reasoning", "summary": summary, **raw, "encrypted_content": encrypted}
            summary, content = [], []
    if content:
        yield {"type": "reasoning", "summary": summary, "content": content}


def _call(call: PastCall, id: str, caller: Json) -> Iterator[Json]:
    """A finished MCP call is told as a function's, which cannot make it run again."""
    metadata = metadata_of(call)
    fields = {"call_id": id, "name": legal_name(call.name), **caller}
    if namespace := string(metadata.get("namespace")):
        fields["namespace"] = namespace
    if (type := metadata.get("type")) == "custom_tool_call":
        yield {"type": type, **fields, "input": string(call.input)}
    else:
        type = "function_call"
        yield {"type": type, **fields, "arguments": arguments_of(call)}
    if call.status != "pending":
        yield {"type": f"{type}_output", "call_id": id, "output": _output(call), **caller}


def _output(call: PastCall) -> str | list[Json]:
    images = [_image(image.url) for image in call.output_images]
    text = call.output_text
    return [{"type": "input_text", "text": text}, *images] if images else text


def _image(url: str) -> Json:
    return {"type": "input_image", "image_url": url, "detail": "auto"}


def _mcp_request(call: PastCall, decision: Decision) -> Json:
    """OpenAI runs the request that it is sent, so the browser's copy will not do for that."""
    server = string(mapping(decision.manifest).get(MCP_SERVER))
    if (decision.verified and server) or not decision.approved:
        return {
            "type": _MCP_REQUEST,
            "id": decision.approval_id,
            "server_label": server,
            "name": decision.name,
            "arguments": dumps(decision.input).decode(),
        }
    if metadata_of(call).get("stored") is False:
        raise approval_unverified("With store=False, give to_messages the request's decisions.")
    return {"type": "item_reference", "id": decision.approval_id}


def _with_stored_id(reasoning: list[Json], call: PastCall) -> list[Json]:
    """A request must have its id, and a stored item is refused without the reasoning before it."""
    id = string(metadata_of(call).get("reasoningId"))
    if not id:
        return reasoning
    if reasoning:
        return [*reasoning[:-1], {**reasoning[-1], "id": id}]
    return [*reasoning, {"type": "reasoning", "id": id, "summary": []}]


def _mcp_response(decision: Decision) -> Json:
    check_edits(decision)
    # OpenAI refuses a reason beside an approval.
    reason = {"reason": decision.reason} if decision.reason and not decision.approved else {}
    return {
        "type": "mcp_approval_response",
        "approval_request_id": decision.approval_id,
        "approve": decision.approved,
        **reason,
    }
