import json
from copy import deepcopy
from datetime import date
from types import MappingProxyType

import pytest

from agentstream import parse_request
from agentstream._wire.sse import DONE, encode_frames
from agentstream.testing._checker import assert_conforms, check_stream
from tests.support import USER

PARTS = [
    {"type": "start", "extra": 1, "other": 2},
    {"type": "text-start", "id": 7},
    {"type": "text-delta", "id": 7, "delta": "é"},
    {"type": "tool-output-available", "toolCallId": "c1"},
    {"type": "finish"},
]
FOUND = [
    (1, "unknown-key"),
    (1, "unknown-key"),
    (2, "bad-value"),
    (2, "block-left-open"),
    (3, "bad-value"),
    (4, "missing-key"),
    (4, "unknown-call"),
]
BODY = b": keepalive\n\n" + encode_frames(PARTS) + DONE


@pytest.mark.parametrize(
    "stream",
    [
        PARTS,
        iter(PARTS),
        [*map(MappingProxyType, PARTS), "[DONE]"],
        BODY,
        BODY.decode(),
        bytearray(BODY.replace(b"\n", b"\r\n")),
        [bytes([byte]) for byte in BODY],
    ],
    ids=["list", "iterator", "mappings", "bytes", "text", "crlf", "chunks"],
)
def test_every_violation_is_reported_whatever_the_form(stream):
    assert [(found.frame, found.rule) for found in check_stream(stream)] == FOUND


def test_one_part_is_checked_for_its_shape_alone():
    assert_conforms({"type": "text-delta", "id": "t", "delta": "Hi"})
    finish = {"type": "finish", "finishReason": "stop"}
    assert_conforms(finish)
    with pytest.raises(AssertionError, match=r"unknown to 5\.0\.0 \(it is safe from 6 on\)"):
        assert_conforms(finish, sdk_version=5)


def test_a_valid_set_of_keys_does_not_vouch_for_an_enum():
    reasons = [{"type": "finish", "finishReason": reason} for reason in ("stop", "done", "stop")]
    assert [found.frame for found in check_stream(reasons)] == [2]


def test_the_assertion_gives_a_recurring_problem_once():
    delta = {"type": "text-delta", "id": "t", "delta": "Hi"}
    with pytest.raises(AssertionError) as raised:
        assert_conforms([delta] * 9 + [{"type": "finish"}])
    assert str(raised.value) == (
        "Not sound for AI SDK 6: 9 errors, 0 warnings.\n\n"
        'frame 1: error [block-not-open] text-delta has the id "t",'
        " but there is no open text block with it.\n"
        "  Effect: The answer stops there, with an error.\n"
        "  Fix: Send a start, the deltas and one end, in that order and under one id.\n"
        "  Also at: frames 2, 3, 4, 5, 6 and 3 more"
    )


def test_a_warning_does_not_fail_the_assertion():
    assert [found.severity for found in check_stream([{"type": "start"}])] == ["warning"]
    assert_conforms([{"type": "start"}])


@pytest.mark.parametrize("form", [dict, json.dumps, parse_request])
def test_a_request_in_any_form_is_continued_and_left_unchanged(form):
    call = {"type": "tool-rm", "toolCallId": "c1", "state": "input-available", "input": {}}
    body = {"messages": [USER, {"id": "m1", "role": "assistant", "parts": [call]}]}
    parts = [{"type": "tool-output-available", "toolCallId": "c1", "output": 1}]
    request = form(body)
    before = deepcopy(request)
    assert_conforms(parts, request=request)
    assert request == before
    with pytest.raises(AssertionError, match="unknown-call"):
        assert_conforms(parts)


@pytest.mark.parametrize("value", [date.min, float("inf"), {(1, 2): 3}, b"bytes"])
def test_a_python_value_that_is_not_json(value):
    assert [found.rule for found in check_stream({"type": "data-x", "data": value})] == ["not-json"]


def test_nothing_from_the_stream_can_steer_a_terminal():
    evil = "\x1b[2J\x9b\x7f\u202e" * 100
    found = check_stream(
        [{"type": evil}, {"type": f"data-{evil}", evil: 1}, {"type": "text-start", "id": evil}]
    )
    assert len(found) == 5
    assert all(str(one).isascii() and str(one).isprintable() for one in found)
    assert max(len(one.problem) for one in found) < 150


def test_misuse_is_named():
    async def parts():
        yield {"type": "start"}

    with pytest.raises(TypeError, match="collect an async stream first"):
        check_stream(parts())
    with pytest.raises(ValueError, match="sdk_version must be 5, 6 or 7"):
        check_stream(BODY, sdk_version=4)
    with pytest.raises(ValueError, match="nests deeper"):
        check_stream(b"data: " + b"[" * 1_000_000 + b"\n\n")
