import pytest

from tests.sources.providers import CHAT, chat_reply, chunk, fragment, play, scripted, show

A, B = '{"n": 1}', '{"n": 2}'
TWO_CALLS = {
    "no index": [fragment(A[:3], "f", id="a"), fragment(A[3:]), fragment(B, "f", id="b")],
    "one index": [fragment(A, "f", id="a", index=0), fragment(B, "f", id="b", index=0)],
    "one index, no id": [fragment(A, "f", id="", index=0), fragment(B, "f", id="", index=0)],
    "one id": [fragment(A, "f", id="a", index=0), fragment(B, "f", id="a", index=1)],
    "name repeated": [
        fragment(A[:3], "f", id="a", index=1),
        fragment(A[3:], "f", id="a", index=1),
        fragment(B, "f", id="b", index=2),
    ],
    "id rotates": [
        fragment(A[:3], "f", id="a", index=0),
        fragment(A[3:], id="a2", index=0),
        fragment(B, "f", id="b", index=1),
    ],
    "index rotates": [
        fragment(A[:3], "f", id="a", index=0),
        fragment(A[3:], index=1),
        fragment(B, "f", id="b", index=2),
    ],
    "name comes late": [
        fragment(A, id="a", index=0),
        fragment("", "f", index=0),
        fragment(B, "f", id="b", index=1),
    ],
    "sent again whole": [
        fragment(A[:3], "f", id="a", index=0),
        fragment(A[3:], index=0),
        fragment(A, "f", id="a", index=0),
        fragment(B, "f", id="b", index=1),
    ],
    "placeholder, object": [
        fragment("{}", "f", id="a", index=0),
        fragment(A, index=0),
        fragment({"n": 2}, "f", id="b", index=1),
    ],
}


@pytest.mark.parametrize("fragments", TWO_CALLS.values(), ids=TWO_CALLS)
async def test_how_servers_spell_two_calls(fragments):
    shown = await play(CHAT, [*(chunk(tool_calls=[f]) for f in fragments), chunk("stop")])
    assert shown.calls == [("f", {"n": 1}), ("f", {"n": 2})]
    assert shown.stop_reason == "tool_calls"


async def test_a_name_in_pieces_and_the_old_function_call():
    pieces = [{"name": "get_"}, {"name": "time"}, {"arguments": A}]
    shown = await show(CHAT, [*(chunk(function_call=p) for p in pieces), chunk("function_call")])
    assert shown.calls == [("get_time", {"n": 1})]


@pytest.mark.parametrize(
    "delta",
    [
        {"reasoning_content": "Hm"},
        {"reasoning": "Hm"},
        {"reasoning": "Hm", "reasoning_content": "Hm"},
        {"reasoning_details": [{"type": "reasoning.summary", "summary": "Hm"}]},
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}]},
        {"content": [{"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm"}]}]},
    ],
)
async def test_how_servers_spell_reasoning(delta):
    answer = chunk("stop", content=[{"type": "text", "text": "Hi"}, {"type": "reference"}])
    shown = await play(CHAT, [chunk(**delta), chunk(**delta), answer])
    assert (shown.thoughts, shown.texts) == (["HmHm"], ["Hi"])


async def test_reasoning_and_geminis_signature_go_back():
    signature = {"google": {"thought_signature": "sealed"}}
    chunks = [
        chunk(reasoning_content="Hm"),
        chunk(tool_calls=[fragment(A, "f", id="a")]),
        chunk("stop", tool_calls=[{"extra_content": signature}]),
    ]
    said = (await play(CHAT, chunks)).history[0]
    assert said["reasoning_content"] == "Hm"
    assert said["tool_calls"][0]["extra_content"] == signature
    answer = await show(CHAT, [chunks[0], chunk("stop", content="Hi")])
    assert answer.history == [{"role": "assistant", "content": "Hi", "reasoning_content": "Hm"}]


async def test_a_late_signature_cuts_no_text():
    thinking = {"type": "thinking", "thinking": "Hm"}
    chunks = [
        chunk(thinking_blocks=[thinking]),
        chunk(content="He"),
        chunk(thinking_blocks=[{**thinking, "signature": "sealed"}]),
        chunk("stop", content="llo"),
    ]
    shown = await show(CHAT, chunks)
    assert shown.texts == ["Hello"]
    assert shown.history[0]["thinking_blocks"] == [{**thinking, "signature": "sealed"}]


