"""Each rule, on the smallest stream that breaks it, and what the real client makes of that."""

import re
from pathlib import Path

import pytest

from agentstream._wire.sse import SSE_HEADERS, encode_frames
from agentstream.testing._checker import check_stream
from agentstream.testing._checker.rules import RULES
from golden import SCENARIOS
from tests.client import Target
from tests.support import USER

DOCS = (Path(__file__).parents[3] / "docs" / "rules.md").read_text(encoding="utf-8")

START, FINISH = {"type": "start", "messageId": "m1"}, {"type": "finish"}
STEP, END_STEP = {"type": "start-step"}, {"type": "finish-step"}
OPEN, END = {"type": "text-start", "id": "t"}, {"type": "text-end", "id": "t"}
DELTA = {"type": "text-delta", "id": "t", "delta": "Hi"}
TEXT = [OPEN, DELTA, END]
ERROR = {"type": "error", "errorText": "Failed"}
ASK = {"type": "tool-approval-request", "toolCallId": "c1", "approvalId": "a1"}
PIECE = {"type": "tool-input-delta", "toolCallId": "c1", "inputTextDelta": "{"}


def call(id="c1", **fields):
    return {"type": "tool-input-available", "toolCallId": id, "toolName": "rm", "input": 1} | fields


def output(id="c1", **fields):
    return {"type": "tool-output-available", "toolCallId": id, "output": "ok"} | fields


def failure(id):
    return {"type": "tool-output-error", "toolCallId": id, "errorText": "Failed"}


def metadata(value):
    return {"type": "message-metadata", "messageMetadata": value}


def turn(*parts):
    return encode_frames([START, *parts, FINISH])


def frames(*texts):
    return "".join(f"data: {text}\n\n" for text in (*texts, '{"type":"finish"}')).encode()


SERVER_CALL = call(providerExecuted=True)
APPROVED = {
    "type": "tool-rm",
    "toolCallId": "c1",
    "state": "approval-responded",
    "input": 1,
    "approval": {"id": "a1", "approved": True},
}
PAUSED = [USER, {"id": "m1", "role": "assistant", "parts": [{"type": "step-start"}, APPROVED]}]
ANSWERED = [USER, {"id": "m1", "role": "assistant", "parts": []}, USER | {"id": "u2"}]

