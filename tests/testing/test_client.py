"""`ChatClient` as a test's author meets it: its actions, its failures, and its two transports."""

import asyncio
import json
import socket
import subprocess
import sys
import threading
from contextlib import asynccontextmanager

import anyio
import pytest
from fastapi import FastAPI, Request
from starlette.applications import Starlette
from starlette.responses import JSONResponse, RedirectResponse
from starlette.routing import Mount

from agentstream import ChatApp, ToolCall, UIMessageStreamResponse, parse_request
from agentstream.testing import Approval, ChatClient, HTTPError
from tests.servers import serve
from tests.testing.backends import (
    FINISH,
    START,
    STEP,
    Canned,
    ask,
    begin,
    call,
    output,
    says,
    sse,
    start,
    text,
    write,
)

GATE = {"type": "tool-approval-request", "approvalId": "a1", "toolCallId": "c1", "toolName": "rm"}


class Stalling:
    """Sends half an answer, and the rest only if told to."""

    def __init__(self, *, responds=True, keepalive=False):
        self.responds, self.keepalive = responds, keepalive
        self.called, self.go_on, self.disconnected = (threading.Event() for _ in range(3))

    async def __call__(self, scope, receive, send):
        await Request(scope, receive).body()
        self.called.set()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._answer, send)
            await receive()
            self.disconnected.set()
            tasks.cancel_scope.cancel()

    async def _answer(self, send):
        if self.responds:
            await begin(send)
            await write(send, sse(START, *text("Half")[:2]), more=True)
            while not self.go_on.is_set():
                await write(send, b": ping\n\n" if self.keepalive else b"", more=True)
                await anyio.sleep(0.005)
            await write(send, sse(text("")[2], FINISH))


async def happens(event):
    return await anyio.to_thread.run_sync(event.wait, 10)


@pytest.fixture(scope="module")
def server():
    """One uvicorn, which serves whichever app was given last."""
    apps = []

    async def latest(scope, receive, send):
        await apps[-1](scope, receive, send)

    with serve(latest, lifespan="off") as url:
        yield lambda app: apps.append(app) or url


@pytest.fixture(params=["in process", "by URL"])
def reach(request, server):
    return server if request.param == "by URL" else lambda app: app


@pytest.mark.parametrize("sdk_version", [5, 6, 7])
async def test_a_signed_approval_through_fastapi(reach, sdk_version):
    app, decisions = FastAPI(), []

    @app.post("/api/chat")
    async def route(request: Request):
        turn = parse_request(await request.body())
        decisions.extend(turn.decisions)
        asking = [{**GATE, "input": {"size": 2.0}, "manifest": {"files": 3}}]
        events = ["Kept."] if turn.decisions else asking
        return UIMessageStreamResponse(events, request=turn, sdk_version=sdk_version)

    chat = ChatClient(reach(app), sdk_version=sdk_version)
    paused = await chat.send("Delete it")
    reply = await chat.deny("rm", reason="Not today")

    assert paused.approvals == [Approval("c1", "rm", {"size": 2}, {"files": 3})]
    assert (paused.browser_calls, reply.approvals, reply.violations) == ([], [], [])
    assert (reply.text, reply.status, len(chat.messages)) == ("Kept.", 200, 2)
    assert [(d.approved, d.reason, d.verified) for d in decisions] == [(False, "Not today", True)]


async def test_frames_arrive_before_the_app_has_finished(reach):
    app = Stalling()
    async with ChatClient(reach(app)).send("Hi") as reply:
        async for frame in reply:
            if frame["type"] == "text-delta":
                assert reply.parts == [{"type": "text", "text": "Half", "state": "streaming"}]
                app.go_on.set()
    assert reply.parts[0]["state"] == "done"


@pytest.mark.parametrize("how", ["stop", "leave the block", "fail in the block"])
async def test_the_app_sees_a_disconnect(reach, how):
    app = Stalling()
    chat = ChatClient(reach(app))
    try:
        async with chat.send("Hi") as reply:
            while not reply.text:
                await anext(reply)
            if how == "stop":
                await chat.stop()
                assert [frame async for frame in reply] == []
            elif how == "fail in the block":
                raise LookupError
    except LookupError:
        assert how == "fail in the block"
    assert await happens(app.disconnected)
    assert chat.messages[-1]["parts"] == [{"type": "text", "text": "Half", "state": "streaming"}]


