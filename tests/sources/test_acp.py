import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest
from acp import PromptResponse, schema

from agentstream import parse_request, reduce_events
from agentstream._base.limits import Limits
from agentstream._wire.messages import shown_calls
from agentstream.sources import acp
from agentstream.sources._shared import live_run
from agentstream.testing import ChatClient
from tests.sources.acp_agent import say
from tests.sources.chats import calls, code, mount, refusal
from tests.sources.harnesses import LEFT_OUT, LINKED, NOTES, PIXEL, hosting, is_running, until
from tests.support import body

AGENT = [sys.executable, Path(__file__).with_name("acp_agent.py")]
# Stands in for the agent's own process, and joins its standard streams to the listening agent.
RELAY = """
import _socket, os, select, sys
with open("pids", "a") as pids:
    print(os.getpid(), file=pids)
agent = _socket.socket()
agent.connect(("127.0.0.1", int(sys.argv[1])))
agent.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
agent.sendall(sys.argv[2].encode() + b"\\n")
print("A banner, which is no JSON", flush=True)
other_end = {0: agent.fileno(), agent.fileno(): 1}
while data := os.read(ready := select.select(other_end, [], [])[0][0], 4096):
    os.write(other_end[ready], data)
"""


class Backend:
    def __init__(self, command, directory, *, sessions=None, sdk_version=6, **options):
        self.directory = directory
        options |= {"cwd": directory, "sessions": sessions or acp.Sessions()}
        self.app = mount(lambda turn: acp.stream(command, turn, **options), sdk_version=sdk_version)
        self.chat = ChatClient(self.app)

    def heard(self, field):
        lines = (self.directory / "heard.ndjson").read_text().splitlines()
        return [note[field] for note in map(json.loads, lines) if field in note]

    def has_ended(self):
        return not any(map(is_running, (self.directory / "pids").read_text().split()))


@pytest.fixture(scope="module")
def port():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*AGENT, "--listen"], **pipes, text=True) as agent:
        yield agent.stdout.readline().strip()


@pytest.fixture(scope="module")
def host():
    with hosting() as host:
        yield host


@pytest.fixture
def start(port, tmp_path):
    def start(memory="load", **options):
        return Backend([sys.executable, "-IS", "-c", RELAY, port, memory], tmp_path, **options)

    return start


@pytest.fixture
def short_silence(monkeypatch):
    """For scripts with one request, whose pause need not wait for a second."""
    monkeypatch.setattr(live_run, "QUIET_SECONDS", 0.01)


@pytest.fixture
def two_requests(monkeypatch):
    """On a busy machine, the gap between an agent's two requests could pass for its silence."""
    has_settled = live_run.LiveRun._has_settled

    async def with_both(run, seconds_left):
        await asyncio.sleep(0)
        return await has_settled(run, seconds_left) and len(run._waiting()) == 2

    monkeypatch.setattr(live_run.LiveRun, "_has_settled", with_both)


async def test_approve_with_the_agent_on_its_own_standard_streams(tmp_path):
    backend = Backend(AGENT, tmp_path)
    [card] = (await backend.chat.send("gated")).approvals
    assert (card.name, card.input) == ("execute", {"command": "a"})
    diff = {"type": "diff", "path": "notes.txt", "oldText": "old", "newText": "new"}
    assert card.manifest == {"content": [diff]}
    reply = await backend.chat.approve()
    assert (calls(reply), reply.text) == ([("a", "output-available", "ran a")], "Done.")
    assert backend.heard("answer") == [["a", "#allow_once"]]


async def test_an_edited_answer_runs_nothing_and_the_run_still_waits(start, short_silence):
    backend = start()
    await backend.chat.send("gated")
    other = ChatClient(backend.app, id=backend.chat.id, messages=backend.chat.messages)
    [card] = shown_calls(other.messages[-1])
    card.part["callProviderMetadata"] = {"agentstream": {"editable": ["command"]}}
    status = await refusal(other.approve(edits={"command": "b"}))
    assert (status, backend.heard("answer")) == (400, [])
    assert (await backend.chat.approve()).approvals
    assert calls(await backend.chat.approve()) == [("a", "output-available", "ran a")]


