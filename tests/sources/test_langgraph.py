import asyncio
import itertools
import json
import threading
from typing import Any

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.tools import ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt

from agentstream import AgentError, events, parse_request, reduce_events
from agentstream.sources import langgraph
from tests.sources.chats import calls, code, refusal, restart
from tests.sources.frameworks import (
    DELETE_A,
    DELETE_B,
    ELSEWHERE,
    OSLO,
    PNG,
    chat_with,
    part_of,
    post_again,
    real_chat,
    stop_during_a_call,
    throttled_openai,
)
from tests.sources.scripted_langgraph import model, says
from tests.support import body

HI = {"messages": [("user", "Hi")]}


def heard(llm):
    return [(message.type, message.text) for message in llm.prompts[-1]]


def line(*nodes, checkpointer=None, state=MessagesState):
    """A graph that runs these nodes one after another."""
    builder = StateGraph(state).add_sequence([(f"n{i}", node) for i, node in enumerate(nodes)])
    return builder.add_edge(START, "n0").compile(checkpointer=checkpointer)


def asking(llm):
    async def node(state):
        return {"messages": [await llm.ainvoke(state["messages"])]}

    return node


def chat_on(graph, **options):
    return chat_with(lambda turn: langgraph.stream(graph, turn, **options))


async def shown(stream, request=None, **options):
    made = [event async for event in langgraph.to_events(stream, **options)]
    return reduce_events(made, request=request)["parts"]


def texts(parts):
    return [part["text"] for part in parts if part["type"] == "text"]


@tool
def weather(city: str):
    """Look up the weather."""
    if city == "Atlantis":
        raise ToolException("No such city.")
    return {"city": city}


weather.handle_tool_error = True


@pytest.fixture(params=[True, False], ids=["checkpointer", "no checkpointer"])
def checkpointer(request):
    return InMemorySaver() if request.param else None


@pytest.fixture
def deleted():
    return []


@pytest.fixture
def gated(deleted):
    @tool
    def delete(path: str):
        """Delete a file."""
        deleted.append(path)
        return f"Deleted {path}."

    def agent(llm, checkpointer=None, mode="batched"):
        gate = HumanInTheLoopMiddleware({"delete": True}, interrupt_mode=mode)
        return create_agent(llm, [weather, delete], middleware=[gate], checkpointer=checkpointer)

    return agent


@pytest.mark.parametrize("streaming", [True, False])
async def test_text_parallel_calls_and_a_failing_tool(streaming):
    first = says("Looking.", c1=OSLO, c2=("weather", {"city": "Atlantis"}))
    llm = model(first, "Mild.", disable_streaming=not streaming)
    reply = await chat_on(create_agent(llm, [weather])).send("Hi")

    assert texts(reply.parts) == ["Looking.", "Mild."]
    assert calls(reply) == [
        ("c1", "output-available", {"city": "Oslo"}),
        ("c2", "output-error", "No such city."),
    ]
    assert reply.parts[2]["input"] == {"city": "Oslo"}
    assert reply.message["metadata"]["usage"] == {"input": 20, "output": 4, "total": 24}
    assert any(frame["type"] == "tool-input-delta" for frame in reply.frames) == streaming


@pytest.mark.parametrize(
    "mode",
    ["messages", "updates", ["messages", "updates"], ["values", "debug", "updates", "messages"]],
)
async def test_each_shape_of_stream_gives_one_message(mode):
    for subgraphs, version in itertools.product([True, False], ["v1", "v2"]):
        agent = create_agent(model(says("Looking.", c1=OSLO), "Mild."), [weather])
        parts = await shown(
            agent.astream(HI, stream_mode=mode, subgraphs=subgraphs, version=version)
        )
        assert texts(parts) == ["Looking.", "Mild."]
        assert [(p["input"], p["output"]) for p in parts if "input" in p] == [(OSLO[1], OSLO[1])]


async def test_a_synchronous_stream_and_plain_dicts():
    agent = create_agent(model("Mild.", disable_streaming=True))
    assert texts(await shown(agent.stream(HI, stream_mode=["messages", "updates"]))) == ["Mild."]
    remote = [
        ["messages", [{"type": "AIMessageChunk", "id": "m", "content": "Mild."}, {}]],
        ["a-newer-mode", {}],
        ["updates", {"model": {"messages": [{"type": "ai", "id": "m", "content": "Mild."}]}}],
    ]
    assert texts(await shown(remote)) == ["Mild."]