@pytest.mark.parametrize("responds", [True, False])
async def test_stop_from_another_task(reach, responds):
    app = Stalling(responds=responds)
    chat = ChatClient(reach(app))
    sending = asyncio.create_task(chat.send("Hi"))
    assert await happens(app.called)
    await chat.stop()
    assert (await sending).error is None
    assert await happens(app.disconnected)


@pytest.mark.parametrize("responds", [True, False])
async def test_a_silent_backend_times_out_despite_keepalives(reach, responds):
    app = Stalling(responds=responds, keepalive=True)
    with pytest.raises(TimeoutError, match=r"POST /api/chat sent no (response|frame) for 0\.1 s"):
        await ChatClient(reach(app), timeout=0.1).send("Hi")


async def test_a_body_that_is_cut_short(reach):
    async def app(scope, receive, send):
        await begin(send)
        await write(send, sse(START, *text("Half")), more=True)

    chat = ChatClient(reach(app))
    with pytest.raises(ConnectionError, match="POST /api/chat"):
        await chat.send("Hi")
    assert chat.messages[-1]["parts"][0]["text"] == "Half"


async def test_what_a_request_carries(reach):
    app = Canned(says("Hello"))
    chat = ChatClient(reach(app), "/é chat?key=1", id="a/b", headers={"X-User": "1", "X-Plan": "a"})
    await chat.send("Hi", headers={"x-plan": "b"}, metadata={"at": 1.0})
    await chat.resume()
    post, get = app.requests
    assert [post.headers[name] for name in ("x-user", "x-plan")] == ["1", "b"]
    assert (post.scope["path"], post.headers["content-type"]) == ("/é chat", "application/json")
    assert b'"metadata":{"at":1}' in await post.body()
    assert (get.method, get.scope["raw_path"]) == ("GET", b"/%C3%A9%20chat/a%2Fb/stream")
    assert (get.scope["query_string"], get.headers["x-user"]) == (b"key=1", "1")


async def test_a_status_error_shows_the_body_but_not_the_query(reach):
    app = JSONResponse({"detail": "Sign in"}, 401)
    with pytest.raises(HTTPError, match=r"^POST /chat answered 401: .*Sign in") as raised:
        await ChatClient(reach(app), "/chat?token=secret").send("Hi")
    assert (raised.value.status, json.loads(raised.value.body)) == (401, {"detail": "Sign in"})


async def test_the_redirect_of_a_mount_is_followed(reach):
    app = Starlette(routes=[Mount("/api/chat", Canned(says("Hello")))])
    assert (await ChatClient(reach(app)).send("Hi")).text == "Hello"


@pytest.mark.parametrize(
    ("location", "status"), [("/login", 302), ("/api/chat", 307), ("https://testserver/x", 307)]
)
async def test_other_redirects_are_errors(location, status):
    with pytest.raises(HTTPError, match=f"{status}: a redirect to '{location}'"):
        await ChatClient(RedirectResponse(location, status)).send("Hi")


async def test_a_port_that_nothing_listens_on():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionError, match="POST /chat failed: ConnectError"):
            await ChatClient(f"http://127.0.0.1:{held.getsockname()[1]}/chat").send("Hi")


@pytest.mark.parametrize("when", ["before the response", "in the body", "after the body"])
async def test_the_apps_own_exception_is_raised(when):
    async def broken(scope, receive, send):
        if when != "before the response":
            await begin(send)
            await write(send, says("Hello"), more=when == "in the body")
        raise LookupError("no such row")

    with pytest.raises(LookupError, match="no such row"):
        await ChatClient(Starlette(routes=[Mount("/", broken)])).send("Hi")


async def test_the_lifespan_runs_and_a_request_may_outlive_its_reader():
    log, release = [], anyio.Event()

    @asynccontextmanager
    async def lifespan(app):
        yield {"pool": "ready"}
        log.append("shut down")

    async def stubborn(scope, receive, send):
        await begin(send)
        await release.wait()
        log.append(scope["state"].get("pool"))

    app = Starlette(routes=[Mount("/", stubborn)], lifespan=lifespan)
    with pytest.raises(TimeoutError, match=r"still running .* `async with ChatClient\(app\)`"):
        async with ChatClient(app, timeout=0.1).send("Hi"):
            pass
    async with ChatClient(app) as chat:
        async with chat.send("Hi"):
            pass
        release.set()
    assert log == ["ready", "shut down"]


