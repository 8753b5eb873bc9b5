"""What most backends start with: a generator of `json.dumps` strings in a `StreamingResponse`."""

import json

from starlette.responses import StreamingResponse


def respond(events):
    headers = {"x-vercel-ai-ui-message-stream": "v1"}
    return StreamingResponse(_frames(events), media_type="text/event-stream", headers=headers)


async def _frames(events):
    yield _frame(type="start")
    async for event in events:
        kind, id = event["type"], event["id"]
        if kind == "message_delta":
            yield _frame(type="text-delta", id=id, delta=event["delta"])
        elif kind == "tool_call":
            name, input = event["name"], event["input"]
            yield _frame(type="tool-input-available", toolCallId=id, toolName=name, input=input)
        elif kind == "tool_result":
            yield _frame(type="tool-output-available", toolCallId=id, output=event["output"])
        else:
            yield _frame(type=kind.replace("message_", "text-"), id=id)
    yield _frame(type="finish")
    yield "data: [DONE]\n\n"


def _frame(**part):
    return f"data: {json.dumps(part)}\n\n"
