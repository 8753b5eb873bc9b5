"""Whose a session, a waiting process or a thread is, and what it may still hold."""

import json
import sys
from functools import partial

import httpx
import pytest
from claude_agent_sdk import ClaudeAgentOptions
from starlette.routing import Mount, Router

from agentstream import ChatApp, allow_all
from agentstream._chat.homes import ChatHome
from agentstream._wire.request import context_of, server_request
from agentstream.sources import acp, ag_ui, claude_agent
from agentstream.sources.paused import InMemory
from agentstream.testing import ChatClient
from tests.sources.chats import code, mount, refusal
from tests.sources.claude_code import ClaudeCode
from tests.sources.harnesses import MOUNTS, http, mounted
from tests.sources.test_acp_cases import ECHO, ENDS, PLAYER, ask, say
from tests.sources.test_ag_ui import ASKS, DELETES, HELLO, Agent, sse
from tests.sources.test_claude_agent import answers, gated, short_silence  # noqa: F401


class Claude:
    """Agents that share one `Sessions`, as they do by default."""

    def __init__(self, script=answers):
        self.script, self.started, self.sessions = script, [], claude_agent.Sessions()

    def transport(self, options):
        self.started.append(ClaudeCode(options, self.script))
        return self.started[-1]

    def stream(self, turn, prompt=None, **options):
        chosen = ClaudeAgentOptions(system_prompt=prompt or turn.extra.get("prompt"))
        options |= {"sessions": self.sessions, "transport": self.transport}
        return claude_agent.stream(chosen, turn, **options)

    @property
    def resumed(self):
        return self.started[-1].options.resume

    @property
    def told(self):
        return str(self.started[-1].texts)


class Threads:
    """An AG-UI agent that keeps each thread's questions, and believes only those."""

    def __init__(self):
        self.by_id, self.known = {}, []

    def run(self, input):
        asked = [m["content"] for m in input["messages"] if m["role"] == "user"]
        self.known = self.by_id.setdefault(input["threadId"], asked[:-1])
        self.known.append(asked[-1])
        return HELLO

    def stream(self, turn):
        self.name = turn.extra.get("name", "")
        return ["Not by AG-UI"] if turn.text == "Other" else ag_ui.stream(self, turn)


@pytest.mark.parametrize("kind", MOUNTS)
async def test_another_agent_in_the_chat_gets_a_session_of_its_own(kind, tmp_path):
    claude = Claude()
    async with mounted(kind, claude.stream, tmp_path) as app:
        chat = ChatClient(app)
        await chat.send("One", body={"prompt": "Code"})
        await chat.send("Two", body={"prompt": "Code"})
        assert claude.resumed
        await chat.send("Three", body={"prompt": "Write"})
        assert not claude.resumed and "Two" in claude.told
        await chat.send("Four", body={"prompt": "Code"})
        assert not claude.resumed and "Three" in claude.told


async def test_a_named_agent_may_change_its_prompt():
    claude = Claude(gated)
    chat = ChatClient(mount(partial(claude.stream, name="coder")))
    await chat.send("One", body={"prompt": "It is noon."})
    assert (await chat.approve()).text == "Done."


@pytest.mark.parametrize("kind", ["plain", "store"])
async def test_two_chats_with_one_id_leave_each_other_alone(kind):
    claude = Claude(gated)

    def chat_with(name):
        if kind == "plain":
            app = Router([Mount(f"/{name}", mount(partial(claude.stream, prompt=name)))])
            return ChatClient(app, f"/{name}/api/chat", id="same")
        app = ChatApp(lambda run: claude.stream(run.request), authorize=allow_all, name=name)
        return ChatClient(app, id="same")

    chats = [chat_with("coder"), chat_with("writer")]
    for chat in chats:
        await chat.send("One")
    for chat in chats:
        assert (await chat.approve()).text == "Done."
    claude.script = answers
    for chat, first in zip(chats, claude.started[:], strict=True):
        await chat.send("Two")
        assert claude.resumed == first.session_id


