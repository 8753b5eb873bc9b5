"""Each source under a `ChatApp` whose history owns the conversation."""

import asyncio
from functools import partial

import pydantic_ai as pai
import pytest
from pydantic_ai.models.test import TestModel

from agentstream.history import SqlHistory
from agentstream.sources import pydantic_ai, runner
from agentstream.stores import MemoryStore
from agentstream.testing import HTTPError
from tests.sources.chats import calls, code
from tests.sources.test_chat_app import MOUNTS
from tests.sources.test_runner import GATED, python

from .owned import owned, stored, tab
from .sequences import essence


class Work:
    """A source whose model calls one gated tool, and then says `Done.`"""

    def __init__(self, mount):
        self.runs, self.hangs, self.started = 0, False, asyncio.Event()

        async def work():
            """Do the work."""
            self.runs += 1
            self.started.set()
            if self.hangs:
                await asyncio.Event().wait()
            return "Worked."

        stream = mount(work)
        self.agent = lambda run: stream(run.request)


@pytest.fixture(params=MOUNTS)
def work(request):
    return Work(MOUNTS[request.param])


async def reloaded(app):
    chat = tab(app, last_message_only=True)
    await chat.load()
    return chat


async def test_a_card_is_answered_after_a_reload_and_is_good_once(history, work):
    first = tab(app := owned(work.agent, history))
    await first.send("Hi")
    second = await reloaded(app)
    reply = await second.approve()
    assert (calls(reply), reply.text) == ([("c1", "output-available", "Worked.")], "Done.")
    with pytest.raises(HTTPError, match="already answered"):
        await first.approve()
    assert ((await stored(app))["messages"], work.runs) == (second.messages, 1)


async def test_a_denied_call_does_not_run(history, work):
    await tab(app := owned(work.agent, history)).send("Hi")
    chat = await reloaded(app)
    reply = await chat.deny()
    assert (calls(reply)[0][1], reply.text, work.runs) == ("output-denied", "Done.", 0)
    assert (await stored(app))["messages"] == chat.messages


async def test_a_turn_is_recovered_without_running_its_call_again(history, work):
    worker = partial(owned, work.agent, history, store=MemoryStore(), recover=True)
    work.hangs = True
    sender = tab(leaving := worker())
    await sender.send("Hi")
    async with sender.approve():
        await work.started.wait()
        await leaving.drain(0)

    chat = await reloaded(app := worker())
    reply = await chat.resume()
    [(_, state, error)] = calls(reply)
    assert (state, "outcome is unknown" in error, work.runs) == ("output-error", True, 1)
    assert (code(reply), reply.text) == (None, "Done.")
    assert essence((await stored(app))["messages"][-1]) == essence(reply.message)


async def test_a_runners_card_is_answered_on_another_worker(history):
    worker = partial(owned, lambda run: runner.stream(python(GATED), run.request), history)
    await tab(worker()).send("Hi")
    chat = await reloaded(app := worker())
    assert calls(await chat.approve()) == [("c1", "output-available", "removed")]
    assert (await stored(app))["messages"] == chat.messages


async def test_a_frameworks_card_survives_a_restart(database_url):
    ran = []

    def wipe() -> str:
        return ran.append(1) or "ok"

    tools, output = [pai.Tool(wipe, requires_approval=True)], [str, pai.DeferredToolRequests]
    agent = pai.Agent(TestModel(custom_output_text="Done."), tools=tools, output_type=output)
    for action in (lambda chat: chat.send("Wipe"), lambda chat: chat.approve()):
        history = SqlHistory(database_url)
        chat = tab(
            owned(
                lambda run: pydantic_ai.stream(agent, run.request),
                history,
            )
        )
        if await history.find(["chat"]):
            await chat.load()
        reply = await action(chat)
        await history.aclose()
    assert (reply.text, ran) == ("Done.", [1])
