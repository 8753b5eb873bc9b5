"""The rules that the history of every provider keeps."""

import json
import re
from base64 import b64encode

import pytest

from agentstream import RunConfig, RunInput, parse_request, run_agent, tool
from agentstream.sources import openai_chat
from agentstream.sources._shared.tool_media import split_media
from tests.sources import providers as wire
from tests.sources.history_rules import NAME, RULES
from tests.sources.providers import ANTHROPIC, CHAT, PROVIDERS, RESPONSES, show
from tests.support import USER

PNG = b64encode(b"\x89PNG\r\n\x1a\n" + bytes(range(256))).decode()
STEP = {"type": "step-start"}
CALLS = [("c1", "wipe", {"table": "a"}), ("c2", "wipe", {"table": "b"})]


@pytest.fixture(params=PROVIDERS, ids=str)
def provider(request):
    return request.param


def text(text):
    return {"type": "text", "text": text}


def call(id="c1", output="Done", name="f"):
    fields = {"toolCallId": id, "state": "output-available", "input": {}, "output": output}
    return {"type": f"tool-{name}", **fields}


def user(*parts):
    return {"id": "u", "role": "user", "parts": list(parts or [text("Hi")])}


def model(*parts):
    return {"id": "m", "role": "assistant", "parts": list(parts)}


SHAPES = {
    "a greeting": [model(text("Welcome")), user()],
    "a failure with no answer": [user(), model(), user(), user()],
    "a retry": [user(), model(text("Half"))],
    "a retry of a retry": [user(), model(text("One"), STEP, text("Two"))],
    "a stop after a result": [user(), model(call()), user()],
    "a blank question": [user(), model(text("Hello")), user(text(" \n"))],
    "reasoning alone": [user(), model({"type": "reasoning", "text": "Hm"}), user()],
    "repeated ids": [user(), model(call(), STEP, call("c1__use2")), user(), model(call())],
    "foreign ids": [user(), model(call("a|b"), call("a:b"), call("x" * 70), call("x" * 71))],
    "foreign names": [user(), model(call(name="é.f"), call("c2", name="f" * 70))],
}


@pytest.mark.parametrize("messages", SHAPES.values(), ids=SHAPES)
def test_any_chat_gets_an_acceptable_shape(provider, messages):
    RULES[provider](provider.source.to_messages(parse_request({"messages": messages})))


def test_a_system_message_neither_parts_a_pair_nor_follows_a_result():
    system = {"id": "s", "role": "system", "parts": [text("Be brief")]}
    messages = [system, user(), model(call()), system, user()]
    roles = [m["role"] for m in CHAT.source.to_messages(messages, keep_system=True)]
    assert roles == ["system", "user", "assistant", "tool", "assistant", "system", "user"]
    RULES[ANTHROPIC](ANTHROPIC.source.to_messages(messages, keep_system=True))


def test_ids_that_mean_something_to_their_server_are_kept_and_new_ones_suit_mistral():
    kept = ["abcDEF123", "functions.f:0", f"call_1__thought__{PNG}"]
    history = CHAT.source.to_messages([user(), model(*map(call, kept), call("abcDEF123__use2"))])
    *same, new = (made["id"] for made in history[1]["tool_calls"])
    assert same == kept
    assert re.fullmatch("[a-zA-Z0-9]{9}", new)


SCREENSHOTS = {
    "MCP": {"content": [text("Seen"), {"type": "image", "data": PNG, "mimeType": "image/png"}]},
    "a wrong type": {"base64": PNG, "mime_type": "image/jpeg"},
    "a URL": {"image_url": f"data:image/png;base64,{PNG}"},
    "bytes": PNG,
    "JSON text": json.dumps({"screenshot": PNG}),
}


@pytest.mark.parametrize("output", SCREENSHOTS.values(), ids=SCREENSHOTS)
def test_a_tools_image_is_an_image_or_a_placeholder(provider, output):
    result = provider.source.to_messages([user(), model(call(output=output))])[-1]
    if provider is CHAT:
        told = result["content"]
    elif provider is RESPONSES:
        told, image = result["output"]
        assert image["image_url"] == f"data:image/png;base64,{PNG}"
    else:
        told, image = result["content"][0]["content"]
        assert image["source"] == {"type": "base64", "media_type": "image/png", "data": PNG}
    assert "[File: image/png]" in str(told)
    assert PNG not in str(told)


