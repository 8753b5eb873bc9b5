"""How a framework's reply or call really ended, also where the framework does not say."""

import re
from functools import partial
from pathlib import Path
from typing import get_args

import agents
import openai
import pydantic_ai as pai
import pytest
from agents.mcp import MCPServer
from langchain.agents import create_agent
from langchain_core.exceptions import ModelRefusalError
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from mcp.types import CallToolResult, TextContent, Tool
from openai.types.chat.chat_completion_chunk import Choice
from openai.types.responses import ResponseOutputRefusal
from pydantic_ai.agent import WrapperAgent
from pydantic_ai.messages import FinishReason
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from agentstream.sources import langgraph, openai_agents, pydantic_ai
from agentstream.sources.langgraph._internals import system_prompts
from agentstream.sources.openai_agents._internals import function_of
from agentstream.sources.pydantic_ai._internals import instructions_of
from tests.sources import scripted_langgraph
from tests.sources.chats import calls, code
from tests.sources.frameworks import DELETE_A, OSLO, chat_with
from tests.sources.scripted_openai_agents import Scripted, says
from tests.sources.test_framework_history import ARGUMENTS, Provider, calling, completion
from tests.sources.test_langgraph import chat_on, line

RUNS = {
    "stop": True,
    "tool_calls": True,
    "function_call": True,
    "length": False,
    "content_filter": False,
}


def on_chat_completions(source, *replies):
    ran, client = (
        [],
        Provider(openai.AsyncOpenAI, *replies, completion({"content": "Done."})).client,
    )

    async def look(amount: float = 1e6):
        ran.append(amount)
        return "Seen."

    if source is pydantic_ai:
        model = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client))
        agent = pai.Agent(model, tools=[look])
    else:
        model = agents.OpenAIChatCompletionsModel("m", client)
        agent = agents.Agent(
            "main", model=model, tools=[agents.function_tool(look, strict_mode=False)]
        )
    return chat_with(lambda turn: source.stream(agent, turn)), agent, ran


def test_each_stop_reason_is_decided():
    assert (
        set(get_args(get_args(Choice.model_fields["finish_reason"].annotation)[0])) == RUNS.keys()
    )
    assert set(get_args(FinishReason)) == {"stop", "tool_call", "length", "content_filter", "error"}


@pytest.mark.parametrize("source", [openai_agents, pydantic_ai])
@pytest.mark.parametrize("finish", [*RUNS, "guardrail_intervened"])
async def test_a_call_runs_only_if_its_reply_finished(source, finish):
    chat, _, ran = on_chat_completions(
        source, completion({"content": "So."}, calling(), finish=finish)
    )
    reply = await chat.send("Hi")
    [(_, _, shown)] = calls(reply)
    assert (code(reply), reply.message["metadata"]["usage"]["input"] >= 10) == (None, True)
    assert (ran, "did not run" in shown) == (([20], False) if RUNS.get(finish) else ([], True))


@pytest.mark.parametrize("source", [openai_agents, pydantic_ai])
@pytest.mark.parametrize("arguments", ["", ARGUMENTS[:-3], ARGUMENTS])
async def test_without_a_stop_reason_only_a_whole_call_runs(source, arguments):
    chat, _, ran = on_chat_completions(source, completion(calling(arguments), finish=None))
    reply = await chat.send("Hi")
    assert (code(reply), ran) == (
        (None, [20]) if arguments == ARGUMENTS else ("stream_truncated", [])
    )


@pytest.mark.parametrize("source", [openai_agents, pydantic_ai])
async def test_text_that_reaches_the_limit_does_not_look_finished(source):
    chat, *_ = on_chat_completions(source, completion({"content": "So"}, finish="length"))
    reply = await chat.send("Hi")
    assert (reply.text, code(reply), reply.frames[-1]["finishReason"]) == ("So", None, "length")


@pytest.mark.parametrize("source", [openai_agents, pydantic_ai])
async def test_a_limit_that_is_spent_on_reasoning_is_no_crash(source):
    chat, *_ = on_chat_completions(
        source, completion({"reasoning_content": "Hm."}, finish="length")
    )
    assert code(await chat.send("Hi")) != "runner_error"


async def test_a_run_of_the_applications_own_is_as_the_sdk_makes_it():
    cut = completion(calling(), finish="length")
    chat, agent, ran = on_chat_completions(openai_agents, cut, cut)
    await chat.send("Hi")
    assert [event async for event in agents.Runner.run_streamed(agent, "Hi").stream_events()]
    assert ran == [20]


