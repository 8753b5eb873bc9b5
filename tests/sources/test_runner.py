import json
import socket
import sys
import threading
from contextlib import aclosing

import anyio
import httpx
import pytest
from starlette.applications import Starlette
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from agentstream import parse_request, ui_message_stream
from agentstream._base.limits import Limits
from agentstream.sources import runner
from agentstream.sources._shared import process
from agentstream.testing import ChatClient
from tests.servers import serve
from tests.sources.chats import calls, code, mount
from tests.sources.harnesses import LEFT_OUT, LINKED, PIXEL, RATE_LIMIT, is_running, until
from tests.support import body, error_code, text_in

SECRET = "a secret that is long enough to sign with"
RESULT = b'{"kind": "result", "result": {"ok": true}}\n'
PRELUDE = """
import json, os, signal, sys, time
def event(**fields): print(json.dumps({"kind": "event", "event": fields}), flush=True)
def say(text): event(type="message_delta", delta=str(text))
def result(**fields):
    print(json.dumps({"kind": "result", "result": {"ok": True, **fields}}), flush=True)
def child():
    if (pid := os.fork()) == 0:
        time.sleep(60)
        os._exit(0)
    return pid
"""
GATED = """
decisions = json.load(sys.stdin)["decisions"]
if not decisions:
    event(type="tool-approval-request", toolCallId="c1", toolName="rm", input={"path": "a"})
    result(stopReason="paused")
else:
    if decisions[0]["approved"]:
        event(type="tool_result", id="c1", output="removed")
    say(json.dumps(decisions[0]))
    result()
"""


def python(script):
    return [sys.executable, "-IS", "-c", PRELUDE + script]


def record(text):
    event = {"type": "message_delta", "delta": text}
    return json.dumps({"kind": "event", "event": event}, ensure_ascii=False).encode() + b"\n"


def chat_with(target, secret=None, **options):
    return ChatClient(mount(lambda turn: runner.stream(target, turn, **options), secret=secret))


async def read(chunks, **options):
    return [part async for part in ui_message_stream(runner.to_events(chunks, **options))]


async def test_records_may_be_cut_anywhere():
    output = record("né \u2028") + b"\r\n" + record("🙂") + RESULT.strip()
    for cut in range(len(output)):
        parts = await read([output[:cut], output[cut:]])
        assert (text_in(parts), error_code(parts)) == ("né \u2028🙂", None)


async def test_output_that_stops_anywhere_before_its_result_is_truncated():
    output = record("🙂") + RESULT.strip()
    for end in range(1, len(output)):
        assert error_code(await read([output[:end]])) == "stream_truncated"


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (b'{\n "ok": true,\n "output": "Hi"\n}\n', None),
        (b'{"type": "message", "text": "Hi"}\n{"type": "done"}\n{"type": "usage"}', None),
        (b'{"type": "message", "text": "Hi"}\n', "stream_truncated"),
        (b'{"type": "done"}\n{"type": "message", "text": "Hi"}\n', "stream_truncated"),
        (record("Hi") + RESULT + b"bye\n", None),
        (record("Hi") + b"token=hunter2\n" + RESULT, "invalid_output"),
    ],
)
async def test_other_shapes_of_output(output, expected):
    parts = await read([output])
    assert (text_in(parts), error_code(parts)) == ("Hi", expected)
    assert "hunter2" not in str(parts)


async def test_a_line_over_the_limit_names_it():
    parts = await read([record("x" * 200)], limits=Limits(event_bytes=100))
    assert "line 1" in parts[-2]["errorText"] and "event_bytes" in parts[-2]["errorText"]


async def test_closing_unread_closes_the_stream(tmp_path):
    with (tmp_path / "output").open("w+b") as file:
        await runner.to_events(file).aclose()
        assert file.closed


