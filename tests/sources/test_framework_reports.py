"""Situations from each framework's public bug reports on streaming, approvals and history."""

import asyncio
import json

import agents
import anthropic
import pydantic_ai as pai
import pytest
from agents.extensions.handoff_filters import remove_all_tools
from langchain.agents import create_agent
from langchain.agents.middleware import (
    LLMToolSelectorMiddleware,
    SummarizationMiddleware,
    ToolRetryMiddleware,
    before_model,
)
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import ToolNode
from langgraph.types import interrupt
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.function import DeltaToolCall
from pydantic_ai.providers.anthropic import AnthropicProvider

from agentstream.sources import langgraph, pydantic_ai
from tests.sources import (
    scripted_langgraph as lc,
    scripted_openai_agents as oa,
    scripted_pydantic_ai as pa,
)
from tests.sources.chats import calls, code
from tests.sources.frameworks import DELETE_A, DELETE_B, OSLO, chat_with
from tests.sources.test_framework_history import SEARCH, USE, Provider, claude, text
from tests.sources.test_langgraph import asking, chat_on, heard, line, weather

# The OpenAI Agents SDK


def kinds(items):
    return [item.get("role") or item["type"] for item in items]


def guardrail(decorator):
    async def trips(*_):
        return agents.GuardrailFunctionOutput("swordfish", tripwire_triggered=True)

    return [decorator(trips)]


async def test_a_session_gets_a_streamed_turns_calls():
    scripted = oa.Scripted(oa.says("", c1=OSLO), "Mild.", "Yes.")
    chat = scripted.chat(session=agents.SQLiteSession("s"))
    await chat.send("Hi")
    await chat.send("Sure?")
    expected = ["user", "function_call", "function_call_output", "assistant", "user"]
    assert kinds(scripted.model.last_call.input) == expected


async def test_a_slow_session_has_the_answer_when_the_stream_ends():
    class Slow(agents.SQLiteSession):
        async def add_items(self, items):
            await asyncio.sleep(0.02)
            await super().add_items(items)

    await oa.Scripted("Hello.").chat(session=(session := Slow("s"))).send("Hi")
    assert kinds(await session.get_items()) == ["user", "assistant"]


async def test_an_approval_holds_when_the_run_has_a_context():
    scripted = oa.Scripted(oa.says("", c1=DELETE_A), "Done.")
    chat = scripted.chat(context={"user": "ann"})
    await chat.send("Hi")
    assert ((await chat.approve()).text, scripted.deleted) == ("Done.", ["a"])


async def test_an_approved_calls_result_outlasts_an_output_guardrail():
    scripted = oa.Scripted(
        oa.says("", c1=DELETE_A), "Done.", output_guardrails=guardrail(agents.output_guardrail)
    )
    chat = scripted.chat(session=(session := agents.SQLiteSession("s")))
    await chat.send("Hi")
    assert calls(await chat.approve()) == [("c1", "output-available", "Deleted a.")]
    assert kinds(await session.get_items()) == ["user", "function_call", "function_call_output"]


async def test_a_resumed_call_is_in_the_session_once():
    scripted = oa.Scripted(oa.says("", c1=DELETE_A), "Done.")
    chat = scripted.chat(session=(session := agents.SQLiteSession("s")))
    await chat.send("Hi")
    await chat.approve()
    assert kinds(await session.get_items()).count("function_call") == 1


async def test_a_second_approval_sends_only_its_own_result_to_a_stored_response():
    scripted = oa.Scripted(oa.says("", c1=DELETE_A), oa.says("", c2=DELETE_B), "Done.")
    chat = scripted.chat(previous_response_id="resp_0")
    await chat.send("Hi")
    await chat.approve()
    assert ((await chat.approve()).text, scripted.results) == ("Done.", ["Deleted b."])


@pytest.mark.parametrize("input_filter", [None, remove_all_tools], ids=["whole", "filtered"])
async def test_a_handoff_is_one_finished_call(input_filter):
    to = agents.handoff(oa.Scripted("Done.", name="cleaner").agent, input_filter=input_filter)
    scripted = oa.Scripted(oa.says("", c1=("transfer_to_cleaner", {})), handoffs=[to])
    reply = await scripted.chat().send("Hi")
    assert (reply.text, calls(reply)) == (
        "Done.",
        [("c1", "output-available", {"agent": "cleaner"})],
    )


@pytest.mark.parametrize("side", ["input", "output"])
async def test_a_guardrail_that_trips_is_told_as_such(side):
    guards = {f"{side}_guardrails": guardrail(getattr(agents, f"{side}_guardrail"))}
    reply = await oa.Scripted("Hello.", **guards).chat().send("Hi")
    assert (code(reply), "swordfish" in str(reply.frames)) == ("content_filtered", False)


