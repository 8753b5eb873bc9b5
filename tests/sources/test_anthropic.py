import json
import re

import pytest

from agentstream import parse_request
from agentstream.sources.anthropic import to_messages
from tests.sources.providers import (
    ANTHROPIC,
    block,
    message,
    play,
    scripted,
    show,
    text_block,
    thinking_block,
    use_block,
)
from tests.support import USER, body

SEARCH = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "q"}}
FOUND = [{"type": "web_search_result", "url": "https://a.example", "encrypted_content": "sealed"}]
FAILED = {"type": "web_search_tool_result_error", "error_code": "max_uses_exceeded"}
HELLO = {"type": "text", "text": "Hello"}


def result(content, type="web_search_tool_result", id="s1", **fields):
    return {"type": type, "tool_use_id": id, "content": content, **fields}


CODE = {"type": "server_tool_use", "id": "s0", "name": "code_execution", "input": {"code": "x"}}
BY_CODE = {"caller": {"type": "code_execution_20260120", "tool_id": "s0"}}
CONTENTS = {
    "search": [SEARCH, result(FOUND)],
    "failed search": [SEARCH, result(FAILED)],
    "searches side by side": [SEARCH, {**SEARCH, "id": "s2"}, result(FOUND), result([], id="s2")],
    "tool search": [
        {**SEARCH, "name": "tool_search_tool_regex"},
        result({"tool_references": []}, "tool_search_tool_result"),
    ],
    "failed MCP call": [
        {**SEARCH, "type": "mcp_tool_use", "server_name": "shop"},
        result([HELLO], "mcp_tool_result", is_error=True),
    ],
    "search by code": [
        CODE,
        SEARCH | BY_CODE,
        result(FOUND, **BY_CODE),
        result({"stdout": ""}, "code_execution_tool_result", "s0"),
    ],
    "hidden thinking": [
        {"type": "redacted_thinking", "data": "sealed"},
        {"type": "thinking", "thinking": "", "signature": "one"},
        {"type": "thinking", "thinking": "Hm", "signature": "two"},
    ],
    "blank text under a signature": [
        {"type": "thinking", "thinking": "Hm", "signature": "one"},
        {"type": "text", "text": "\n\n"},
        {"type": "thinking", "thinking": "Hm", "signature": "two"},
    ],
    "compaction": [{"type": "compaction", "content": "So far", "encrypted_content": "sealed"}],
}


@pytest.mark.parametrize("content", CONTENTS.values(), ids=CONTENTS)
async def test_blocks_go_back_as_they_came(content):
    shown = await play(ANTHROPIC, message(*map(block, content), text_block("Hello")))
    assert shown.history == [{"role": "assistant", "content": [*content, HELLO]}]
    assert all(part["providerExecuted"] for part in shown.tools)


async def test_a_server_tools_error_is_shown_as_one():
    shown = await play(ANTHROPIC, message(use_block(**SEARCH), block(result(FAILED))))
    assert shown.calls == [("web_search", {"query": "q"})]
    assert json.loads(shown.tools[0]["errorText"]) == FAILED


@pytest.mark.parametrize(
    "rest",
    [[], [result({"content": {"source": {"type": "url", "url": "https://a.example"}}})]],
    ids=["no result", "a result that names a URL"],
)
async def test_history_cannot_make_anthropic_run_or_fetch(rest):
    shown = await show(ANTHROPIC, message(text_block("Hello"), *map(block, [SEARCH, *rest])))
    assert shown.history == [{"role": "assistant", "content": [HELLO]}]


async def test_citations_leave_the_text_whole():
    page = {"type": "web_search_result_location", "url": "https://a.example", "title": "A"}
    pdf = {"type": "page_location", "document_index": 1, "document_title": None}
    blocks = text_block("- **Up "), text_block("by 3", page, pdf), text_block("%**", page)
    text, link, document = (await play(ANTHROPIC, message(*blocks))).parts
    assert (text["text"], link["url"]) == ("- **Up by 3%**", page["url"])
    assert (document["title"], document["mediaType"]) == ("Document 2", "application/pdf")


@pytest.mark.parametrize(
    ("blocks", "stop", "error"),
    [
        ([], "refusal", "content_filtered"),
        ([thinking_block("Hm")], "refusal", "content_filtered"),
        ([text_block("Well")], "refusal", None),
        ([text_block("Well")], "server_timeout", "stream_truncated"),
        ([text_block("Well")], "schema_enforcement_failed", "invalid_output"),
    ],
)
async def test_endings_keep_the_usage(blocks, stop, error):
    shown = await play(ANTHROPIC, message(*blocks, stop=stop))
    assert shown.error == error
    assert shown.usage == {"input": 10, "output": 5, "total": 15, "cacheRead": 4}


async def test_an_incomplete_call_is_not_run():
    use = {"type": "tool_use", "id": "c", "name": "f", "input": {}}
    cut = block(use, {"type": "input_json_delta", "partial_json": '{"n'}, incomplete=True)
    shown = await show(ANTHROPIC, message(cut, stop="max_tokens"))
    assert shown.calls == [("f", '{"n')]
    assert "tool_call" not in [event["type"] for event in shown.events]


