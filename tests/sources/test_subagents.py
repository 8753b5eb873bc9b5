"""Each framework's sub-agents, through the real client, across a pause and a reload."""

import asyncio
from functools import partial

import pytest
from claude_agent_sdk import ClaudeAgentOptions
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from pydantic_ai import RunContext, Tool

from agentstream._wire.messages import shown_calls
from agentstream.sources import claude_agent, langgraph, openai_agents, pydantic_ai
from agentstream.sources._shared import live_run
from tests.agent.test_subagents import work
from tests.pages import few_targets
from tests.sources import (
    claude_code,
    scripted_langgraph as lg,
    scripted_openai_agents as oa,
    scripted_pydantic_ai as pyd,
)
from tests.sources.chats import code
from tests.sources.frameworks import DELETE_A, DELETE_B, OSLO, chat_with

GO = {"input": "Go"}

# An agent is its name and its replies. A reply is a text, or a text and its calls by id. A call is
# a tool's name and input, or another agent.
CLEANER = "cleaner", [("Looking.", {"s0": OSLO}), ("", {"s1": DELETE_A}), "Cleaned."]


def main(**calls):
    return "main", [("", calls), "Done."]


def script(scripted, agent):
    """Its replies as this framework's, and the agents that it calls."""
    replies, inner = [], []
    for reply in agent[1]:
        text, calls = (reply, {}) if isinstance(reply, str) else reply
        inner += [call for call in calls.values() if isinstance(call[1], list)]
        made = {id: (n, GO if isinstance(it, list) else it) for id, (n, it) in calls.items()}
        replies.append(scripted.says(text, **made))
    return replies, inner


def as_langgraph_tool(name, graph):
    async def run(input: str):
        return (await graph.ainvoke({"messages": [("user", input)]}))["messages"][-1].content

    return tool(name, description="Delegate.")(run)


def in_langgraph(agent, deleted):
    async def weather(city: str):
        """Look it up."""
        return {"city": city}

    async def delete(path: str):
        """Delete it."""
        deleted.append([path])
        return f"Deleted {path}."

    replies, inner = script(lg, agent)
    tools = [as_langgraph_tool(each[0], in_langgraph(each, deleted)) for each in inner]
    gate = HumanInTheLoopMiddleware({"delete": True})
    model = lg.model(*replies)
    return create_agent(model, [weather, delete, *tools], middleware=[gate], name=agent[0])


def in_pydantic_ai(agent, deleted):
    def as_tool(inner):
        async def run(context: RunContext, input: str):
            return await pydantic_ai.delegate(context, inner, input)

        return Tool(run, name=inner.name)

    replies, inner = script(pyd, agent)
    tools = [as_tool(in_pydantic_ai(each, deleted)) for each in inner]
    scripted = pyd.Scripted(*replies, tools=tools, name=agent[0])
    deleted.append(scripted.deleted)
    return scripted.agent


def in_openai_agents(agent, deleted, on_stream=openai_agents.relay):
    replies, inner = script(oa, agent)
    tools = [
        in_openai_agents(each, deleted, on_stream).as_tool(each[0], "", on_stream=on_stream)
        for each in inner
    ]
    scripted = oa.Scripted(*replies, tools=tools, name=agent[0])
    deleted.append(scripted.deleted)
    return scripted.agent


def in_claude(agent, deleted):
    async def play(cli, agent, **inside):
        for reply in agent[1]:
            text, calls = (reply, {}) if isinstance(reply, str) else reply
            blocks = [
                {"type": "tool_use", "id": id, "name": name}
                | {"input": {"subagent_type": name} if isinstance(input, list) else input}
                for id, (name, input) in calls.items()
            ]
            said = [claude_code.text(text)] if text else []
            cli.says(*said, *blocks, usage={"input_tokens": 10, "output_tokens": 2}, **inside)
            await asyncio.gather(*(run(cli, b, calls[b["id"]], inside) for b in blocks))
        return text

    async def run(cli, block, call, inside):
        if isinstance(call[1], list):
            cli.reports(block, await play(cli, call, parent_tool_use_id=block["id"]), **inside)
        elif call == OSLO:
            cli.reports(block, "Sunny.", **inside)
        elif (await cli.asks(block))["behavior"] == "allow":
            deleted.append([call[1]["path"]])
            cli.reports(block, f"Deleted {call[1]['path']}.", **inside)
        else:
            cli.reports(block, "Denied.", is_error=True, **inside)

    async def whole(cli):
        cli.result(result=await play(cli, agent), usage={"input_tokens": 20, "output_tokens": 4})

    return lambda options: claude_code.ClaudeCode(options, whole)


def claude_stream(transport, request, **options):
    return claude_agent.stream(ClaudeAgentOptions(), request, transport=transport, **options)


