"""The harness must be able to fail: it is shown streams that the client is known to mishandle."""

import asyncio
import json
import threading

import pytest
from starlette.applications import Starlette
from starlette.responses import StreamingResponse
from starlette.routing import Route

from tests.client import RELEASES, ClientError
from tests.servers import serve, serve_process

START = {"type": "start", "messageId": "m1"}
TEXT = [
    {"type": "text-start", "id": "t"},
    {"type": "text-delta", "id": "t", "delta": "Hel"},
    {"type": "text-delta", "id": "t", "delta": "lo"},
    {"type": "text-end", "id": "t"},
]
CALL = {"type": "tool-input-available", "toolCallId": "c1", "toolName": "clock", "input": {}}
OUTPUT = {"type": "tool-output-available", "toolCallId": "c1", "output": "noon"}

each_release = pytest.mark.parametrize("release", RELEASES)


def sse(*parts):
    return "".join(f"data: {json.dumps(part)}\n\n" for part in parts).encode()


def replies(*bodies):
    remaining = iter(bodies)
    return lambda _: next(remaining)


async def echo(request):
    said = {"who": request.headers["x-who"], "plan": (await request.json())["plan"]}
    return StreamingResponse([sse(START, {"type": "data-echo", "data": said})])


app = Starlette(routes=[Route("/", echo, methods=["POST"])])


@each_release
def test_a_refusal_is_told_from_an_error_part(client, release):
    fine, failed, unknown, unordered = client.read(
        release,
        [
            sse(START, *TEXT),
            sse(START, {"type": "error", "errorText": "Broke"}),
            sse(START, {"type": "nonsense"}),
            sse(START, TEXT[1]),
        ],
    )
    assert (fine.text, fine.error, fine.refusal) == ("Hello", None, None)
    assert (failed.error, failed.refusal) == ("Broke", None)
    assert "nonsense" in unknown.refusal
    assert unordered.refusal


@each_release
def test_read_continues_a_message(client, release):
    [paused] = client.read(release, [sse(START, CALL)])
    [result] = client.read(release, [(sse(START, OUTPUT), paused.messages)])
    assert [part["output"] for part in result.tool_parts] == ["noon"]
    assert (paused.wants_to_send, result.wants_to_send) == (False, True)


@each_release
def test_a_loop_is_cut_off(client, release):
    def server(_):
        return sse(START, CALL, OUTPUT)

    assert client.chat(release, server).send("Hi").looped
    assert len(client.chat(release, server, auto_send=False).send("Hi").requests) == 1


@each_release
def test_a_tool_can_answer_from_on_tool_call(client, release):
    server = replies(sse(START, CALL), sse(START, {"type": "start-step"}, *TEXT))
    result = client.chat(release, server, tools={"clock": "noon"}).send("Hi")
    assert (result.tool_parts[0]["output"], result.text) == ("noon", "Hello")


@each_release
def test_cut_then_resume_then_regenerate(client, release):
    chat = client.chat(release, replies(sse(START, *TEXT), None, sse(START, *TEXT)), id="chat")
    cut = chat.cut(frames=3).send("Hi")
    assert (cut.text, cut.status, cut.refusal) == ("Hel", "error", None)
    assert chat.resume().requests[-1].url == "/api/chat/chat/stream"
    result = chat.regenerate()
    assert (result.text, result.requests[-1].body["trigger"]) == ("Hello", "regenerate-message")


def test_cut_inside_a_frame(client):
    body = sse(START, *TEXT)
    result = client.chat("6-last", replies(body)).cut(bytes=50).send("Hi")
    assert result.requests[0].response == body[:50]
    assert result.requests[0].frames == [START]


@each_release
def test_hold_then_wait(client, release):
    chat = client.chat(release, replies(sse(START, *TEXT)))
    held = chat.hold(frames=3).send("Hi")
    assert (held.text, held.status) == ("Hel", "streaming")
    assert chat.wait().text == "Hello"


def test_stop_closes_the_connection(client):
    closed = threading.Event()

    async def endless():
        try:
            yield sse(START, *TEXT[:2])
            await asyncio.Event().wait()
        finally:
            closed.set()

    route = Route("/", lambda _: StreamingResponse(endless()), methods=["POST"])
    with serve(Starlette(routes=[route])) as url:
        for release in RELEASES:
            closed.clear()
            chat = client.chat(release, url)
            chat.hold(frames=3).send("Hi")
            result = chat.stop()
            assert (result.text, result.status, result.error) == ("Hel", "ready", None)
            assert closed.wait(10)


def test_headers_and_body_reach_a_server_process(client):
    with serve_process("tests.client.test_harness:app") as server:
        chat = client.chat("7-last", server.url, headers={"x-who": "me"}, body={"plan": "free"})
        assert chat.send("Hi").data[0]["data"] == {"who": "me", "plan": "free"}
        missing = client.chat("7-last", f"{server.url}/missing").send("Hi")
        assert (missing.requests[0].status, missing.status, missing.refusal) == (404, "error", None)


async def test_mistakes_in_a_test_are_raised(client):
    async def server(_):
        raise KeyError("oops")

    chat = client.chat("6-last", server)
    with pytest.raises(KeyError, match="oops"):
        chat.send("Hi")
    with pytest.raises(ClientError, match="found 0"):
        chat.approve()