@pytest.mark.parametrize(
    "output",
    [{"mimeType": "audio/wav", "data": "UklGRg=="}, PNG[:101], PNG[:100] + "A" * 5 * 2**20],
    ids=["audio", "cut", "too large"],
)
def test_a_file_that_would_be_refused_is_only_named(output):
    [result] = ANTHROPIC.source.to_messages([user(), model(call(output=output))])[-1]["content"]
    assert re.search(r"\[File: \w+/\w+\]", result["content"])
    assert len(result["content"]) < 80


def test_an_attached_image_is_sent_under_its_true_type(provider):
    file = {"type": "file", "url": f"data:image/jpeg;base64,{PNG}", "mediaType": "image/jpeg"}
    sent = json.dumps(provider.source.to_messages([user(file)]))
    assert "image/png" in sent
    assert "jpeg" not in sent


async def test_a_call_under_a_changed_name_reaches_its_tool(provider):
    names = ["files.read", "files/read", "files_read", "读取", "f" * 70]
    tools = [tool(name=name)(lambda: None) for name in names]
    offered = [each.get("function", each)["name"] for each in provider.source.to_tools(tools)]
    assert all(re.fullmatch(NAME, name) for name in offered)
    shown = await show(provider, provider.reply(calls=[(n[:9], n, {}) for n in offered[2:]]))
    assert [name for name, _ in shown.calls] == names[2:]
    assert len(set(offered)) == len(names)
    assert all(f'"name": "{name}"' in json.dumps(shown.history) for name in offered[2:])
    with pytest.raises(ValueError, match="Two tools are named 'files_read'"):
        provider.source.to_tools([*tools, tools[2]])


def dropped(chunks):
    yield from chunks[:-2]
    raise ConnectionError


def responses_ending(**ending):
    *items, last = wire.responses_reply(calls=CALLS)
    return [*items, {**last, "response": {**last["response"], **ending}, "type": "response.done"}]


UNFINISHED = [
    *(
        (CHAT, [*wire.chat_reply(calls=CALLS)[:-2], last])
        for last in (
            wire.chunk("length"),
            wire.chunk("MAX_TOKENS"),
            wire.chunk("content_filter"),
            wire.chunk("content_filter: PROHIBITED_CONTENT"),
            wire.chunk("stop", refusal="No."),
        )
    ),
    *((RESPONSES, responses_ending(status=status)) for status in ("incomplete", "failed")),
    *(
        (ANTHROPIC, wire.message(*(wire.use_block(*c) for c in CALLS), stop=stop))
        for stop in ("max_tokens", "refusal", "model_context_window_exceeded", "server_timeout")
    ),
    *((provider, provider.reply(calls=CALLS)[:-2]) for provider in PROVIDERS),
]


@pytest.mark.parametrize(("provider", "chunks"), UNFINISHED)
async def test_no_call_of_an_unfinished_reply_may_run(provider, chunks):
    shown = await show(provider, chunks)
    assert "tool_call" not in [event["type"] for event in shown.events]
    assert ["did not run" in part["errorText"] for part in shown.tools] == [True, True]


async def test_an_agent_that_retries_does_not_run_the_calls_of_the_dropped_reply(provider):
    wiped = []

    @tool
    def wipe(table: str = "all"):
        wiped.append(table)

    async def agent(run):
        again = provider.reply(calls=[("c3", "wipe", {"table": "c"})])
        for stream in (dropped(provider.reply(calls=CALLS)), again):
            try:
                async for event in provider.source.to_events(stream):
                    yield event
            except ConnectionError:
                continue
        async for event in run.call_tools():
            yield event

    await run_agent(RunConfig(agent, tools=[wipe]), RunInput("Wipe"))
    assert wiped == ["c"]


def test_only_an_answer_that_is_to_go_on_is_asked_to():
    chat = [
        USER,
        answer := {"id": "a", "role": "assistant", "parts": [{"type": "text", "text": "Hello"}]},
    ]
    stopped = [USER, answer | {"metadata": {"cancelled": True}}]
    last = [
        openai_chat.to_messages(each)[-1]["role"]
        for each in (chat, stopped, parse_request({"messages": chat}))
    ]
    assert last == ["assistant", "user", "user"]


def test_an_svg_in_a_tools_output_stays_text():
    style = "a { background: url(data:image/svg+xml;base64,PHN2Zy8+) }"
    block = {"mimeType": "image/svg+xml", "data": "PHN2Zy8+"}
    assert split_media([style, block]) == ([style, block], [])