# Pydantic AI


async def test_a_card_is_answered_from_messages_that_were_stored():
    scripted = pa.Scripted(pa.says("", c1=DELETE_A), "Done.")
    await (first := scripted.chat()).send("Hi")
    stored = json.loads(json.dumps(first.messages))
    reloaded = chat_with(scripted.stream, id=first.id, messages=stored)
    assert ((await reloaded.approve()).text, scripted.deleted) == ("Done.", ["a"])


async def test_a_history_that_ends_in_an_unapproved_call_runs_nothing():
    scripted = pa.Scripted(pa.says("", c1=DELETE_A), "Fine.")
    await (chat := scripted.chat()).send("Hi")
    async with scripted.agent.run_stream_events(
        message_history=pydantic_ai.to_messages(chat.messages)
    ) as run:
        assert [event async for event in run][-1].result.output == "Fine."
    assert scripted.deleted == []


@pytest.mark.parametrize(
    ("beside", "state"), [(OSLO, "output-available"), (("unheard_of", {}), "output-error")]
)
async def test_a_card_beside_a_call_that_is_settled_at_once(beside, state):
    scripted = pa.Scripted(pa.says("", c1=beside, c2=DELETE_A), "Done.")
    await (chat := scripted.chat()).send("Hi")
    reply = await chat.approve()
    assert (reply.text, [each[1] for each in calls(reply)]) == (
        "Done.",
        [state, "output-available"],
    )


async def test_a_resumed_call_is_not_announced_as_another():
    chat = pa.Scripted(pa.says("", c1=DELETE_A), "Done.").chat()
    assert calls(await chat.send("Hi")) == [("c1", "approval-requested", None)]
    assert calls(await chat.approve()) == [("c1", "output-available", "Deleted a.")]


async def test_a_hosted_call_without_a_result_beside_a_card():
    async def look(context: pai.RunContext, amount: float):
        pydantic_ai.require_approval(context, {})
        return "Seen."

    replies = (
        claude(SEARCH[0], USE, stop="tool_use"),
        claude(SEARCH[1], text("So.")),
        claude(text("Ok.")),
    )
    provider = Provider(anthropic.AsyncAnthropic, *replies)
    model = AnthropicModel(
        "claude-sonnet-5-5", provider=AnthropicProvider(anthropic_client=provider.client)
    )
    agent = pai.Agent(model, tools=[look], output_type=[str, pai.DeferredToolRequests])
    chat = chat_with(lambda turn: pydantic_ai.stream(agent, turn))
    await chat.send("Hi")
    reply = await chat.approve()
    assert (reply.text, [each[1] for each in calls(reply)]) == ("So.", ["output-available"] * 2)
    assert (await chat.send("And?")).text == "Ok."


CALL = {1: DeltaToolCall("weather", '{"city": "Oslo"}', tool_call_id="c1")}


@pytest.mark.parametrize(
    "pieces",
    [["", CALL], ["One.", CALL], ["One.", CALL, "Two."]],
    ids=["empty", "before", "around"],
)
async def test_text_beside_a_call_neither_ends_the_run_nor_is_lost(pieces):
    reply = await pa.Scripted(pieces, "Mild.").chat().send("Hi")
    said = [part["text"] for part in reply.parts if part["type"] == "text"]
    assert said == [*(each for each in pieces if each and each is not CALL), "Mild."]
    assert calls(reply) == [("c1", "output-available", {"city": "Oslo"})]


async def test_an_output_tools_call_has_its_result_in_the_next_turn():
    scripted = pa.Scripted(*(pa.says("", **{id: ("final_result", {"response": 3})}) for id in "ab"))
    chat = scripted.chat(output_type=int)
    assert [each[1] for each in calls(await chat.send("Hi"))] == ["output-available"]
    assert (code(await chat.send("Again")), len(scripted.results)) == (None, 1)


# LangGraph


class Asking:
    """Two tools that each ask. `slow` names the one that gets to its question last."""

    def __init__(self, question=interrupt):
        self.ran, self.slow = [], "wipe"

        async def ask(name):
            for _ in range(20 * (name == self.slow)):
                await asyncio.sleep(0.001)
            if question(f"{name}?"):
                self.ran.append(name)
            return "Asked."

        async def read():
            """Read."""
            return await ask("read")

        async def wipe():
            """Wipe."""
            return await ask("wipe")

        self.tools = [read, wipe]
        self.llm = lc.model(lc.says("", c1=("read", {}), c2=("wipe", {})), "Done.")

    def in_one_node(self):
        return chat_on(line(asking(self.llm), ToolNode(self.tools), asking(self.llm)))