# The rule, its frame, the major, the body, and the messages that the request held.
BROKEN = [
    ("not-sse", None, 6, b"Hello"),
    ("not-sse", None, 6, b""),
    ("not-sse", None, 6, b'{"type":"start"}\n{"type":"finish"}\n'),
    ("not-sse", None, 6, turn(*TEXT).decode().encode("utf-16")),
    ("old-protocol", None, 6, b'f:{"messageId":"m1"}\n0:"Hi"\nd:{"finishReason":"stop"}\n'),
    ("no-blank-line", 1, 6, turn(*TEXT).replace(b"\n\n", b"\n")),
    ("unended-frame", 3, 6, turn() + b'data: {"type":"te'),
    ("not-json", 1, 6, frames("{'type': 'start'}")),
    ("not-json", 3, 6, turn(SERVER_CALL, output()).replace(b'"ok"', b"NaN")),
    ("not-json", 1, 6, frames('{"type":"start"}\ndata: {"type":"start-step"}')),
    ("forbidden-key", 2, 7, turn({"type": "data-x", "data": [{"__proto__": 1}]})),
    ("forbidden-key", 2, 7, turn(metadata({"constructor": {"prototype": 1}}))),
    ("forbidden-key", 2, 6, turn(metadata({"constructor": None}))),
    ("unknown-type", 2, 6, turn({"type": "text", "text": "Hi"})),
    ("unknown-type", 3, 5, turn(call(), ASK)),
    ("unknown-key", 2, 7, turn(OPEN | {"index": 0}, DELTA, END)),
    ("unknown-key", 1, 5, encode_frames([FINISH | {"finishReason": "stop"}])),
    ("missing-key", 3, 6, turn(OPEN, {"type": "text-delta", "id": "t"}, END)),
    ("missing-key", 2, 6, turn({"id": "t"})),
    ("bad-value", 1, 6, encode_frames([FINISH | {"finishReason": "unknown"}])),
    ("bad-value", 1, 7, encode_frames([FINISH | {"finishReason": "interrupted"}])),
    ("bad-value", 2, 6, turn(call(title=None))),
    ("bad-value", 1, 6, frames('"Hi"')),
    ("block-not-open", 2, 6, turn(DELTA)),
    ("block-not-open", 5, 6, turn(*TEXT, END)),
    ("block-across-step", 4, 7, turn(OPEN, END_STEP, END)),
    ("input-not-started", 2, 6, turn(PIECE)),
    ("unknown-call", 2, 6, turn(output())),
    ("unknown-call", 3, 5, turn(call(), output(dynamic=True))),
    (
        "unknown-approval",
        2,
        7,
        turn({"type": "tool-approval-response", "approvalId": "a1", "approved": True}),
    ),
    ("metadata-not-object", 3, 6, turn(metadata("v1"), metadata({"a": 1}))),
    ("after-error", 3, 6, turn(ERROR, {"type": "nonsense"}, *TEXT)),
    ("no-finish", 4, 6, encode_frames([START, *TEXT])),
    ("message-id-changed", 1, 6, encode_frames([START | {"messageId": "m2"}]) + frames(), PAUSED),
    ("message-id-changed", 4, 6, encode_frames([*TEXT, START, FINISH])),
    ("message-id-reused", 1, 6, turn(*TEXT), ANSWERED),
    ("block-left-open", 2, 6, turn(OPEN, DELTA)),
    ("block-left-open", 2, 6, turn(OPEN, *TEXT)),
    ("block-left-open", 2, 6, turn(OPEN, ERROR)),
    ("call-left-open", 2, 6, turn(SERVER_CALL)),
    ("call-left-open", 2, 6, turn(call(), ERROR)),
    ("call-left-open", 2, 6, turn(call(), STEP, *TEXT)),
    ("call-left-open", 3, 6, turn(SERVER_CALL, output(preliminary=True))),
    (
        "call-left-open",
        3,
        6,
        turn({"type": "tool-input-start", "toolCallId": "c1", "toolName": "rm"}, PIECE),
    ),
    ("call-unanswered", 2, 6, turn(call(), *TEXT)),
    ("call-duplicated", 3, 6, turn(STEP, SERVER_CALL, output()), PAUSED),
    ("call-duplicated", 3, 6, turn(call(), call(dynamic=True))),
    ("call-id-reused", 4, 6, turn(SERVER_CALL, output(), SERVER_CALL, output())),
    ("call-runs-twice", 3, 6, turn(call(), call(input=2))),
    ("call-renamed", 3, 6, turn(SERVER_CALL, SERVER_CALL | {"toolName": "ls"}, output())),
    ("approval-lost", 4, 6, turn(call(), ASK, call())),
    ("resend-finished-calls", 7, 6, turn(call(), output(), *TEXT)),
    ("resend-finished-calls", 4, 5, turn(call(), output(), ERROR)),
    ("resend-approval", 5, 6, turn(*TEXT), PAUSED),
    ("step-not-shown", 5, 6, turn(call(), output(), STEP)),
    ("pause-outside-step", 4, 6, turn(call(), STEP, ASK)),
    ("pause-blocked", 2, 6, turn(call("c2", providerExecuted=False), call(), ASK)),
    ("pause-blocked", 3, 5, turn(call("c2"), failure("c2"), call())),
    (
        "pause-blocked",
        3,
        7,
        turn(call("c2"), {"type": "tool-output-denied", "toolCallId": "c2"}, call(), ASK),
    ),
    ("pause-not-counted", 3, 6, turn(SERVER_CALL, ASK)),
    ("pause-not-counted", 2, 5, turn(call(dynamic=True))),
]
SOUND = {
    "a browser tool": (6, turn(*TEXT, call())),
    "a card brought up to date": (6, turn(call(), ASK, call(input=2), ASK)),
    "a card that the server settles": (6, turn(call(), ASK, SERVER_CALL, output())),
    "a card handed to the page": (
        6,
        turn(SERVER_CALL, ASK, SERVER_CALL, call(providerExecuted=False)),
    ),
    "a provider's gated call on 7": (7, turn(SERVER_CALL, ASK)),
    "a null constructor on 7": (7, turn(metadata({"constructor": None}))),
    "a step that a later frame shows": (6, turn(call(), output(), STEP, metadata({}))),
    "only the output of an old call": (6, turn(output(), STEP, *TEXT), PAUSED),
    "finished calls before an error": (6, turn(call(), output(), ERROR)),
    "an abort": (6, encode_frames([START, *TEXT, {"type": "abort"}])),
    "no blank line after [DONE]": (6, turn(*TEXT) + b"data: [DONE]"),
}


def check(major, body, messages=None):
    return check_stream(body, sdk_version=major, request=messages and {"messages": messages})


def releases(major):
    return f"{major}-first", f"{major}-last"


@pytest.mark.parametrize("row", BROKEN, ids=lambda row: row[0])
def test_rule(client, row):
    rule, frame, major, body, *history = row
    found = check(major, body, *history)
    if rule == "message-id-changed":  # The answered approval goes with the copy.
        found = [violation for violation in found if violation.rule != "resend-approval"]
    assert [(violation.rule, violation.frame) for violation in found] == [(rule, frame)]

    stream = (body, history[0] if history else [])
    results = [client.read(release, [stream])[0] for release in releases(major)]
    assert any(result.refusal for result in results) == found[0].refused
    if effect := EFFECTS.get(rule):
        assert any(map(effect, results))


