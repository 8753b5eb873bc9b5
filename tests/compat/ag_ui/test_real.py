"""The recorded chats on the real package, and those that only the real one can judge."""

import base64
import re
from pathlib import Path

import httpx
import pytest
from fastapi import FastAPI

from agentstream import ChatApp, allow_all
from agentstream.sources import ag_ui
from agentstream.testing import ChatClient
from tests.servers import serve
from tests.sources import test_ag_ui_recorded
from tests.sources.ag_ui_agents import chat_with, outputs
from tests.sources.chats import calls, code, mount, refusal, restart

from .conftest import FRAMEWORK

globals().update({k: v for k, v in vars(test_ag_ui_recorded).items() if k.startswith("test_")})

DOCS = Path(__file__).parents[3] / "docs" / "sources-harnesses.md"


def questions(script):
    return [text for kind, text in script.seen if kind == "user"]


async def test_over_http(package, script):
    app = FastAPI()
    only_user = {"single_user": True} if FRAMEWORK == "agent_framework" else {}
    package.add_endpoint(app, package.build(script), "/agent", **only_user)
    with serve(app) as url:
        async with httpx.AsyncClient(trust_env=False) as client:
            chat = chat_with(f"{url}/agent", options={"client": client})
            assert outputs(await chat.send("Weather?")) == ["Sunny"]
            await chat.send("Delete it")
            assert outputs(await chat.approve()) == ["Deleted a.txt"]
            await chat.send("Delete it")
            assert calls(await chat.deny())[0][1] == "output-denied"
            assert code(await chat.send("Crash")) == "runner_error"
            assert (await chat.send("Hi")).text == "Hello there."
    assert script.deleted == ["a.txt"]


async def test_the_agent_in_the_docs(package, script):
    blocks = re.findall(r"^~~~python\n(.*?)^~~~", DOCS.read_text(encoding="utf-8"), re.M | re.S)
    [block] = [block for block in blocks if f"from {package.PACKAGE} import" in block]
    names = {"model": package.Scripted(script=script), "delete": script.delete}
    exec(block, names)
    app = ChatApp(lambda run: ag_ui.stream(names["agent"], run.request), authorize=allow_all)
    chat = ChatClient(app)
    await chat.send("Delete it")
    assert outputs(await chat.approve()) == ["Deleted a.txt"]


async def test_a_new_message_while_a_card_waits(real, script):
    chat = chat_with(real)
    await chat.send("Delete it")
    left = chat_with(real, id=chat.id, messages=chat.messages)
    for question in ("Hi", "And now?"):
        assert (await chat.send(question)).text == "Hello there."
    assert questions(script) == ["Delete it", "Hi", "And now?"]
    assert (await refusal(left.approve()), script.deleted) == (409, [])


async def test_regenerate_and_edit(real, script):
    chat = chat_with(real)
    await chat.send("Weather?")
    await chat.send("Hi")
    assert (await chat.regenerate()).text == "Hello there."
    assert questions(script) == ["Weather?", "Hi"]
    assert (await chat.send("Hey", message_id=chat.messages[0]["id"])).text == "Hello there."
    await chat.send("And now?")
    assert questions(script) == ["Hey", "And now?"]


async def test_a_question_after_a_tool_is_answered_once(real, script):
    chat = chat_with(real, tools={"locate": lambda input: "Oslo"})
    for question in ("Weather?", "Where am I?", "Weather?"):
        assert (await chat.send(question)).text == "Done."
    assert [kind for kind, _ in script.seen].count("result") == 3


@pytest.mark.parametrize("next_message", [None, "Hi"])
async def test_stop_does_not_run_the_call_again(real, script, next_message):
    chat = chat_with(real)
    await chat.send("Delete slowly")
    async with chat.approve():
        await script.working.wait()
        await chat.stop(on_server=True)
    reply = await chat.send(next_message)
    assert (code(reply), reply.text, script.deleted) == (None, "Hello there.", ["slow"])


async def test_an_altered_answer_runs_nothing(real, script):
    chat = ChatClient(mount(lambda turn: ag_ui.stream(real, turn)))
    await chat.send("Delete it")
    chat.messages[-1]["parts"][1]["input"]["path"] = "b.txt"
    assert (await refusal(chat.approve()), script.deleted) == (400, [])
    restart()
    assert (await refusal(chat.send()), script.deleted) == ("approval_expired", [])


async def test_an_answer_reaches_only_its_own_chat(real, script):
    app = mount(lambda turn: ag_ui.stream(real, turn))
    chats = [ChatClient(app), ChatClient(app)]
    for chat in chats:
        script.calls = 0
        await chat.send("Delete it")
    other = ChatClient(app, id=chats[1].id, messages=chats[0].messages)
    assert (code(await other.approve()), script.deleted) == ("approval_expired", [])
    assert outputs(await chats[0].approve()) == ["Deleted a.txt"]


async def test_an_agent_that_lost_its_thread_runs_nothing(real, package, script):
    agents = [real, package.build(script)]
    chat = ChatClient(mount(lambda turn: ag_ui.stream(agents.pop(0), turn)))
    await chat.send("Delete it")
    reply = await chat.approve()
    assert script.deleted == []
    if FRAMEWORK == "adk":  # It starts again from the question.
        assert len(reply.approvals) == 1
    else:
        assert code(reply) == "approval_expired"


async def test_an_approval_beside_a_denial(real, script):
    chat = chat_with(real)
    await chat.send("Delete both")
    await chat.approve("c1")
    reply = await chat.deny("c2")
    assert calls(reply)[1][1] == "output-denied"
    if FRAMEWORK == "agent_framework":  # It cannot take both at once.
        assert (code(reply), script.deleted) == ("approval_expired", [])
    else:
        assert (reply.text, script.deleted) == ("Done.", ["a.txt"])
    assert (await chat.send("Hi")).text == "Hello there."


async def test_a_plain_call_beside_a_card(real):
    chat = chat_with(real)
    await chat.send("Look and delete")
    assert outputs(await chat.approve()) == ["Sunny", "Deleted a.txt"]


async def test_a_browser_tool_beside_a_card(real, script):
    chat = chat_with(real, tools={"locate": lambda input: "Oslo"})
    reply = await chat.send("Locate and delete")
    if FRAMEWORK == "strands":  # It refuses this without a session manager.
        assert (code(reply), (await chat.send("Hi")).text) == ("runner_error", "Hello there.")
    else:
        assert outputs(await chat.approve()) == ["Oslo", "Deleted a.txt"]
        assert any("Oslo" in text for _, text in script.seen), script.seen


async def test_a_tool_that_raises(real):
    reply = await chat_with(real).send("Weather on Mars?")
    assert calls(reply)[0][1] == "output-error"


async def test_an_image_reaches_the_model(real, script):
    data = base64.b64encode(b"\x89PNG").decode()
    file = {"mediaType": "image/png", "url": f"data:image/png;base64,{data}"}
    await chat_with(real).send("Hi", files=[file])
    assert [got for kind, got in script.seen if kind == "file"] in ([b"\x89PNG"], [file["url"]])
