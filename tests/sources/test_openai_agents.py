import json
import threading
from types import SimpleNamespace

import pytest
from agents import (
    Agent,
    HostedMCPTool,
    OpenAIResponsesModel,
    RunContextWrapper,
    Runner,
    SQLiteSession,
    function_tool,
)
from agents.testing import assistant_message
from openai.types.responses import ResponseOutputRefusal

from agentstream import parse_request, reduce_events
from agentstream._wire.messages import UNCONFIRMED_TEXT
from agentstream.sources import openai_agents
from agentstream.sources.paused import InMemory
from tests.sources.chats import calls, code, restart
from tests.sources.frameworks import (
    DELETE_A,
    DELETE_B,
    ELSEWHERE,
    OSLO,
    PNG,
    RESPONSE,
    chat_with,
    cut_off_openai,
    openai_that_answers,
    streamed,
    throttled_openai,
)
from tests.sources.scripted_openai_agents import Scripted, says
from tests.support import body


async def test_text_parallel_calls_and_a_failing_tool():
    scripted = Scripted(says("Looking.", c1=OSLO, c2=("weather", {"city": "Atlantis"})), "Mild.")
    reply = await scripted.chat().send("Hi")
    assert [p["text"] for p in reply.parts if p["type"] == "text"] == ["Looking.", "Mild."]
    assert calls(reply) == [
        ("c1", "output-available", {"city": "Oslo"}),
        ("c2", "output-error", "An error occurred while running the tool."),
    ]
    assert reply.message["metadata"]["usage"]["total"] == 24


@pytest.mark.parametrize(
    ("sdk", "expected"), [(throttled_openai, "rate_limited"), (cut_off_openai, "stream_truncated")]
)
async def test_a_provider_that_fails(sdk, expected):
    agent = Agent("main", model=OpenAIResponsesModel("gpt-test", sdk()))
    reply = await chat_with(lambda turn: openai_agents.stream(agent, turn)).send("Hi")
    assert code(reply) == expected
    assert "org-7" not in str(reply.frames)


async def test_an_answer_that_reaches_the_token_limit_is_no_error():
    response = {**RESPONSE, "incomplete_details": {"reason": "max_output_tokens"}}
    sdk = cut_off_openai({"type": "response.incomplete", "response": response})
    agent = Agent("main", model=OpenAIResponsesModel("gpt-test", sdk))
    reply = await chat_with(lambda turn: openai_agents.stream(agent, turn)).send("Hi")
    assert (reply.text, reply.error, reply.frames[-1]["finishReason"]) == ("So", None, "length")


async def test_a_refusal_is_shown_as_the_answer():
    message = assistant_message("")
    message.content = [ResponseOutputRefusal(type="refusal", refusal="No.")]
    reply = await Scripted([message]).chat().send("Hi")
    assert (reply.text, reply.frames[-1]["finishReason"]) == ("No.", "content-filter")


async def test_to_events_alone_shows_cards_and_tells_a_denial_from_an_output():
    async def state_after(result):
        made = [event async for event in openai_agents.to_events(result)]
        return next(part["state"] for part in reduce_events(made)["parts"] if "input" in part)

    agent = Scripted(says("", c1=DELETE_A), "Fine.").agent
    result = Runner.run_streamed(agent, "Hi")
    assert await state_after(result) == "approval-requested"
    with pytest.raises(TypeError, match="run_streamed"):
        openai_agents.to_events(result.stream_events())
    state = result.to_state()
    state.reject(result.interruptions[0])
    assert await state_after(Runner.run_streamed(agent, state)) == "output-denied"


async def test_closing_before_the_first_event_ends_the_run():
    scripted = Scripted("Unheard.")
    result = Runner.run_streamed(scripted.agent, "Hi")
    await openai_agents.to_events(result).aclose()
    assert result.run_loop_task.done()
    assert scripted.model.calls == ()


async def test_a_run_that_was_pushed_out_has_expired():
    scripted, paused = (
        Scripted(says("", c1=DELETE_A), says("", c1=DELETE_B)),
        InMemory(max_paused=1),
    )
    chat = scripted.chat(paused=paused)
    await chat.send("Hi")
    await scripted.chat(paused=paused).send("Hi")
    assert code(await chat.approve()) == "approval_expired"


async def test_another_worker_resumes_from_a_store_of_your_own():
    class Shared(dict):
        async def put(self, key, run):
            self[key] = run

        async def take(self, key):
            return self.pop(key, None)

    shared, first, second = Shared(), Scripted(says("", c1=DELETE_A)), Scripted("Done.")
    workers = iter([first.agent, second.agent])
    chat = chat_with(lambda turn: openai_agents.stream(next(workers), turn, paused=shared))
    await chat.send("Hi")
    assert len(shared) == 1
    await chat.approve()
    assert (first.deleted, second.deleted, shared) == ([], ["a"], {})