async def test_a_reload_resumes_a_run_and_the_stop_route_ends_it(reach):
    async def agent(run):
        yield "Half"
        await anyio.sleep_forever()

    app = FastAPI()
    ChatApp(agent, authorize=lambda request, id: request.headers["x-user"] == "1").add_to(app)
    async with ChatClient(reach(app), headers={"x-user": "1"}) as chat:
        async with chat.send("Hi") as reply:
            while not reply.text:
                await anext(reply)
        chat.messages = chat.messages[:1]
        async with chat.resume() as resumed:
            while not resumed.text:
                await anext(resumed)
            await chat.stop(on_server=True)
        assert resumed.message == reply.message
        assert (await chat.resume()).status == 204


async def test_stop_reaches_an_app_that_is_served_at_the_root():
    async def agent(run):
        yield "Half"
        await anyio.sleep_forever()

    async with ChatClient(ChatApp(agent, authorize=lambda *_: True), "/") as chat:
        async with chat.send("Hi") as reply:
            await anext(reply)
            await chat.stop(on_server=True)
        assert (await chat.resume()).status == 204


async def test_a_failed_startup():
    @asynccontextmanager
    async def lifespan(app):
        yield 1 / 0

    with pytest.raises(RuntimeError, match=r"(?s)startup failed.*ZeroDivisionError"):
        async with ChatClient(Starlette(lifespan=lifespan)):
            pass


def test_on_trio(reach):
    async def main():
        app = Stalling()
        async with ChatClient(reach(Canned(says("Hello")))) as chat:
            assert (await chat.send("Hi")).text == "Hello"
        async with ChatClient(reach(app)).send("Hi") as reply:
            assert await anext(reply) == START
        assert await happens(app.disconnected)

    anyio.run(main, backend="trio")


async def test_every_violation_is_reported():
    app = Canned(sse(START, text("Hi")[1], {**STEP, "colour": "red"}, FINISH))
    with pytest.raises(AssertionError, match=r"(?s)SDK 6: 2 errors.*block-not-open.*unknown-key"):
        await ChatClient(app).send("Hi")

    reply = await ChatClient(app, check=False).send("Hi")
    assert [violation.frame for violation in reply.violations] == [2, 3]
    assert reply.frames == [START]
    assert "no open text block" in reply.error


async def test_the_version_decides_what_conforms():
    app = Canned(sse(START, call("c1"), ask("c1"), FINISH))
    assert (await ChatClient(app).send("Hi")).approvals
    with pytest.raises(AssertionError, match="unknown-type"):
        await ChatClient(app, sdk_version=5).send("Hi")


async def test_a_response_is_checked_against_the_chat():
    chat = ChatClient(Canned(sse(start("same"), *text("Hello"), FINISH)))
    await chat.send("Hi")
    await chat.resume()
    with pytest.raises(AssertionError, match="message-id-reused"):
        await chat.send("Again")


async def test_a_stopped_response_fails_only_for_a_refusal():
    app = Canned(sse(START, {**STEP, "colour": "red"}, *text("Hi")[:2]))
    with pytest.raises(AssertionError, match="1 error, 0 warnings"):
        async with ChatClient(app).send("Hi") as reply:
            await anext(reply)


@pytest.mark.parametrize(
    ("body", "rule"),
    [
        (b"", "not-sse"),
        (b"<html>\x1b[2J</html>", "not-sse"),
        (b'0:"Hello"\n', "old-protocol"),
        (b"data: {'type': 'start'}\n\n", "not-json"),
        (b"data: 7\n\n", "bad-value"),
        (sse({"type": "text-delta"}), "missing-key"),
        (sse({"type": "data-x", "data": {"__proto__": 1}}), "forbidden-key"),
    ],
)
async def test_a_body_that_is_no_message_stream(body, rule):
    with pytest.raises(AssertionError, match=rule) as raised:
        await ChatClient(Canned(body)).send("Hi")
    assert "\x1b" not in str(raised.value)


async def test_an_error_part_is_a_reply():
    reply = await ChatClient(Canned(sse(START, {"type": "error", "errorText": "Broke"}))).send("Hi")
    assert (reply.error, reply.message) == ("Broke", None)


async def test_a_request_loop():
    app = Canned(sse(START, call("c1"), output("c1"), FINISH))
    with pytest.raises(AssertionError, match=r"Request loop: after 3 requests.*'c1'.*auto_send"):
        await ChatClient(app, max_requests=3).send("Hi")
    assert len(app.requests) == 3

    reply = await ChatClient(app, auto_send=False).send("Hi")
    assert [violation.rule for violation in reply.violations] == ["resend-finished-calls"]


