"""Edit, then approve: applied where a framework can, and refused everywhere else."""

from functools import partial

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt
from pydantic_ai import RunContext, Tool

from agentstream import AgentError, events, parse_request
from agentstream._wire.messages import shown_calls
from agentstream.sources import langgraph, openai_responses, pydantic_ai, runner
from tests.client import TARGETS
from tests.sources import scripted_langgraph as lg, scripted_pydantic_ai as pyd
from tests.sources.chats import code, refusal, restart
from tests.sources.frameworks import DELETE_A, chat_with
from tests.sources.test_subagents import CLEANER, SOURCES, build, main
from tests.support import answered

MAIL = "mail", {"to": "ann", "text": "Hi"}
EDITED = {"to": "ann", "text": "Hello"}


def mailer(kind, sent, *, may_edit=True):
    """Its stream, and a function that gives the model's last prompt."""

    async def mail(to: str, text: str):
        """Send it."""
        sent.append({"to": to, "text": text})
        return {"sent": True}

    if kind.startswith("pydantic_ai"):
        metadata = {"editable": ["text"]} if may_edit else None
        tool = Tool(mail, requires_approval=True, metadata=metadata)
        scripted = pyd.Scripted(pyd.says("", c1=MAIL), "Done.", tools=[tool])
        options = {"paused": None} if kind.endswith("unkept") else {}
        return partial(scripted.stream, **options), lambda: str(scripted.prompts[-1])
    model = lg.model(lg.says("", c1=MAIL), "Done.")
    allowed = {"allowed_decisions": ["approve", "reject", *["edit"] * may_edit]}
    gate = HumanInTheLoopMiddleware({"mail": allowed}, interrupt_mode=kind)
    saver = InMemorySaver() if kind == "batched" else None
    graph = create_agent(model, [mail], middleware=[gate], checkpointer=saver)
    return partial(langgraph.stream, graph), lambda: str(model.prompts[-1])


# Version 5 drops the body that holds the edits.
@pytest.mark.parametrize("target", [TARGETS[3], TARGETS[-1]], ids=str)
@pytest.mark.parametrize("kind", ["batched", "per_call", "pydantic_ai", "pydantic_ai, unkept"])
def test_the_tool_the_page_and_the_model_have_the_edited_input(page_for, kind):
    stream, prompt = mailer(kind, sent := [])
    page = page_for(lambda run: stream(run.request))
    [card] = shown_calls(page.send("Write to Ann").message)
    assert "text" in card.editable
    result = page.approve(edits={"text": "Hello"})
    [call] = shown_calls(result.message)
    assert (sent, call.input, call.output) == ([EDITED], EDITED, {"sent": True})
    assert result.text == "Done." and "Hello" in prompt()


@pytest.mark.parametrize("kind", ["batched", "per_call", "pydantic_ai"])
async def test_an_edit_is_validated(kind):
    stream, _ = mailer(kind, sent := [])
    await (chat := chat_with(stream)).send("Write to Ann")
    reply = await chat.approve(edits={"text": ["Hello"]})
    assert (sent, [call.status for call in shown_calls(reply.message)]) == ([], ["failed"])


@pytest.mark.parametrize("kind", ["batched", "per_call", "pydantic_ai"])
async def test_a_card_cannot_make_itself_editable(kind):
    stream, _ = mailer(kind, sent := [], may_edit=False)
    await (chat := chat_with(stream)).send("Write to Ann")
    [card] = shown_calls(chat.messages[-1])
    assert card.editable is None
    card.part["callProviderMetadata"] = {"agentstream": {"editable": ["to"]}}
    restart()
    assert (code(await chat.approve(edits={"to": "eve"})), sent) == ("invalid_request", [])


@pytest.mark.parametrize("source", SOURCES)
async def test_a_sub_agents_call_runs_edited_or_not_at_all(source):
    stream, deleted = build(source, main(c1=CLEANER), subagents=True)
    await (chat := chat_with(stream)).send("Clean up")
    ending = await refusal(chat.approve(edits={"path": "b"}))
    expected = (None, ["b"]) if source == "langgraph" else (400, [])
    assert (ending, deleted()) == expected


async def test_a_plain_interrupt_takes_no_edit():
    deleted = []

    async def delete(path: str):
        """Delete it."""
        deleted.append(interrupt("Sure?"))

    graph = create_agent(lg.model(lg.says("", c1=DELETE_A)), [delete])
    await (chat := chat_with(partial(langgraph.stream, graph))).send("Hi")
    [card] = shown_calls(chat.messages[-1])
    card.part["callProviderMetadata"] = {"agentstream": {"editable": ["path"]}}
    restart()
    assert (code(await chat.approve(edits={"path": "b"})), deleted) == ("invalid_request", [])


async def edited_request(**fields):
    """An agent's own code has offered an edit that its source cannot apply."""
    log = [events.tool_call("c1", "delete", {"path": "a"}, **fields)]
    log.append(events.approval_request("c1", approval_id="a1", editable=["path"]))
    return parse_request(await answered(log, edits={"a1": {"path": "b"}}))


@pytest.mark.parametrize("dialect", [None, "agenta"])
async def test_a_runner_is_not_started(dialect):
    stream = runner.stream(["false"], await edited_request(), dialect=dialect)
    assert [event["code"] async for event in stream] == ["invalid_request"]


async def test_an_mcp_approval_is_not_sent():
    request = await edited_request(provider_metadata={"openai": {"type": "mcp_approval_request"}})
    with pytest.raises(AgentError, match="did not run"):
        openai_responses.to_messages(request)


async def test_an_edit_that_changes_the_manifest_shows_the_new_card_first():
    sent = []

    async def mail(context: RunContext, to: str, text: str):
        pydantic_ai.require_approval(context, {"preview": text})
        sent.append({"to": to, "text": text})

    tool = Tool(mail, metadata={"editable": ["text"]})
    chat = pyd.Scripted(pyd.says("", c1=MAIL), "Done.", tools=[tool]).chat(secret="secret")
    await chat.send("Write to Ann")
    [card] = (await chat.approve(edits={"text": "Hello"})).approvals
    assert (card.input, card.manifest, sent) == (EDITED, {"preview": "Hello"}, [])
    assert ((await chat.approve()).text, sent) == ("Done.", [EDITED])