SOURCES = {
    "langgraph": (in_langgraph, langgraph.stream),
    "pydantic_ai": (in_pydantic_ai, pydantic_ai.stream),
    "openai_agents": (in_openai_agents, openai_agents.stream),
    "claude_agent": (in_claude, claude_stream),
}


@pytest.fixture(autouse=True)
def short_silence(monkeypatch):
    monkeypatch.setattr(live_run, "QUIET_SECONDS", 0.02)


def build(source, agent, **options):
    """A function from a request to its events, and one that gives the paths deleted so far."""
    (make, stream), deleted = SOURCES[source], []
    made = make(agent, deleted)
    return partial(stream, made, **options), lambda: sorted(p for each in deleted for p in each)


def statuses(message):
    return [call.status for call in shown_calls(message)]


def told(parts, id):
    return [part.get("text") or part["state"] for part in work(parts, id)]


@pytest.mark.parametrize("source", SOURCES)
def test_its_work_is_shown_and_its_call_runs_on_while_its_card_waits(page_for, source):
    stream, deleted = build(source, main(c1=CLEANER), subagents=True)
    page = page_for(lambda run: stream(run.request))
    paused = page.send("Clean up")
    assert statuses(paused.message) == ["running", "asking"]
    assert told(paused.parts, "c1")[:2] == ["Looking.", "output-available"]
    result = page.approve()
    assert (result.text, deleted()) == ("Done.", ["a"])
    assert [call.output for call in shown_calls(result.message)] == ["Cleaned.", "Deleted a."]
    assert told(result.parts, "c1") == ["Looking.", *["output-available"] * 2, "Cleaned."]
    names = {p["data"].get("name") for p in result.parts if p["type"] == "data-subagent"}
    assert names == {"cleaner"}


@few_targets
@pytest.mark.parametrize("source", SOURCES)
def test_without_the_option_only_its_card_is_shown(page_for, source):
    cleaner = "cleaner", [("Private.", {"s1": DELETE_A}), "Cleaned."]
    stream, deleted = build(source, main(c1=cleaner))
    page = page_for(lambda run: stream(run.request))
    assert statuses(page.send("Clean up").message) == ["running", "asking"]
    result = page.approve()
    assert [call.output for call in shown_calls(result.message)] == ["Cleaned.", "Deleted a."]
    assert (result.text, deleted(), work(result.parts)) == ("Done.", ["a"], [])
    assert "Private" not in str(result.message)


@pytest.mark.parametrize("subagents", [True, False])
@pytest.mark.parametrize("source", SOURCES)
async def test_nested_and_parallel_cards_are_answered_together(source, subagents):
    digger = "digger", [("Deep.", {"d1": ("delete", {"path": "b"})}), "Dug."]
    manager = "manager", [("Passing it on.", {"m1": digger}), "Managed."]
    stream, deleted = build(source, main(c1=CLEANER, c2=manager), subagents=subagents)
    chat = chat_with(stream, secret="secret")
    paused = await chat.send("Clean up")
    assert sorted(card.call_id for card in paused.approvals) == ["d1", "s1"]
    assert statuses(paused.message)[:2] == ["running", "running"]
    await chat.deny("s1")
    reply = await chat.approve("d1")
    outputs = {call.id: call.output or call.status for call in shown_calls(reply.message)}
    expected = {"c1": "Cleaned.", "c2": "Managed.", "s1": "denied", "d1": "Deleted b."}
    assert outputs.items() >= expected.items()
    assert (reply.text, deleted()) == ("Done.", ["b"])
    if subagents:
        assert told(reply.parts, "c2") == ["Passing it on.", "output-available", "Managed."]
        assert told(reply.parts, "m1") == ["Deep.", "output-available", "Dug."]


@pytest.mark.parametrize("answer", ["approve", "deny"])
@pytest.mark.parametrize("source", ["langgraph", "pydantic_ai", "openai_agents"])
async def test_its_call_may_have_the_id_of_its_parent(source, answer):
    cleaner = "cleaner", [("", {"c1": DELETE_A}), "Cleaned."]
    stream, deleted = build(source, main(c1=cleaner), subagents=True)
    await (chat := chat_with(stream, secret="secret")).send("Clean up")
    reply = await getattr(chat, answer)()
    ending, paths = ("Deleted a.", ["a"]) if answer == "approve" else ("denied", [])
    assert [call.output or call.status for call in shown_calls(reply.message)] == [
        "Cleaned.",
        ending,
    ]
    assert deleted() == paths