def states(result):
    return [part.get("state") for part in result.parts]


EFFECTS = {
    **dict.fromkeys(["not-sse", "old-protocol", "no-blank-line"], lambda r: not r.message),
    "after-error": lambda result: result.text == "",
    "no-finish": lambda result: result.status == "ready",
    "message-id-changed": lambda result: len(result.messages) == 3,
    "message-id-reused": lambda result: len(result.messages) == len(ANSWERED),
    "block-left-open": lambda result: "streaming" in states(result),
    "call-duplicated": lambda result: len(result.tool_parts) == 2,
    "call-id-reused": lambda result: len(result.tool_parts) == 1,
    "call-runs-twice": lambda result: len(result.tool_calls) == 2,
    "call-renamed": lambda result: result.tool_parts[0]["type"] == "tool-rm",
    "approval-lost": lambda result: states(result) == ["input-available"],
    **dict.fromkeys(
        ["resend-finished-calls", "resend-approval", "step-not-shown"], lambda r: r.wants_to_send
    ),
}


@pytest.mark.parametrize(
    "row", [row for row in BROKEN if row[0].startswith("pause-")], ids=lambda row: row[0]
)
def test_a_pause_is_stuck_on_just_the_releases_named(client, row):
    _, _, major, body = row
    (found,) = check(major, body)
    stuck = []
    for release in releases(major):
        chat = client.chat(release, lambda sent: turn(STEP, *TEXT) if b'"c1"' in sent else body)
        chat.send("Hi")
        result = chat.answer("c1", "ok") if major == 5 else chat.approve("c1")
        stuck.append(len(result.requests) == 1)
    assert stuck == [True, f"(on {major}.0.0)" not in found.problem]


@pytest.mark.parametrize("name", SOUND)
def test_sound(name):
    assert check(*SOUND[name]) == []


@pytest.mark.parametrize("major", [5, 6, 7])
def test_golden_streams_are_sound(client, major):
    found = []
    for name, scenario in SCENARIOS.items():
        bodies = scenario.sse(major)
        requests = [None]
        if len(bodies) > 1:
            played = scenario.play(client, Target(f"{major}-last", major))
            requests = [request.body for request in played[-1].requests]
        for body, request in zip(bodies, requests, strict=True):
            found += [(name, v) for v in check_stream(body, sdk_version=major, request=request)]
    assert found == []


def test_headers():
    def problems(headers):
        return [violation.problem for violation in check_stream(turn(), headers=headers)]

    assert problems({**SSE_HEADERS}) == []
    assert len(problems({})) == len(SSE_HEADERS)
    sent = {name.title(): value for name, value in SSE_HEADERS.items()} | {
        "Content-Type": "Text/Event-Stream; charset=utf-8",
        "Cache-Control": "no-cache",
        "Content-Encoding": "br",
    }
    assert problems(sent) == [
        '`cache-control` is "no-cache", without `no-transform`.',
        '`content-encoding` is "br".',
    ]


def test_every_rule_has_an_example():
    assert {row[0] for row in BROKEN} | {"header"} == RULES.keys()


def test_the_docs_list_exactly_these_rules():
    rows = re.findall(r"^\| `([a-z-]+)` \| (\w+) \| .+ \| (.+) \| (.+) \|$", DOCS, re.MULTILINE)
    assert rows == [(id, *rule) for id, rule in RULES.items()]
    symptoms = DOCS.partition("## Symptoms")[2].partition("\n## ")[0]
    named = re.findall(r"`([a-z-]+)`", "".join(re.findall(r"[^|\n]*\|$", symptoms, re.MULTILINE)))
    assert set(named) == RULES.keys()


def test_the_docs_quote_the_clients_own_errors(client):
    said = [
        result.refusal
        for rule, _, major, body, *_ in BROKEN
        if RULES[rule].grade == "refusal"
        for result in (client.read(r, [body])[0] for r in ("5-last", "6-first", f"{major}-last"))
        if result.refusal
    ]
    errors = DOCS.partition("| The client's error |")[2].partition("\n\n")[0]
    quoted = re.findall(r"`([^`]+)`", "".join(re.findall(r"^\|[^|]*", errors, re.MULTILINE)))
    assert len(quoted) > 10
    for words in quoted:
        pattern = ".*".join(map(re.escape, words.split("…")))
        assert any(re.search(pattern, refusal, re.DOTALL) for refusal in said), words