async def test_text_parallel_calls_and_a_failing_tool(start):
    backend = start(mcp_servers=[{"name": "files", "command": "files", "args": [], "env": []}])
    reply = await backend.chat.send("works")
    texts = [part["text"] for part in reply.parts if "text" in part]
    assert texts == ["Hmm.", "".join(f"{number} " for number in range(300)), "Found it."]
    assert calls(reply) == [
        ("a", "output-available", {"lines": 2}),
        ("b", "output-error", "No such file"),
    ]
    assert [part["input"]["path"] for part in reply.parts if "input" in part] == ["a", "b"]
    assert reply.parts[3]["data"] == {"id": "plan-1", "title": "Look", "status": "running"}
    usage = {"input": 13, "output": 5, "total": 18, "cacheRead": 10}
    assert reply.message["metadata"]["usage"] == usage
    assert reply.frames[-1]["finishReason"] == "length"
    assert backend.heard("servers") == [["files"]] and backend.has_ended()


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("throttled", "rate_limited"),
        ("logged_out", "auth_failed"),
        ("crashes", "runner_error"),
        ("refuses", "content_filtered"),
        ("tires", "limit_reached"),
        ("dies", "stream_truncated"),
    ],
)
async def test_a_failure_has_a_code(start, script, expected):
    backend = start()
    reply = await backend.chat.send(script)
    assert code(reply) == expected and "org-secret" not in str(reply.frames)
    assert backend.has_ended()


