"""Each kind of event, and each kind of value, as the message that the page ends with."""

import dataclasses
import datetime
import decimal
import enum
import pathlib
import uuid

import pydantic
import pytest

from agentstream import ChatRequest, ErrorPolicy, Limits, events as e, reduce_events
from agentstream._wire.sse import encode_frames
from tests.client import RELEASES
from tests.support import error_code, of_type, text_in, translate


def shown(*events):
    return [part for part in reduce_events(events)["parts"] if part["type"] != "step-start"]


def test_the_three_spellings_give_one_stream():
    flat = [e.message("Hi"), e.tool_call(7, "read", {"a": 1}), e.tool_result("7", "ok")]
    enveloped = [
        {"type": event["type"], "data": {k: v for k, v in event.items() if k != "type"}}
        for event in flat
    ]
    records = [{"kind": "event", "event": event} for event in flat]
    records.append({"kind": "result", "result": {"ok": True}})
    streams = [translate(events, message_id="m") for events in (flat, enveloped, records)]
    assert streams[0] == streams[1] == streams[2]
    assert of_type(streams[0], "tool-output-available")[0]["toolCallId"] == "7"


@pytest.mark.parametrize(
    ("event", "part"),
    [
        (e.data("map", [1], id="d"), {"type": "data-map", "id": "d", "data": [1]}),
        (e.file("u", "image/png"), {"type": "file", "url": "u", "mediaType": "image/png"}),
        (e.source("u", id="s"), {"type": "source-url", "sourceId": "s", "url": "u"}),
        (
            e.source(media_type="text/plain", title="T", id="s"),
            {"type": "source-document", "sourceId": "s", "mediaType": "text/plain", "title": "T"},
        ),
        (
            e.interaction_request("i", "user_input", {"ask": "Why?"}),
            {"type": "data-input-request", "id": "i", "data": {"ask": "Why?"}},
        ),
        (
            e.interaction_request("i", "pick", 1),
            {"type": "data-interaction", "id": "i", "data": {"kind": "pick", "payload": 1}},
        ),
        (
            e.attachment_delivery("f", "copied"),
            {
                "type": "data-attachment-delivery",
                "data": {"attachmentId": "f", "outcome": "copied"},
            },
        ),
    ],
)
def test_an_event_becomes_its_part(event, part):
    assert shown("Hi", event)[1:] == [part]


def test_a_nameless_data_event_is_not_taken_for_an_envelope():
    real = {"type": "data", "data": {"name": "city", "data": {"name": "Oslo"}}}
    assert of_type(translate([real]), "data-city")[0]["data"] == {"name": "Oslo"}
    with pytest.raises(ValueError, match="`name` is missing"):
        translate([{"type": "data", "data": {"name": "Oslo", "temp": 4}}], strict=True)


def test_parts_stand_in_the_order_they_happened():
    parts = shown("a", e.thought_delta("b"), "c", e.tool_call("1", "t"), "d")
    assert [part.get("text", part["type"]) for part in parts] == ["a", "b", "c", "tool-t", "d"]


def test_progress_updates_in_place():
    parts = shown(
        e.task("t", "Build"), e.status("a"), e.task("t", status="done"), e.status("b"), "x"
    )
    task = {"id": "t", "title": "Build", "status": "done"}
    assert [part.get("data") for part in parts] == [task, {"text": "b"}, None]


def test_the_last_usage_wins_unless_it_is_incremental():
    log = ["Hi", e.usage(input=9, cost=1), e.usage(input=1, output=2)]
    assert reduce_events(log)["metadata"]["usage"] == {"input": 1, "output": 2}
    log.append(e.usage(input=10, cacheRead=4, incremental=True))
    assert reduce_events(log)["metadata"]["usage"] == {"input": 11, "output": 2, "cacheRead": 4}


