"""The frameworks' own progress and structured output, and a LangGraph tool in the browser."""

import asyncio
from dataclasses import dataclass
from functools import partial

import pytest
from agents import RunHooks
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel
from pydantic_ai import CustomEvent, RunContext

from agentstream._wire.messages import shown_calls
from agentstream.sources import langgraph
from tests.pages import few_targets
from tests.sources import (
    scripted_langgraph as lg,
    scripted_openai_agents as oa,
    scripted_pydantic_ai as pyd,
)
from tests.sources.frameworks import DELETE_A, chat_with
from tests.sources.test_subagents import GO, as_langgraph_tool
from tests.support import of_type


def progress(frames):
    return [(f["toolCallId"], f["output"]) for f in frames if f.get("preliminary")]


@dataclass(kw_only=True)
class Copied(CustomEvent, name="copied"):
    id: str
    files: int


def copying(source):
    async def in_langgraph(runtime: ToolRuntime):
        """Copy."""
        runtime.stream_writer({"id": "job", "files": 1})
        runtime.emit_output_delta({"id": "job", "files": 2})
        return "Copied."

    async def in_pydantic_ai(context: RunContext):
        for files in (1, 2):
            await context.emit(Copied(id="job", files=files))
        return "Copied."

    call = f"in_{source}", {}
    if source == "pydantic_ai":
        return pyd.Scripted(pyd.says("", c1=call), "Done.", tools=[in_pydantic_ai]).stream
    graph = create_agent(lg.model(lg.says("", c1=call), "Done."), [in_langgraph])
    return partial(langgraph.stream, graph)


@few_targets
@pytest.mark.parametrize("source", ["langgraph", "pydantic_ai"])
def test_progress_is_its_calls_preliminary_output(page_for, target, source):
    stream = copying(source)
    result = page_for(lambda run: stream(run.request)).send("Copy")
    steps = [("c1", {"id": "job", "files": files}) for files in (1, 2)]
    assert progress(result.requests[0].frames) == (steps if target.sdk_version > 5 else [])
    assert [call.output for call in shown_calls(result.message)] == ["Copied."]
    if source == "pydantic_ai":
        assert [part["data"]["files"] for part in of_type(result.parts, "data-copied")] == [2]


async def test_the_text_of_parallel_calls_grows_under_each():
    both = asyncio.Barrier(2)

    async def count(word: str, runtime: ToolRuntime):
        """Count."""
        await both.wait()
        runtime.stream_writer("Whose?")
        for _ in range(2):
            runtime.emit_output_delta(word)
        await both.wait()

    calls = {id: ("count", {"word": id}) for id in "ab"}
    graph = create_agent(lg.model(lg.says("", **calls), "Done."), [count])
    reply = await chat_with(partial(langgraph.stream, graph)).send("Hi")
    assert sorted(progress(reply.frames)) == [("a", "a"), ("a", "aa"), ("b", "b"), ("b", "bb")]


async def test_an_agents_sdk_result_does_not_wait_for_a_slower_call():
    shown, ended = asyncio.Event(), []

    class Hooks(RunHooks):
        async def on_tool_end(self, context, agent, tool, result):
            ended.append(result)

        async def on_agent_end(self, context, agent, output):
            ended.append(output)

    async def quick():
        return "Quick."

    async def slow():
        await asyncio.wait_for(shown.wait(), 10)
        return "Slow."

    scripted = oa.Scripted(
        oa.says("", a=("quick", {}), b=("slow", {})), "Done.", tools=[quick, slow]
    )
    async with scripted.chat(hooks=Hooks()).send("Hi") as reply:
        async for frame in reply:
            if frame.get("output") == "Quick.":
                shown.set()
    assert ended == ["Quick.", "Slow.", "Done."]


class City(BaseModel):
    name: str
    people: int


def answering(source):
    city = {"name": "Oslo", "people": "7"}
    if source == "pydantic_ai":
        return partial(
            pyd.Scripted(pyd.says("", o=("final_result", city))).stream, output_type=City
        )
    if source == "openai_agents":
        return oa.Scripted('{"name": "Oslo", "people": 7}', output_type=City).stream
    model = lg.model(lg.says("", o=("City", city)))
    return partial(langgraph.stream, create_agent(model, response_format=ToolStrategy(City)))


@few_targets
@pytest.mark.parametrize("source", ["langgraph", "pydantic_ai", "openai_agents"])
def test_validated_output_is_a_data_part(page_for, source):
    stream = answering(source)
    result = page_for(lambda run: stream(run.request)).send("Where?")
    assert [p["data"] for p in of_type(result.parts, "data-output")] == [
        {"name": "Oslo", "people": 7}
    ]


LOCATE = langgraph.browser_tool("locate", input_schema={"type": "object", "properties": {}})


@few_targets
@pytest.mark.parametrize("saver", [InMemorySaver, lambda: None], ids=["checkpointer", "none"])
def test_a_langgraph_tool_is_left_to_the_browser(page_for, saver):
    model = lg.model(lg.says("", c1=("locate", {})), "Done.")
    graph = create_agent(model, [LOCATE], checkpointer=saver())
    page = page_for(lambda run: langgraph.stream(graph, run.request))
    assert [call.awaits_output for call in shown_calls(page.send("Where?").message)] == [True]
    result = page.answer("c1", 59)
    assert (result.text, [call.output for call in shown_calls(result.message)]) == ("Done.", [59])
    assert [message.content for message in model.prompts[-1]] == ["Where?", "", "59"]


async def test_a_browser_call_beside_a_card_and_one_of_a_sub_agent():
    async def delete(path: str):
        """Delete it."""
        return "Deleted."

    inner = lg.model(lg.says("", s1=("locate", {})), "Found.")
    finder = as_langgraph_tool("find", create_agent(inner, [LOCATE]))
    model = lg.model(
        lg.says("", c1=("locate", {}), c2=DELETE_A), lg.says("", c3=("find", GO)), "Done."
    )
    gate = HumanInTheLoopMiddleware({"delete": True}, interrupt_mode="per_call")
    tools = [LOCATE, delete, finder]
    graph = create_agent(model, tools, middleware=[gate], checkpointer=InMemorySaver())
    chat = chat_with(partial(langgraph.stream, graph), tools={"locate": lambda _: "Oslo"})
    await chat.send("Hi")
    reply = await chat.approve()
    outputs = [call.output for call in shown_calls(reply.message)]
    assert (reply.text, outputs) == ("Done.", ["Oslo", "Deleted.", "Found.", "Oslo"])
    assert inner.prompts[-1][-1].content == "Oslo"