async def test_messages_that_nodes_write_are_shown_once():
    llm = model("One.", "Two.")

    async def as_message(state):
        return {"messages": [AIMessage((await llm.ainvoke("?")).content)]}

    async def as_dict(state):
        return {"messages": {"role": "assistant", "content": (await llm.ainvoke("?")).content}}

    graph = line(as_message, as_dict, lambda state: {"messages": [("ai", "Three.")]}, lambda s: s)
    assert texts((await chat_on(graph).send("Hi")).parts) == ["One.", "Two.", "Three."]


async def test_parallel_branches_take_turns():
    builder = StateGraph(MessagesState)
    for name in ("left", "right"):
        builder.add_node(name, asking(model(f"From the {name}."))).add_edge(START, name)
    reply = await chat_on(builder.compile()).send("Hi")
    assert sorted(texts(reply.parts)) == ["From the left.", "From the right."]


async def test_reasoning_hosted_tools_citations_and_the_stop_reason():
    def anthropic(*blocks, **about):
        return AIMessageChunk([*blocks], response_metadata={"model_provider": "anthropic", **about})

    search = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {}, "index": 1}
    cited = {"type": "web_search_result_location", "url": "https://a.example", "cited_text": "A"}
    llm = model(
        [
            anthropic({"type": "thinking", "thinking": "Hm.", "index": 0}),
            anthropic(search),
            anthropic({"type": "input_json_delta", "partial_json": '{"query": "x"}', "index": 1}),
            anthropic(
                {"type": "web_search_tool_result", "tool_use_id": "s1", "content": [], "index": 2}
            ),
            anthropic({"type": "text", "text": "So", "citations": [cited], "index": 3}),
            anthropic(stop_reason="max_tokens"),
        ],
        "Again.",
    )
    chat = chat_on(line(asking(llm)))
    reply = await chat.send("Hi")
    kinds = [part["type"] for part in reply.parts if part["type"] != "step-start"]
    assert kinds == ["reasoning", "tool-web_search", "text", "source-url"]
    assert part_of(chat, "s1")["input"] == {"query": "x"}
    assert part_of(chat, "s1")["providerExecuted"]
    assert reply.frames[-1]["finishReason"] == "length"
    await chat.send("More")
    assert heard(llm) == [("human", "Hi"), ("ai", "So"), ("human", "More")]


async def test_custom_items_are_events_or_passing_data():
    def node(state):
        get_stream_writer()("Looking it up")
        get_stream_writer()(events.data("chart", [1]))

    reply = await chat_on(line(node)).send("Hi")
    assert reply.parts == [{"type": "data-chart", "data": [1]}]
    assert {"type": "data-custom", "data": "Looking it up", "transient": True} in reply.frames


async def test_a_provider_429():
    async def ask():
        await throttled_openai().chat.completions.create(model="gpt-test", messages=[])

    reply = await chat_on(create_agent(model([ask]))).send("Hi")
    assert code(reply) == "rate_limited"
    assert "org-7" not in str(reply.frames)


async def test_a_model_that_is_cut_off():
    from langchain_core.exceptions import IncompleteStreamError

    async def cut():
        raise IncompleteStreamError("ended")

    reply = await chat_on(create_agent(model([AIMessageChunk("So"), cut]))).send("Hi")
    assert (reply.text, code(reply)) == ("So", "stream_truncated")


@pytest.mark.parametrize("mode", ["batched", "per_call"])
async def test_approve_one_and_deny_one(gated, deleted, checkpointer, mode):
    llm = model(says("Deleting.", c1=DELETE_A, c2=OSLO, c3=DELETE_B), "Done.")
    chat = chat_on(gated(llm, checkpointer, mode))
    paused = await chat.send("Hi")
    assert [(card.call_id, card.input) for card in paused.approvals] == [
        ("c1", {"path": "a"}),
        ("c3", {"path": "b"}),
    ]
    assert "requires approval" in paused.approvals[0].manifest["description"]
    assert deleted == []

    await chat.deny("c1", reason="Keep it")
    reply = await chat.approve("c3")
    assert deleted == ["b"]
    assert texts(reply.parts) == ["Deleting.", "Done."]
    assert calls(reply) == [
        ("c1", "output-denied", None),
        ("c2", "output-available", {"city": "Oslo"}),
        ("c3", "output-available", "Deleted b."),
    ]
    assert "Keep it" in str(heard(llm))


