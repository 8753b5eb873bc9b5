"""ACP agents that bend the protocol, as those in use do."""

import json
import sys

import pytest

from agentstream._wire.messages import UNKNOWN_OUTCOME_TEXT
from agentstream.sources import acp
from agentstream.sources._shared import live_run
from agentstream.testing import ChatClient
from tests.sources.chats import calls, code, mount

# Plays the steps that it is given for each method. It needs no package, so it starts quickly.
PLAYER = """
import json, sys, time
steps = {
    "initialize": [{"result": {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}}}],
    "session/new": [{"result": {"sessionId": "s"}}],
    **json.loads(sys.argv[1]),
}
for request in map(json.loads, sys.stdin):
    if request.get("method") == "session/load":
        steps["session/prompt"] = steps.get("resumed") or steps["session/prompt"]
    for step in steps.get(request.get("method"), []):
        if step == "lag":
            time.sleep(0.02)
        elif step == "read":
            sys.stdin.readline()
        else:
            id = {} if "method" in step else {"id": request["id"]}
            print(json.dumps({"jsonrpc": "2.0", **id, **step}), flush=True)
"""
ENDS = {"result": {"stopReason": "end_turn"}}
ECHO = {"command": "echo"}


def update(kind, /, **fields):
    params = {"sessionId": "s", "update": {"sessionUpdate": kind, **fields}}
    return {"method": "session/update", "params": params}


def say(text):
    return update("agent_message_chunk", content={"type": "text", "text": text})


def start(**fields):
    return update("tool_call", toolCallId="a", kind="execute", **fields)


def progress(**fields):
    return update("tool_call_update", toolCallId="a", **fields)


def ask(id=0, **call):
    options = [{"optionId": kind, "kind": kind} for kind in ("allow_once", "reject_once")]
    params = {"sessionId": "s", "toolCall": {"toolCallId": "a", **call}, "options": options}
    return {"id": id, "method": "session/request_permission", "params": params}


def chat_with(*prompt, load=(), **more):
    steps = json.dumps({"session/prompt": prompt, "session/load": load, **more})
    command, sessions = [sys.executable, "-IS", "-c", PLAYER, steps], acp.Sessions()
    return ChatClient(mount(lambda turn: acp.stream(command, turn, sessions=sessions)))


@pytest.fixture
def patient(monkeypatch):
    """On a busy machine, an agent's lag could pass for its silence."""
    monkeypatch.setattr(live_run, "QUIET_SECONDS", 0.3)


async def test_text_that_comes_after_the_response(patient):
    assert (await chat_with(say("The "), ENDS, "lag", say("end.")).send("Hi")).text == "The end."


async def test_a_replay_that_comes_after_the_session_has_loaded(patient):
    chat = chat_with(say("New."), ENDS, load=[{"result": {}}, "lag", say("Old.")])
    await chat.send("One")
    assert (await chat.send("Two")).text == "New."


async def test_a_replay_that_comes_after_the_session_was_resumed(patient):
    offers = {"protocolVersion": 1, "agentCapabilities": {"sessionCapabilities": {"resume": {}}}}
    steps = {"initialize": [{"result": offers}]}
    steps["session/resume"] = [{"result": {}}, "lag", say("Old.")]
    chat = chat_with(say("New."), ENDS, **steps)
    await chat.send("One")
    assert (await chat.send("Two")).text == "New."


async def test_a_load_that_fails_with_an_internal_error():
    chat = chat_with(say("New."), ENDS, load=[{"error": {"code": -32603, "message": "None found"}}])
    await chat.send("One")
    assert (await chat.send("Two")).text == "New."


@pytest.mark.parametrize(
    "asking",
    [
        [ask(rawInput=ECHO)],
        [ask(rawInput=ECHO), start(rawInput=ECHO, _meta={"claudeCode": {"parentToolUseId": "t"}})],
        [start(rawInput={}), progress(rawInput=ECHO), ask(rawInput={})],
        [start(rawInput=ECHO), ask(title="Outside"), progress(status="in_progress", title="Run")],
    ],
    ids=["never announced", "announced later", "input emptied", "said to run already"],
)
async def test_a_card_shows_the_input_however_the_call_is_announced(asking):
    chat = chat_with(*asking, "read", progress(status="completed", rawOutput="Ran"), ENDS)
    assert [card.input for card in (await chat.send("Hi")).approvals] == [ECHO]
    assert calls(await chat.approve()) == [("a", "output-available", "Ran")]


async def test_a_denied_call_that_the_agent_never_settles():
    chat = chat_with(start(rawInput=ECHO), ask(), "read", say("Very well."), ENDS)
    await chat.send("Hi")
    assert calls(await chat.deny()) == [("a", "output-denied", None)]


async def test_an_approved_call_that_the_agent_never_settles():
    chat = chat_with(start(rawInput=ECHO), ask(), "read", say("Done."), ENDS)
    await chat.send("Hi")
    assert calls(await chat.approve()) == [("a", "output-error", UNKNOWN_OUTCOME_TEXT)]


async def test_two_requests_under_one_id_each_show_their_own_input(patient):
    other = {"command": "rm"}
    chat = chat_with(ask(0, rawInput=ECHO), ask(1, rawInput=other), "read", "read", say("Ok"), ENDS)
    cards = (await chat.send("Hi")).approvals
    assert [card.input for card in cards] == [ECHO, other]
    await chat.approve(cards[0].call_id)
    reply = await chat.deny(cards[1].call_id)
    assert (code(reply), reply.text) == (None, "Ok")


async def test_input_that_follows_its_permission_request(patient):
    asking = [start(rawInput={}), ask(rawInput={}), progress(status="in_progress", rawInput=ECHO)]
    chat = chat_with(*asking, "read", say("Ok"), ENDS)
    assert [card.input for card in (await chat.send("Hi")).approvals] == [ECHO]
    assert (await chat.approve()).text == "Ok"


async def test_a_card_without_input_keeps_the_content_that_held_the_command():
    whole, cut = (
        {"type": "content", "content": {"type": "text", "text": words}}
        for words in ("echo hello && rm -r logs", "Run: echo hello…")
    )
    chat = chat_with(start(content=[whole]), ask(content=[cut]), "read", say("Ok"), ENDS)
    [card] = (await chat.send("Hi")).approvals
    assert card.manifest == {"content": [whole, cut]}
    assert (await chat.approve()).text == "Ok"


@pytest.mark.parametrize("loaded", [None, {"configOptions": []}])
async def test_a_load_that_replays_nothing_and_names_no_session(loaded):
    chat = chat_with(say("New."), ENDS, load=[{"result": loaded}], resumed=[say("Resumed."), ENDS])
    await chat.send("One")
    assert (await chat.send("Two")).text == "Resumed."


@pytest.mark.parametrize(
    "ending",
    [ENDS, {"result": {"stopReason": "refusal"}}, {"error": {"code": -32603, "message": "No"}}],
    ids=["silent", "refused", "failed"],
)
async def test_a_session_that_loads_and_cannot_answer_is_left_behind(ending):
    chat = chat_with(say("New."), ENDS, load=[{"result": {}}], resumed=[ending])
    await chat.send("One")
    assert code(await chat.send("Two"))
    assert (await chat.send("Three")).text == "New."


async def test_a_response_without_a_stop_reason_is_not_finished():
    reply = await chat_with(say("So"), {"result": {}}).send("Hi")
    assert reply.frames[-1]["finishReason"] == "other"
