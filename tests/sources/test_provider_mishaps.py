"""What people have met with OpenAI's and Anthropic's APIs, and with servers that imitate them."""

import json
import re
from types import SimpleNamespace

import pytest

from agentstream.sources import anthropic, openai_chat, openai_responses
from agentstream.testing import ChatClient
from tests.sources.chats import mount
from tests.sources.pictures import attached, encoded, png
from tests.sources.providers import (
    ANTHROPIC,
    CHAT,
    RESPONSES,
    block,
    chunk,
    fragment,
    message,
    output,
    play,
    response,
    said,
    scripted,
    use_block,
)
from tests.sources.refusals import PDF, SHOT, chat, refusal, sent

MIB = 1024 * 1024
USE = {"type": "tool_use", "id": "c1", "name": "look", "input": {}}


def asks(*parts):
    return {"id": "u", "role": "user", "parts": [*parts, {"type": "text", "text": "Look"}]}


def answers(*parts):
    return {"id": "a", "role": "assistant", "parts": list(parts)}


def called(id="c1", **fields):
    return {
        "type": "tool-look",
        "toolCallId": id,
        "state": "output-available",
        "input": {},
    } | fields


def has_run(shown):
    return any(event["type"] == "tool_call" for event in shown.events)


def images_in(messages):
    return json.dumps(messages).count('"type": "image"')


def offered(schema):
    tool = SimpleNamespace(name="look", description="", input_schema=schema)
    return openai_chat.to_tools([tool])[0]["function"]["parameters"]


async def test_claude_streams_malformed_arguments():
    piece = {"type": "input_json_delta", "partial_json": '{"names": cron}'}
    shown = await play(ANTHROPIC, message(block(USE, piece), stop="tool_use"))
    assert (shown.error, shown.calls) == (None, [("look", '{"names": cron}')])


async def test_claude_streams_the_input_of_a_server_tool():
    use = use_block("s1", "code_execution", {"code": "1"}, type="server_tool_use")
    assert (await play(ANTHROPIC, message(use))).calls == [("code_execution", {"code": "1"})]


async def test_claude_streams_an_input_that_began_empty():
    shown = await play(ANTHROPIC, message(use_block("c1", "look", {"at": 1}), stop="tool_use"))
    assert shown.calls == [("look", {"at": 1})]


async def test_claudes_imitator_writes_text_into_a_calls_block():
    pieces = (
        {"type": "input_json_delta", "partial_json": "{}"},
        {"type": "text_delta", "text": "Hm"},
    )
    shown = await play(ANTHROPIC, message(block(USE, *pieces), stop="tool_use"))
    assert (shown.texts, shown.calls) == (["Hm"], [("look", {})])


def test_claude_gets_an_object_as_each_input():
    sent = anthropic.to_messages([asks(), answers(called(input=[], output="Ok"))])
    assert isinstance(sent[1]["content"][0]["input"], dict)


def test_claude_gets_no_empty_message():
    sent = anthropic.to_messages([asks(), answers({"type": "step-start"}), asks()])
    assert all(each["content"] for each in sent)


def test_claude_gets_no_blank_text():
    blank = {"type": "text", "text": "\n\n"}
    sent = anthropic.to_messages([asks(blank), answers(blank, called(output="Ok")), asks()])
    assert all(part.get("text", "x").strip() for each in sent for part in each["content"])


def test_claude_gets_a_result_for_a_call_that_crashed():
    sent = anthropic.to_messages([asks(), answers(called(state="input-available")), asks()])
    assert sent[2]["content"][0]["tool_use_id"] == "c1"


def test_claude_gets_no_screenshot_over_8000_pixels():
    shots = [encoded(png(1440, height)) for height in (8570, 8000)]
    sent = anthropic.to_messages([asks(), answers(called(output=shots))])
    assert images_in(sent) == 1
    assert "too large" in json.dumps(sent)
    assert shots[1] in json.dumps(sent)


@pytest.mark.parametrize(("side", "kept"), [(2400, 20), (2000, 21)])
def test_claude_gets_no_large_image_among_many(side, kept):
    shots = [attached(f"{n}.png", png(1080, side)) for n in range(21)]
    assert images_in(anthropic.to_messages([asks(*shots)])) == kept


def test_claude_gets_the_newest_hundred_images():
    sent = anthropic.to_messages([asks(*(attached(f"{n}.png", png()) for n in range(102)))])
    assert images_in(sent) == 100
    assert "1.png was left out" in sent[0]["content"][1]["text"]


