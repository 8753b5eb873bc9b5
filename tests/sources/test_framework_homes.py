"""Whose card, thread and paused run it is: across twins, restarts, apps and deleted chats."""

import copy
from functools import partial

import agents
import pydantic_ai as pai
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState
from langgraph.types import interrupt

from agentstream import ChatApp, RequestError, RunConfig, allow_all, events, tool
from agentstream._approvals.keepers import in_process
from agentstream.history import SqlHistory
from agentstream.history._sql import PausedInHistory
from agentstream.sources import langgraph, openai_agents, pydantic_ai
from agentstream.sources.langgraph import _lending
from agentstream.sources.paused import InMemory
from agentstream.stores import MemoryStore, StoreError
from agentstream.testing import ChatClient, HTTPError
from tests.sources import (
    scripted_langgraph as lc,
    scripted_openai_agents as oa,
    scripted_pydantic_ai as pa,
)
from tests.sources.chats import calls, code, refusal, restart
from tests.sources.frameworks import DELETE_A, DELETE_B, chat_with
from tests.sources.test_langgraph import heard, line

ASKS, ENDS = 0, 1
CLEAR = ("clear", {})
KINDS = ["langgraph", "checkpointer", "pydantic_ai", "nothing kept", "openai_agents"]


class Factory:
    """Builds an agent anew, whose model asks to clear a database, or ends the turn."""

    def __init__(self, kind):
        self.kind, self.cleared, self.saver = kind, [], InMemorySaver()

    def __call__(self, step, database="staging", *, name=None, module="tools", **options):
        def clear():
            """Clear."""
            self.cleared.append(database)
            return "Cleared."

        clear.__module__, prompt = module, f"You look after {database}."
        if self.kind == "openai_agents":  # Each of its agents has a name.
            tools = [agents.function_tool(clear, needs_approval=True)]
            reply = [oa.says("", c1=CLEAR), "Done."][step]
            scripted = oa.Scripted(reply, tools=tools, name=name or database, instructions=prompt)
            return partial(scripted.stream, **options)
        if self.kind in ("pydantic_ai", "nothing kept"):
            tools = [pai.Tool(clear, requires_approval=True)]
            reply = [pa.says("", c1=CLEAR), "Done."][step]
            scripted = pa.Scripted(reply, tools=tools, name=name, instructions=prompt)
            kept = {"paused": None} if self.kind == "nothing kept" else {}
            return partial(scripted.stream, **kept, **options)
        graph = create_agent(
            lc.model([lc.says("", c1=CLEAR), "Done."][step]),
            [StructuredTool.from_function(clear)],
            system_prompt=prompt,
            middleware=[HumanInTheLoopMiddleware({"clear": True})],
            checkpointer=self.saver if self.kind == "checkpointer" else None,
            name=name,
        )
        return partial(langgraph.stream, graph, **options)


@pytest.fixture(params=KINDS)
def build(request):
    return Factory(request.param)


@pytest.fixture
async def history():
    yield (history := SqlHistory("sqlite://"))
    await history.aclose()


def stored(stream, history, **options):
    return ChatApp(
        lambda run: stream(run.request), history=history, owner=lambda _: "ann", **options
    )


@pytest.fixture(params=["history", "store"])
def worker(request, history):
    """A new process of one app, for this source."""
    store = MemoryStore()

    def worker(stream):
        restart()
        _lending._waiting.clear()
        if request.param == "history":
            return stored(stream, history)
        return ChatApp(
            lambda run: stream(run.request), authorize=allow_all, store=store, name="app"
        )

    return worker


def tab(app, like=None):
    return ChatClient(app, "/", id="chat", messages=copy.deepcopy(like.messages) if like else ())


async def test_a_twin_does_not_act_on_a_card_which_still_works_with_its_own_agent(build):
    streams = iter([build(ASKS), build(ENDS, "production"), build(ENDS)])
    chat = chat_with(lambda turn: next(streams)(turn))
    await chat.send("Hi")
    waiting = copy.deepcopy(chat.messages)
    assert (code(await chat.approve()), build.cleared) == ("approval_expired", [])
    chat.messages = waiting
    assert ((await chat.approve()).text, build.cleared) == ("Done.", ["staging"])


async def test_a_twin_under_chat_app_does_not_act_on_a_card(build, worker):
    await (asked := tab(worker(build(ASKS)))).send("Hi")
    twin = tab(worker(build(ENDS, "production")), asked)
    assert (await refusal(twin.approve()), build.cleared) == ("approval_expired", [])


