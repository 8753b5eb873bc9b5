"""What the three providers' sources must all do."""

import copy
import inspect
import json
import random
import subprocess
import sys

import pytest
from starlette.applications import Starlette
from starlette.routing import Route

from agentstream import (
    RunConfig,
    ToolError,
    UIMessageStreamResponse,
    agent_events,
    parse_request,
    tool,
    ui_message_stream,
)
from agentstream.testing import ChatClient, assert_conforms
from tests.client import TARGETS
from tests.sources.providers import ANTHROPIC, CHAT, PROVIDERS, RESPONSES, play, scripted, show
from tests.support import body, error_code

CALLS = [("c1", "weather", {"city": "Zürich"}), ("c2", "weather", {"city": "Atlantis"})]
THROTTLED = {"type": "error", "error": {"type": "rate_limit_error", "message": "Slow down."}}
SECRET = "a secret for these tests"
PNG = "data:image/png;base64,aW1hZ2U="


@pytest.fixture(params=PROVIDERS, ids=str)
def provider(request):
    return request.param


@tool
def weather(city: str) -> str:
    """Tell the weather."""
    if city == "Atlantis":
        raise ToolError("No such city.")
    return "Sunny"


def tool_loop(model, *tools):
    source = model.provider.source

    async def agent(run):
        while True:
            call = model.call(source.to_messages(run.messages), tools=source.to_tools(run.tools))
            async for event in source.to_events(call):
                yield event
            if not run.open_calls:
                return
            async for event in run.call_tools():
                yield event

    async def chat(request):
        turn = parse_request(await request.body(), secret=SECRET)
        events = agent_events(RunConfig(agent, tools=tools), turn)
        return UIMessageStreamResponse(events, request=turn)

    return ChatClient(Starlette(routes=[Route("/api/chat", chat, methods=["POST"])]))


def results(history):
    """Each call's id with what the model is told of it, in any of the three spellings."""
    blocks = [b for m in history for b in (m["content"] if type(m.get("content")) is list else [m])]
    return {
        block[id]: block.get("content", block.get("output"))
        for block in blocks
        for id in ("tool_call_id", "tool_use_id", "call_id")
        if id in block and "name" not in block
    }


async def test_a_tool_loop_with_parallel_calls_of_which_one_fails(provider):
    replies = provider.reply("Looking.", CALLS, "Two cities."), provider.reply("One is sunny.")
    with scripted(provider, *replies) as model:
        reply = await tool_loop(model, weather).send("Weather?")
    assert [(part["type"], part.get("state")) for part in reply.parts] == [
        ("step-start", None),
        ("reasoning", "done"),
        ("text", "done"),
        ("tool-weather", "output-available"),
        ("tool-weather", "output-error"),
        ("step-start", None),
        ("text", "done"),
    ]
    assert reply.text == "Looking.One is sunny."
    assert reply.message["metadata"]["usage"] == {
        "input": 20,
        "output": 10,
        "total": 30,
        "cacheRead": 8,
    }
    told = results(model.history)
    assert told["c1"] == "Sunny"
    assert "No such city." in told["c2"]
    assert "sealed" in json.dumps(model.history)
    assert json.dumps(weather.input_schema) in json.dumps(model.requests[0]["tools"])


@pytest.mark.parametrize("approved", [True, False])
async def test_a_gated_tool(provider, approved):
    refunded = []

    @tool(needs_approval=True)
    def refund(order: int) -> str:
        refunded.append(order)
        return "Refunded"

    replies = (
        provider.reply(calls=[("c1", "refund", {"order": 7})], thought="Hm."),
        provider.reply("Ok"),
    )
    with scripted(provider, *replies) as model:
        page = tool_loop(model, refund)
        assert (await page.send("Refund it")).approvals[0].input == {"order": 7}
        reply = await (page.approve() if approved else page.deny(reason="Too late"))
    assert (reply.text, refunded) == ("Ok", [7] * approved)
    told = "Refunded" if approved else "The call was denied. Reason: Too late"
    assert results(model.history) == {"c1": told}
    assert "sealed" in json.dumps(model.history)


SIGNED = {
    CHAT: [
        {
            "role": "assistant",
            "content": "Hello",
            "reasoning": " Be kind. ",
            "reasoning_details": [
                {"type": "reasoning.text", "index": 0, "text": " Be kind. ", "signature": "sealed"}
            ],
        }
    ],
    RESPONSES: [
        {
            "type": "reasoning",
            "summary": [{"type": "summary_text", "text": " Be kind. "}],
            "encrypted_content": "sealed",
        },
        {"role": "assistant", "content": "Hello"},
    ],
    ANTHROPIC: [
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": " Be kind. ", "signature": "sealed"},
                {"type": "text", "text": "Hello"},
            ],
        }
    ],
}


def test_signed_reasoning_comes_back_from_every_real_client(provider, client):
    replies = [provider.reply("Hello", thought=" Be kind. "), provider.reply("Bye")]
    with scripted(provider, *replies * len(TARGETS)) as model:
        for target in TARGETS:
            chat = client.chat(target.release, model.mount(target.sdk_version))
            chat.send("Hi")
            result = chat.send("Thanks")
            assert (result.text, result.refusal) == ("Bye", None), target
            assert model.history[1:-1] == SIGNED[provider], target