def test_claude_gets_no_image_over_5_mb():
    [note, _] = anthropic.to_messages([asks(attached("a.png", png(padding=4 * MIB)))])[0]["content"]
    assert "a.png was left out" in note.get("text", "")


def test_claude_gets_no_request_over_32_mb():
    photo = attached("a.png", png(padding=3 * MIB))
    assert 24 * MIB < len(json.dumps(anthropic.to_messages([asks(*[photo] * 9)]))) < 32_000_000


@pytest.mark.parametrize(
    "chunks",
    [
        pytest.param(
            [[fragment('{"a":1}', "f", id="x")], [fragment('{"b":2}', "g", id="y")]], id="no index"
        ),
        pytest.param(
            [
                [fragment(None, "f", id="x", index=0), fragment(' {"', index=0)],
                [fragment('a":1}', index=0)],
                [fragment('{"b":2}', "g", id="y", index=1)],
            ],
            id="one index twice in a chunk",
        ),
        pytest.param(
            [
                [fragment('{"a":1}', "f", id="x", index=0)],
                [fragment("", "g", id="y", index=0)],
                [fragment('{"b":2}', index=1)],
            ],
            id="a head under the wrong index",
        ),
        pytest.param(
            [
                [fragment('{"a":1}', "f", id="x", index=1)],
                [fragment('{"b":2}', "g", id="y", index=2)],
            ],
            id="indexes from one",
        ),
        pytest.param(
            [
                [fragment('{"a"', "f", id="x", index=0), fragment('{"b"', "g", id="y", index=1)],
                [fragment(":1}", index=0)],
                [fragment(":2}", index=1)],
            ],
            id="ids only at first",
        ),
    ],
)
async def test_gpts_imitators_number_calls_oddly(chunks):
    shown = await play(CHAT, [*(chunk(tool_calls=each) for each in chunks), chunk("tool_calls")])
    assert shown.calls == [("f", {"a": 1}), ("g", {"b": 2})]


async def test_gpt_meets_its_limit_inside_a_call():
    shown = await play(CHAT, [chunk(tool_calls=[fragment('{"a', "f", id="x")]), chunk("length")])
    assert not has_run(shown)
    assert shown.message["metadata"]["incomplete"] == "length"


async def test_gpts_last_event_has_no_output():
    events = response(said("Hi"))
    del events[-1]["response"]["output"]
    shown = await play(RESPONSES, events)
    assert (shown.texts, shown.error) == (["Hi"], None)


async def test_gpt_reasons_twice_in_one_reply():
    items = ({"type": "reasoning", "id": id, "summary": [], "encrypted_content": id} for id in "ab")
    shown = await play(RESPONSES, response(*map(output, items), said("Hi")))
    assert [item.get("encrypted_content") for item in shown.history] == ["a", "b", None]


async def test_gpt_cannot_decrypt_its_reasoning():
    error = {"type": "invalid_request_error", "code": "invalid_encrypted_content", "message": "No."}
    replies = RESPONSES.reply("One", thought="Hm"), (400, {"error": error}), RESPONSES.reply("Two")
    with scripted(RESPONSES, *replies) as model:
        source = openai_responses
        page = ChatClient(
            mount(lambda turn: source.to_events(model.call(source.to_messages(turn))))
        )
        for text in "123":
            await page.send(text)
    assert ["sealed" in json.dumps(request) for request in model.requests] == [False, True, False]


def test_gpt_gets_at_most_128_calls_in_a_message():
    calls = [called(f"c{n}", output="Ok") for n in range(300)]
    sent = openai_chat.to_messages([asks(), answers(*calls)])
    assert [len(each["tool_calls"]) for each in sent if "tool_calls" in each] == [128, 128, 44]
    assert [each["tool_call_id"] for each in sent if each["role"] == "tool"] == [
        call["toolCallId"] for call in calls
    ]


def test_gpt_is_offered_items_for_each_array():
    fields = {"paths": {"type": "array"}, "items": {"type": ["string", "array"]}}
    assert [
        each.get("items") for each in offered({"properties": fields})["properties"].values()
    ] == [
        {},
        {},
    ]


def test_gpt_is_offered_no_pattern_that_only_javascript_reads():
    fields = {"name": {"pattern": r"^[^\p{Cc}]+$"}, "code": {"pattern": "^[0-9]+$"}}
    name, code = offered({"properties": fields})["properties"].values()
    assert name == {"description": r"It must match the pattern ^[^\p{Cc}]+$"}
    assert code == fields["code"]


