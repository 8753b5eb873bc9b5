"""What a runner says of its turn: its id, its servers, its usage and how it ended."""

import json

import pytest

from agentstream import events as e, reduce_events
from tests.support import of_type, translate

KEY = "sk-made-up-0123456789abcdefghij"


def records(*events, **result):
    lines = [{"kind": "event", "event": event} for event in events]
    return [*lines, {"kind": "result", "result": {"ok": "error" not in result, **result}}]


def metadata(events):
    return reduce_events(events).get("metadata", {})


def error(events):
    found = metadata(events)["error"]
    return found["code"], found["retryable"]


def test_the_turns_id_comes_at_once_and_outlasts_a_failure():
    turn = records(e.turn("t1"), e.message("Hi"), error="It broke.")
    assert translate(turn)[1] == {"type": "message-metadata", "messageMetadata": {"turnId": "t1"}}
    assert metadata(turn)["turnId"] == "t1"


def test_a_failed_server_is_one_part_without_secrets_or_unknown_fields():
    line = f"It refused {KEY}"
    detail = {"message": line, "details": {"connect": "/connections/wiki"}}
    event = e.mcp_server_failed("wiki", status=401, message=line, detail=detail)
    message = reduce_events([event, event | {"headers": KEY}, "Hi"])
    [part] = of_type(message["parts"], "data-mcp-server-failed")
    safe = {"message": "It refused [redacted]"}
    assert part["data"] == {"serverName": "wiki", "status": 401, **safe, "detail": detail | safe}
    assert detail["message"] == line


def test_a_failed_server_is_no_answer():
    assert error([e.mcp_server_failed("wiki")]) == ("no_output", True)


@pytest.mark.parametrize(
    ("given", "added"),
    [
        ({"phase": "opening_session"}, {"text": "Opening session"}),
        ({"phase": "opening_session", "text": "One moment"}, {}),
        ({"phase": 2}, {}),
    ],
)
def test_a_status_with_a_phase_has_a_text(given, added):
    [part] = of_type(translate([e.data("agent-status", given)]), "data-agent-status")
    assert part["data"] == given | added


@pytest.mark.parametrize(
    ("call", "name"),
    [
        ({"resolvedName": "own", "spec": {"name": "in_spec"}}, "own"),
        ({"spec": {"name": "in_spec"}, "name": "shown", "title": "Title"}, "in_spec"),
        ({"toolSpec": {"name": "in_spec"}, "title": "Title"}, "in_spec"),
        ({"spec": "text", "tool": {}, "title": "Title"}, "Title"),
    ],
)
def test_a_card_has_the_tools_own_name(call, name):
    request = e.interaction_request("a1", "user_approval", {"toolCallId": "c1", "toolCall": call})
    assert reduce_events([request])["parts"][1]["type"] == f"tool-{name}"


CONTEXT = {"input": 0, "output": 0, "total": 9000, "cost": 0.5}


@pytest.mark.parametrize(
    "turn",
    [
        records(e.message("Hi"), usage=CONTEXT, stopReason="paused"),
        records(e.usage(**CONTEXT), e.error("It broke."), error="It broke."),
        records({"type": "usage", "data": CONTEXT})[:-1],
        records(events=[e.usage(**CONTEXT)], output="Hi"),
    ],
    ids=["paused", "failed", "cut off", "not streamed"],
)
def test_the_contexts_size_is_not_usage(turn):
    assert metadata(turn)["usage"] == CONTEXT | {"total": 0}


@pytest.mark.parametrize("usage", [{"total": 70}, {"input": 0, "output": 3, "total": 900}])
def test_a_counted_total_is_kept(usage):
    assert metadata(records(e.usage(**CONTEXT), output="Hi", usage=usage))["usage"] == usage


@pytest.mark.parametrize(
    ("events", "reason", "code"),
    [
        ([], "refusal", "content_filtered"),
        ([e.tool_call("c1", "ls"), e.tool_result("c1")], "refusal", "content_filtered"),
        ([e.done("refusal")], None, "content_filtered"),
        ([], "max_turn_requests", "limit_reached"),
        ([e.message("So far")], "max_turn_requests", "limit_reached"),
    ],
)
def test_a_stop_reason_that_is_a_failure(events, reason, code):
    assert error(records(*events, stopReason=reason)) == (code, False)


@pytest.mark.parametrize(
    ("reason", "said"),
    [
        ("end_turn", {}),
        ("refusal", {"incomplete": "content-filter"}),
        ("cancelled", {"cancelled": True}),
    ],
)
def test_half_an_answer_does_not_look_whole(reason, said):
    assert metadata(records(e.message("So far"), stopReason=reason)) == said


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Runner at capacity (4 concurrent runs)", ("runner_unavailable", True)),
        ("no first response within 500ms of run start", ("limit_reached", True)),
        ("idle timeout after 500ms with no progress", ("limit_reached", False)),
        ("tool call call_9|fc-429 exceeded 500ms", ("limit_reached", False)),
        ("claude: total run deadline of 500ms exceeded", ("limit_reached", False)),
        ("tool call c1 exceeded 500 items", ("runner_error", False)),
    ],
)
def test_a_runners_limits(line, expected):
    assert error(records(error=line)) == expected


@pytest.mark.parametrize(
    ("line", "own_code", "in_detail", "expected"),
    [
        ("No.", None, "region_closed", ("region_closed", False)),
        ("No.", "runner_error", "region_closed", ("region_closed", False)),
        (None, None, "region_closed", ("region_closed", False)),
        ("No.", "sandbox_gone", "insufficient_quota", ("sandbox_gone", False)),
        ("The prompt is too long.", None, "bad_request", ("context_length_exceeded", False)),
        ("No.", None, "rate_limit_exceeded", ("rate_limited", True)),
        ("No.", None, "Not a slug", ("runner_error", False)),
        ("No.", None, ["region_closed"], ("runner_error", False)),
        ("No.", None, "sk_live_0123456789abcdef", ("runner_error", False)),
        ("No.", "session_turn_in_use", None, ("session_turn_in_use", True)),
        ("No.", None, "session_admission_unconfirmed", ("session_admission_unconfirmed", True)),
        ("No.", None, "session_admission_rejected", ("session_admission_rejected", False)),
    ],
)
def test_a_detail_gives_its_code_and_nothing_else(line, own_code, in_detail, expected):
    detail = {"code": in_detail, "message": "Ends in 7Q2Z.", "details": {"key": "7Q2Z"}}
    event = {"type": "error", "message": line, "code": own_code, "detail": detail}
    for turn in ([event], records(error=line, code=own_code, errorDetail=detail)):
        assert error(turn) == expected
        assert "7Q2Z" not in json.dumps(translate(turn))
