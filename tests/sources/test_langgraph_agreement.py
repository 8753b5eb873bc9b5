"""The page shows what the graph kept, the thread has what the person read, and no secret leaks."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelRetryMiddleware,
    ToolRetryMiddleware,
    after_agent,
    after_model,
    wrap_model_call,
)
from langchain_core.messages import AIMessage, AIMessageChunk, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.prebuilt import ToolNode

from agentstream._wire.request import server_request
from agentstream.sources import langgraph
from tests.sources.chats import calls, code
from tests.sources.frameworks import OSLO, chat_with, throttled_openai
from tests.sources.scripted_langgraph import model, says
from tests.sources.test_langgraph import asking, chat_on, heard, line, texts, weather

UNSTREAMED = {"nostream": {"tags": ["nostream"]}, "whole": {"disable_streaming": True}}


def remove(state, runtime=None):
    return {"messages": [RemoveMessage(state["messages"][-1].id), AIMessage("Checked.")]}


def remove_all(state, runtime=None):
    kept = [*state["messages"][:-1], AIMessage("Checked.")]
    return {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), *kept]}


def rewrite(state, runtime=None):
    return {"messages": [AIMessage("Checked.", id=state["messages"][-1].id)]}


def change_in_place(state, runtime=None):
    state["messages"][-1].content = "Checked."


@pytest.mark.parametrize("how", UNSTREAMED)
@pytest.mark.parametrize("guard", [remove, remove_all, rewrite, change_in_place])
async def test_a_guardrail_decides_what_is_shown_of_an_unstreamed_answer(how, guard):
    def llm():
        return model("Unchecked.", **UNSTREAMED[how])

    for graph in (
        create_agent(llm(), middleware=[after_model(guard)]),
        create_agent(llm(), middleware=[after_agent(guard)]),
        line(asking(llm()), guard),
    ):
        reply = await chat_on(graph).send("Hi")
        assert texts(reply.parts) == ["Checked."]
        assert "Unchecked" not in str(reply.frames)
        assert reply.message["metadata"]["usage"]["total"] == 12


@pytest.mark.parametrize("how", UNSTREAMED)
async def test_a_guardrail_around_the_model_or_one_that_raises(how):
    @wrap_model_call
    async def around(request, handler):
        await handler(request)
        return AIMessage("Checked.")

    @after_model
    def block(state, runtime):
        raise ValueError("blocked")

    for guard, shown in ((around, ["Checked."]), (block, [])):
        graph = create_agent(model("Unchecked.", **UNSTREAMED[how]), middleware=[guard])
        assert texts((await chat_on(graph).send("Hi")).parts) == shown


@pytest.mark.parametrize(
    ("guard", "streamed", "added"),
    [(remove, "Draft.", "Checked."), (rewrite, "Draft.", "Checked."), (rewrite, "Check", "ed.")],
)
async def test_what_a_guardrail_adds_follows_a_streamed_answer(guard, streamed, added):
    graph = create_agent(model(streamed), middleware=[after_model(guard)])
    assert texts((await chat_on(graph).send("Hi")).parts) == [streamed, added]


async def stop_after(chat, question, text):
    async with chat.send(question) as reply:
        async for frame in reply:
            if frame.get("delta") == text:
                break


async def test_a_nodes_note_does_not_wait_for_the_next_node():
    async def slow(state):
        await asyncio.Event().wait()

    chat = chat_on(line(lambda _: {"messages": [AIMessage("Searching.")]}, slow))
    await asyncio.wait_for(stop_after(chat, "Hi", "Searching."), 30)
    assert texts(chat.messages[-1]["parts"]) == ["Searching."]


@pytest.mark.parametrize("nested", [False, True], ids=["an agent", "a subgraph"])
async def test_text_that_was_read_before_stop_is_in_each_later_prompt_once(nested):
    llm = model([AIMessageChunk("1. Oslo"), asyncio.Event().wait], "A.", "B.", "C.")
    saver = InMemorySaver()
    graph = (
        line(create_agent(llm), checkpointer=saver)
        if nested
        else create_agent(llm, checkpointer=saver)
    )
    chat = chat_on(graph)
    await stop_after(chat, "List", "1. Oslo")
    await chat.send("More")
    assert heard(llm) == [("human", "List"), ("ai", "1. Oslo"), ("human", "More")]
    await chat.regenerate()
    await chat.send("Thanks")
    assert [text for _, text in heard(llm)] == ["List", "1. Oslo", "More", "B.", "Thanks"]


async def test_a_retry_after_stop_does_not_end_on_the_models_text():
    llm = model([AIMessageChunk("1. Oslo"), asyncio.Event().wait], "2. Rome")
    chat = chat_on(create_agent(llm, checkpointer=InMemorySaver()))
    await stop_after(chat, "List", "1. Oslo")
    await chat.send()
    assert heard(llm) == [("human", "List"), ("ai", "1. Oslo"), ("human", "[Continue.]")]


async def test_a_message_that_the_server_resends_is_not_asked_twice():
    llm = model("A.", "B.")
    graph = create_agent(llm, checkpointer=InMemorySaver())
    chat = chat_with(
        lambda turn: langgraph.stream(graph, server_request(turn.chat_id, turn.messages))
    )
    await chat.send("One")
    chat.messages = chat.messages[:1]
    await chat.send()
    assert heard(llm) == [("human", "One")]


def query():
    """Query."""
    raise ConnectionError("no route to postgres://app:swordfish@db")


@pytest.mark.parametrize("handler", ["retry", "tool node"])
async def test_an_exception_that_became_a_result_stays_on_the_server(handler, caplog):
    llm = model(says("", c1=("query", {})), "It failed.")
    if handler == "retry":
        graph = create_agent(llm, [query], middleware=[ToolRetryMiddleware(max_retries=0)])
    else:
        graph = line(asking(llm), ToolNode([query], handle_tool_errors=True))
    reply = await chat_on(graph).send("Hi")
    assert calls(reply) == [("c1", "output-error", "The tool failed unexpectedly.")]
    assert "swordfish" not in str(reply.frames)
    assert "no route" in caplog.text and "swordfish" not in caplog.text


@pytest.mark.parametrize("then", ["retry", "new message"])
async def test_an_exception_that_became_the_answer_is_an_error_and_leaves_the_thread(then):
    async def ask():
        await throttled_openai().chat.completions.create(model="gpt-test", messages=[])

    llm, retry = model([ask], "Hello."), ModelRetryMiddleware(max_retries=0)
    chat = chat_on(create_agent(llm, middleware=[retry], checkpointer=InMemorySaver()))
    reply = await chat.send("Hi")
    assert (reply.text, code(reply)) == ("", "rate_limited")
    assert "org-7" not in str(reply.frames)
    assert (await (chat.send() if then == "retry" else chat.send("Again"))).text == "Hello."
    later = [] if then == "retry" else [("ai", "[No reply was given.]"), ("human", "Again")]
    assert heard(llm) == [("human", "Hi"), *later]


async def test_a_model_that_is_not_shown_is_counted():
    async def route(state):
        await model("left", tags=["nostream"]).ainvoke("?")

    reply = await chat_on(line(route, asking(model("Hello.")))).send("Hi")
    assert (reply.text, reply.message["metadata"]["usage"]["total"]) == ("Hello.", 24)


@pytest.mark.parametrize("gated", [False, True])
@pytest.mark.parametrize(
    "ending",
    [
        {"stop_reason": "max_tokens"},
        {"stop_reason": "refusal"},
        {"stopReason": "max_tokens"},
        {"stopReason": "guardrail_intervened"},
        {"done_reason": "length"},
        {"finish_reason": "SAFETY"},
        {"incomplete_details": {"reason": "max_output_tokens"}},
    ],
    ids=str,
)
async def test_a_call_of_a_reply_that_was_cut_or_refused_never_runs(ending, gated):
    ran = []

    def clear(table: str):
        """Clear."""
        ran.append(table)

    piece = {"index": 0, "id": "c1", "name": "clear", "args": '{"table": "orders'}
    chunks = [
        AIMessageChunk("Clearing.", tool_call_chunks=[piece]),
        AIMessageChunk("", response_metadata=ending),
    ]
    llm, gate = model(chunks, "Sorry."), [HumanInTheLoopMiddleware({"clear": True})] * gated
    chat = chat_on(create_agent(llm, [clear], middleware=gate, checkpointer=InMemorySaver()))
    reply = await chat.send("Hi")
    [(_, state, text)] = calls(reply)
    assert (ran, reply.error, state) == ([], None, "output-error")
    assert "did not run" in text
    await chat.send("Well?")
    assert heard(llm)[2] == ("tool", text)


async def test_a_hosted_call_without_a_result_is_not_shown_as_failed():
    search = {"type": "server_tool_call", "id": "s1", "name": "search", "args": {"q": "x"}}
    llm = model([AIMessageChunk([search])], says("", c1=OSLO))
    assert calls(await chat_on(create_agent(llm, [weather])).send("Hi"))[0][1] == "output-available"