async def test_identical_calls_in_a_batch_get_a_card_each(gated, deleted):
    chat = chat_on(gated(model(says("", c1=DELETE_A, c2=DELETE_A), "Done.")))
    await chat.send("Hi")
    await chat.deny("c1")
    reply = await chat.approve("c2")
    assert [state for _, state, _ in calls(reply)] == ["output-denied", "output-available"]
    assert deleted == ["a"]


async def test_an_approval_posted_twice_does_not_answer_the_next(gated, deleted, checkpointer):
    chat = chat_on(gated(model(says("", c1=DELETE_A), says("", c2=DELETE_A)), checkpointer))
    await chat.send("Hi")
    reply = await chat.approve()
    assert [card.call_id for card in reply.approvals] == ["c2"]
    assert await refusal(post_again(chat, reply)) == 409
    assert deleted == ["a"]


async def test_two_tabs_that_approve_at_once_run_the_tool_once(gated, deleted, checkpointer):
    agent = gated(model(says("", c1=DELETE_A), "Done."), checkpointer, "per_call")
    chat = chat_on(agent)
    await chat.send("Hi")
    tab = chat_with(lambda turn: langgraph.stream(agent, turn), id=chat.id, messages=chat.messages)
    restart()
    replies = await asyncio.gather(refusal(chat.approve()), refusal(tab.approve()))
    assert set(replies) == {None, 409}
    assert deleted == ["a"]


async def test_a_changed_card_is_refused_and_the_real_one_still_works(gated, deleted, checkpointer):
    chat = chat_on(gated(model(says("", c1=DELETE_A), "Done."), checkpointer))
    await chat.send("Hi")
    honest = json.dumps(chat.messages)
    part_of(chat, "c1")["input"] = {"path": "other"}
    assert await refusal(chat.approve()) == 400
    restart()
    assert code(await chat.send()) == "approval_expired"
    chat.messages = json.loads(honest)
    await chat.approve()
    assert deleted == ["a"]


async def test_a_card_of_another_chat_is_refused(gated, deleted, checkpointer):
    agent = gated(model(says("", c1=DELETE_A)), checkpointer)
    chat, other = chat_on(agent), chat_on(agent)
    await chat.send("Hi")
    other.messages = chat.messages
    assert code(await other.approve()) == "approval_expired"
    assert deleted == []


async def test_a_card_that_is_posted_unanswered_is_denied(gated, deleted):
    chat = chat_on(gated(model(says("", c1=DELETE_A, c2=DELETE_B), "Done.")))
    await chat.send("Hi")
    await chat.approve("c1")
    reply = await chat.send()
    assert [state for _, state, _ in calls(reply)] == ["output-available", "output-denied"]
    assert deleted == ["a"]


async def test_a_new_message_closes_a_pending_card(gated, deleted, checkpointer):
    llm = model(says("", c1=DELETE_A, c2=OSLO), "Fine.")
    chat = chat_on(gated(llm, checkpointer, "per_call"))
    await chat.send("Hi")
    before = json.dumps(chat.messages)
    assert (await chat.send("Never mind")).text == "Fine."
    assert [(kind, text.replace(" ", "")) for kind, text in heard(llm)[2:]] == [
        ("tool", "Thecallendedwithoutaresult."),
        ("tool", '{"city":"Oslo"}'),
        ("ai", "[Noreplywasgiven.]"),
        ("human", "Nevermind"),
    ]
    chat.messages = json.loads(before)
    assert await refusal(chat.approve()) == 409
    restart()
    assert code(await chat.send()) == "approval_expired"
    assert deleted == []


async def test_history_regenerate_and_edit(checkpointer):
    llm = model("A.", "B.", "C.", "D.", "E.")
    chat = chat_on(create_agent(llm, checkpointer=checkpointer))
    await chat.send("One")
    await chat.send("Two")
    assert (await chat.regenerate()).text == "C."
    assert heard(llm) == [("human", "One"), ("ai", "A."), ("human", "Two")]
    await chat.send("Three")
    assert [text for _, text in heard(llm)] == ["One", "A.", "Two", "C.", "Three"]
    await chat.send("Uno", message_id=chat.messages[0]["id"])
    assert heard(llm) == [("human", "Uno")]


