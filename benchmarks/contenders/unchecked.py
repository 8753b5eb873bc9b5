"""The floor: a dict and `orjson.dumps` an event, straight into `send`.

It checks nothing, sends no keepalive, and never hears of a disconnect.
"""

from orjson import dumps

_HEADERS = [(b"content-type", b"text/event-stream"), (b"x-vercel-ai-ui-message-stream", b"v1")]
_OPENING = b'data: {"type":"start"}\n\n'
_ENDING = b'data: {"type":"finish"}\n\ndata: [DONE]\n\n'


def respond(events):
    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
        await send({"type": "http.response.body", "body": _OPENING, "more_body": True})
        async for event in events:
            kind = event["type"]
            if kind == "message_delta":
                part = {"type": "text-delta", "id": event["id"], "delta": event["delta"]}
            elif kind == "tool_call":
                part = {
                    "type": "tool-input-available",
                    "toolCallId": event["id"],
                    "toolName": event["name"],
                    "input": event["input"],
                }
            elif kind == "tool_result":
                part = {
                    "type": "tool-output-available",
                    "toolCallId": event["id"],
                    "output": event["output"],
                }
            else:
                part = {"type": kind.replace("message_", "text-"), "id": event["id"]}
            frame = b"data: %b\n\n" % dumps(part)
            await send({"type": "http.response.body", "body": frame, "more_body": True})
        await send({"type": "http.response.body", "body": _ENDING})

    return app
