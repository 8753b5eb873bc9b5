"""Chats with ADK, Strands and Agent Framework, replayed from what each one sent.

`tests/compat/ag_ui` runs the `test_` functions of this file on the real packages, and records them.
"""

import json

import pytest

from tests.sources.ag_ui_agents import FRAMEWORKS, Replay, chat_with, outputs
from tests.sources.chats import calls, code, refusal


@pytest.fixture(params=FRAMEWORKS)
def agent(request):
    return Replay(request.param, request.node.originalname)


async def test_text_and_a_second_turn(agent):
    chat = chat_with(agent)
    for question in ("Hi", "And now?"):
        reply = await chat.send(question)
        shown = [(part["type"], part.get("text")) for part in reply.parts[1:]]
        assert shown == [("reasoning", "Easy."), ("text", "Hello there.")]
        assert "user-4711" not in json.dumps(reply.frames)
    assert agent.seen == [["user", "Hi"], ["assistant", "Hello there."], ["user", "And now?"]]


async def test_a_tool(agent):
    reply = await chat_with(agent).send("Weather?")
    assert (outputs(reply), reply.text) == (["Sunny"], "Done.")
    assert reply.parts[1]["input"] == {"city": "Oslo"}
    if agent.framework != "adk":  # It reports none.
        assert reply.message["metadata"]["usage"] == {"input": 20, "output": 4, "total": 24}


async def test_approve_once(agent):
    chat = chat_with(agent)
    reply = await chat.send("Delete it")
    assert [part["type"] for part in reply.parts] == ["step-start", "tool-delete"]
    assert (reply.approvals[0].input, agent.deleted) == ({"path": "a.txt"}, [])
    reply = await chat.approve()
    assert (outputs(reply), reply.text) == (["Deleted a.txt"], "Done.")

    again = chat_with(agent, id=chat.id, messages=reply.requests[0]["messages"]).send()
    assert (await refusal(again), agent.deleted) == (409, ["a.txt"])
    assert (await chat.send("Hi")).text == "Hello there."


async def test_deny(agent):
    chat = chat_with(agent)
    await chat.send("Delete it")
    reply = await chat.deny()
    assert (calls(reply), reply.text) == ([("c1", "output-denied", None)], "Done.")
    assert agent.deleted == []


async def test_two_cards(agent):
    chat = chat_with(agent)
    await chat.send("Delete both")
    await chat.approve("c1")
    assert outputs(await chat.approve("c2")) == ["Deleted a.txt", "Deleted b.txt"]


async def test_a_browser_tool(agent):
    reply = await chat_with(agent, tools={"locate": lambda input: "Oslo"}).send("Where am I?")
    assert (outputs(reply), reply.text) == (["Oslo"], "Done.")
    assert "Oslo" in agent.seen[-1][1]


async def test_failures(agent):
    chat = chat_with(agent)
    assert code(await chat.send("Fail")) == "rate_limited"
    reply = await chat.send("Crash")
    assert code(reply) == "runner_error"
    assert "salary" not in json.dumps(reply.frames)
