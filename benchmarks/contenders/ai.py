"""Vercel's `ai.ui.ai_sdk.to_sse` alone, with no agent. It has no keepalive to switch off."""

import json

from ai.types import events as e, messages as m
from ai.ui import ai_sdk
from starlette.responses import StreamingResponse


def native(events):
    """A call is one that the provider ran, which is the adapter's cheapest kind.

    With the agent's own tools it would also convert each of their messages at the end.
    """
    for event in events:
        id = event["id"]
        match event["type"]:
            case "message_start":
                yield e.TextStart(block_id=id)
            case "message_delta":
                yield e.TextDelta(block_id=id, chunk=event["delta"])
            case "message_end":
                yield e.TextEnd(block_id=id)
            case "tool_call":
                names = {"tool_call_id": id, "tool_name": event["name"]}
                call = m.BuiltinToolCallPart(**names, tool_args=json.dumps(event["input"]))
                yield e.BuiltinToolEnd(tool_call_id=id, tool_call=call)
            case "tool_result":
                result = m.BuiltinToolReturnPart(**names, result=event["output"])
                yield e.BuiltinToolResult(tool_call_id=id, result=result)


def at_defaults(events):
    return StreamingResponse(ai_sdk.to_sse(events), headers=ai_sdk.UI_MESSAGE_STREAM_HEADERS)
