"""A LangGraph thread follows the chat that a history holds."""

import asyncio

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

from agentstream import events, parse_request
from agentstream.history import SqlHistory
from agentstream.sources import langgraph
from tests.server.owned import http, owned, stored, tab, texts
from tests.sources.scripted_langgraph import model, says


@pytest.fixture
async def history():
    yield (history := SqlHistory("sqlite://"))
    await history.aclose()


class Backend:
    def __init__(self, history):
        self.model = model(*(f"A{n}" for n in range(9)))
        self.graph = create_agent(self.model, checkpointer=InMemorySaver())
        self.app = owned(lambda run: langgraph.stream(self.graph, run.request), history)

    async def post(self, path="/", user="ann", **fields):
        async with http(self.app, headers={"user": user}) as client:
            (await client.post(path, json={"id": "chat", **fields})).raise_for_status()

    async def ask(self, id, text, user="ann"):
        message = {"id": id, "role": "user", "parts": [{"type": "text", "text": text}]}
        await self.post(user=user, message=message)

    @property
    def heard(self):
        return [message.text for message in self.model.prompts[-1]]


@pytest.mark.parametrize("id", ["1", "2", "other"])
async def test_a_deleted_chat_does_not_reach_the_next_owner_of_its_id(history, id):
    backend = Backend(history)
    await backend.ask("1", "A secret")
    await backend.ask("2", "Another")
    async with http(backend.app) as client:
        await client.delete("/chat")
    await backend.ask(id, "Hi", "bob")
    assert backend.heard == ["Hi"]
    await backend.ask("next", "More", "bob")
    assert backend.heard == ["Hi", "A2", "More"]


async def test_the_model_reads_the_stored_chat_after_any_edit(history):
    backend = Backend(history)
    for number, id in enumerate("1232123"):
        await backend.ask(id, f"Q{number}")
        assert backend.heard == texts((await stored(backend.app))["messages"])[:-1]
    await backend.post(trigger="regenerate-message")
    assert backend.heard == texts((await stored(backend.app))["messages"])[:-1]


async def test_a_question_that_was_stopped_before_the_graph_began_is_not_lost(history):
    backend = Backend(history)
    await backend.ask("1", "Q1")
    await backend.post("/chat/stop", messageId="2")
    await backend.ask("2", "Q2")
    await backend.post(message=(await stored(backend.app))["messages"][-1])
    assert backend.heard == ["Q1", "A0", "Q2"]


async def test_what_the_application_wrote_to_the_thread_is_kept(history):
    backend, thread = Backend(history), {"configurable": {"thread_id": "chat"}}
    await backend.ask("1", "Q1")
    await backend.graph.aupdate_state(thread, {"messages": [("ai", "A note")]})
    for text in ("Q2", "Q2 again"):
        await backend.ask("2", text)
        assert backend.heard == ["Q1", "A0", "A note", text]


async def test_a_result_that_only_the_history_has_reaches_the_model(history):
    began = asyncio.Event()

    async def pay():
        """Pay."""
        began.set()
        await asyncio.Future()

    llm = model(says("", c1=("pay", {})), "Done.")
    graph = create_agent(llm, [pay], checkpointer=InMemorySaver())

    async def drain(request):
        return [event async for event in langgraph.stream(graph, request)]

    async def agent(run):
        if run.text != "Pay":
            return await drain(run.request)
        # The page gets the result, and the checkpointer never does.
        task = asyncio.create_task(drain(run.request))
        await began.wait()
        task.cancel()
        await asyncio.wait([task])
        return [events.tool_call("c1", "pay", {}), events.tool_result("c1", "Paid.")]

    chat = tab(owned(agent, history))
    await chat.send("Pay")
    await chat.send("Well?")
    assert ("tool", "Paid.") in [(message.type, message.text) for message in llm.prompts[-1]]


async def test_paused_is_refused():
    with pytest.raises(TypeError, match="checkpointer"):
        await anext(
            langgraph.stream(create_agent(model()), parse_request({"messages": []}), paused=1)
        )