async def test_twins_that_hand_off_to_agents_of_one_name_are_told_apart():
    def triage(name, *replies):
        cleaner = oa.Scripted(*replies[1:], name="cleaner")
        return oa.Scripted(*replies[:1], name=name, handoffs=[cleaner.agent]), cleaner

    first, _ = triage(
        "staging", oa.says("", c0=("transfer_to_cleaner", {})), oa.says("", c1=DELETE_A)
    )
    twin, cleaner = triage("production", "Unused.", "Done.")
    streams = iter([first.stream, twin.stream])
    await (chat := chat_with(lambda turn: next(streams)(turn))).send("Hi")
    assert (code(await chat.approve()), cleaner.deleted) == ("approval_expired", [])


@pytest.mark.parametrize(
    ("name", "deployed"),
    [(None, {"module": "moved"}), ("keeper", {"module": "moved", "database": "reworded"})],
    ids=["unnamed", "named"],
)
async def test_a_card_survives_a_restart_and_a_deploy_and_is_good_once(
    build, worker, name, deployed
):
    await (asked := tab(worker(build(ASKS, name=name)))).send("Hi")
    reply = await tab(worker(build(ENDS, name=name, **deployed)), asked).approve()
    assert (calls(reply), reply.text) == ([("c1", "output-available", "Cleared.")], "Done.")
    again = tab(worker(build(ENDS, name=name)), asked)
    assert (await refusal(again.approve()), len(build.cleared)) == (409, 1)


@pytest.mark.parametrize("approved", [True, False])
async def test_a_card_is_listed_and_decided_from_python_after_a_restart(build, history, approved):
    await tab(stored(build(ASKS), history)).send("Hi")
    restart()
    _lending._waiting.clear()
    backend = stored(build(ENDS), history)
    [card] = (await backend.pending())["approvals"]
    assert (card["chatId"], card["toolName"], card["input"]) == ("chat", "clear", {})
    decide = partial(backend.decide, "chat", card["approvalId"], approved=approved, by="bob")
    message = (await decide()).message
    [state] = [part["state"] for part in message["parts"] if "toolCallId" in part]
    assert state == ("output-available" if approved else "output-denied")
    assert (message["parts"][-1]["text"], message["metadata"]["approvals"]["c1"]["by"]) == (
        "Done.",
        "bob",
    )
    with pytest.raises(RequestError):
        await decide()
    assert ((await backend.pending())["approvals"], len(build.cleared)) == ([], approved)


async def test_a_twins_decision_runs_nothing(build, history):
    await tab(stored(build(ASKS), history)).send("Hi")
    twin = stored(build(ENDS, "production"), history)
    [card] = (await twin.pending())["approvals"]
    result = await twin.decide("chat", card["approvalId"], approved=True, by="bob")
    assert (result.failure.code, build.cleared) == ("approval_expired", [])


async def test_a_graph_without_a_checkpointer_keeps_its_state_over_two_restarts(worker):
    class State(MessagesState):
        seen: set[bytes]

    def ask(state):
        return {"seen": state.get("seen", set()) | {b"%d" % langgraph.ask_approval({"n": 1})}}

    def tell(state):
        return {"messages": [("ai", str(sorted(state["seen"])))]}

    stream = partial(langgraph.stream, line(ask, ask, tell, state=State))
    await (chat := tab(worker(stream))).send("Hi")
    await (chat := tab(worker(stream), chat)).approve()
    assert (await tab(worker(stream), chat).deny()).text == "[b'0', b'1']"


def talker(saver, *replies, name=None):
    llm = lc.model(*replies)
    return partial(langgraph.stream, create_agent(llm, checkpointer=saver, name=name)), llm


@pytest.mark.parametrize("apart", ["apps", "histories", "graphs"])
async def test_two_chats_of_one_id_never_share_a_thread(apart, history):
    saver, other = InMemorySaver(), SqlHistory("sqlite://")
    one, first = talker(saver, "One.", "Again.", name="one" if apart == "graphs" else None)
    two, second = talker(saver, "Two.")
    if apart == "histories":
        apps = [stored(one, history), stored(two, other)]
    else:
        names = ["a", "a" if apart == "graphs" else "b"]
        apps = [
            ChatApp(lambda run, s=stream: s(run.request), authorize=allow_all, name=name)
            for stream, name in zip((one, two), names, strict=True)
        ]
    await (chat := tab(apps[0])).send("Salary?")
    await tab(apps[1]).send("Weather?")
    await chat.send("Sure?")
    await other.aclose()
    assert heard(second) == [("human", "Weather?")]
    assert [text for _, text in heard(first)] == ["Salary?", "One.", "Sure?"]


async def test_a_thread_under_the_bare_chat_id_still_opens_for_its_own_chat_only():
    stream, llm = talker(InMemorySaver(), "One.", "Other.", "Two.")
    await (before := chat_with(stream, id="chat")).send("Hi")  # As a release wrote it.
    await stream.args[0].aupdate_state(
        {"configurable": {"thread_id": "chat"}}, {"messages": [("ai", "Only in the thread.")]}
    )
    app = partial(ChatApp, lambda run: stream(run.request), authorize=allow_all)
    await tab(app(name="other")).send("Who?")
    assert heard(llm) == [("human", "Who?")]
    await tab(app(name="own"), before).send("And?")
    assert heard(llm)[-2] == ("ai", "Only in the thread.")


