"""Small helpers that many tests share."""

import inspect
import json

import anyio
import pytest

from agentstream import parse_request, reduce_parts, sse_stream, ui_message_stream
from agentstream._translator import Translator
from agentstream._wire.messages import set_answer, shown_calls
from tests.client import frames

JSON = {"content-type": "application/json"}
RAW_JSON = [(b"content-type", b"application/json")]
USER = {"id": "u1", "role": "user", "parts": [{"type": "text", "text": "Hi"}]}


def body(*messages, **fields):
    """A request as `useChat` posts it, with these messages after the user's."""
    request = {"id": "chat", "messages": [USER, *messages], "trigger": "submit-message"}
    return json.dumps(request | fields).encode()


async def shown(log, *messages, sdk_version=6, **options):
    """The message that a page holds after these events. Its cards are in this process's record."""
    request = parse_request(body(*messages), **options)
    stream = ui_message_stream(log, request=request, sdk_version=sdk_version)
    return reduce_parts([part async for part in stream], request.continued, sdk_version=sdk_version)


def with_approvals(message):
    for call in list(shown_calls(message)):
        if call.status == "asking":
            set_answer(call, True)
    return message


async def answered(log, **fields):
    """The body with which a page approves each card of these events."""
    return body(with_approvals(await shown(log)), **fields)


def translate(events, **options):
    translator = Translator(**options)
    parts = translator.start()
    for event in events:
        parts += translator.feed(event)
    return parts + translator.finish()


def of_type(parts, type):
    return [part for part in parts if part["type"] == type]


def text_in(parts, kind="text"):
    return "".join(part["delta"] for part in of_type(parts, f"{kind}-delta"))


def error_code(parts):
    return next((part["data"]["code"] for part in of_type(parts, "data-agent-error")), None)


class Script:
    """A server for the real client that answers each request with the next list of events."""

    def __init__(self, sdk_version, *turns):
        self.sdk_version = sdk_version
        self.turns = list(turns)
        self.requests = []

    def __call__(self, body):
        assert self.turns, "the client sent a request of its own"
        request = parse_request(body)
        self.requests.append(request)
        events = self.turns.pop(0)
        return sse_stream(ui_message_stream(events, request=request, sdk_version=self.sdk_version))


def on_each_backend(test):
    """Run an async test on asyncio and on trio, and fail it if it hangs."""

    async def within_time(arguments):
        with anyio.fail_after(20):
            await test(**arguments)

    def run(backend, **arguments):
        anyio.run(within_time, arguments, backend=backend)

    parameters = inspect.signature(test).parameters.values()
    backend = inspect.Parameter("backend", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    run.__signature__ = inspect.Signature([backend, *parameters])
    return pytest.mark.parametrize("backend", ["asyncio", "trio"])(run)


class Browser:
    """The far end of one ASGI call. It leaves, or stops reading, once it has seen a marker."""

    def __init__(self, *, leave_at=None, stall_at=None, spec_version="2.3"):
        self.scope = {"type": "http", "asgi": {"spec_version": spec_version}}
        self.leave_at, self.stall_at = leave_at, stall_at
        self.left = anyio.Event()
        self.start = None
        self.chunks = []
        self.complete = False

    @property
    def parts(self):
        return frames(b"".join(self.chunks))

    async def get(self, app):
        await app(self.scope, self.receive, self.send)
        return self

    async def receive(self):
        await self.left.wait()
        return {"type": "http.disconnect"}

    async def send(self, message):
        if self.left.is_set() and self.scope["asgi"]["spec_version"] == "2.4":
            raise OSError("the reader has left")
        if message["type"] == "http.response.start":
            self.start = message
            return
        self.chunks.append(message["body"])
        self.complete = not message["more_body"]
        if self.leave_at and self.leave_at in message["body"]:
            self.left.set()
        if self.stall_at and self.stall_at in message["body"]:
            await anyio.sleep_forever()
