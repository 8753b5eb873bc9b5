"""Each framework under `ChatApp`, whose runs outlive their readers and use an approval once."""

import asyncio
from functools import partial

import agents
import pydantic_ai as pydantic
import pytest
from claude_agent_sdk import ClaudeAgentOptions
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from starlette.applications import Starlette

from agentstream import ChatApp, allow_all
from agentstream.sources import claude_agent, langgraph
from agentstream.testing import ChatClient
from tests.sources import scripted_langgraph, scripted_openai_agents, scripted_pydantic_ai
from tests.sources.chats import calls, code
from tests.sources.claude_code import ClaudeCode, bash

CALL = ("work", {})


def on_langgraph(work, checkpointer=lambda: None, **options):
    llm = scripted_langgraph.model(scripted_langgraph.says("", c1=CALL), "Done.")
    gate = HumanInTheLoopMiddleware({"work": True})
    graph = create_agent(llm, [work], middleware=[gate], checkpointer=checkpointer())
    return partial(langgraph.stream, graph, **options)


def on_pydantic_ai(work, **options):
    tools, script = [pydantic.Tool(work, requires_approval=True)], scripted_pydantic_ai
    return partial(
        script.Scripted(script.says("", c1=CALL), "Done.", tools=tools).stream, **options
    )


def on_openai_agents(work, **options):
    tools, script = [agents.function_tool(work, needs_approval=True)], scripted_openai_agents
    return partial(
        script.Scripted(script.says("", c1=CALL), "Done.", tools=tools).stream, **options
    )


def on_claude_agent(work):
    async def script(cli):
        if not cli.options.resume:
            cli.says(call := bash("c1"))
            allowed = (await cli.asks(call))["behavior"] == "allow"
            cli.reports(call, await work() if allowed else "Denied", is_error=not allowed)
        cli.concludes()

    transport = partial(ClaudeCode, script=script)
    return partial(claude_agent.stream, ClaudeAgentOptions(), transport=transport)


MOUNTS = {
    "langgraph": on_langgraph,
    "checkpointer": partial(on_langgraph, checkpointer=InMemorySaver),
    "pydantic_ai": on_pydantic_ai,
    "signed": partial(on_pydantic_ai, paused=None),
    "openai_agents": on_openai_agents,
    "claude_agent": on_claude_agent,
}


class Backend:
    """Its model calls one gated tool, which works until it is released, and then says `Done.`"""

    def __init__(self, mount):
        self.runs = 0
        self.started, self.released, self.ended = asyncio.Event(), asyncio.Event(), asyncio.Event()

        async def work():
            """Do the work."""
            self.runs += 1
            self.started.set()
            try:
                await self.released.wait()
            finally:
                self.ended.set()
            return "Worked."

        stream = mount(work)
        app = Starlette()
        ChatApp(lambda run: stream(run.request), authorize=allow_all).add_to(app)
        self.chat = ChatClient(app)

    async def approve_and_leave(self, *, stop):
        await self.chat.send("Hi")
        async with self.chat.approve():
            await self.started.wait()
            await self.chat.stop(on_server=stop)


@pytest.fixture(params=MOUNTS)
def backend(request):
    return Backend(MOUNTS[request.param])


async def test_an_approved_call_outlives_its_reader(backend):
    async with backend.chat as chat:
        await backend.approve_and_leave(stop=False)
        chat.messages = chat.messages[:-1]
        async with chat.resume() as reply:
            backend.released.set()
            async for _ in reply:
                pass
    assert (calls(reply), reply.text) == ([("c1", "output-available", "Worked.")], "Done.")


async def test_stop_ends_the_call_and_a_retry_goes_on_without_it(backend):
    await backend.approve_and_leave(stop=True)
    assert backend.ended.is_set()
    reply = await backend.chat.send()
    assert (code(reply), reply.text, backend.runs) == (None, "Done.", 1)
    assert calls(reply)[0][1] == "output-error"