async def test_one_tools_approval_never_reaches_another_of_its_node():
    """With a plain `interrupt()`, LangGraph gives it to whichever asks first."""
    chat = (tools := Asking(langgraph.ask_approval)).in_one_node()
    assert "read?" in str((await chat.send("Hi")).approvals)
    tools.slow = "read"
    await chat.approve()
    assert "wipe" not in tools.ran


async def test_each_tool_of_one_node_gets_to_ask():
    chat = (tools := Asking()).in_one_node()
    await chat.send("Hi")
    assert "wipe?" in str((await chat.approve()).approvals)
    reply = await chat.deny()
    assert (reply.text, set(tools.ran)) == ("Done.", {"read"})
    assert ("c1", "output-available", "Asked.") in calls(reply)


async def test_calls_that_are_sent_separately_each_run_once_on_their_own_answer():
    tools = Asking()
    chat = chat_on(create_agent(tools.llm, tools.tools))
    await chat.send("Hi")
    tools.slow = "read"
    await chat.approve("c1")
    assert ((await chat.deny("c2")).text, tools.ran) == ("Done.", ["read"])


def confirm():
    """Ask."""
    return f"Answer: {interrupt('Sure?')}"


@pytest.mark.parametrize("wrapper", ["wrap_tool_call", "ToolRetryMiddleware"])
async def test_an_interrupt_passes_through_a_tools_wrapper(wrapper):
    llm = lc.model(lc.says("", c1=("confirm", {})), "Done.")
    if wrapper == "wrap_tool_call":
        node = ToolNode(
            [confirm], wrap_tool_call=lambda call, run: run(call), handle_tool_errors=True
        )
        graph = line(asking(llm), node, asking(llm))
    else:
        graph = create_agent(llm, [confirm], middleware=[ToolRetryMiddleware()])
    await (chat := chat_on(graph)).send("Hi")
    assert calls(await chat.approve()) == [("c1", "output-available", "Answer: True")]


async def test_a_subgraph_goes_on_from_its_interrupt():
    inner = line(asking(lc.model("Once.")), lambda _: interrupt("Sure?") and {})
    await (chat := chat_on(line(inner, checkpointer=InMemorySaver()))).send("Hi")
    reply = await chat.approve()
    assert (code(reply), reply.text) == (None, "Once.")


@pytest.mark.parametrize("is_one_node", [False, True])
async def test_a_subgraphs_second_question_gets_an_answer_of_its_own(is_one_node):
    answers = {}
    one, two = (lambda _, q=q: answers.update({q: interrupt(q)}) for q in ("One?", "Two?"))
    inner = line(lambda state: one(state) or two(state)) if is_one_node else line(one, two)
    chat = chat_on(line(lambda state: inner.invoke(state), checkpointer=InMemorySaver()))
    await chat.send("Hi")
    assert [card.input for card in (await chat.approve()).approvals] == [{"value": "Two?"}]
    assert (code(await chat.deny()), answers) == (None, {"One?": True, "Two?": False})


async def test_a_model_that_middleware_consults_is_not_the_answer():
    @before_model
    async def check(state, runtime):
        await lc.model("SAFE").ainvoke(state["messages"])

    reply = await chat_on(create_agent(lc.model("Hello."), middleware=[check])).send("Hi")
    assert (reply.text, reply.message["metadata"]["usage"]["total"]) == ("Hello.", 24)


async def test_the_tool_selectors_choice_is_not_the_answer():
    class Selector(lc.Model):
        def with_structured_output(self, schema, **options):
            return self | RunnableLambda(lambda message: json.loads(message.text))

    selector = Selector(replies=[lc.says('{"tools": ["weather"]}')], prompts=[])
    middleware = [LLMToolSelectorMiddleware(model=selector)]
    reply = await chat_on(create_agent(lc.model("Hello."), [weather], middleware=middleware)).send(
        "Hi"
    )
    assert reply.text == "Hello."


async def test_a_summary_neither_shows_nor_parts_a_call_from_its_result():
    llm = lc.model("Hello.", lc.says("", c1=OSLO), "Mild.")
    summary = SummarizationMiddleware(
        lc.model("Gist."), trigger=("messages", 5), keep=("messages", 1)
    )
    chat = chat_on(create_agent(llm, [weather], middleware=[summary], checkpointer=InMemorySaver()))
    await chat.send("Hi")
    reply = await chat.send("Weather?")
    assert (reply.text, len(calls(reply))) == ("Mild.", 1)
    assert [type for type, _ in heard(llm)] == ["human", "ai", "tool"]