async def test_browser_tools_answer_at_once_or_by_hand():
    async def double(input):
        return input["n"] * 2

    calls = call("c1", "double", {"n": 4}), call("c2", "pick")
    chat = ChatClient(Canned(sse(START, *calls, FINISH), says("Done")), tools={"double": double})
    assert (await chat.send("Hi")).browser_calls == [ToolCall("c2", "pick", {})]
    [request] = (await chat.answer(output="blue")).requests
    assert [part["output"] for part in request["messages"][-1]["parts"]] == [8, "blue"]


async def test_an_answer_given_mid_stream_is_sent_at_its_end():
    chat = ChatClient(Canned(sse(START, call("c1"), ask("c1"), FINISH), says("Done")))
    async with chat.send("Hi") as reply:
        async for frame in reply:
            if frame["type"] == "tool-approval-request":
                assert (await chat.approve()).status is None
                with pytest.raises(RuntimeError, match="still open"):
                    await chat.send("Too soon")
    assert reply.requests[1]["messages"][-1]["parts"][0]["state"] == "approval-responded"
    assert reply.text == "Done"


async def test_editing_and_forging_leave_earlier_replies_alone():
    chat = ChatClient(Canned(says("One"), says("Two"), says("Three")))
    first = await chat.send("Hi")
    chat.messages[-1]["parts"][-1]["text"] = "Forged"
    assert "Forged" in str((await chat.send("And?")).requests)
    id = chat.messages[0]["id"]
    [request] = (await chat.send("Hello", message_id=id)).requests
    assert (request["messageId"], [m["id"] for m in request["messages"]]) == (id, [id])
    assert (first.text, len(chat.messages)) == ("One", 2)


@pytest.mark.parametrize(
    ("act", "error", "message"),
    [
        (lambda chat: chat.approve(), AssertionError, r"Waiting: 'rm' \('c1'\), 'rm' \('c2'\)"),
        (lambda chat: chat.deny("c9"), AssertionError, "with the id or name 'c9'"),
        (lambda chat: chat.answer("c1", 1), AssertionError, "for an output. Waiting: none"),
        (lambda chat: chat.answer("c1", 1, error="x"), TypeError, "not both"),
        (lambda chat: chat.regenerate("m9"), ValueError, "no message with the id 'm9'"),
        (lambda chat: chat.send("Hi", message_id="m1"), ValueError, "Only a user's message"),
        (lambda chat: chat.send("Hi", metadata={1, 2}), TypeError, "JSON data, not a set"),
        (lambda chat: chat.send("Hi", body={"a": b""}), TypeError, "JSON data, not a bytes"),
        (lambda chat: chat.send({"text": "Hi"}), TypeError, "text must be a string"),
    ],
)
async def test_a_wrong_action_says_why_and_changes_nothing(act, error, message):
    pause = call("c1", "rm"), ask("c1"), call("c2", "rm"), ask("c2")
    chat = ChatClient(Canned(sse(start("m1"), *pause, FINISH)))
    await chat.send("Hi")
    before = json.dumps(chat.messages)
    with pytest.raises(error, match=message):
        await act(chat)
    assert json.dumps(chat.messages) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "localhost:8000"}, "must start with http"),
        ({"backend": "http://me:secret@127.0.0.1"}, "^A browser refuses a URL with credentials"),
        ({"backend": None}, "an ASGI app or a URL"),
        ({"path": "chat"}, "must start with a slash"),
        ({"sdk_version": 4}, "5, 6 or 7"),
        ({"tools": {"clock": "noon"}}, "must be a function"),
        ({"messages": [{"role": "user", "content": "Hi"}]}, r"messages\[0\] must have"),
        ({"timeout": 0}, "timeout must be"),
        ({"max_requests": 0}, "max_requests must be"),
    ],
)
def test_a_wrong_option_says_why(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ChatClient(**{"backend": Canned(), **options})


def test_a_url_needs_only_the_core_dependencies(server):
    script = """
import asyncio, sys
sys.modules.update(dict.fromkeys(["httpx2", "fastapi", "pytest", "uvicorn"]))
from agentstream.testing import ChatClient
print(asyncio.run(ChatClient(sys.argv[1]).send("Hi")).text)
"""
    command = [sys.executable, "-W", "error", "-c", script, server(Canned(says("Hello")))]
    run = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (run.stdout, run.stderr) == ("Hello\n", "")