@pytest.mark.parametrize(
    ("given", "gone"), [(None, ["chat"]), ("ann/chat", ["ann/chat"]), ("ann", [])]
)
async def test_deleting_a_chat_removes_its_own_thread(history, given, gone):
    stream, told = talker(saver := InMemorySaver(), "One.")[0], []
    stream = partial(stream, config={"configurable": {"thread_id": given}})
    backend = stored(stream, history, on_delete=lambda id, threads: told.append((id, threads)))
    await tab(backend).send("Hi")
    await backend.chats.delete("chat")
    assert told == [("chat", gone)]
    assert any(saver.list(None)) is not bool(gone)


@pytest.mark.parametrize(
    ("kind", "is_given"), [("langgraph", False), ("pydantic_ai", False), ("openai_agents", True)]
)
async def test_deleting_a_chat_removes_its_paused_run(history, kind, is_given, monkeypatch):
    kept = []
    for keeper in (InMemory, PausedInHistory):

        async def put(self, key, run, put=keeper.put):
            kept.append((self, key))
            await put(self, key, run)

        monkeypatch.setattr(keeper, "put", put)
    backend = stored(Factory(kind)(ASKS, **{"paused": InMemory()} if is_given else {}), history)
    await tab(backend).send("Hi")
    await backend.chats.delete("chat")
    [(keeper, key)] = kept
    assert (await keeper.take(key), _lending._waiting.peek(key)) == (None, None)


def listener(kind):
    """A source, and a function that gives the texts of its model's last prompt."""
    replies = "One.", "Two.", "Three."
    if kind in ("langgraph", "checkpointer"):
        stream, llm = talker(InMemorySaver() if kind == "checkpointer" else None, *replies)
        return stream, lambda: [text for _, text in heard(llm)]
    if kind == "pydantic_ai":
        agent = pa.Scripted(*replies)
        return agent.stream, lambda: [part.content for m in agent.prompts[-1] for part in m.parts]
    agent, session = (
        oa.Scripted(*replies),
        agents.SQLiteSession("chat") if kind == "session" else None,
    )
    return partial(agent.stream, session=session), lambda: agent.heard("content")


@pytest.mark.parametrize("has_history", [False, True])
@pytest.mark.parametrize("kind", ["langgraph", "checkpointer", "pydantic_ai", "agents", "session"])
async def test_the_model_reads_the_history_that_with_messages_gives(kind, has_history, history):
    stream, prompt = listener(kind)
    summary = [{"role": "user", "content": "Gist."}, {"role": "assistant", "content": "Noted."}]

    def summarised(turn):
        return stream(
            turn.with_messages([*summary, turn.messages[-1]]) if turn.messages[4:] else turn
        )

    chat = tab(stored(summarised, history)) if has_history else chat_with(summarised)
    for question in "ABC":
        await chat.send(question)
    assert prompt() == ["Gist.", "Noted.", "C"]


async def test_a_card_is_answered_through_with_messages(build, history):
    streams = iter([build(ASKS), build(ENDS)])
    chat = tab(stored(lambda turn: next(streams)(turn.with_messages(turn.messages[-2:])), history))
    await chat.send("Hi")
    assert ((await chat.approve()).text, build.cleared) == ("Done.", ["staging"])


def team(kind, inner_id):
    """An agent that deletes `a` itself, while its sub-agent deletes `b`."""
    own = {"c1": DELETE_A, "c2": ("helper", {"input": "Go"})}
    if kind == "openai_agents":
        inner = oa.Scripted(oa.says("", **{inner_id: DELETE_B}), "Helped.", name="inner")
        tool = inner.agent.as_tool("helper", "Help.", on_stream=openai_agents.relay)
        return oa.Scripted(oa.says("", **own), "Done.", tools=[tool]).stream
    if kind == "pydantic_ai":
        inner = pa.Scripted(pa.says("", **{inner_id: DELETE_B}), "Helped.")

        async def helper(context: pai.RunContext, input: str):
            return await pydantic_ai.delegate(context, inner.agent, input)

        return pa.Scripted(pa.says("", **own), "Done.", tools=[helper]).stream

    def delete(path: str):
        """Delete."""
        return f"Deleted {path}." if langgraph.ask_approval({"path": path}) else "Kept."

    inner = create_agent(lc.model(lc.says("", **{inner_id: DELETE_B}), "Helped."), [delete])

    async def helper(input: str):
        """Help."""
        return (await inner.ainvoke({"messages": [("user", input)]}))["messages"][-1].text

    return partial(
        langgraph.stream, create_agent(lc.model(lc.says("", **own), "Done."), [delete, helper])
    )