@pytest.mark.parametrize("kind", MOUNTS)
async def test_a_new_message_to_another_agent_ends_the_run_that_it_passes_over(kind, tmp_path):
    claude = Claude(gated)
    async with mounted(kind, claude.stream, tmp_path) as app:
        chat = ChatClient(app)
        await chat.send("One", body={"prompt": "Code"})
        claude.script = answers
        await chat.send("Two", body={"prompt": "Write"})
        assert claude.started[0].closed


@pytest.mark.parametrize("kind", ["plain", "store"])
async def test_an_answer_to_another_agent_leaves_the_card_working(kind, tmp_path):
    claude = Claude(gated)
    async with mounted(kind, claude.stream, tmp_path) as app:
        chat = ChatClient(app, body={"prompt": "Code"})
        await chat.send("Hi")
        other = ChatClient(app, id=chat.id, messages=chat.messages, body={"prompt": "Write"})
        assert (await refusal(other.approve()), claude.started[0].answers) == (
            "approval_expired",
            {},
        )
        assert (await chat.approve()).text == "Done."


@pytest.mark.parametrize(
    ("change", "expected"),
    [({"AGENT_HOME": "b"}, "approval_expired"), ({"API_TOKEN": "renewed"}, None)],
)
async def test_an_acp_agent_is_known_by_its_settings_and_not_by_its_keys(change, expected):
    steps = json.dumps({"session/prompt": [ask(rawInput=ECHO), "read", say("Ok"), ENDS]})
    command, sessions = [sys.executable, "-IS", "-c", PLAYER, steps], acp.Sessions()
    env = {"AGENT_HOME": "a", "API_TOKEN": "first"}
    chat = ChatClient(mount(lambda turn: acp.stream(command, turn, env=env, sessions=sessions)))
    await chat.send("Hi")
    env |= change
    assert code(await chat.approve()) == expected
    await sessions.aclose()


async def test_deleting_a_chat_ends_its_process_and_forgets_its_session(tmp_path):
    claude = Claude(gated)
    async with mounted("history", claude.stream, tmp_path) as app, http(app) as server:
        deleted, kept = ChatClient(app, id="one"), ChatClient(app, id="two")
        await deleted.send("Hi")
        await kept.send("Hi")
        assert (await server.delete("/one")).status_code == 204
        assert [cli.closed for cli in claude.started] == [True, False]
        assert (await kept.approve()).text == "Done."
        assert (await server.delete("/two")).status_code == 204
        assert not claude.sessions._sessions._entries


@pytest.mark.parametrize("kind", MOUNTS)
@pytest.mark.parametrize("kept", [0, 2])
async def test_an_edit_under_a_new_id_leaves_the_session_and_the_thread(kind, kept, tmp_path):
    claude, threads = Claude(), Threads()
    for stream in (claude.stream, threads.stream):
        async with mounted(kind, stream, tmp_path) as app:
            chat = ChatClient(app)
            await chat.send("One")
            await chat.send("Wrong")
            chat.messages = chat.messages[:kept]
            await chat.send("Right", body={"after": chat.messages[-1]["id"] if kept else None})
    assert not claude.resumed and "Wrong" not in claude.told
    assert threads.known == (["One", "Right"] if kept else ["Right"])


async def test_a_page_that_posts_only_its_question_keeps_its_thread():
    threads = Threads()
    for question in ("One", "Two"):
        await ChatClient(mount(threads.stream), id="brief").send(question)
    assert threads.known == ["One", "Two"]


@pytest.mark.parametrize("move", ["regenerate", "edit"])
async def test_a_selected_version_is_what_the_agent_goes_on_from(move, tmp_path):
    claude, threads = Claude(), Threads()
    for stream in (claude.stream, threads.stream):
        async with mounted("history", stream, tmp_path) as app, http(app) as server:
            chat = ChatClient(app)
            await chat.send("One")
            changed = chat.messages[0 if move == "edit" else 1]["id"]
            version = (await server.get(f"/{chat.id}")).json()["details"][changed]["version"]
            await (chat.send("Uno", message_id=changed) if move == "edit" else chat.regenerate())
            assert (await server.patch(f"/{chat.id}", json={"version": version})).status_code == 204
            await chat.load()
            await chat.send("Two")
    assert not claude.resumed and "Uno" not in claude.told
    assert threads.known == ["One", "Two"]


