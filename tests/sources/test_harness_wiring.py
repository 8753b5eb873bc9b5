"""What `ChatApp` and a request offer every source, on the sources whose agent is a program."""

import json
import sys

import pytest

from agentstream.sources import acp, ag_ui
from agentstream.testing import ChatClient
from tests.sources.agenta_runner import say as says
from tests.sources.chats import calls, code
from tests.sources.harnesses import MOUNTS, http, is_running, mounted
from tests.sources.test_acp_cases import ECHO, ENDS, PLAYER, ask, progress, say
from tests.sources.test_ag_ui import ASKS, DELETES, HELLO, LOCATE, Agent, call
from tests.sources.test_ag_ui_cases import FINISHED, on_interrupt
from tests.sources.test_claude_agent import A, gated, short_silence  # noqa: F401
from tests.sources.test_harness_sessions import Claude, Threads
from tests.sources.test_runner_approvals import OK, PAUSE, USED, call as runners_call, ran
from tests.sources.test_runner_cases import BUILD, Runner

# Notes its process's id, and what it is sent, in the file that `LOG` names.
NOTING = """
import os, sys
def noted(lines, log=open(os.environ["LOG"], "a", buffering=1)):
    print(os.getpid(), file=log)
    for line in lines:
        log.write(line)
        yield line
sys.stdin = noted(sys.stdin)
""" + PLAYER.replace("sys.stdin.readline()", "next(sys.stdin)")


def acp_agent(directory, *prompt):
    steps = json.dumps({"session/prompt": prompt, "session/load": [{"result": {}}]})
    command, sessions = [sys.executable, "-IS", "-c", NOTING, steps], acp.Sessions()
    env = {"LOG": str(directory / "log")}
    return lambda turn: acp.stream(command, turn, env=env, sessions=sessions)


def asking_agent(source, directory):
    """Its `stream`, and the input of the card that it shows."""
    if source == "claude":
        return Claude(gated).stream, A["input"]
    if source == "acp":
        steps = [ask(rawInput=ECHO), "read", progress(status="completed"), say("Ok"), ENDS]
        return acp_agent(directory, *steps), ECHO
    if source == "runner":
        return Runner(PAUSE, [runners_call("c2"), USED, ran("c2"), says("Ok"), OK]).stream, BUILD
    agent = Agent(
        ASKS if source == "ag_ui" else [ASKS[0], on_interrupt("Sure?"), FINISHED], DELETES
    )
    return lambda turn: ag_ui.stream(agent, turn), {"path": "a"}


SOURCES = ("claude", "acp", "runner", "ag_ui", "on_interrupt")


@pytest.mark.parametrize("source", SOURCES)
async def test_a_card_is_decided_from_python(source, tmp_path):
    stream, input = asking_agent(source, tmp_path)
    async with mounted("history", stream, tmp_path) as app:
        chat = ChatClient(app)
        await chat.send("Hi")
        [card] = (await app.pending())["approvals"]
        assert (card["chatId"], card["input"]) == (chat.id, input)
        result = await app.decide(chat.id, card["approvalId"], approved=True, by="bob")
        assert (await app.pending())["approvals"] == []
        answer = (await app.chats.load(chat.id))["messages"][-1]
    [part] = [part for part in answer["parts"] if "toolCallId" in part]
    assert (result.outcome, part["state"]) == ("success", "output-available")
    assert answer["metadata"]["approvals"][part["toolCallId"]]["by"] == "bob"


@pytest.mark.parametrize("source", SOURCES)
async def test_a_card_is_answered_with_a_trimmed_history(source, tmp_path):
    stream, _ = asking_agent(source, tmp_path)

    def trimmed(turn):
        return stream(turn.with_messages(turn.messages[-1:]))

    async with mounted("history", trimmed, tmp_path) as app:
        chat = ChatClient(app)
        await chat.send("Hi")
        reply = await chat.approve()
    assert (code(reply), [state for _, state, _ in calls(reply)]) == (None, ["output-available"])