@pytest.mark.parametrize("subagents", [False, True])
@pytest.mark.parametrize("inner_id", ["s1", "c1"], ids=["own id", "the same id"])
@pytest.mark.parametrize("kind", ["langgraph", "pydantic_ai", "openai_agents"])
async def test_a_sub_agents_card_beside_the_main_agents(kind, inner_id, subagents, history):
    chat = tab(stored(partial(team(kind, inner_id), subagents=subagents), history))
    first, second = (await chat.send("Hi")).approvals
    await chat.approve(first.call_id)
    reply = await chat.approve(second.call_id)
    assert sorted(each[1:] for each in calls(reply)) == [
        ("output-available", output) for output in ("Deleted a.", "Deleted b.", "Helped.")
    ]


@pytest.mark.parametrize("subagents", [False, True])
@pytest.mark.parametrize("kind", ["langgraph", "pydantic_ai", "openai_agents"])
async def test_two_cards_are_decided_one_at_a_time(kind, subagents, history):
    backend = stored(partial(team(kind, "s1"), subagents=subagents), history)
    await tab(backend).send("Hi")
    cards = {c["input"]["path"]: c["approvalId"] for c in (await backend.pending())["approvals"]}
    assert await backend.decide("chat", cards["b"], approved=True, by="bob") is None
    message = (await backend.decide("chat", cards["a"], approved=False, by="bob")).message
    outputs = [part["output"] for part in message["parts"] if "output" in part]
    assert ("Deleted a." in outputs, "Helped." in outputs) == (False, True)
    assert (message["parts"][-1]["text"], (await backend.pending())["approvals"]) == ("Done.", [])


@pytest.mark.parametrize("kind", ["langgraph", "pydantic_ai"])
async def test_a_framework_that_follows_a_gated_tool_leaves_its_card_used(kind):
    paid, stream = [], Factory(kind)(ENDS)

    async def agent(run):
        yield events.tool_call("own", "pay", {})
        async for event in run.call_tools():
            yield event
        async for event in stream(run.request):
            yield event

    pay = tool(name="pay", needs_approval=True)(lambda: paid.append(1))
    app = ChatApp(RunConfig(agent, tools=[pay]), authorize=allow_all)
    await (chat := ChatClient(app)).send("Go")
    other = ChatClient(app, id=chat.id, messages=chat.messages)
    assert (await chat.approve()).text == "Done."
    with pytest.raises(HTTPError, match="already answered"):
        await other.approve()
    assert paid == [1]


async def test_a_gated_tool_that_is_wrapped_by_its_schema_does_not_run(caplog):
    ran = []
    gated = tool(name="clear", needs_approval=True)(lambda: ran.append(1))
    tools = [pai.Tool.from_schema(gated, gated.name, "Clear.", gated.input_schema)]
    scripted = pa.Scripted(pa.says("", c1=CLEAR), "Done.", tools=tools)
    reply = await ChatClient(
        ChatApp(lambda run: scripted.stream(run.request), authorize=allow_all)
    ).send("Go")
    assert (ran, code(reply)) == ([], "runner_error")
    assert "needs approval" in caplog.text


async def test_an_interrupt_that_one_worker_has_resumed_is_refused_by_another():
    began = []

    def clear():
        """Clear."""
        began.append(interrupt("Sure?"))
        raise ConnectionError  # So the interrupt stays in the thread.

    llm = lc.model(lc.says("", c1=CLEAR))
    graph = create_agent(llm, [StructuredTool.from_function(clear)], checkpointer=InMemorySaver())
    stream = partial(langgraph.stream, graph)
    await (chat := chat_with(stream)).send("Go")
    other = chat_with(stream, id=chat.id, messages=chat.messages)
    await chat.approve()
    in_process.clear()
    assert (code(await other.approve()), began) == ("approval_expired", [True])


async def test_a_thread_that_is_named_after_the_user_outlasts_a_chat_of_that_id(history):
    stream = talker(saver := InMemorySaver(), "One.")[0]
    backend = stored(partial(stream, config={"configurable": {"thread_id": "user-7"}}), history)
    await backend.run("7", "Hi", owner="7")
    await backend.chats.delete("7")
    assert any(saver.list(None))


async def test_an_erasure_keeps_a_chat_whose_thread_it_cannot_reach(history):
    stream = talker(saver := InMemorySaver(), "One.")[0]
    await stored(stream, history).run("chat", "Hi", owner="ann")
    with pytest.raises(StoreError, match="on_delete"):
        await stored(stream, history).chats.delete_all(owner="ann")
    job = stored(stream, history, on_delete=lambda _, threads: saver.delete_thread(*threads))
    assert (await job.chats.delete_all(owner="ann"), any(saver.list(None))) == (1, False)