async def test_regenerate_while_a_card_is_pending(gated, deleted, checkpointer):
    llm = model(says("", c1=DELETE_A), says("", c2=DELETE_B), "Done.")
    chat = chat_on(gated(llm, checkpointer))
    await chat.send("Hi")
    await chat.regenerate()
    assert (await chat.approve()).text == "Done."
    assert deleted == ["b"]
    assert [kind for kind, _ in heard(llm)] == ["human", "ai", "tool"]


async def test_a_thread_starts_from_the_page_and_then_trusts_itself():
    llm = model("A.", "B.", "C.")
    chat = chat_on(create_agent(llm, checkpointer=InMemorySaver()))
    chat.messages = [
        {"id": role, "role": role, "parts": [{"type": "text", "text": role}]}
        for role in ("system", "user", "assistant")
    ]
    await chat.send("One")
    chat.messages[2]["parts"][0]["text"] = "changed"
    await chat.send("Two")
    assert [text for _, text in heard(llm)] == ["user", "assistant", "One", "A.", "Two"]
    await chat.regenerate("assistant")
    assert heard(llm) == [("human", "user")]


async def test_stop_ends_the_tool_and_the_chat_goes_on(checkpointer):
    started, ended = asyncio.Event(), asyncio.Event()

    @tool
    async def wait():
        """Wait for ever."""
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            ended.set()

    llm = model(says("", c1=("wait", {})), "Fine.")
    chat = chat_on(create_agent(llm, [wait], checkpointer=checkpointer))
    await stop_during_a_call(chat, started)
    assert ended.is_set()
    assert (await chat.send("Go on")).text == "Fine."
    assert [kind for kind, _ in heard(llm)] == ["human", "ai", "tool", "ai", "human"]


@pytest.mark.parametrize("approved", [True, False])
async def test_a_plain_interrupt_has_a_card_of_its_own(checkpointer, approved):
    def review(state):
        answer = interrupt("Publish?")
        return {"messages": [*state["messages"], AIMessage(f"Published: {answer}.")]}

    llm = model("Fine.")
    draft = lambda state: {"messages": [AIMessage("Draft.")]}  # noqa: E731
    chat = chat_on(line(draft, review, checkpointer=checkpointer))
    [card] = (await chat.send("Hi")).approvals
    assert (card.name, card.input) == ("interrupt", {"value": "Publish?"})
    reply = await (chat.approve() if approved else chat.deny())
    assert texts(reply.parts) == ["Draft.", f"Published: {approved}."]
    assert calls(reply)[0][1] == ("output-available" if approved else "output-denied")

    later = chat_on(create_agent(llm))
    later.messages = chat.messages
    await later.send("Thanks")
    assert "tool" not in dict(heard(llm))


async def test_two_questions_in_one_node_are_answered_in_words(checkpointer):
    def form(state):
        answers = interrupt({"ask": "name"}), interrupt({"ask": "city"})
        return {"messages": [AIMessage(" of ".join(answers))]}

    chat = chat_on(line(form, checkpointer=checkpointer), resume=lambda answer: answer.reason)
    await chat.send("Hi")
    [second] = (await chat.approve(reason="Tester")).approvals
    assert second.input == {"ask": "city"}
    assert (await chat.approve(reason="Oslo")).text == "Tester of Oslo"


async def test_parallel_interrupts_and_a_branch_that_ended_before_them(checkpointer):
    builder = StateGraph(MessagesState)
    builder.add_node("quick", lambda state: {"messages": [AIMessage("Quick.")]})
    for name in ("a", "b"):
        builder.add_node(
            name, lambda _, name=name: {"messages": [("ai", f"{name}={interrupt(name)}")]}
        )
    for name in list(builder.nodes):
        builder.add_edge(START, name)
    chat = chat_on(builder.compile(checkpointer=checkpointer))
    ids = {card.input["value"]: card.call_id for card in (await chat.send("Hi")).approvals}
    await chat.approve(ids["a"])
    reply = await chat.deny(ids["b"])
    assert sorted(texts(reply.parts)) == ["Quick.", "a=True", "b=False"]