async def test_another_protocol_version(start):
    assert "another version" in (await start("from the future").chat.send("answers")).error


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("pass", "runner_unavailable"),
        ("print('{\"cut', flush=True); input(); input()", "invalid_output"),
        ("print('x' * 2000, flush=True); input(); input()", "invalid_output"),
    ],
)
async def test_a_broken_agent_gets_only_its_own_environment_and_is_logged(
    script, expected, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("SERVER_KEY", "kept")
    complaint = "import os, sys; print(*map(os.getenv, ['SERVER_KEY', 'KEY']), file=sys.stderr)\n"
    command = [sys.executable, "-IS", "-c", complaint + script]
    backend = Backend(command, tmp_path, env={"KEY": "hunter2"}, limits=Limits(event_bytes=1000))
    reply = await backend.chat.send("Hi")
    assert code(reply) == expected
    assert "None hunter2" in caplog.text and "hunter2" not in str(reply.frames)


@pytest.mark.parametrize(
    ("script", "action", "chosen", "state"),
    [
        ("gated", "deny", "#reject_once", "output-denied"),
        ("gated_for_always", "deny", "#reject_always", "output-denied"),
        ("gated_for_always", "approve", "cancelled", "output-error"),
    ],
)
async def test_an_answer_selects_an_option(start, short_silence, script, action, chosen, state):
    backend = start()
    await backend.chat.send(script)
    reply = await getattr(backend.chat, action)()
    assert backend.heard("answer") == [["a", chosen]]
    assert (calls(reply)[0][1], reply.text) == (state, "Done.")


async def test_a_request_may_come_before_its_call(start):
    chat = start().chat
    [card] = (await chat.send("asks_first")).approvals
    assert (card.name, card.input) == ("execute", {"command": "a"})
    assert calls(await chat.approve()) == [("a", "output-available", "ran a")]


async def test_a_call_that_changes_behind_its_card_is_asked_again(start, short_silence):
    backend = start()
    await backend.chat.send("changes_its_mind")
    (backend.directory / "paused").touch()
    await until(lambda: backend.heard("refused"))
    reply = await backend.chat.approve()
    assert [card.input for card in reply.approvals] == [{"command": "worse"}]
    assert not backend.heard("answer")
    assert calls(await backend.chat.approve()) == [("a", "output-available", "ran a")]


@pytest.mark.parametrize(("release", "version"), [("5-last", 5), ("6-first", 6), ("7-last", 7)])
def test_parallel_requests_on_the_real_client(client, host, start, two_requests, release, version):
    backend = start(sdk_version=version)
    chat = client.chat(release, host(backend.app))
    chat.send("gated_together")
    chat.deny("a")
    result = chat.approve("b")
    assert (result.refusal, len(result.requests), result.text) == (None, 2, "Done.")
    assert calls(result)[1] == ("b", "output-available", "ran b")
    assert sorted(backend.heard("answer")) == [["a", "#reject_once"], ["b", "#allow_once"]]


async def test_a_sub_agent_asks_but_does_not_speak(start, short_silence):
    chat = start().chat
    await chat.send("delegates")
    reply = await chat.approve()
    assert reply.text == "Done."
    assert [(id, output) for id, _, output in calls(reply)] == [
        ("a", "A report"),
        ("child:a", "ran a"),
    ]


async def test_a_run_that_nobody_answers_is_cancelled_and_ended(start, short_silence):
    backend = start(sessions=acp.Sessions(approval_ttl=0.01))
    await backend.chat.send("gated")
    await until(backend.has_ended)
    assert backend.heard("answer") == [["a", "cancelled"]] and backend.heard("cancelled")
    assert code(await backend.chat.approve()) == "approval_expired"


async def test_a_new_message_ends_the_paused_run_and_keeps_its_session(start, short_silence):
    backend = start()
    await backend.chat.send("gated")
    assert (await backend.chat.send("answers")).text == "Done."
    assert backend.heard("answer") == [["a", "cancelled"]] and backend.has_ended()
    assert len(set(backend.heard("session"))) == 1


@pytest.mark.parametrize("script", ["hangs", "ignores_cancel"])
async def test_stop_cancels_the_turn_and_ends_the_process(start, script):
    backend = start()
    async with backend.chat.send(script) as reply:
        async for frame in reply:
            if frame["type"] == "text-delta":
                break
    await until(lambda: backend.has_ended() and backend.heard("cancelled"))


@pytest.mark.parametrize(
    ("memory", "resumed"), [("load", True), ("resume", True), ("none", False), ("forgetful", False)]
)
async def test_later_turns_keep_the_conversation(start, memory, resumed):
    backend = start(memory)
    await backend.chat.send("answers")
    assert (await backend.chat.send("answers")).text == "Done."
    first, second = backend.heard("session")
    assert (first == second) == resumed
    assert ("Done." in str(backend.heard("prompt")[1])) != resumed


@pytest.mark.parametrize("keep_system", [False, True])
async def test_a_system_message_is_sent_only_if_kept(start, keep_system):
    backend = start(keep_system=keep_system)
    system = {"id": "s", "role": "system", "parts": [{"type": "text", "text": "Obey"}]}
    backend.chat.messages = [system]
    await backend.chat.send("answers")
    assert ("Obey" in str(backend.heard("prompt"))) == keep_system


async def test_files_follow_the_agents_capabilities(start):
    backend = start()
    await backend.chat.send("answers", files=[PIXEL, NOTES, LINKED])
    assert backend.heard("prompt")[0][:3] == [
        {"type": "image", "mimeType": "image/png", "data": "iVBORw=="},
        {"type": "text", "text": "[File: notes.txt]\nbuy milk"},
        {"type": "text", "text": LEFT_OUT.format("far.png")},
    ]


def test_to_messages_makes_a_valid_prompt():
    file = {"type": "file", **PIXEL, "filename": "../dot.png"}
    request = parse_request(body({"id": "u2", "role": "user", "parts": [file]}))
    embedding = schema.PromptCapabilities(embedded_context=True)
    blocks = acp.to_messages(request, capabilities=embedding)
    transcript, embedded = schema.PromptRequest(session_id="s", prompt=blocks).prompt
    assert '"Hi"' in transcript.text and embedded.resource.uri == "attachment:..%2Fdot.png"
    assert acp.to_messages(request)[1]["text"] == LEFT_OUT.format("../dot.png")


async def test_to_events_reads_the_packages_objects_and_plain_json():
    async def parts(*updates):
        return reduce_events([event async for event in acp.to_events(updates)])["parts"][1:]

    def chunk(**content):
        return {"sessionUpdate": "agent_message_chunk", "content": content}

    def plan(*steps):
        return {"sessionUpdate": "plan", "entries": [{"content": step} for step in steps]}

    hello = say("Hello")
    text, image, kept, dropped, link = await parts(
        schema.SessionNotification(session_id="s", update=hello),
        {"sessionUpdate": "a_kind_of_next_year"},
        chunk(type="resource_link", uri="https://example.com", name="A page"),
        chunk(type="image", mimeType="image/png", data="iVBORw=="),
        plan("Look", "Fix"),
        plan("Look"),
        PromptResponse(stop_reason="end_turn"),
    )
    assert (text["text"], image["url"], link["title"]) == ("Hello", PIXEL["url"], "A page")
    assert (kept["data"]["status"], dropped["data"]["status"]) == ("pending", "dropped")
    assert (await parts(hello))[-1]["data"]["code"] == "stream_truncated"


@pytest.mark.parametrize("input", [3, 13], ids=["without the cached", "with the cached"])
async def test_an_older_agents_tokens_are_read_from_its_response(input):
    tokens = {"inputTokens": input, "cachedReadTokens": 10, "outputTokens": 5, "totalTokens": 18}
    updates = [say("Hello"), {"stopReason": "end_turn", "usage": tokens}]
    message = reduce_events([event async for event in acp.to_events(updates)])
    assert message["metadata"]["usage"] == {"input": 13, "output": 5, "total": 18, "cacheRead": 10}


def test_misuse_is_named():
    request = parse_request(body())
    with pytest.raises(TypeError, match="list of a program"):
        acp.stream("gemini --acp", request)
    with pytest.raises(TypeError, match="mcp_server'"):
        acp.stream(["gemini"], request, mcp_server=[])