@pytest.mark.parametrize("subagents", [True, False])
@pytest.mark.parametrize("source", SOURCES)
async def test_its_usage_is_counted_once_and_before_its_call_ends(source, subagents):
    reader = "reader", [("", {"s0": OSLO}), "Read."]
    stream, _ = build(source, main(c1=reader), subagents=subagents)
    log = []

    async def logged(turn):
        async for event in stream(turn):
            log.append(event)
            yield event

    usage = (await chat_with(logged).send("Hi")).message["metadata"]["usage"]
    counts = [index for index, event in enumerate(log) if event["type"] == "usage"]
    end = next(i for i, e in enumerate(log) if e["type"] == "tool_result" and e["id"] == "c1")
    # Claude reports the main agent's two model calls together, at the end.
    assert sum(index < end for index in counts) == (2 if source == "claude_agent" else 3)
    if source != "pydantic_ai":  # Its scripted model estimates the tokens.
        assert usage["total"] == 4 * 12


async def test_an_agent_tool_that_is_not_relayed_still_keeps_its_call_running():
    manager = "manager", [("", {"m1": CLEANER}), "Managed."]
    agent = in_openai_agents(main(c1=manager), [], on_stream=None)
    chat = chat_with(partial(openai_agents.stream, agent, subagents=True))
    assert statuses((await chat.send("Hi")).message) == ["running", "asking"]
    reply = await chat.approve()
    assert [call.output for call in shown_calls(reply.message)] == ["Managed.", "Approved."]


async def test_the_sub_agents_of_one_tool_node_are_told_apart():
    tools = [as_langgraph_tool(name, in_langgraph((name, [name]), [])) for name in ("a", "b")]
    model = lg.model(lg.says("", c1=("a", GO), c2=("b", GO)), "Done.")

    async def ask(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    builder = StateGraph(MessagesState).add_node(ask).add_node("tools", ToolNode(tools))
    builder.add_edge(START, "ask").add_edge("tools", "ask")
    graph = builder.add_conditional_edges("ask", tools_condition).compile()
    reply = await chat_with(partial(langgraph.stream, graph, subagents=True)).send("Hi")
    assert (told(reply.parts, "c1"), told(reply.parts, "c2"), reply.text) == (["a"], ["b"], "Done.")


async def test_a_sub_agent_cannot_pause_a_run_that_is_not_kept():
    stream, deleted = build("pydantic_ai", main(c1=CLEANER), paused=None)
    reply = await chat_with(stream, secret="secret").send("Hi")
    assert (code(reply), reply.approvals, deleted()) == ("runner_error", [], [])


async def test_an_answer_resumes_only_the_delegation_that_asked():
    reader = pyd.Scripted("Read.", "Read.", "Read.", name="reader")
    cleaner = pyd.Scripted(pyd.says("", s1=DELETE_A), "Cleaned.", "Nothing left.", name="cleaner")

    async def tidy(context: RunContext):
        agents = reader.agent, cleaner.agent, cleaner.agent
        return [await pydantic_ai.delegate(context, agent, "Go") for agent in agents]

    chat = pyd.Scripted(pyd.says("", c1=("tidy", {})), "Done.", tools=[tidy]).chat()
    await chat.send("Hi")
    [call, _] = shown_calls((await chat.approve()).message)
    assert call.output == ["Read.", "Cleaned.", "Nothing left."]
    assert (reader.deleted, cleaner.deleted) == ([], ["a"])


@pytest.mark.parametrize("subagents", [True, False])
@pytest.mark.parametrize("source", SOURCES)
async def test_a_nested_agent_asks_twice_and_then_the_main_one(source, subagents):
    digger = "digger", [("", {"d1": DELETE_A}), ("", {"d2": DELETE_B}), "Dug."]
    manager = "manager", [("", {"m1": digger}), "Managed."]
    agent = "main", [("", {"c1": manager}), ("", {"c2": ("delete", {"path": "c"})}), "Done."]
    stream, deleted = build(source, agent, subagents=subagents)
    reply = await (chat := chat_with(stream, secret="secret")).send("Hi")
    for id in ("d1", "d2", "c2"):
        assert statuses(reply.message)[0] == ("succeeded" if id == "c2" else "running")
        reply = await chat.approve(id)
    assert (reply.text, deleted()) == ("Done.", ["a", "b", "c"])
    assert set(statuses(reply.message)) == {"succeeded"}
    assert told(reply.parts, "m1") == ["output-available", "output-available", "Dug."] * subagents


@pytest.mark.parametrize("source", ["langgraph", "pydantic_ai", "openai_agents"])
async def test_a_new_message_passes_over_its_card(source):
    stream, deleted = build(source, main(c1=CLEANER), subagents=True)
    await (chat := chat_with(stream)).send("Clean up")
    assert ((await chat.send("Never mind")).text, deleted()) == ("Done.", [])
