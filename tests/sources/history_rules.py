"""What each provider demands of a request's history, as assertions."""

import hashlib
import json
import re
from itertools import pairwise

from tests.sources.providers import ANTHROPIC, CHAT, RESPONSES

NAME = r"[a-zA-Z0-9_-]{1,64}"


def signature(messages, blocks):
    """As Claude's does, it binds a thinking block to all that came before it."""
    return hashlib.sha256(json.dumps([messages, blocks], sort_keys=True).encode()).hexdigest()


def assert_calls(ids, names, longest):
    assert len(set(ids)) == len(ids)
    assert all(re.fullmatch(rf"[a-zA-Z0-9_-]{{1,{longest}}}", id) for id in ids)
    assert all(re.fullmatch(NAME, name) for name in names)


def chat_rules(messages):
    """OpenAI's, with Mistral's order of roles and DeepSeek's reasoning."""
    roles = "".join(message["role"][0] for message in messages)
    assert re.fullmatch(r"u(at+)*(au(at+)*)*", roles), roles
    waiting, has_reasoned = [], False
    for message in messages:
        if message["role"] == "tool":
            assert message["tool_call_id"] == waiting.pop(0)
            continue
        assert not waiting
        waiting = [call["id"] for call in message.get("tool_calls", ())]
        assert waiting or message["content"].strip()
        if message["role"] == "assistant":
            assert "reasoning_content" in message or not has_reasoned
            has_reasoned = "reasoning_content" in message
    assert not waiting
    calls = [call for message in messages for call in message.get("tool_calls", ())]
    assert all(type(json.loads(call["function"]["arguments"])) is dict for call in calls)
    assert_calls([c["id"] for c in calls], [c["function"]["name"] for c in calls], 40)


def responses_rules(items):
    kinds = [item.get("role") or item["type"] for item in items]
    assert kinds[0] == "user"
    assert kinds[-1] in ("user", "function_call_output")
    for kind, following in pairwise(kinds):
        assert kind != "reasoning" or following not in ("user", "function_call_output")
        assert (kind, following) not in (("user", "user"), ("function_call_output", "user"))
    waiting, programs = [], set()
    for kind, item in zip(kinds, items, strict=True):
        assert kind != "user" or not waiting
        assert kind != "program_output" or item["call_id"] in programs
        assert "caller" not in item or item["caller"]["caller_id"] in programs
        if kind == "program":
            programs.add(item["call_id"])
        elif kind == "function_call":
            waiting.append(item["call_id"])
        elif kind == "function_call_output":
            waiting.remove(item["call_id"])
    assert not waiting
    calls = [item for item in items if item.get("type") == "function_call"]
    assert not programs & {call["call_id"] for call in calls}
    assert_calls([c["call_id"] for c in calls], [c["name"] for c in calls], 64)


def anthropic_rules(messages):
    roles = "".join(message["role"][0] for message in messages)
    assert re.fullmatch(r"u(au)*", roles), roles
    waiting, uses = [], []
    for index, message in enumerate(messages):
        blocks = message["content"]
        assert blocks[-1]["type"] != "thinking"
        assert [block.get("tool_use_id") for block in blocks[: len(waiting)]] == waiting
        assert sum(block["type"] == "tool_result" for block in blocks) == len(waiting)
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        uses += [block for block in blocks if block["type"].endswith("tool_use")]
        searches = [block["id"] for block in blocks if block["type"] == "server_tool_use"]
        assert searches == [b["tool_use_id"] for b in blocks if b["type"].startswith("web_")]
        for position, block in enumerate(blocks):
            assert block["type"] != "text" or block["text"].strip()
            if block["type"] == "thinking":
                assert block["signature"] == signature(messages[:index], blocks[:position])
    assert all(type(use["input"]) is dict for use in uses)
    assert_calls([use["id"] for use in uses], [use["name"] for use in uses], 64)


RULES = {CHAT: chat_rules, RESPONSES: responses_rules, ANTHROPIC: anthropic_rules}