@pytest.mark.parametrize(
    ("reason", "expected"), [("END_TURN", "stop"), ("maxTokens", "length"), ("new", "other")]
)
def test_done_only_records_a_reason(reason, expected):
    parts = translate(["a", e.done("tool_use"), "b", e.done(reason)])
    assert (text_in(parts), parts[-1]["finishReason"]) == ("ab", expected)


def test_a_message_keeps_why_it_ended_early_until_a_later_turn():
    cut = reduce_events(["Once upon", e.done("max_tokens")])
    assert cut["metadata"]["incomplete"] == "length"
    parts = translate(["a time."], request=ChatRequest(chat_id="c", messages=[cut]))
    assert parts[-1]["messageMetadata"]["incomplete"] is None


def test_a_malformed_event_costs_only_itself_and_is_logged_once(caplog):
    bad = {"type": "message", "text": 5}
    assert text_in(translate(["a", bad, bad, {"type": "new"}, 7, "b"])) == "ab"
    assert len(caplog.records) == 3


def test_retry_notices_are_no_answer():
    notices = "Retrying (attempt 1/3, waiting 2s)...Retry finished, resuming."
    parts = translate([{"type": "message_delta", "delta": notices}])
    assert (len(of_type(parts, "data-agent-notice")), error_code(parts)) == (2, "no_output")
    assert text_in(translate(["I said: ", "Retrying..."])) == "I said: Retrying..."


def test_a_models_own_words_are_never_a_retry_notice():
    words = {"type": "message_delta", "delta": "Retrying..."}
    assert text_in(translate([{"type": "step_start"}, words])) == "Retrying..."
    assert text_in(translate(["Retrying..."])) == "Retrying..."


def test_an_empty_turn_shows_the_swallowed_error():
    policy = ErrorPolicy(recover=lambda: "You exceeded your current quota, check your billing.")
    assert error_code(translate([], errors=policy)) == "provider_billing"


def test_an_oversized_event_ends_the_turn_and_names_the_limit():
    parts = translate(["a", "b" * 200], limits=Limits(event_bytes=100))
    assert (text_in(parts), error_code(parts)) == ("a", "event_too_large")
    assert "event_bytes" in of_type(parts, "error")[0]["errorText"]


def test_streamed_arguments_share_one_events_limit():
    pieces = [e.tool_input_delta("c1", "x" * 60, name="write")] * 2
    assert error_code(translate(pieces, limits=Limits(event_bytes=100))) == "event_too_large"


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Point:
    x: float


class Model(pydantic.BaseModel):
    day: datetime.date


def cycle():
    items = []
    items.append(items)
    return items


VALUES = [
    (float("nan"), None),
    (datetime.date(2020, 1, 2), "2020-01-02"),
    (uuid.UUID(int=0), "00000000-0000-0000-0000-000000000000"),
    (decimal.Decimal("1.10"), "1.10"),
    ({2, 1}, [1, 2]),
    (b"text", "text"),
    (pathlib.PurePosixPath("a/b"), "a/b"),
    (Colour.RED, "red"),
    (Point(float("inf")), {"x": None}),
    (Model(day="2020-01-02"), {"day": "2020-01-02"}),
    ({1: "a", None: "b"}, {"1": "a", "null": "b"}),
    (2**70, float(2**70)),
    ("\ud83d", "\ufffd"),
    (cycle(), ["<cycle>"]),
    (object(), "<object>"),
    ({"__proto__": 1, "constructor": None}, {"__proto___": 1, "constructor_": None}),
    ({"constructor": "ordinary"}, {"constructor": "ordinary"}),
]


@pytest.mark.parametrize("release", RELEASES)
def test_any_python_value_reaches_the_real_client(client, release):
    parts = translate([e.data("v", value) for value, _ in VALUES], sdk_version=int(release[0]))
    [result] = client.read(release, [encode_frames(parts)])
    received = [part["data"] for part in result.parts]
    assert received == [pytest.approx(v) if type(v) is float else v for _, v in VALUES]