async def test_a_call_beside_a_refusal_neither_runs_nor_asks():
    message, *made = says("No.", c1=OSLO, c2=DELETE_A)
    message.content = [ResponseOutputRefusal(type="refusal", refusal="No.")]
    scripted = Scripted([message, *made])
    reply = await scripted.chat().send("Hi")
    assert (reply.text, code(reply), len(scripted.model.calls)) == ("No.", None, 1)
    assert ["did not run" in shown for *_, shown in calls(reply)] == [True, True]


async def test_a_refusal_that_langchain_raises():
    def refuses(state):
        raise ModelRefusalError

    assert code(await chat_on(line(refuses)).send("Hi")) == "content_filtered"


class Shop(MCPServer):
    """Its one tool answers with the text and the flag that it is given."""

    name = "shop"
    connect = cleanup = list_prompts = get_prompt = None

    async def list_tools(self, *_):
        return [Tool(name="echo", input_schema={"type": "object"})]

    async def call_tool(self, name, arguments, meta=None):
        content = [TextContent(type="text", text=arguments["text"])]
        return CallToolResult(content=content, is_error=arguments["failed"])


@pytest.mark.parametrize("is_alone", [True, False])
@pytest.mark.parametrize(
    ("text", "failed", "error"),
    [
        ("Too old.", True, "Too old."),
        ("Error executing tool echo: swordfish", True, "The tool failed unexpectedly."),
        ("Error executing tool backup: disk full", False, None),
    ],
)
async def test_an_mcp_servers_flag_says_whether_its_call_failed(text, failed, error, is_alone):
    made = {"c1": ("echo", {"text": text, "failed": failed})} | ({} if is_alone else {"c2": OSLO})
    reply = await Scripted(says("", **made), "Done.", mcp_servers=[Shop()]).chat().send("Hi")
    shown = (
        ("output-error", error) if error else ("output-available", {"type": "text", "text": text})
    )
    assert calls(reply)[0][1:] == shown
    results = [
        f["type"] for f in reply.frames if f.get("toolCallId") == "c1" and "output" in f["type"]
    ]
    assert set(results) == {f"tool-{shown[0]}"}


@pytest.mark.parametrize(
    "text",
    [
        "Failed to fetch https://a.example/feed: 404",
        "Error executing tool log: disk full",
        "Tool 'backup' timed out after 5 seconds.",
        "Tool 'backup' failed after 3 attempts with OSError: full",
    ],
)
async def test_a_good_result_that_reads_like_a_failure(text):
    def log():
        return text

    reply = await Scripted(says("", c1=("log", {})), "Done.", tools=[log]).chat().send("Hi")
    assert calls(reply) == [("c1", "output-available", text)]


def test_the_private_parts_that_tell_agents_apart_are_still_there():
    def today():
        """The date."""

    agent = pai.Agent(instructions=["Be brief.", today], system_prompt="Be kind.")
    assert instructions_of(WrapperAgent(agent)) == ["Be brief.", today, "Be kind."]
    graph = create_agent(scripted_langgraph.model(), system_prompt="Be brief.")
    assert list(system_prompts(graph)) == ["Be brief."]
    assert function_of(agents.function_tool(today)) is today


@pytest.mark.parametrize("source", [langgraph, openai_agents, pydantic_ai])
def test_private_parts_are_read_in_one_file(source):
    # LangGraph's mapper has another of its own class for each `subagent`.
    private = re.compile(r"""(?<!self)(?<!subagent)(?<=[\w)])\._[a-z]|attr\(\w+, "_[a-z]|closure""")
    files = Path(source.__file__).parent.glob("*.py")
    reading = [
        file.name
        for file in files
        if any(
            private.search(line) for line in file.read_text().splitlines() if "import " not in line
        )
    ]
    assert reading == ["_internals.py"]


@pytest.mark.parametrize(
    ("arguments", "reasons", "ran"),
    [('{"table": "orders', [], []), ('{"table": "orders"}', ["tool_calls"] * 2, ["orders"])],
    ids=["it broke off", "its reason came twice"],
)
async def test_a_graph_runs_a_streamed_call_only_if_its_reply_is_whole(arguments, reasons, ran):
    call = {"id": "c", "name": "clear", "args": arguments, "index": 0}
    ends = [AIMessageChunk("", response_metadata={"finish_reason": each}) for each in reasons]
    replies, cleared = (
        [[AIMessageChunk("", tool_call_chunks=[call]), *ends], [AIMessageChunk("Ok")]],
        [],
    )

    class Streaming(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

        def _stream(self, *given, **options):
            return (ChatGenerationChunk(message=each) for each in replies.pop(0))

    def clear(table: str):
        """Clear."""
        cleared.append(table)

    graph = create_agent(Streaming(messages=iter([])), [clear])
    reply = await chat_with(partial(langgraph.stream, graph)).send("Go")
    assert (cleared, code(reply)) == (ran, None if ran else "stream_truncated")
