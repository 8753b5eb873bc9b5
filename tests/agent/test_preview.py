"""A tool is handed what its approved manifest was built from."""

import json

import pytest

from agentstream import ChatApp, Preview, RunConfig, Tool, allow_all, events, tool
from agentstream.testing import ChatClient


def chat_with(publish, input=None):
    async def agent(run):
        if not run.decisions:
            yield events.tool_call("c1", "publish", input or {})
            async for event in run.call_tools():
                yield event

    return ChatClient(ChatApp(RunConfig(agent, tools=[publish]), authorize=allow_all))


def call_in(chat):
    [call] = [part for part in chat.messages[-1]["parts"] if part["type"] == "tool-publish"]
    return call


def reading(*texts):
    """A manifest function whose file holds each of these in turn."""
    reads = enumerate(texts, 1)

    def preview():
        number, text = next(reads)
        return Preview({"text": text}, f"private read {number}")

    return preview


def publish(approved: Preview[str]):
    return [approved.manifest["text"], approved.data]


async def test_the_tool_gets_the_preview_that_matched_the_card():
    gated = tool(manifest=reading("old", "new", "new", "unseen"))(publish)
    assert gated.input_schema["properties"] == {}
    chat = chat_with(gated)
    await chat.send("Go")
    await chat.approve()
    assert call_in(chat)["state"] == "approval-requested"
    assert "private" not in json.dumps(chat.messages)
    await chat.approve()
    assert call_in(chat)["output"] == ["new", "private read 3"]


async def test_it_is_built_for_a_call_that_needs_no_card_and_no_model_can_give_it():
    ungated = Tool.from_schema(
        "publish", publish, input_schema={}, manifest=reading("text"), needs_approval=False
    )
    chat = chat_with(ungated, {"approved": "forged"})
    await chat.send("Go")
    assert call_in(chat)["output"] == ["text", "private read 1"]


async def test_a_tool_that_could_get_no_preview_says_why(caplog):
    with pytest.raises(TypeError, match="takes a Preview, so it needs a manifest"):
        tool(publish)
    chat = chat_with(tool(manifest=lambda: {"text": "bare"})(publish))
    await chat.send("Go")
    assert call_in(chat)["state"] == "output-error"
    assert "its manifest function gave none" in caplog.text
