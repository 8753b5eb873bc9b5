"""Calls and results that a runner's records leave without an id or a name."""

import json
import subprocess
import sys

import pytest

from agentstream import reduce_events
from agentstream._wire.messages import NO_RESULT_TEXT
from tests.client import frames
from tests.support import Script, of_type, translate

A, B = {"path": "a"}, {"path": "b"}


def call(**fields):
    return {"type": "tool_call", **fields}


def result(output, **fields):
    return {"type": "tool_result", "output": output, **fields}


def streamed(*events):
    records = [{"kind": "event", "event": event} for event in events]
    return [*records, {"kind": "result", "result": {"ok": True}}]


def enveloped(*events):
    return streamed(*({"type": event["type"], "data": event} for event in events))


def in_one_result(*events):
    return [{"ok": True, "events": list(events)}]


def tool_parts(records):
    return [part for part in reduce_events(records)["parts"] if "toolCallId" in part]


CASES = {
    "no id": ([call(name="read", input=A), result("1")], [("read", A, "1")]),
    "no name": ([call(id="c", input=A), result("1", id="c")], [("unknown", A, "1")]),
    "neither": ([call(id="", name="", input=A), result("1", id=None)], [("unknown", A, "1")]),
    "nothing": ([call(), result("1")], [("unknown", {}, "1")]),
    "only an id": ([call(id="c")], [("unknown", {}, NO_RESULT_TEXT)]),
    "no result": ([call()], [("unknown", {}, NO_RESULT_TEXT)]),
    "an error": ([call(id="c"), {"type": "error"}], [("unknown", {}, NO_RESULT_TEXT)]),
    "no call": ([result("1")], [("unknown", {}, "1")]),
    "side by side": (
        [call(name="read", input=A), call(name="read", input=B), result("1"), result("2")],
        [("read", A, "1"), ("read", B, "2")],
    ),
    "the same twice": (
        [call(name="read", input=A), result("1"), call(name="read", input=A), result("2")],
        [("read", A, "1"), ("read", A, "2")],
    ),
    "beside one with an id": (
        [call(id=7, name="ls"), call(name="read", input=A), result("1"), result("2")],
        [("ls", {}, "2"), ("read", A, "1")],
    ),
    "a result that could be either's": (
        [call(id="a", name="ls"), call(id="b", name="ls"), result("1")],
        [("ls", {}, NO_RESULT_TEXT), ("ls", {}, NO_RESULT_TEXT), ("unknown", {}, "1")],
    ),
    "a refresh": (
        [call(id="c", name="read"), call(id="c", input=A), result("1", id="c")],
        [("read", A, "1")],
    ),
    "a name that comes with the input": (
        [call(id="c", input={}), call(id="c", name="read", input=A), result("1", id="c")],
        [("read", A, "1")],
    ),
}


@pytest.mark.parametrize("spell", [streamed, enveloped, in_one_result])
@pytest.mark.parametrize("case", CASES)
def test_neither_the_call_nor_its_result_is_lost(case, spell, caplog):
    events, expected = CASES[case]
    shown = [
        (
            part["type"].removeprefix("tool-"),
            part["input"],
            part.get("output", part.get("errorText")),
        )
        for part in tool_parts(spell(*events))
    ]
    assert shown == expected and "malformed" not in caplog.text


def test_a_late_name_is_the_title():
    [part] = tool_parts(streamed(call(id="c", input=A), call(id="c", name="read")))
    assert (part["type"], part["title"], part["input"]) == ("tool-unknown", "read", A)


def test_a_result_without_an_id_does_not_answer_a_card():
    card = {"type": "tool-approval-request", "toolCallId": "c"}
    parts = tool_parts(streamed(call(id="c", name="rm", input=A), card, call(id="c"), result("1")))
    assert [part["state"] for part in parts] == ["approval-requested", "output-available"]


def test_an_agents_own_event_still_needs_its_id():
    with pytest.raises(ValueError, match="`id` is missing"):
        translate([call(name="read")], strict=True)


def test_such_a_call_can_be_approved(client, target):
    payload = {"toolCall": {"resolvedName": "rm", "rawInput": A}}
    asks = {"type": "interaction_request", "id": "t", "kind": "user_approval", "payload": payload}
    again = streamed(call(name="rm", input=A), result("Gone"))
    script = Script(target.sdk_version, streamed(call(name="rm", input=A), asks), again)
    chat = client.chat(target.release, script)
    chat.send("Remove it")
    ended = chat.approve()
    assert ended.refusal is None and [part["output"] for part in ended.tool_parts] == ["Gone"]
    assert [(d.approval_id, d.input) for d in script.requests[1].decisions] == [("t", A)]


def test_through_convert():
    records = "\n".join(map(json.dumps, streamed(call(input=A), result("1"))))
    command = [sys.executable, "-m", "agentstream", "convert", "-"]
    parts = frames(subprocess.check_output(command, input=records.encode()))
    [stated], [ended] = (of_type(parts, f"tool-{side}-available") for side in ("input", "output"))
    assert (stated["input"], ended["output"]) == (A, "1")
    assert stated["toolCallId"] == ended["toolCallId"]