async def test_deleting_a_chat_ends_an_acp_agent_and_its_id_starts_afresh(tmp_path):
    stream, _ = asking_agent("acp", tmp_path)
    log = tmp_path / "log"
    async with mounted("history", stream, tmp_path) as app, http(app) as server:
        for answers in (True, False):
            log.write_text("")
            chat = ChatClient(app, id="used")
            await chat.send("Hi")
            if answers:
                await chat.approve()
            pid = log.read_text().split()[0]
            assert (await server.delete("/used")).status_code == 204
            assert not is_running(pid) and "session/load" not in log.read_text()


def shortened(turn):
    """The answers keep their ids, so only their words show that the history is another."""
    if not turn.extra.get("shorten"):
        return turn
    short = {"parts": [{"type": "text", "text": "In short"}]}
    earlier = [each | short if each["role"] == "assistant" else each for each in turn.history]
    return turn.with_messages([*earlier, *turn.messages[len(earlier) :]])


@pytest.mark.parametrize("kind", MOUNTS)
async def test_a_changed_history_gets_a_session_of_its_own(kind, tmp_path):
    claude = Claude()
    async with mounted(kind, lambda turn: claude.stream(shortened(turn)), tmp_path) as app:
        chat = ChatClient(app)
        await chat.send("One")
        await chat.send("Two", body={"shorten": True})
        assert not claude.resumed and "In short" in claude.told and "Done." not in claude.told
        await chat.send("Three")
        assert not claude.resumed and "Done." in claude.told


async def test_a_history_that_needed_no_trimming_keeps_its_session_and_its_thread(tmp_path):
    claude, threads = Claude(), Threads()
    for stream in (claude.stream, threads.stream):

        def trimmed(turn, stream=stream):
            return stream(turn.with_messages(turn.messages[-9:]))

        async with mounted("history", trimmed, tmp_path) as app:
            chat = ChatClient(app)
            await chat.send("One")
            await chat.send("Two")
    assert claude.resumed and len(threads.by_id) == 1


@pytest.mark.parametrize("kind", MOUNTS)
async def test_a_trimmed_history_gets_a_thread_of_its_own(kind, tmp_path):
    threads = Threads()

    def stream(turn):
        return threads.stream(turn.with_messages(turn.messages[-turn.extra.get("keep", 9) :]))

    async with mounted(kind, stream, tmp_path) as app:
        chat = ChatClient(app)
        await chat.send("One")
        await chat.send("Two")
        await chat.send("Three", body={"keep": 3})
        assert threads.known == ["Two", "Three"]
        await chat.send("Four", body={"keep": 1})
        assert threads.known == ["Four"]
        await chat.send("Five")
        assert threads.known == ["One", "Two", "Three", "Four", "Five"]


@pytest.mark.parametrize("kind", MOUNTS)
async def test_a_browser_tools_output_reaches_the_thread_of_a_changed_history(kind, tmp_path):
    agent = Agent(HELLO, [call("c1", LOCATE["name"], {}), FINISHED], HELLO)

    def stream(turn):
        return ag_ui.stream(agent, shortened(turn), tools=[LOCATE])

    async with mounted(kind, stream, tmp_path) as app:
        chat = ChatClient(app, body={"shorten": True}, tools={LOCATE["name"]: lambda _: "Oslo"})
        await chat.send("One")
        await chat.send("Two")
    first, second, third = (input["threadId"] for input in agent.inputs)
    assert first != second == third


async def test_a_runner_and_an_acp_agent_are_given_the_changed_history(tmp_path):
    runner = Runner([says("At length"), OK], [says("Ok"), OK])
    for stream in (runner.stream, acp_agent(tmp_path, say("At length"), ENDS)):
        async with mounted("store", lambda t, s=stream: s(shortened(t)), tmp_path) as app:
            chat = ChatClient(app, body={"shorten": True})
            await chat.send("One")
            await chat.send("Two")
    for sent in (str(runner.requests[1]), (tmp_path / "log").read_text()):
        assert "In short" in sent and "At length" not in sent
