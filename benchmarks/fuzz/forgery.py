"""Requests as a page posts them, and changes to their structure."""

import asyncio
import copy
import json

from agentstream import events as e, parse_request, reduce_parts, ui_message_stream

INPUT = {"table": "é😀", "ratio": 2.0, "😀": {"__proto__": 2**60 + 1}}
MANIFEST = {"rows": 3}
USER = {"id": "u1", "role": "user", "parts": [{"type": "text", "text": "Hi"}]}

_STORY = [
    e.thought("Hm.", provider_metadata={"p": {"id": 1}}),
    e.tool_call("c0", "read", {"n": 1}, title="Read", provider_executed=True),
    e.tool_result("c0", "gone", is_error=True),
    "Look.",
    e.source("https://example.com"),
    e.file("data:,", "text/plain"),
    e.data("note", {"a": 1}, id="n1"),
    e.usage(input=1),
]
_PAUSE = [
    e.tool_call("c3", "list", {}, dynamic=True),
    e.tool_result("c3", [1]),
    e.browser_call("c2", "locate", {}),
    e.approval_request("c1", "drop", INPUT, approval_id="a1", manifest=MANIFEST),
]
KEYS = [
    *("id", "type", "role", "parts", "metadata", "trigger", "messageId", "text", "state", "data"),
    *("toolCallId", "toolName", "input", "rawInput", "output", "errorText", "title", "preliminary"),
    *("approval", "approved", "approvalId", "reason", "manifest", "settledCalls", "error", "usage"),
    *("providerExecuted", "providerMetadata", "callProviderMetadata", "resultProviderMetadata"),
    *("inputEncoding", "transient", "__proto__", "constructor", "prototype"),
]
VALUES = [
    *(None, True, False, 0, 1.5, 10**400, float("nan"), "", "\ud83d", [], {}, [[]], {"a": None}),
    *("c0", "c1", "c2", "c1__use2", "a1", "n1", "assistant", "user", "regenerate-message"),
    *("text", "reasoning", "step-start", "file", "source-url", "source-document", "data-"),
    *("tool-", "tool-drop", "dynamic-tool", "data-approval-request", "data-approval-manifest"),
    *("data-agent-error", "data-task", "data-render", "streaming", "input-streaming"),
    *("input-available", "approval-requested", "approval-responded", "output-available"),
    *("output-error", "output-denied", "The call was denied.", "The call ended without a result."),
]


async def _shown(first, story, version):
    request = parse_request(first, approval_ttl=1e9)
    stream = ui_message_stream(story, request=request, sdk_version=version, message_id="m1")
    return reduce_parts([part async for part in stream], sdk_version=version)


def honest_bodies():
    """For each version, a pause that is approved, denied and left open. Its card is on record."""
    first = {"id": "chat", "messages": [USER], "trigger": "submit-message"}
    for version in (5, 6):
        for approved in (True, False, None):
            story = [*_STORY, *_PAUSE] if approved else _PAUSE
            message = asyncio.run(_shown(first, story, version))
            calls = {part.get("toolCallId"): part for part in message["parts"]}
            calls["c2"].update(state="output-available", output="here")
            if approved is not None and version == 5:
                calls["c1"].update(state="output-available", output={"approved": approved})
            elif approved is not None:
                calls["c1"]["state"] = "approval-responded"
                calls["c1"]["approval"]["approved"] = approved
            yield json.dumps(first | {"messages": [USER, message]}).encode()


def mutate(data, rng):
    """Set, drop or repeat a few values, anywhere in a JSON document."""
    try:
        root = [json.loads(data)]
    except (ValueError, RecursionError):
        return data
    for _ in range(rng.randint(1, 3)):
        holders = list(_containers(root))
        holder = rng.choice(holders[1:] or holders)
        value = copy.deepcopy(rng.choice(VALUES if rng.random() < 0.8 else holders))
        if isinstance(holder, dict):
            key = rng.choice(list(holder) if holder and rng.random() < 0.6 else KEYS)
            holder[key] = value
        else:
            key = rng.randint(0, len(holder))
            holder.insert(key, copy.deepcopy(rng.choice(holder)) if holder else value)
            key = rng.randrange(len(holder))
        if rng.random() < 0.25:
            del holder[key]
    return json.dumps(root[0], ensure_ascii=False).encode(errors="surrogatepass")


def _containers(value):
    if isinstance(value, dict | list):
        yield value
        for item in value.values() if isinstance(value, dict) else value:
            yield from _containers(item)
