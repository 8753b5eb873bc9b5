"""A chat as Agenta's runner reads it, and what became of the answers in it.

That runner has no field for decisions. It takes any tool output with a boolean `approved`, anywhere
in the history, as a person's answer to the last call under the same id. So only `_answer` writes
that shape, from `ChatRequest.decisions` alone, and `_result` keeps every other output from it.
"""

import re
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import aclosing
from typing import Any

from ... import events
from ..._wire.answers import Decision
from ..._wire.request import ChatRequest
from .._shared.attachments import read_file
from .._shared.conversation import OPENING, File, PastCall, Step, Text, as_text, read_steps
from .._shared.fields import integer, mapping, string

Block = dict[str, Any]

# Harnesses put this prefix on the runner's own tools. The runner expects the names without it.
_OWN_SERVER = re.compile(r"\Amcp(__|\.)agenta-tools\1")
_ATTACHMENT_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def agenta_request(request: ChatRequest, *, keep_system: bool) -> dict[str, Any]:
    decisions = {decision.call_id: decision for decision in request.decisions}
    steps = read_steps(request, keep_system=keep_system)
    if request.continued and not any(step.text for step in steps if step.role == "user"):
        # The runner resumes a chat only if a user has written text in it. Files do not count.
        steps.insert(0, OPENING)
    spelled = (_message(step, decisions) for step in steps)
    messages = [message for message in spelled if message["content"]]
    if [message["role"] for message in messages] == ["user"]:
        # The runner takes a lone user message to mean that Agenta's API has the rest of the chat,
        # and fails if it cannot fetch that. Its model is never shown an empty message.
        messages.insert(0, {"role": "assistant", "content": []})
    return {"messages": messages}


async def with_unused_approvals(
    records: AsyncGenerator[Any, None], decisions: list[Decision]
) -> AsyncGenerator[Any, None]:
    """The runner announces a call before it begins it, so its last word settles the other cards.

    Output that is cut off has no last word, and leaves every approved call in doubt.
    """
    approvals = [decision.approval_id for decision in decisions if decision.approved]
    async with aclosing(records):
        async for record in records:
            if approvals and _is_last_word(mapping(record)):
                for id in approvals:
                    yield events.interaction_response(id, {"unused": True})
                approvals = []
            yield record


def _is_last_word(record: Mapping[str, Any]) -> bool:
    if record.get("kind") == "event":
        return mapping(record.get("event")).get("type") == "error"
    result = mapping(record.get("result", record))
    return "ok" in result and not result.get("events")


def _message(step: Step, decisions: Mapping[str, Decision]) -> dict[str, Any]:
    message: dict[str, Any] = {"role": step.role, "content": list(_content(step, decisions))}
    # What Agenta's page shows in place of the content. Null is not the same as absent there.
    if "display_content" in step.metadata:
        shown = step.metadata["display_content"]
        if isinstance(shown, str | None):
            message["display_content"] = shown
    return message


def _content(step: Step, decisions: Mapping[str, Decision]) -> Iterator[Block]:
    """Answers come last, since the runner takes a later result of that tool for the approved run.

    A warm session also needs every call id in its first order. So an answered call that another
    call follows is named twice: in its place, and with its answer.
    """
    answers: dict[str, Decision] = {}
    passed: list[Block] = []
    for item in step.items:
        if isinstance(item, Text):
            yield {"type": "text", "text": item.text}
        elif isinstance(item, File):
            yield _file(item)
        elif isinstance(item, PastCall) and item.status == "pending" and item.id in decisions:
            answers[item.id] = decisions[item.id]
            passed.append(_call(item.id, item.name, item.input))
        elif isinstance(item, PastCall):
            yield from passed
            passed.clear()
            name = _OWN_SERVER.sub("", item.name)
            yield _call(item.id, name, item.input)
            if item.status != "pending":
                yield _result(item, name)
    for decision in answers.values():
        yield _call(decision.call_id, decision.name, decision.input)
        yield _answer(decision)


def _file(file: File) -> Block:
    uploaded = mapping(file.provider_metadata.get("agenta"))
    if _ATTACHMENT_ID.fullmatch(id := string(uploaded.get("attachmentId"))):
        known = {"filename": file.filename, "size": integer(uploaded.get("size"))}
        given = {name: value for name, value in known.items() if value is not None}
        return {"type": "attachment", "attachmentId": id, "mimeType": file.media_type, **given}
    attachment = read_file(file)
    if attachment.is_image:
        return {"type": "image", "data": attachment.base64, "mimeType": attachment.media_type}
    # The runner joins a message's texts with nothing between them.
    return {"type": "text", "text": attachment.as_text() + "\n"}


def _call(id: str, name: str, input: Any) -> Block:
    return {"type": "tool_call", "toolCallId": id, "toolName": name, "input": input}


def _result(call: PastCall, name: str) -> Block:
    output = call.output
    if isinstance(output, Mapping) and isinstance(output.get("approved"), bool):
        output = as_text(output)
    return _output(call.id, name, output, is_error=call.status != "succeeded")


def _answer(decision: Decision) -> Block:
    output = {"approved": decision.approved, "interactionToken": decision.approval_id}
    return _output(decision.call_id, decision.name, output, is_error=False)


def _output(id: str, name: str, output: Any, *, is_error: bool) -> Block:
    ids = {"toolCallId": id, "toolName": name}
    return {"type": "tool_result", **ids, "output": output, "isError": is_error}