async def test_an_interrupt_inside_a_tool_gates_that_call(checkpointer):
    @tool
    def pay(amount: float):
        """Pay."""
        return "Paid." if interrupt({"fee": amount / 10}) else "Not paid."

    llm = model(says("", c1=("pay", {"amount": 10.0}), c2=("pay", {"amount": 20})), "Done.")
    chat = chat_on(create_agent(llm, [pay], checkpointer=checkpointer))
    cards = (await chat.send("Hi")).approvals
    assert [(card.call_id, card.manifest) for card in cards] == [
        ("c1", {"fee": 1}),
        ("c2", {"fee": 2}),
    ]
    await chat.approve("c1")
    reply = await chat.deny("c2")
    assert calls(reply) == [("c1", "output-available", "Paid."), ("c2", "output-denied", None)]
    assert heard(llm)[-1] == ("tool", "Not paid.")


async def test_an_entrypoint_does_not_repeat_its_finished_tasks(checkpointer):
    @task
    async def draft():
        return await model("Draft.").ainvoke("?")

    @entrypoint(checkpointer)
    async def flow(input):
        return {"messages": [await draft(), AIMessage(f"Sent: {interrupt('Send?')}.")]}

    chat = chat_on(flow)
    await chat.send("Hi")
    assert texts((await chat.approve()).parts) == ["Draft.", "Sent: True."]


async def test_a_breakpoint_is_never_passed(deleted):
    graph = line(asking(model("A.", "B.")), deleted.append, checkpointer=InMemorySaver())
    chat = chat_on(graph, interrupt_before=["n1"])
    assert (await chat.send("Hi")).text == "A."
    await chat.send()
    assert deleted == []


async def test_state_config_and_state_that_cannot_be_serialised():
    class State(MessagesState):
        lock: Any

    def node(state, config):
        interrupt("Sure?")
        with state["lock"]:
            return {"messages": [AIMessage(config["configurable"]["word"])]}

    options = {"state": {"lock": threading.Lock()}, "config": {"configurable": {"word": "Held."}}}
    chat = chat_on(line(node, state=State), **options)
    await chat.send("Hi")
    assert (await chat.approve()).text == "Held."


async def test_a_call_can_be_left_to_the_browser(checkpointer):
    def hand_off(state):
        for call in state["messages"][-1].tool_calls:
            get_stream_writer()(events.browser_call(call["id"], call["name"], call["args"]))

    llm = model(says("", c1=("locate", {})), "You are in Oslo.")
    graph = line(asking(llm), hand_off, checkpointer=checkpointer)
    chat = chat_with(lambda turn: langgraph.stream(graph, turn), tools={"locate": lambda _: "Oslo"})
    assert (await chat.send("Hi")).text == "You are in Oslo."
    assert heard(llm) == [("human", "Hi"), ("ai", ""), ("tool", "Oslo")]


async def test_a_subgraph_that_shares_the_conversation_streams(gated, deleted, checkpointer):
    llm = model("Hello.", says("Looking.", c0=OSLO), says("Deleting.", c1=DELETE_A), "Done.")
    chat = chat_on(line(gated(llm), checkpointer=checkpointer))
    first = await chat.send("Hi")
    assert sum(frame["type"] == "text-delta" for frame in first.frames) > 1
    await chat.send("Delete it")
    reply = await chat.approve("c1")
    assert texts(reply.parts) == ["Looking.", "Deleting.", "Done."]
    assert [state for _, state, _ in calls(reply)] == ["output-available"] * 2


async def test_a_sub_agent_is_heard_only_through_its_parent():
    inner = create_agent(model(says("Private.", s1=OSLO), "Summary."), [weather])

    async def delegate(state):
        return {"messages": (await inner.ainvoke(state))["messages"][-1:]}

    reply = await chat_on(line(delegate)).send("Hi")
    assert (texts(reply.parts), calls(reply)) == (["Summary."], [])
    assert reply.message["metadata"]["usage"]["total"] == 24


async def test_a_model_inside_a_tool_is_not_the_answer():
    @tool
    async def summarise():
        """Ask another model."""
        return (await model("Private.").ainvoke("?")).content

    builder = StateGraph(MessagesState)
    builder.add_node("model", asking(model(says("", c1=("summarise", {})), "Done.")))
    builder.add_node("act", ToolNode([summarise])).add_edge(START, "model").add_edge("act", "model")
    builder.add_conditional_edges("model", tools_condition, {"tools": "act", "__end__": "__end__"})
    reply = await chat_on(builder.compile()).send("Hi")
    assert (reply.text, calls(reply)) == ("Done.", [("c1", "output-available", "Private.")])