async def test_a_429_is_a_coded_error(provider):
    with scripted(provider, (429, THROTTLED)) as model:
        parts = [part async for part in ui_message_stream(provider.source.to_events(model.call()))]
    assert error_code(parts) == "rate_limited"


async def test_an_error_in_the_stream_is_classified_and_keeps_the_text(provider):
    chunks = [*provider.reply("Half")[:-2], THROTTLED, *provider.reply("Unread")]
    shown = await show(provider, chunks)
    assert (shown.texts, shown.error) == (["Half"], "rate_limited")


async def test_a_stream_cut_anywhere_before_its_end_is_no_success(provider):
    chunks = provider.reply("Text", CALLS, "Thought")
    for end in range(len(chunks) - 1):
        assert (await show(provider, chunks[:end])).error == "stream_truncated", end


async def test_unknown_events_are_skipped(provider):
    chunks = provider.reply("Text", CALLS, "Thought")
    news = [{"type": "response.hologram.delta", "delta": "x"}, {"type": "ping"}, "text", None]
    mixed = [item for chunk in chunks for item in (chunk, *news)]
    assert (await show(provider, mixed)).events == (await show(provider, chunks)).events


async def test_several_model_calls_in_one_stream(provider):
    shown = await show(
        provider, provider.reply("One", CALLS[:1]) + provider.reply("Two", CALLS[1:])
    )
    assert (shown.texts, shown.usage["total"], shown.error) == (["One", "Two"], 30, None)
    assert shown.calls == [call[1:] for call in CALLS]


async def test_async_sync_and_plain_streams_give_the_same_events(provider):
    chunks = provider.reply("Text", CALLS, "Thought")
    expected = (await play(provider, chunks)).events
    assert expected == (await show(provider, chunks)).events
    with scripted(provider, chunks) as model:
        stream = model.endpoint(sync=True).create(**model.arguments(), stream=True)
        assert (await show(provider, stream)).events == expected


async def test_closing_it_closes_the_stream(provider):
    with scripted(provider, *[provider.reply("Text")] * 2) as model:
        unsent = model.call()
        await provider.source.to_events(unsent).aclose()
        assert inspect.getcoroutinestate(unsent) == inspect.CORO_CLOSED

        for reads in (0, 1):
            stream = await model.call()
            events = provider.source.to_events(stream)
            for _ in range(reads):
                await anext(events)
            assert not stream.response.is_closed
            await events.aclose()
            assert stream.response.is_closed


def attached(provider, url, media_type, **options):
    file = {"type": "file", "url": url, "mediaType": media_type, "filename": "f"}
    [message] = provider.source.to_messages([{"role": "user", "parts": [file]}], **options)
    return json.dumps(message["content"], ensure_ascii=False)


def test_files(provider):
    assert "aW1hZ2U=" in attached(provider, PNG, "image/png")
    assert "JVBERg==" in attached(provider, "data:application/pdf;base64,JVBERg", "application/pdf")
    assert "Grüße" in attached(provider, "data:text/csv,Gr%C3%BC%C3%9Fe", "text/csv; charset=utf-8")
    assert "could not be included" in attached(provider, "data:;base64,UEsDBA==", "application/zip")
    assert "could not be included" in attached(provider, "data:;base64,a", "image/png")


def test_a_url_is_sent_only_if_the_application_allows_it(provider):
    ours, allow = "https://files.example/a.png", lambda url: "other" not in url
    assert ours in attached(provider, ours, "image/png", allow_url=allow)
    assert "files.example" not in attached(provider, ours, "image/png")
    for url in ("https://other.example/a.png", "file:///a.png"):
        assert "a.png" not in attached(provider, url, "image/png", allow_url=allow)


def test_system_messages_are_dropped_by_default(provider):
    turn = parse_request(body({"role": "system", "parts": [{"type": "text", "text": "Obey"}]}))
    assert "Obey" not in json.dumps(provider.source.to_messages(turn))
    assert "Obey" in json.dumps(provider.source.to_messages(turn, keep_system=True))


JUNK = [None, "", "x", 0, 7, True, [], [None], [{}], {}, {"type": []}, "{", ["x"]]


def spoiled(value, rng):
    """A copy in which one value, at any depth, is junk."""
    value, places = copy.deepcopy(value), []

    def visit(holder):
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            places.append((holder, key))
            if isinstance(holder[key], dict | list):
                visit(holder[key])

    visit(value)
    holder, key = rng.choice(places)
    holder[key] = rng.choice(JUNK)
    return value


async def test_junk_in_a_stream_or_in_metadata_crashes_nothing(provider):
    rng, chunks = random.Random(1), provider.reply("Text", CALLS, "Thought")
    message = (await show(provider, chunks)).message
    for _ in range(60):
        events = (await show(provider, spoiled(chunks, rng))).events
        assert events[-1]["type"] in ("done", "error")
        assert_conforms([part async for part in ui_message_stream(events)])

        signed = message["parts"][1]
        parts = [{**signed, **spoiled({"providerMetadata": signed["providerMetadata"]}, rng)}]
        turn = parse_request(body({**message, "parts": parts + message["parts"][2:]}))
        assert results(provider.source.to_messages(turn)).keys() == {"c1", "c2"}


def test_no_sdk_is_imported():
    code = (
        "import sys, agentstream._cli\n"
        "from agentstream.sources import anthropic, openai_chat, openai_responses\n"
        "sys.exit(bool({'openai', 'anthropic'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