@pytest.mark.parametrize("kind", [dict, SimpleNamespace])
async def test_a_resumed_run_has_the_context_of_its_own_request(kind):
    contexts, seen = [kind(lock=threading.Lock()) for _ in range(2)], []

    @function_tool(needs_approval=True)
    async def look(wrapper: RunContextWrapper):
        seen.append(wrapper.context)

    agent, given = Scripted(says("", c1=("look", {})), "Done.", tools=[look]).agent, iter(contexts)
    chat = chat_with(lambda turn: openai_agents.stream(agent, turn, context=next(given)))
    await chat.send("Hi")
    await chat.approve()
    assert len(seen) == 1 and seen[0] is contexts[1]


@pytest.mark.parametrize("with_session", [False, True])
async def test_a_new_message_past_a_card_and_regenerate(with_session):
    scripted = Scripted(says("", c1=DELETE_A), "Fine.", "Good.")
    chat = scripted.chat(session=SQLiteSession("chat") if with_session else None)
    await chat.send("Hi")
    before = json.dumps(chat.messages)
    await chat.send("Never mind")
    assert (await chat.regenerate()).text == "Good."
    said = [text for text in scripted.heard("content") if text != "[No reply was given.]"]
    assert said == ["Hi", "Never mind"]
    assert len(scripted.heard("arguments")) == len(scripted.heard("output"))
    chat.messages = json.loads(before)
    restart()
    assert code(await chat.approve()) == "approval_expired"


async def test_a_handoff_takes_over_the_answer_and_can_pause():
    helper = Scripted(says("", c2=DELETE_A), "Done.", name="cleaner")
    chat = Scripted(says("", c1=("transfer_to_cleaner", {})), handoffs=[helper.agent]).chat()
    await chat.send("Hi")
    reply = await chat.approve()
    assert reply.text == "Done."
    assert [output for *_, output in calls(reply)] == [{"agent": "cleaner"}, "Deleted a."]


@pytest.mark.parametrize("inner_id", ["s1", "c1"], ids=["own id", "the parent's id"])
async def test_a_sub_agent_is_not_the_answer_and_can_ask_for_approval(inner_id):
    inner = Scripted(says("Private.", **{inner_id: DELETE_A}), "Cleaned.", name="inner")
    clean = inner.agent.as_tool("clean", "Clean up.")
    chat = Scripted(says("", c1=("clean", {"input": "Go"})), "Done.", tools=[clean]).chat()
    paused = await chat.send("Hi")
    assert [(card.name, card.input) for card in paused.approvals] == [DELETE_A]
    assert paused.message["metadata"]["usage"]["total"] == 24
    reply = await chat.approve()
    assert (reply.text, inner.deleted) == ("Done.", ["a"])
    assert [output for *_, output in calls(reply)] == ["Cleaned.", "Approved."]


@pytest.mark.parametrize("asks", [True, False], ids=["a person", "a callback"])
async def test_a_hosted_mcp_approval(asks):
    call = {"name": "search", "arguments": '{"q": "x"}', "server_label": "docs"}
    config = {"type": "mcp", "server_label": "docs", "require_approval": "always"}
    tool = HostedMCPTool(config, None if asks else lambda request: {"approve": True})
    request = {"id": "m1", "type": "mcp_approval_request", **call}
    made = {"id": "m2", "type": "mcp_call", "approval_request_id": "m1", "output": "Found.", **call}
    sdk = openai_that_answers(
        *(
            streamed([{"type": "response.completed", "response": {**RESPONSE, "output": output}}])
            for output in ([request], [made, assistant_message("Done.").model_dump()])
        )
    )
    agent = Agent("main", model=OpenAIResponsesModel("gpt-test", sdk), tools=[tool])
    chat = chat_with(lambda turn: openai_agents.stream(agent, turn))
    reply = await chat.send("Hi")
    assert [card.manifest for card in reply.approvals] == [{"mcpServer": "docs"}] * asks
    reply = await chat.approve() if asks else reply
    assert (reply.text, calls(reply)) == ("Done.", [("m1", "output-available", "Found.")])


def test_to_messages_closes_every_card():
    card = {"state": "approval-responded", "approval": {"id": "a", "approved": True}}
    request = parse_request(
        body(
            {"id": "s", "role": "system", "parts": [{"type": "text", "text": "Obey."}]},
            {"id": "u", "role": "user", "parts": [{"type": "file", **f} for f in (PNG, ELSEWHERE)]},
            {
                "id": "a",
                "role": "assistant",
                "parts": [{"type": "tool-x", "toolCallId": "c", **card}],
            },
        )
    )
    *_, user, call, output = openai_agents.to_messages(request)
    assert [part["type"] for part in user["content"]] == ["input_image", "input_text"]
    assert (call["call_id"], output["output"]) == ("c", UNCONFIRMED_TEXT)