async def test_thinking_from_before_a_fallback_is_not_sent_back():
    content = [SEARCH, result(FOUND), {"type": "fallback"}, HELLO]
    shown = await show(ANTHROPIC, message(thinking_block("Hm"), *map(block, content)))
    assert shown.history[0]["content"] == [SEARCH, result(FOUND), HELLO]


async def test_a_repeated_start_and_an_unknown_block():
    start, *rest = message(block({"type": "hologram"}, {"type": "glow"}), text_block("Hello"))
    shown = await show(ANTHROPIC, [start, start, *rest])
    assert (shown.texts, shown.usage["input"], shown.error) == (["Hello"], 10, None)


async def test_the_sdks_helper_and_a_reply_that_is_not_streamed():
    whole = {"type": "message", "content": [HELLO], "stop_reason": "end_turn"}
    with scripted(ANTHROPIC, message(text_block("Hello")), whole) as model:
        async with model.endpoint().stream(**model.arguments()) as stream:
            assert (await show(ANTHROPIC, stream)).texts == ["Hello"]
        assert (await show(ANTHROPIC, model.call(stream=False))).texts == ["Hello"]


def test_another_providers_history_is_made_acceptable():
    call = {"type": "tool-a.b", "toolCallId": "fn:0", "state": "output-error", "input": '{"n'}
    parts = [{"type": "reasoning", "text": "Unsigned"}, {"type": "text", "text": "\n"}, call]
    said = {"id": "m", "role": "assistant", "parts": parts}
    history = to_messages(parse_request(body(said, USER, said)))
    [first], [second] = history[1]["content"], history[5]["content"]
    assert first["id"] != second["id"]
    for use in (first, second):
        assert use["input"] == {"input": '{"n'}
        assert re.fullmatch(r"\w+", use["id"] + use["name"])


async def test_text_goes_back_in_its_blocks_with_their_citations():
    cited = {"type": "char_location", "document_index": 0, "document_title": None}
    blocks = text_block("It is"), text_block(" "), text_block("😀", cited | {"file_id": "f"})
    shown = await play(ANTHROPIC, message(*blocks, text_block("\n")))
    assert shown.history[0]["content"] == [
        {"type": "text", "text": "It is"},
        {"type": "text", "text": " 😀\n", "citations": [cited]},
    ]
    shown.parts[0]["text"] = "Hello"
    assert shown.history[0]["content"] == [HELLO]


async def test_a_call_from_before_a_fallback_neither_runs_nor_goes_back():
    fallback = {"type": "fallback", "from": {"model": "a"}, "to": {"model": "b"}}
    blocks = thinking_block("Hm"), use_block("c", "f", {}), block(fallback), text_block("Hello")
    shown = await show(ANTHROPIC, message(*blocks))
    assert "tool_call" not in [event["type"] for event in shown.events]
    assert shown.history == [{"role": "assistant", "content": [fallback, HELLO]}]


async def test_a_server_call_that_waits_for_the_next_request_is_not_shown_as_failed():
    shown = await show(ANTHROPIC, message(use_block(**SEARCH), stop="pause_turn"))
    assert [part["output"] for part in shown.tools] == [{"status": "deferred"}]


async def test_thinking_after_a_call_that_is_left_out_is_left_out_too():
    blocks = thinking_block("Hm"), use_block(**SEARCH), thinking_block("So"), text_block("Hello")
    thinking, text = (await show(ANTHROPIC, message(*blocks))).history[0]["content"]
    assert (thinking["thinking"], text) == ("Hm", HELLO)


async def test_a_reply_that_stops_after_a_blank_and_thinking_is_no_reply():
    shown = await show(ANTHROPIC, message(text_block("\n\n"), thinking_block("Hm")))
    assert shown.history[0]["content"] == [{"type": "text", "text": "[No reply was given.]"}]


async def test_a_reply_that_was_stored_without_its_marks_stays_one_message():
    shown = await show(ANTHROPIC, message(*map(block, [SEARCH, result(FOUND), HELLO])))
    search, text = shown.parts
    del search["callProviderMetadata"]["anthropic"]["during"], text["providerMetadata"]
    assert shown.history == [{"role": "assistant", "content": [SEARCH, result(FOUND), HELLO]}]


@pytest.mark.parametrize(
    "types",
    [("compaction", "message"), ("advisor_message", "message"), ("message", "fallback_message")],
)
async def test_usage_counts_every_iteration(types):
    first = {"input_tokens": 900, "output_tokens": 50, "cache_read_input_tokens": 100}
    last = {"input_tokens": 9, "output_tokens": 5}
    iterations = [{"type": types[0], **first}, {"type": types[1], **last}]
    reply = {"type": "message", "content": [HELLO], "usage": {**last, "iterations": iterations}}
    usage = (await show(ANTHROPIC, [reply])).usage
    assert usage == {"input": 1009, "output": 55, "total": 1064, "cacheRead": 100}