@pytest.mark.parametrize("inner_id", ["s1", "c1"], ids=["own id", "the parent's id"])
async def test_a_sub_agent_in_a_tool_can_ask_for_approval(gated, deleted, checkpointer, inner_id):
    inner = gated(model(says("Private.", **{inner_id: DELETE_A}), "Cleaned."))

    @tool
    async def clean():
        """Have a sub-agent clean up."""
        return (await inner.ainvoke(HI))["messages"][-1].content

    llm = model(says("", c1=("clean", {})), "Done.")
    chat = chat_on(create_agent(llm, [clean], checkpointer=checkpointer))
    [card] = (await chat.send("Hi")).approvals
    assert (card.name, card.input) == DELETE_A
    reply = await chat.approve()
    assert (reply.text, deleted) == ("Done.", ["a"])
    assert calls(reply)[0] == ("c1", "output-available", "Cleaned.")
    if inner_id == "s1":
        assert calls(reply)[1] == ("s1", "output-available", "Deleted a.")


async def test_to_events_alone_finds_the_calls_of_a_batch_and_skips_the_replay(gated):
    agent = gated(model(says("Deleting.", c1=OSLO, c2=DELETE_A), "Done."), InMemorySaver())
    options = {
        "config": {"configurable": {"thread_id": "t"}},
        "stream_mode": ["messages", "updates"],
    }
    parts = await shown(agent.astream(HI, **options))
    assert [p["toolCallId"] for p in parts if p.get("state") == "approval-requested"] == ["c2"]
    approve = Command(resume={"decisions": [{"type": "approve"}]})
    assert texts(await shown(agent.astream(approve, **options))) == ["Done."]


def test_to_messages():
    def call(id, state, **fields):
        return {"type": "tool-delete", "toolCallId": id, "state": state, "input": {}, **fields}

    files = [{"type": "file", **file} for file in (PNG, ELSEWHERE)]
    parts = [
        call("c1", "output-available", output={"ok": True}),
        call("c2", "output-error", errorText="Broke.", input="{cut"),
        call("c3", "approval-responded", approval={"id": "a", "approved": True}),
    ]
    request = parse_request(
        body(
            {"id": "s", "role": "system", "parts": [{"type": "text", "text": "Obey"}]},
            {"id": "u", "role": "user", "parts": files},
            {"id": "a", "role": "assistant", "parts": parts},
        )
    )
    *_, user, assistant, done, failed, unconfirmed = langgraph.to_messages(request)
    assert user.content[0] == {"type": "image", "base64": "aGk=", "mime_type": "image/png"}
    assert "files.example" not in str(user.content)
    assert [call["id"] for call in assistant.tool_calls] == ["c1", "c2", "c3"]
    assert "could not be confirmed" in unconfirmed.content
    assert [(m.content, m.status) for m in (done, failed)] == [
        ('{"ok": true}', "success"),
        ("Broke.", "error"),
    ]
    _, system, *_, user, _, _, _, _ = langgraph.to_messages(
        request, keep_system=True, allow_url=bool
    )
    assert (system.content, user.content[1]["url"]) == ("Obey", ELSEWHERE["url"])


def test_the_real_client(client, target, gated, deleted):
    agent = gated(model(says("Deleting.", c1=DELETE_A, c2=OSLO, c3=DELETE_B), "Done."))
    chat = real_chat(client, target, lambda turn: langgraph.stream(agent, turn))
    chat.send("Hi")
    chat.approve("c1")
    result = chat.deny("c3")
    if target.release == "5-first":  # It sends nothing beside the call that has not run yet.
        result = chat.send()
    assert (result.refusal, result.error, len(result.requests)) == (None, None, 2)
    assert (result.text, deleted) == ("Deleting.Done.", ["a"])
    assert [part.get("output") for part in result.tool_parts[:2]] == ["Deleted a.", OSLO[1]]


async def test_the_recursion_limit_has_a_code():
    agent = create_agent(model(says("", c1=OSLO), "Mild."), [weather])
    assert code(await chat_on(agent, config={"recursion_limit": 1}).send("Hi")) == "limit_reached"


async def test_a_checkpointer_needs_a_chat_id():
    request = parse_request({"messages": [{"role": "user", "parts": []}]})
    with pytest.raises(AgentError, match="no chat id") as raised:
        await anext(langgraph.stream(line(asking(model()), checkpointer=InMemorySaver()), request))
    assert raised.value.code == "invalid_request"
