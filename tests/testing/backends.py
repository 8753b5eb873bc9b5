"""Backends that owe nothing to the library, and frames for them to send."""

import json

from starlette.requests import Request

HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-vercel-ai-ui-message-stream", b"v1"),
    (b"x-accel-buffering", b"no"),
]
START = {"type": "start"}
STEP = {"type": "start-step"}
FINISH = {"type": "finish"}


def start(id):
    return {"type": "start", "messageId": id}


def text(words, id="t"):
    return [
        {"type": "text-start", "id": id},
        {"type": "text-delta", "id": id, "delta": words},
        {"type": "text-end", "id": id},
    ]


def call(id, name="clock", input=None, **keys):
    frame = {"type": "tool-input-available", "toolCallId": id, "toolName": name}
    return {**frame, "input": input or {}, **keys}


def output(id, value="noon", **keys):
    return {"type": "tool-output-available", "toolCallId": id, "output": value, **keys}


def ask(id, sdk_version=6):
    data = {"approvalId": f"a-{id}", "toolCallId": id}
    if sdk_version == 5:
        return {"type": "data-approval-request", "id": id, "data": data}
    return {"type": "tool-approval-request", **data}


def sse(*frames):
    return "".join(f"data: {json.dumps(frame)}\n\n" for frame in frames).encode()


def says(words):
    return sse(START, STEP, *text(words), FINISH)


async def write(send, body, *, more=False):
    await send({"type": "http.response.body", "body": body, "more_body": more})


async def begin(send, status=200, headers=HEADERS):
    await send({"type": "http.response.start", "status": status, "headers": headers})


class Canned:
    """An ASGI app that answers each request with the next body, and then repeats the last."""

    def __init__(self, *bodies):
        self.bodies = bodies
        self.requests = []

    async def __call__(self, scope, receive, send):
        if scope["type"] == "http":
            request = Request(scope, receive)
            await request.body()
            self.requests.append(request)
            await begin(send)
            await write(send, self.bodies[min(len(self.requests), len(self.bodies)) - 1])
