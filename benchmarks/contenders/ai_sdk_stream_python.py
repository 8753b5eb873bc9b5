"""`ai-sdk-stream-python`, whose agent writes to a `StreamContext`.

It has no setting for speed. Its fastest use is to skip its helpers and queue its event models.
"""

from ai_sdk_stream_python import StreamContext, events as models
from starlette.responses import StreamingResponse


def at_defaults(events):
    async def write(context):
        async for event in events:
            kind, id = event["type"], event["id"]
            if kind == "message_delta":
                await context.write_text(event["delta"])
            elif kind == "tool_call":
                await context.begin_tool_call(event["name"], event["input"], tool_call_id=id)
            elif kind == "tool_result":
                await context.complete_tool_call(id, event["output"])

    return _app(write)


def at_its_fastest(events):
    async def write(context):
        put = context.write_event_to_stream
        async for event in events:
            kind, id = event["type"], event["id"]
            if kind == "message_delta":
                put(models.TextDeltaEvent(id=id, delta=event["delta"]))
            elif kind == "tool_call":
                name, input = event["name"], event["input"]
                put(models.ToolInputAvailableEvent(toolCallId=id, toolName=name, input=input))
            elif kind == "tool_result":
                put(models.ToolOutputAvailableEvent(toolCallId=id, output=event["output"]))
            elif kind == "message_start":
                await context.write(models.TextStartEvent(id=id))
            else:
                put(models.TextEndEvent(id=id))

    return _app(write)


def _app(write):
    async def app(scope, receive, send):
        context = StreamContext()
        await context.run(write)
        response = StreamingResponse(
            context.stream(), media_type="text/event-stream", headers=context.response_headers
        )
        await response(scope, receive, send)

    return app