async def test_a_custom_tools_text():
    call = {"id": "a", "type": "custom", "custom": {"name": "sql", "input": "select 1"}}
    shown = await show(CHAT, [chunk("tool_calls", tool_calls=[{**call, "index": 0}])])
    assert shown.history[0]["tool_calls"] == [call]


@pytest.mark.parametrize(("finish", "runs"), [("length", False), ("tool_calls", True)])
async def test_arguments_that_are_not_json(finish, runs):
    shown = await show(CHAT, [chunk(finish, tool_calls=[fragment(A[:4], "f", id="a")])])
    assert shown.calls == [("f", A[:4])]
    assert any(event["type"] == "tool_call" for event in shown.events) == runs


async def test_rotating_ids_and_running_usage_are_one_model_call():
    chunks = [chunk(id="1", role="assistant", content="A"), chunk("stop", id="2", content="B")]
    chunks.append({"id": "3", "choices": []})
    for tokens, item in enumerate(chunks, 1):
        item["usage"] = {"prompt_tokens": 9, "completion_tokens": tokens}
    shown = await show(CHAT, chunks)
    assert (shown.texts, shown.usage) == (["AB"], {"input": 9, "output": 3, "total": 12})


async def test_only_the_first_choice_is_shown():
    other = {"choices": [{"index": 1, "delta": {"content": "B"}}]}
    assert (await show(CHAT, [other, chunk("stop", content="A")])).texts == ["A"]


@pytest.mark.parametrize(
    ("last", "error", "stop_reason"),
    [
        (chunk("content_filter"), "content_filtered", None),
        (chunk("content_filter", content="Well"), None, "content_filter"),
        (chunk("stop", refusal="I cannot."), None, "refusal"),
        (chunk("error", content="Well"), "provider_unavailable", None),
    ],
)
async def test_endings(last, error, stop_reason):
    shown = await show(CHAT, [last])
    assert (shown.error, shown.stop_reason) == (error, stop_reason)


async def test_citations_and_images():
    cited = {"type": "url_citation", "url_citation": {"url": "https://a.example", "title": "A"}}
    urls = {"citations": ["https://a.example", "https://b.example"]}
    image = {"image_url": {"url": "data:image/png;base64,AA=="}}
    chunks = [
        chunk(content="O", annotations=[cited]) | urls,
        chunk("stop", content="k", images=[image]),
    ]
    text, file, first, second = (await show(CHAT, chunks)).parts
    assert (text["text"], file["mediaType"]) == ("Ok", "image/png")
    assert (first["title"], second["url"]) == ("A", "https://b.example")


async def test_the_sdks_helper_and_a_reply_that_is_not_streamed():
    chunks = [{**c, "object": "chat.completion.chunk"} for c in chat_reply("Hi")]
    whole = {"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]}
    with scripted(CHAT, chunks, whole) as model:
        async with model.endpoint().stream(**model.arguments()) as stream:
            assert (await show(CHAT, stream)).texts == ["Hi"]
        assert (await show(CHAT, model.call(stream=False))).texts == ["Hi"]


@pytest.mark.parametrize("said", [{"content": "Hi"}, {"tool_calls": [fragment(A, "f", id="a")]}])
async def test_empty_reasoning_goes_back_and_is_not_shown(said):
    shown = await play(CHAT, [chunk(reasoning_content=""), chunk("stop", **said)])
    assert shown.thoughts == []
    assert {m["reasoning_content"] for m in shown.history if m["role"] == "assistant"} == {""}


@pytest.mark.parametrize(
    "said",
    [
        {"content": "Hi", "extra_content": {"google": {"thought_signature": "sealed"}}},
        {
            "content": [
                {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]},
                {"type": "text", "text": "Hi"},
            ]
        },
    ],
    ids=["Gemini", "Mistral"],
)
async def test_a_closing_text_goes_back_as_it_came(said):
    assert (await play(CHAT, [chunk("stop", **said)])).history == [{"role": "assistant", **said}]
