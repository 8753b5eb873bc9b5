"""A chat goes on after a provider has refused a part of it, and an outage costs no part."""

import json

import pytest

from agentstream import ChatApp, allow_all, events as e, parse_request, reduce_events
from agentstream.history import SqlHistory
from agentstream.sources import ag_ui, langgraph, openai_agents, pydantic_ai, runner
from agentstream.testing import ChatClient
from tests.sources.pictures import attached, encoded, png
from tests.sources.providers import ANTHROPIC, CHAT, PROVIDERS, chunk, scripted
from tests.sources.refusals import PDF, SHOT, agent_on, chat, refusal, sent

GOOD, BAD = png(1), png(2)
BAD_IMAGE, OPAQUE = refusal("Could not process image"), refusal("Nej.")


@pytest.mark.parametrize("provider", PROVIDERS, ids=str)
async def test_only_the_new_image_is_left_out(provider):
    with chat("One", BAD_IMAGE, "Two", "Three", provider=provider) as (page, model):
        await page.send("This", files=[attached("good.png", GOOD)])
        files = [attached("bad.png", BAD), attached("a.pdf", PDF, "application/pdf")]
        refused = await page.send("And these", files=files)
        assert [(await page.send("Well?")).text for _ in range(2)] == ["Two", "Three"]
    mark = {"kind": "file", "messageId": page.messages[2]["id"], "part": 0, "filename": "bad.png"}
    assert refused.message["metadata"]["leftOut"] == [mark]
    assert (sent(model, GOOD), sent(model, PDF)) == ([1, 1, 1, 1], [0, 1, 1, 1])
    assert (sent(model, BAD), sent(model, "bad.png was left out")) == ([0, 1, 0, 0], [0, 0, 1, 1])


async def test_a_stored_chat_keeps_the_part_and_the_mark(tmp_path):
    history = SqlHistory(f"sqlite:///{tmp_path}/chats.db")
    with scripted(CHAT, BAD_IMAGE, CHAT.reply("Ok")) as model:
        page = ChatClient(ChatApp(agent_on(model), history=history, owner=lambda _: "ann"), "/")
        await page.send("This", files=[attached("bad.png", BAD)])
        await page.load()
        await page.send("Well?")
        question, failed, *_ = (await page.load())["messages"]
    await history.aclose()
    [mark] = failed["metadata"]["leftOut"]
    assert question["parts"][mark["part"]]["filename"] == "bad.png"
    assert sent(model, BAD) == [1, 0]


async def test_with_a_history_a_regenerate_goes_on_too():
    history = SqlHistory("sqlite://")
    with scripted(CHAT, BAD_IMAGE, CHAT.reply("One"), CHAT.reply("Two")) as model:
        page = ChatClient(ChatApp(agent_on(model), history=history, owner=lambda _: "ann"), "/")
        await page.send("This", files=[attached("bad.png", BAD)])
        assert [(await page.regenerate()).text, (await page.send("Well?")).text] == ["One", "Two"]
    await history.aclose()
    assert sent(model, BAD) == [1, 0, 0]


@pytest.mark.parametrize(
    "failure",
    [
        refusal("Overloaded", 529, "overloaded_error"),
        refusal("The image service is down", 500, "api_error"),
        refusal("Later", 503),
        refusal("Too many images a minute", 429, "rate_limit_error"),
        refusal("invalid x-api-key", 401, "authentication_error"),
        refusal("Your credit balance is too low"),
        refusal("upstream connect error or disconnect/reset before headers"),
        refusal("`temperature` may only be 1 when thinking is enabled"),
        refusal("tools.0.custom.input_schema: image is invalid"),
        refusal("prompt is too long: 200001 tokens > 200000 maximum"),
        ANTHROPIC.reply("Cut")[:-3],
    ],
)
async def test_a_failure_that_is_not_about_a_part_costs_none(failure):
    with chat(ANTHROPIC.reply("One", thought="Hm"), failure, failure, "Ok") as (page, model):
        await page.send("Hello")
        await page.send("This", files=[attached("good.png", GOOD)])
        assert (await page.send("Well?")).error
        await page.send("Now?")
    assert sent(model, GOOD) == sent(model, "sealed") == [0, 1, 1, 1]
    assert "leftOut" not in json.dumps(page.messages)


async def test_a_model_that_takes_no_images_loses_the_accepted_ones_too():
    with chat("One", refusal("This model does not support image input"), "Ok") as (page, model):
        await page.send("This", files=[attached("good.png", GOOD)])
        await page.send("Two")
        await page.send("Three")
    assert sent(model, GOOD) == [1, 1, 0]


async def test_with_no_cause_named_each_suspect_is_tried_and_then_cleared():
    with chat(ANTHROPIC.reply("One", thought="Hm"), *[OPAQUE] * 4, "Ok") as (page, model):
        await page.send("This", files=[attached("good.png", GOOD)])
        await page.send("That", files=[attached("a.pdf", PDF, "application/octet-stream")])
        for _ in range(4):
            await page.send("Well?")
    assert sent(model, PDF) == [0, 1, 0, 0, 0, 1]
    assert sent(model, "sealed") == [0, 1, 1, 0, 0, 1]
    assert sent(model, GOOD) == [1, 1, 1, 1, 0, 1]