def test_gpt_is_offered_properties_for_a_tool_without_arguments():
    assert offered({"type": "object"}) == {"type": "object", "properties": {}}


def test_claude_gets_no_result_without_its_call_from_a_trimmed_chat():
    _, call, result, *_ = anthropic.to_messages([answers(called(output="Ok")), asks()])
    assert call["content"][0]["id"] == result["content"][0]["tool_use_id"]


async def test_claude_refuses_a_long_pdf():
    long = "messages.0.content.0.pdf.source.base64.data: A maximum of 100 PDF pages may be provided"
    with chat(refusal(long), "Ok") as (page, model):
        files = [attached("a.pdf", PDF, "application/pdf"), attached("a.png", png())]
        await page.send("Read", files=files)
        await page.send("Well?")
    assert (sent(model, PDF), sent(model, png())) == ([1, 0], [1, 1])


async def test_claude_refuses_a_web_page_that_is_named_as_a_photo():
    with chat(refusal("Could not process image"), "Ok") as (page, model):
        await page.send("Look", files=[attached("a.jpg", b"<html>Gone</html>", "image/jpeg")])
        await page.send("Well?")
    assert sent(model, b"<html>Gone</html>")[-1] == 0


async def test_claude_is_offered_only_argument_names_that_it_takes():
    own = {"ids[]": 1, "$filter": 2, "_filter": 3, "a" * 65: 4}
    schema = {"properties": {name: {} for name in own}, "required": ["ids[]"]}
    [tool] = anthropic.to_tools([SimpleNamespace(name="odd", description="", input_schema=schema)])
    names = list(tool["input_schema"]["properties"])
    assert all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name) for name in names)
    assert tool["input_schema"]["required"] == names[:1]
    written = dict(zip(names, own.values(), strict=True))
    shown = await play(ANTHROPIC, message(use_block("c1", "odd", written), stop="tool_use"))
    assert shown.calls == [("odd", own)]
    assert shown.history[0]["content"][0]["input"] == written


async def test_claudes_imitator_streams_two_inputs_for_one_call():
    pieces = ({"type": "input_json_delta", "partial_json": p} for p in ('{"a":1}', '{"b":2}'))
    shown = await play(ANTHROPIC, message(block(USE, *pieces), stop="tool_use"))
    assert (shown.error, shown.calls) == (None, [("look", '{"a":1}{"b":2}')])


async def test_claudes_imitator_begins_a_call_without_an_input():
    start = {"type": "tool_use", "id": "c1", "name": "look"}
    assert (await play(ANTHROPIC, message(block(start), stop="tool_use"))).calls == [("look", {})]


async def test_claudes_imitator_leaves_blocks_open_and_counts_nothing():
    events = message(use_block("a", "f", {"a": 1}), use_block("b", "g", {"b": 2}), stop="tool_use")
    events.insert(-3, events.pop(4))
    events[0]["message"]["usage"] = events[-2]["usage"] = None
    assert (await play(ANTHROPIC, events)).calls == [("f", {"a": 1}), ("g", {"b": 2})]


async def test_claudes_stream_ends_inside_a_call():
    shown = await play(ANTHROPIC, message(use_block("c1", "look", {"at": 1}))[:3])
    assert (shown.error, has_run(shown)) == ("stream_truncated", False)


FILTER_NOTE = {"id": "", "choices": [{"index": 0, "content_filter_results": {}}]}


@pytest.mark.parametrize(
    "chunks",
    [
        pytest.param([chunk("stop", content=each) for each in "Hi"], id="stop in each chunk"),
        pytest.param(
            [*(chunk("", role="assistant", content=each) for each in "Hi"), chunk("stop")],
            id="an empty reason and the role in each chunk",
        ),
        pytest.param([chunk(content="Hi"), chunk("stop"), chunk("stop")], id="two stops"),
        pytest.param([{"id": "", "choices": []}, chunk("stop", content="Hi")], id="no choices"),
        pytest.param([chunk("stop", content="Hi"), FILTER_NOTE], id="no delta"),
    ],
)
async def test_gpts_imitators_frame_an_answer_oddly(chunks):
    shown = await play(CHAT, chunks)
    assert (shown.texts, shown.error, shown.stop_reason) == (["Hi"], None, "stop")


async def test_gpts_imitator_says_stop_after_a_call():
    shown = await play(CHAT, [chunk(tool_calls=[fragment("{}", "f", id="x")]), chunk("stop")])
    assert (has_run(shown), shown.stop_reason) == (True, "tool_calls")


