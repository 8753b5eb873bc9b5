"""What is approved is what runs: the same manifest, under the same agent."""

import json
from functools import partial

import agents
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState
from langgraph.types import interrupt
from pydantic_ai import RunContext, Tool

from agentstream._base.expiring import Expiring
from agentstream.sources import langgraph, openai_agents, pydantic_ai
from agentstream.sources.langgraph import _lending
from agentstream.sources.paused import InMemory
from tests.sources import scripted_langgraph, scripted_openai_agents, scripted_pydantic_ai
from tests.sources.chats import calls, code
from tests.sources.frameworks import DELETE_A, DELETE_B, chat_with, real_chat
from tests.sources.test_langgraph import chat_on, line

SAVE = ("save", {})


class File:
    def __init__(self):
        self.text, self.overwritten = "one", []

    def manifest(self):
        return {"replaces": self.text, "size": 3.0}

    def write(self):
        self.overwritten.append(self.text)
        return "Saved."


def graph_that_saves(file, checkpointer=None):
    def save():
        """Save."""
        return file.write() if langgraph.ask_approval(file.manifest()) else "Not saved."

    llm = scripted_langgraph.model(scripted_langgraph.says("", c1=SAVE), "Done.")
    return partial(langgraph.stream, create_agent(llm, [save], checkpointer=checkpointer))


def agent_that_saves(file, **options):
    def save(context: RunContext):
        pydantic_ai.require_approval(context, file.manifest())
        return file.write()

    said = scripted_pydantic_ai.says("", c1=SAVE)
    return partial(scripted_pydantic_ai.Scripted(said, "Done.", tools=[save]).stream, **options)


SAVERS = {
    "langgraph": graph_that_saves,
    "langgraph with a checkpointer": lambda file: graph_that_saves(file, InMemorySaver()),
    "pydantic_ai": agent_that_saves,
    "pydantic_ai with nothing kept": partial(agent_that_saves, paused=None),
}


@pytest.fixture
def file():
    return File()


@pytest.fixture(params=SAVERS)
def saver(request, file):
    return SAVERS[request.param](file)


def test_a_changed_manifest_is_asked_about_again(client, target, saver, file):
    chat = real_chat(client, target, saver)
    chat.send("Hi")
    file.text = "two"
    chat.approve("c1")
    assert file.overwritten == []
    result = chat.approve("c1")
    assert (result.error, result.text, file.overwritten) == (None, "Done.", ["two"])


@pytest.mark.parametrize("approved", [True, False])
async def test_an_outdated_approval_stays_void_when_the_change_is_undone(saver, file, approved):
    chat = chat_with(saver, secret="secret")
    await chat.send("Hi")
    file.text = "two"
    assert (await chat.approve()).approvals[0].manifest["replaces"] == "two"
    file.text = "one"
    reply = await (chat.approve() if approved else chat.deny())
    assert file.overwritten == []
    assert [card.manifest["replaces"] for card in reply.approvals] == ["one"] * approved


async def test_a_node_can_ask_too(file):
    def node(state):
        if langgraph.ask_approval(file.manifest()):
            file.write()

    chat = chat_on(line(node))
    assert (await chat.send("Hi")).approvals[0].input == file.manifest()
    await chat.approve()
    assert file.overwritten == ["one"]


@pytest.mark.parametrize("framework", [scripted_openai_agents, scripted_pydantic_ai])
async def test_a_card_that_is_left_unanswered_is_denied_once(framework):
    scripted = framework.Scripted(framework.says("", c1=DELETE_A, c2=DELETE_B), "Done.")
    chat = chat_with(scripted.stream)
    await chat.send("Hi")
    await chat.approve("c1")
    assert calls(await chat.send()) == [
        ("c1", "output-available", "Deleted a."),
        ("c2", "output-denied", None),
    ]


def clear_staging():
    """Clear."""
    return "staging"


def clear_production():
    """Clear."""
    return "production"


def a_graph(replies, function, name):
    made = [scripted_langgraph.says("", c1=("clear", {})), "Done."][replies]
    tool = StructuredTool.from_function(function, name="clear")
    gate = HumanInTheLoopMiddleware({"clear": True})
    graph = create_agent(scripted_langgraph.model(made), [tool], middleware=[gate], name=name)
    return partial(langgraph.stream, graph)