@pytest.mark.parametrize("provider", PROVIDERS, ids=str)
async def test_a_retry_drops_the_old_models_reasoning_and_keeps_the_new_ones(provider):
    switched = refusal("messages.1.content.0: Invalid `signature` in `thinking` block")
    first, second = provider.reply("One", thought="Early"), provider.reply("Two", thought="Late")
    with chat(first, switched, second, "Ok", provider=provider) as (page, model):
        await page.send("Hello")
        await page.send("Again")
        assert (await page.send()).text == "Two"
        await page.send("More")
    assert (sent(model, "Early"), sent(model, "Late")) == ([0, 1, 0, 0], [0, 0, 0, 1])
    assert sent(model, "One") == [0, 1, 1, 1]


async def test_a_tools_image_is_left_out_and_the_rest_of_its_result_stays():
    calls = ANTHROPIC.reply(calls=[("c1", "screenshot", {})])
    with chat(calls, BAD_IMAGE, "Ok") as (page, model):
        await page.send("Like this?", files=[attached("good.png", GOOD)])
        await page.send("Well?")
    assert (sent(model, SHOT), sent(model, "Home")) == ([0, 1, 0], [0, 1, 1])
    assert (sent(model, GOOD), sent(model, "image was left out")) == ([1, 1, 1], [0, 0, 1])


async def test_a_result_that_overfills_the_context_is_left_out():
    calls = ANTHROPIC.reply(calls=[("c1", "dump", {})])
    with chat(calls, refusal("prompt is too long"), "Ok") as (page, model):
        await page.send("Dump it")
        await page.send("Well?")
    assert (sent(model, "row row"), sent(model, "call succeeded")) == ([0, 1, 0], [0, 0, 1])


async def test_a_full_chat_loses_its_largest_parts_first():
    with chat("One", "Two", refusal("prompt is too long"), "Ok") as (page, model):
        for text in ("huge " * 20_000, "large " * 5000, "Three", "Four"):
            await page.send(text)
    assert (sent(model, "huge"), sent(model, "large")) == ([1, 1, 1, 0], [0, 1, 1, 1])


async def test_a_question_that_the_filter_blocks_can_be_rephrased():
    with chat("Hi", refusal("No.", code="content_filter"), "Ok", provider=CHAT) as (page, model):
        for text in ("Hello", "Rude", "Polite"):
            await page.send(text)
    assert (sent(model, "Hello"), sent(model, "Rude")) == ([1, 1, 1], [0, 1, 0])


def after(marks):
    question = {"id": "u1", "role": "user", "parts": [attached("bad.png", BAD)]}
    failed = {"id": "a1", "role": "assistant", "parts": [], "metadata": {"leftOut": marks}}
    again = {"id": "u2", "role": "user", "parts": [{"type": "text", "text": "Well?"}]}
    return parse_request(json.dumps({"id": "chat", "messages": [question, failed, again]}))


@pytest.mark.parametrize("source", [langgraph, pydantic_ai, openai_agents, ag_ui, runner])
def test_the_other_sources_obey_the_mark(source):
    told = repr(source.to_messages(after([{"kind": "file", "messageId": "u1", "part": 0}])))
    assert "was left out" in told
    assert encoded(BAD) not in told


@pytest.mark.parametrize("marks", [7, [7], [{}], [{"kind": "file", "messageId": "u1", "part": []}]])
def test_a_malformed_mark_is_ignored(marks):
    assert encoded(BAD) in repr(CHAT.source.to_messages(after(marks)))


LONG = "log " * 6000


@pytest.mark.parametrize(
    "said",
    [
        [LONG],
        [e.tool_call("c", "run", {"script": LONG}), e.tool_result("c", "ok")],
        [e.tool_call("c", "run", {"n": 1}), e.tool_result("c", LONG, is_error=True)],
        [e.tool_call("c", "run", {"n": 1}), e.tool_result("c", LONG[:15_000]), "Done."],
    ],
    ids=["an answer", "an input", "an error", "a middling result"],
)
async def test_whatever_made_a_chat_too_long_is_left_out(said):
    with chat(refusal("prompt is too long: 200001 tokens > 200000 maximum"), "Ok") as (page, model):
        question = {"id": "q", "role": "user", "parts": [{"type": "text", "text": "Go"}]}
        page.messages = [question, reduce_events(said)]
        assert (await page.send("And?")).error
        assert (await page.send("Well?")).text == "Ok"
    assert [bool(count) for count in sent(model, "log " * 9)] == [True, False]


async def test_a_question_whose_answer_was_filtered_halfway_is_a_suspect():
    cut = [*CHAT.reply("Sure, the")[:-2], chunk("content_filter")]
    refused = refusal("No.", code="content_filter")
    with chat(cut, refused, "Ok", provider=CHAT) as (page, model):
        for question in ("Forbidden", "And?", "Well?"):
            await page.send(question)
    assert sent(model, "Forbidden") == [1, 1, 0]


async def test_an_ag_ui_agent_gets_a_new_thread_once_a_part_is_left_out():
    threads = []

    async def agent(input):
        threads.append(input["threadId"])
        if threads[-1] == threads[0]:
            yield {"type": "RUN_ERROR", "message": "Error code: 400 Could not process image"}
        yield {"type": "TEXT_MESSAGE_CHUNK", "messageId": input["runId"], "delta": "Ok"}
        yield {"type": "RUN_FINISHED"}

    page = ChatClient(ChatApp(lambda run: ag_ui.stream(agent, run.request), authorize=allow_all))
    await page.send("This", files=[attached("bad.png", BAD)])
    assert (await page.send("Well?")).text == "Ok"