@pytest.mark.parametrize("first", [[], ["Other"]])
async def test_a_deleted_chats_thread_reaches_no_new_chat(first, tmp_path):
    threads = Threads()
    threads.by_id["used"] = ["From an earlier release"]
    async with mounted("history", threads.stream, tmp_path) as app, http(app) as server:
        for question in ("Private", "Hi"):
            chat = ChatClient(app, id="used")
            for each in (*first, question, "More"):
                await chat.send(each)
            assert threads.known == [*first, question, "More"]
            await server.delete("/used")
    assert len(threads.by_id) == 3


@pytest.mark.parametrize("kind", ["store", "history"])
async def test_another_agent_in_the_chat_gets_a_thread_of_its_own(kind, tmp_path):
    threads = Threads()
    async with mounted(kind, threads.stream, tmp_path) as app:
        chat = ChatClient(app)
        for name in ("coder", "coder", "writer", "coder"):
            await chat.send(name, body={"name": name})
    assert [len(known) for known in threads.by_id.values()] == [2, 3, 4]


async def test_a_chat_that_is_posted_to_another_app_gets_another_thread():
    threads, messages = Threads(), []
    for name in ("one", "two"):
        app = ChatApp(lambda run: threads.stream(run.request), authorize=allow_all, name=name)
        chat = ChatClient(app, id="same", messages=messages)
        await chat.send("Hi")
        messages = chat.messages
    assert len(threads.by_id) == 2


RELEASED = [
    {"id": "u", "role": "user", "parts": [{"type": "text", "text": "One"}]},
    {"id": "a", "role": "assistant", "parts": [{"type": "text", "text": "Hello"}]},
]


async def test_a_released_chat_on_a_page_keeps_the_thread_that_has_its_id(tmp_path):
    threads = Threads()
    async with mounted("store", threads.stream, tmp_path) as app:
        chat = ChatClient(app, id="old", messages=RELEASED)
        await chat.send("Two")
        await chat.send("Three")
    assert threads.by_id == {"old": ["One", "Two", "Three"]}


async def test_a_released_chat_in_a_history_keeps_the_thread_that_has_its_id():
    threads = Threads()
    request = server_request("stored", [*RELEASED, RELEASED[0] | {"id": "u2"}])
    context_of(request).home = ChatHome("key", InMemory(), left=[("released", "stored")])
    async for _ in threads.stream(request):
        pass
    assert list(threads.by_id) == ["stored"]


@pytest.mark.parametrize("other", ["http://b.test/", "http://a.test:81/", "http://a.test/?agent=b"])
async def test_an_answer_goes_only_to_the_endpoint_that_asked(other):
    agent = Agent(ASKS, DELETES)
    server = httpx.MockTransport(lambda request: httpx.Response(200, content=sse(agent.run({}))))
    async with httpx.AsyncClient(transport=server) as client:
        app = mount(lambda turn: ag_ui.stream(turn.extra["url"], turn, client=client))
        chat = ChatClient(app, body={"url": "http://a.test/"})
        await chat.send("Hi")
        astray = ChatClient(app, id=chat.id, messages=chat.messages, body={"url": other})
        assert (code(await astray.approve()), len(agent.inputs)) == ("approval_expired", 1)
        assert (await chat.approve()).text == "Hello"


async def test_an_answer_goes_only_to_the_function_that_asked(tmp_path):
    def asker(input):
        return DELETES if "resume" in input else ASKS

    def other(input):
        return DELETES

    def stream(turn):
        return ag_ui.stream(other if turn.extra else asker, turn)

    async with mounted("store", stream, tmp_path) as app:
        chat = ChatClient(app)
        await chat.send("Hi")
        astray = ChatClient(app, id=chat.id, messages=chat.messages, body={"other": True})
        assert code(await astray.approve()) == "approval_expired"
        assert (await chat.approve()).text == "Hello"
