"""A runner has no SDK, so its events are ours. Each of them must change what the page gets."""

import json
from typing import get_args, get_type_hints

import pytest

from agentstream import events, ui_message_stream
from agentstream.sources import runner

# `AgentEvent` in Agenta's services/runner/src/protocol.ts, and two that its later runners send.
OF_AGENTA = {
    *("message", "message_start", "message_delta", "message_end"),
    *("thought", "thought_start", "thought_delta", "thought_end"),
    *("tool_call", "tool_result", "interaction_request", "interaction_response"),
    *("data", "file", "attachment_delivery", "usage", "error", "done"),
    *("mcp_server_failed", "turn"),
}
CALL = {"type": "tool_call", "id": "c", "name": "add", "input": {"a": 1}}
CARD = {"type": "tool-approval-request", "approvalId": "p", "toolCallId": "c", "toolName": "add"}
WRITING = {"type": "message_delta", "id": "m", "delta": "So"}
THINKING = {"type": "thought_delta", "id": "m", "delta": "So"}
# What comes before the event, its fields, and what the stream then has that it otherwise lacks.
SAMPLES = {
    "message": ([], {"text": "Hi"}, "text-delta"),
    "message_start": ([WRITING], {"id": "n"}, "text-start"),
    "message_delta": ([], WRITING, "text-delta"),
    "message_end": ([WRITING], {"id": "m"}, "text-end"),
    "thought": ([], {"text": "Hm"}, "reasoning-delta"),
    "thought_start": ([THINKING], {"id": "n"}, "reasoning-start"),
    "thought_delta": ([], THINKING, "reasoning-delta"),
    "thought_end": ([THINKING], {"id": "m"}, "reasoning-end"),
    "tool_input_delta": ([], {"id": "c", "name": "add", "delta": "{"}, "tool-input-delta"),
    "tool_call": ([], CALL, "tool-input-available"),
    "tool_result": ([CALL], {"id": "c", "output": "2"}, "tool-output-available"),
    "tool-approval-request": ([CALL], CARD, "tool-approval-request"),
    "manifest": ([CALL, CARD], {"toolCallId": "c", "manifest": 1}, "data-approval-manifest"),
    "interaction_request": ([], {"id": "i", "kind": "user_input"}, "data-input-request"),
    "interaction_response": (
        [CALL, CARD],
        {"id": "p", "payload": {"approved": False}},
        "tool-output-denied",
    ),
    "data": ([], {"name": "chart", "data": 1}, "data-chart"),
    "file": ([], {"url": "https://a.test/a", "mediaType": "image/png"}, "mediaType"),
    "source": ([], {"url": "https://a.test"}, "source-url"),
    "attachment_delivery": ([], {"attachmentId": "a", "outcome": "native"}, "attachment-delivery"),
    "mcp_server_failed": ([], {"serverName": "a"}, "data-mcp-server-failed"),
    "notice": ([], {"kind": "info", "text": "Slow"}, "Slow"),
    "task": ([], {"id": "t", "title": "Look"}, "data-agent-task"),
    "status": ([], {"text": "Busy"}, "data-agent-status"),
    "stage": ([], {"name": "plan"}, "data-agent-stage"),
    "link": ([], {"url": "https://a.test"}, "https://a.test"),
    "step_start": ([WRITING], {}, "start-step"),
    "subagent": ([CALL], {"toolCallId": "c", "event": WRITING}, "data-subagent"),
    "metadata": ([], events.metadata({"mood": 1}), "mood"),
    "turn": ([], {"turnId": "t"}, "turnId"),
    "usage": ([], {"input": 1}, "usage"),
    "error": ([], {"message": "No.", "code": "sold_out"}, "sold_out"),
    "done": ([], {"stopReason": "max_tokens"}, "length"),
}
OURS = [tag for kind in get_args(events.Event) for tag in get_args(get_type_hints(kind)["type"])]


async def stream_of(*sent):
    """A block's bound shows only in what follows it, so the block goes on."""
    after = THINKING if THINKING in sent else WRITING
    records = [{"kind": "event", "event": event} for event in (*sent, after)]
    lines = [json.dumps(each).encode() + b"\n" for each in (*records, {"ok": True})]
    return str([part async for part in ui_message_stream(runner.to_events(lines), strict=True)])


def test_agentas_events_are_among_ours():
    assert set(OURS) >= OF_AGENTA


@pytest.mark.parametrize("type", OURS)
async def test_events(type):
    before, fields, sign = SAMPLES[type]
    without, with_it = await stream_of(*before), await stream_of(*before, {**fields, "type": type})
    assert with_it.count(sign) > without.count(sign)