def test_gpt_gets_json_for_arguments_that_were_cut_off():
    call = called(state="output-error", input='{"value": ', errorText="No")
    [made] = openai_chat.to_messages([asks(), answers(call), asks()])[1]["tool_calls"]
    assert isinstance(json.loads(made["function"]["arguments"]), dict)


def test_gpt_gets_no_empty_message():
    empty = answers({"type": "text", "text": ""})
    assert all(each["content"] for each in openai_chat.to_messages([asks(), empty, asks()]))


@pytest.mark.parametrize("field", ["status", "id"])
async def test_gpt_gets_no_item_field_that_it_refuses(field):
    item = {"type": "reasoning", "id": "r" * 1640, "status": "completed", "encrypted_content": "e"}
    shown = await play(RESPONSES, response(output(item), said("Hi")))
    assert [field in each for each in shown.history] == [False, False]


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda e: [*e[:-1], response()[-1]], id="an empty last event"),
        pytest.param(lambda e: [*e[:2], e[-1]], id="text only in the last event"),
        pytest.param(lambda e: [*e[:3], {"type": "keepalive"}, *e[3:]], id="a keepalive"),
    ],
)
async def test_gpt_frames_a_response_oddly(change):
    shown = await play(RESPONSES, change(response(said("Hi"))))
    assert (shown.texts, shown.error) == (["Hi"], None)


async def test_gpt_gives_its_arguments_only_when_they_are_done():
    added, done = output({"type": "function_call", "id": "f", "call_id": "c1", "name": "look"})
    whole = {"type": "response.function_call_arguments.done", "arguments": '{"a":1}'}
    assert (await play(RESPONSES, response([added, whole, done]))).calls == [("look", {"a": 1})]


async def test_gpt_refuses_another_models_plain_reasoning():
    item = {"type": "reasoning", "id": "r", "content": [{"type": "reasoning_text", "text": "Hmm"}]}
    why = "Invalid 'input[1].content': array too long. Expected an array with maximum length 0."
    replies = response(output(item), said("Hi")), refusal(why, code="array_above_max_length"), "Ok"
    with chat(*replies, provider=RESPONSES) as (page, model):
        await page.send("Hello")
        await page.send("Look", files=[attached("a.png", png())])
        await page.send("Well?")
    assert (sent(model, "Hmm"), sent(model, png())) == ([0, 1, 0], [0, 1, 1])


@pytest.mark.parametrize(
    "failure",
    [
        refusal("Input should be a valid string", 422, param="messages.14.user.content.str"),
        (400, {"detail": "Bad Request"}),
    ],
)
async def test_gpts_imitator_refuses_a_screenshot_without_naming_it(failure):
    calls = RESPONSES.reply(calls=[("c1", "screenshot", {})])
    with chat(calls, failure, "Ok", provider=RESPONSES) as (page, model):
        await page.send("Look")
        await page.send("Well?")
    assert sent(model, SHOT) == [0, 1, 0]


@pytest.mark.parametrize(
    "failure",
    [
        refusal("Reasoning input is not enabled for this model"),
        refusal("property 'messages.1.assistant.reasoning_content' is unsupported"),
        refusal("Unknown parameter: 'messages[1].thinking_blocks'.", code="unknown_parameter"),
    ],
)
async def test_gpts_imitator_refuses_another_models_reasoning(failure):
    with chat(CHAT.reply("Hi", thought="Hmm"), failure, "Ok", provider=CHAT) as (page, model):
        await page.send("Hello")
        await page.send("Look", files=[attached("a.png", png())])
        await page.send("Well?")
    assert (sent(model, "Hmm"), sent(model, png())) == ([0, 1, 0], [0, 1, 1])


async def test_gpts_imitator_takes_no_image_of_an_earlier_turn():
    failure = refusal("messages[0]: unknown variant `image_url`, expected `text`")
    with chat(CHAT.reply("Hi", thought="Hmm"), failure, "Ok", provider=CHAT) as (page, model):
        await page.send("Look", files=[attached("a.png", png())])
        await page.send("More")
        await page.send("Well?")
    assert (sent(model, "Hmm"), sent(model, png())) == ([0, 1, 1], [1, 1, 0])


async def test_gpts_stream_closes_without_its_last_event():
    shown = await play(RESPONSES, response(said("Hi"))[:-1])
    assert (shown.texts, shown.error) == (["Hi"], "stream_truncated")