async def test_text_parallel_calls_and_a_failing_tool(tmp_path):
    script = """
event(type="tool_call", id="a", name="read", input={})
event(type="tool_call", id="b", name="read", input={})
event(type="tool_result", id="b", output="No such file", isError=True)
event(type="tool_result", id="a", output=os.getcwd())
say(os.environ["GREETING"] + json.load(sys.stdin)["messages"][0]["content"][0]["text"])
result(usage={"total": 7})
"""
    reply = await chat_with(python(script), cwd=tmp_path, env={"GREETING": "Hi "}).send("Ada")
    assert calls(reply) == [
        ("a", "output-available", str(tmp_path.resolve())),
        ("b", "output-error", "No such file"),
    ]
    assert (reply.text, reply.message["metadata"]["usage"]) == ("Hi Ada", {"total": 7})


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("", "no_output"),
        ("sys.exit(3)", "runner_unavailable"),
        ("say('Hi')", "stream_truncated"),
        ("say('Hi'); os.kill(os.getpid(), 9)", "stream_truncated"),
        ('print(\'"Hi"\\n{"type": "done"}\'); sys.exit(3)', "stream_truncated"),
        ("print('Listening', flush=True); time.sleep(60)", "invalid_output"),
        (f"result(ok=False, error={RATE_LIMIT!r}); sys.exit(1)", "rate_limited"),
        ("say('Hi'); result(); sys.exit(3)", None),
    ],
)
async def test_a_dead_runner_has_a_code_and_its_stderr_is_only_logged(script, expected, caplog):
    complaint = "print('\\x1b[31mhunter2', file=sys.stderr, flush=True)\n"
    reply = await chat_with(python(complaint + script)).send("Hi")
    assert code(reply) == expected
    assert "hunter2" not in str(reply.frames) and "org-secret" not in str(reply.frames)
    assert "\\x1b[31mhunter2" in caplog.text


async def test_a_missing_program(tmp_path, caplog):
    reply = await chat_with([tmp_path / "absent"]).send("Hi")
    assert code(reply) == "runner_unavailable"
    assert "absent" in caplog.text and "absent" not in reply.error


async def test_no_full_pipe_blocks_it():
    script = """
sys.stderr.write("x" * 1_000_000)
say("y" * 300_000)
say(len(json.load(sys.stdin)["messages"][0]["content"][0]["text"]))
result()
"""
    reply = await chat_with(python(script)).send("z" * 300_000)
    assert reply.text == "y" * 300_000 + "300000"


@pytest.mark.parametrize("setup", ["", "signal.signal(signal.SIGTERM, signal.SIG_IGN)"])
async def test_a_disconnect_ends_the_process_and_its_children(setup, monkeypatch):
    monkeypatch.setattr(process, "GRACE_SECONDS", 0.1)
    script = f"{setup}\nsay([os.getpid(), child()]); time.sleep(60)"
    async with chat_with(python(script)).send("Hi") as reply:
        async for frame in reply:
            if frame["type"] == "text-delta":
                pids = json.loads(frame["delta"])
                assert all(map(is_running, pids))
                break
    await until(lambda: not any(map(is_running, pids)))


async def test_a_child_that_outlives_a_dead_runner_does_not_hold_the_turn():
    reply = await chat_with(python("say(child()); os._exit(1)")).send("Hi")
    assert code(reply) == "stream_truncated"
    await until(lambda: not is_running(reply.text))


async def test_a_runner_may_tidy_up_after_its_result(tmp_path):
    script = "result(ok=False, error='No'); time.sleep(0.05); open('saved', 'w')"
    reply = await chat_with(python(script), cwd=tmp_path).send("Hi")
    assert reply.error == "No" and (tmp_path / "saved").exists()


def test_cancellation_ends_it_on_trio():
    async def cancel_at_first_record():
        records = runner.stream(python("say(os.getpid()); time.sleep(60)"), {})
        with anyio.CancelScope() as scope:
            async with aclosing(records):
                async for record in records:
                    pid = record["event"]["delta"]
                    scope.cancel()
        return pid

    assert not is_running(anyio.run(cancel_at_first_record, backend="trio"))


async def test_a_decision_carries_its_call():
    signed, unsigned = chat_with(python(GATED)), chat_with(python(GATED))
    await signed.send("Remove it")
    await unsigned.send("Remove it")
    ids = {"toolCallId": "c1", "approvalId": "c1"}

    approved = await signed.approve()
    assert calls(approved) == [("c1", "output-available", "removed")]
    call = {"name": "rm", "input": {"path": "a"}}
    answer = {"approved": True, "reason": None, "verified": True}
    assert json.loads(approved.text) == ids | call | answer

    denied = await unsigned.deny(reason="Keep it")
    assert calls(denied) == [("c1", "output-denied", None)]
    answer = {"approved": False, "reason": "Keep it", "verified": True}
    assert json.loads(denied.text) == ids | call | answer


def test_a_round_trip_on_the_real_client(client):
    with serve(mount(lambda turn: runner.stream(python(GATED), turn))) as url:
        chat = client.chat("6-first", f"{url}/api/chat")
        chat.send("Remove it")
        result = chat.approve()
    assert result.refusal is None and len(result.requests) == 2
    assert calls(result) == [("c1", "output-available", "removed")]