def a_pydantic_agent(replies, function, name):
    made = [scripted_pydantic_ai.says("", c1=("clear", {})), "Done."][replies]
    tool = Tool(function, name="clear", requires_approval=True)
    return scripted_pydantic_ai.Scripted(made, tools=[tool], name=name).stream


def an_openai_agent(replies, function, name):
    made = [scripted_openai_agents.says("", c1=("clear", {})), "Done."][replies]
    tool = agents.function_tool(function, name_override="clear", needs_approval=True)
    agent = scripted_openai_agents.Scripted(made, tools=[tool], name=name or "main").agent
    return partial(openai_agents.stream, agent)


@pytest.mark.parametrize("build", [a_graph, a_pydantic_agent, an_openai_agent])
@pytest.mark.parametrize(
    ("own", "other"),
    [
        ((clear_staging, None), (clear_production, None)),
        ((clear_staging, "staging"), (clear_staging, "production")),
    ],
    ids=["another function", "another name"],
)
async def test_a_card_is_good_for_its_agent_built_anew_and_for_no_other(build, own, other):
    streams = iter([build(0, *own), build(1, *other), build(1, *own)])
    chat = chat_with(lambda turn: next(streams)(turn))
    await chat.send("Hi")
    waiting = json.dumps(chat.messages)
    assert code(await chat.approve()) == "approval_expired"
    chat.messages = json.loads(waiting)
    assert calls(await chat.approve()) == [("c1", "output-available", "staging")]


@pytest.mark.parametrize("build", [a_pydantic_agent, an_openai_agent])
async def test_a_run_that_was_kept_with_only_its_ids_resumes(build):
    class FirstFormat(InMemory):
        async def put(self, key, run):
            head, _, rest = run.partition(b"\n")
            await super().put(key, json.dumps(json.loads(head)["ids"]).encode() + b"\n" + rest)

    paused, streams = FirstFormat(), iter(build(n, clear_staging, "staging") for n in (0, 1))
    chat = chat_with(lambda turn: next(streams)(turn, paused=paused))
    await chat.send("Hi")
    assert (await chat.approve()).text == "Done."


@pytest.mark.parametrize("source", ["langgraph", "checkpointer", "pydantic_ai", "signed", "agents"])
async def test_a_call_id_that_an_earlier_turn_used_can_be_approved(source):
    def script(framework):
        says = framework.says
        return says("", c1=DELETE_A), "Done.", says("", c1=DELETE_B), "Done."

    def delete(path: str):
        """Delete."""
        return f"Deleted {path}."

    if source == "agents":
        chat = scripted_openai_agents.Scripted(*script(scripted_openai_agents)).chat()
    elif source in ("pydantic_ai", "signed"):
        mount = {"paused": None, "secret": "secret"} if source == "signed" else {}
        chat = scripted_pydantic_ai.Scripted(*script(scripted_pydantic_ai)).chat(**mount)
    else:
        llm = scripted_langgraph.model(*script(scripted_langgraph))
        gate = HumanInTheLoopMiddleware({"delete": True})
        saver = InMemorySaver() if source == "checkpointer" else None
        chat = chat_on(create_agent(llm, [delete], middleware=[gate], checkpointer=saver))
    for path in "ab":
        await chat.send("Hi")
        reply = await chat.approve()
        assert [call[1:] for call in calls(reply)] == [("output-available", f"Deleted {path}.")]


async def test_what_a_turn_adds_to_a_paused_graph_counts_towards_the_limit(monkeypatch):
    class State(MessagesState):
        page: str

    monkeypatch.setattr(_lending, "_waiting", Expiring(max_bytes=1_500_000))
    graph = line(lambda _: {"page": "x" * 10**6}, lambda _: interrupt("Sure?") and {}, state=State)
    first, second = chat_on(graph), chat_on(graph)
    await first.send("Hi")
    await second.send("Hi")
    assert [code(await chat.approve()) for chat in (first, second)] == ["approval_expired", None]