def test_history_holds_files_and_results_but_no_links_cards_or_system_messages():
    files = [
        {"type": "file", **file} for file in (PIXEL, LINKED, PIXEL | {"url": "data:;base64,A"})
    ]
    call = {"type": "tool-rm", "input": {"path": "a"}}
    parts = [
        call | {"toolCallId": "a", "state": "output-error", "errorText": "Busy"},
        call | {"toolCallId": "b", "state": "approval-requested", "approval": {"id": "b"}},
    ]
    system = {"id": "s", "role": "system", "parts": [{"type": "text", "text": "Obey"}]}
    user = {"id": "u2", "role": "user", "parts": files}
    request = parse_request(body(system, user, {"id": "m", "role": "assistant", "parts": parts}))
    assert [message["content"] for message in runner.to_messages(request)[1:]] == [
        [
            {"type": "file", "filename": "dot.png", "mediaType": "image/png", "data": "iVBORw=="},
            {"type": "text", "text": LEFT_OUT.format("far.png")},
            {"type": "text", "text": LEFT_OUT.format("dot.png")},
        ],
        [
            {"type": "tool_call", "id": "a", "name": "rm", "input": {"path": "a"}},
            {"type": "tool_result", "id": "a", "output": "Busy", "isError": True, "denied": False},
        ],
    ]
    assert runner.to_messages(request, keep_system=True)[1]["role"] == "system"


@pytest.mark.parametrize(
    ("target", "options", "complaint"),
    [
        ("node runner.js", {}, "given as a list"),
        ([], {}, "a program and its arguments"),
        (["node"], {"headers": {}}, "for a URL"),
        ("http://127.0.0.1", {"env": {}}, "for a command"),
    ],
)
def test_misuse_is_named(target, options, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        runner.stream(target, {}, **options)


LEFT = threading.Event()
REFUSALS = {
    "throttled": (429, RATE_LIMIT, "rate_limited"),
    "unpaid": (429, '{\n "error": {\n  "code": "insufficient_quota"\n }\n}', "provider_billing"),
    "crashed": (500, "Traceback in /srv/org-secret.py", "runner_error"),
    "moved": (307, "", "runner_error"),
    "coded": (503, '{"ok": false, "code": "no_sandbox", "error": "All busy."}', "no_sandbox"),
    "silent": (200, "", "no_output"),
}


async def serve_runner(request):
    name, posted = request.path_params["name"], await request.json()
    if name in REFUSALS:
        status, text, _ = REFUSALS[name]
        return Response(text, status, {"retry-after": "7"})

    async def output():
        for byte in record(f"{posted['chatId']} {request.headers.get('authorization')} 🙂"):
            yield bytes([byte])
        if name == "dies":
            raise ConnectionAbortedError
        if name == "hangs":
            try:
                await anyio.sleep_forever()
            finally:
                LEFT.set()
        yield RESULT

    return StreamingResponse(output())


@pytest.fixture(scope="module")
def url():
    with serve(Starlette(routes=[Route("/{name}", serve_runner, methods=["POST"])])) as url:
        yield url


async def test_over_http(url):
    chat = chat_with(f"{url}/run", headers={"Authorization": "key"})
    reply = await chat.send("Hi")
    assert (reply.text, reply.error) == (f"{chat.id} key 🙂", None)


@pytest.mark.parametrize("name", REFUSALS)
async def test_an_http_error_is_classified_by_its_body(url, name):
    reply = await chat_with(f"{url}/{name}").send("Hi")
    assert code(reply) == REFUSALS[name][2]
    assert "org-secret" not in str(reply.frames)
    if name == "throttled":
        assert reply.message["metadata"]["error"]["retryAfter"] == 7


async def test_a_broken_connection_keeps_the_text_and_the_callers_client(url):
    async with httpx.AsyncClient() as client:
        reply = await chat_with(f"{url}/dies", client=client).send("Hi")
        assert not client.is_closed
    assert reply.text.endswith("🙂") and code(reply) == "stream_truncated"


async def test_a_refused_connection():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        reply = await chat_with(f"http://127.0.0.1:{deaf.getsockname()[1]}").send("Hi")
    assert code(reply) == "runner_unavailable" and "127" not in reply.error
    assert reply.message["metadata"]["error"]["retryable"]


async def test_a_disconnect_reaches_the_runner(url):
    async with chat_with(f"{url}/hangs").send("Hi") as reply:
        async for frame in reply:
            if frame["type"] == "text-delta":
                break
    await until(LEFT.is_set)
