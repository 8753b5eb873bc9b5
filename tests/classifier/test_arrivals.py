"""Each way in which an error can arrive: as an event, an exception or an `AgentError`."""

import enum
import json
from collections import UserDict

import pytest
from hypothesis import given, settings, strategies as st

from agentstream._base.errors import AgentError, Failure
from agentstream._classifier import classify_error, classify_event, failure_for

BUDGET = "Budget has been exceeded! Key=trial Current cost: 5.02, Max budget: 5.0"
THROTTLED = "Rate limit reached for requests. Please try again in 2s."
EXHAUSTED = failure_for("starter_credits_exhausted")
GENERIC = failure_for("runner_error")


def chained(error, *, cause=None, context=None):
    error.__context__ = context
    if cause is not None:
        error.__cause__ = cause
    return error


@pytest.mark.parametrize("code", [None, "runner_error", "x\n", "Upper", "", "a" * 65, 429, ["x"]])
def test_an_event_without_a_valid_code_is_classified(code):
    assert classify_event(BUDGET, code) == EXHAUSTED
    assert classify_event("It broke.", code) == Failure("runner_error", "It broke.")


def test_a_coded_event_keeps_its_code_and_its_words():
    assert classify_event("No seats: pwd=x", "full") == Failure("full", "No seats: pwd=[redacted]")
    own = "Your prompt is too long, keep it under 5 pages."
    assert classify_event(own, "context_length_exceeded").message == own
    assert classify_event("Wait.", "rate_limited").retryable


def test_a_coded_event_never_shows_a_raw_refusal():
    assert classify_event(BUDGET, "plan_limit") == Failure("plan_limit", EXHAUSTED.message)


def test_a_code_may_be_an_enum_member():
    code = classify_event("No.", enum.Enum("Code", {"FULL": "full"}, type=str).FULL).code
    assert (type(code), code) == (str, "full")


@pytest.mark.parametrize("message", [None, 7, [], {}, {"password": "x"}, object()])
def test_an_event_without_words_gets_the_line_of_its_code(message):
    assert classify_event(message, None) == GENERIC
    assert classify_event(message, "rate_limited") == failure_for("rate_limited")
    assert classify_event(message, "full") == Failure("full", GENERIC.message)


def test_a_mapping_shows_only_its_message():
    assert classify_event({"error": {"message": "No.", "user": "u7"}}, None).message == "No."


SAID = 'The "ré" field\\ isn\'t known 🙂'
BODY = {"error": {"type": "odd", "message": SAID}, "account": "a7"}


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (json.dumps(BODY), SAID),
        (json.dumps([BODY], indent=2), SAID),
        (f"Error code: 400 - {BODY}", SAID),
        (json.dumps(json.dumps(BODY)), SAID),
        (json.dumps(json.dumps(BODY, indent=2)), SAID),
        (json.dumps({"error": {"message": json.dumps(BODY, indent=2)}}), SAID),
        ({"message": json.dumps(BODY)}, SAID),
        ('{"error": "No such seat"}', "No such seat"),
        ('{"detail": [{"loc": ["body"], "msg": "Field required"}]}', "Field required"),
        ('{"message": "Cut sho', "Cut sho"),
        ('{"message": "Use pwd=hunter2\\nat pool.js"}', "Use pwd=[redacted]"),
        ('Booking failed: {"message": "Full."}', "Booking failed: Full."),
        ('{"account": "a7"}', GENERIC.message),
        ('500 {"account": "a7"}', GENERIC.message),
        ("{'seats': 2} is not of type 'array'", "{'seats': 2} is not of type 'array'"),
        ("Use {} in C:\\new", "Use {} in C:\\new"),
        ('Expected {"seats": 2} or {name}', 'Expected {"seats": 2} or {name}'),
    ],
)
def test_an_unclassified_body_is_shown_as_its_message(text, shown):
    assert classify_event(text, None) == Failure("runner_error", shown)


def test_an_exception_keeps_its_text_on_the_server():
    error = chained(ValueError("row 7 is private"), cause=OSError("disk"))
    failure = classify_error(error)
    assert failure == GENERIC
    assert failure.error is error
    assert failure.detail == "ValueError: row 7 is private\nOSError: disk"


def test_an_agent_error_keeps_its_fields_inside_a_group():
    own = AgentError("No.", code="full", retryable=True, retry_after=3, detail="d", exit_code=4)
    group = ExceptionGroup("", [RuntimeError(BUDGET), ExceptionGroup("", [own])])
    failure = classify_error(group)
    assert failure == Failure("full", "No.", retryable=True, retry_after=3, exit_code=4)
    assert (failure.detail, failure.error) == ("d", group)


def test_an_agent_error_without_a_valid_code_is_classified():
    assert classify_error(AgentError(BUDGET)) == EXHAUSTED
    assert classify_error(AgentError("No.", code="Bad Code")) == Failure("runner_error", "No.")


@pytest.mark.parametrize("wait", [float("nan"), float("inf"), -1, "soon", 10**400])
def test_a_wait_that_makes_no_sense_is_dropped(wait):
    assert classify_error(AgentError("No.", retry_after=wait)) == Failure("runner_error", "No.")


def test_budget_comes_first_across_causes_and_groups():
    throttled, spent = RuntimeError(THROTTLED), RuntimeError(BUDGET)
    assert classify_error(ExceptionGroup("", [throttled, spent])).code == EXHAUSTED.code
    assert classify_error(chained(throttled, cause=spent)).code == EXHAUSTED.code


def test_an_exception_being_handled_counts_last_and_not_after_from_none():
    spent = RuntimeError(BUDGET)
    assert classify_error(chained(RuntimeError(THROTTLED), context=spent)).code == "rate_limited"
    wrapper = chained(RuntimeError("failed"), context=spent)
    assert classify_error(wrapper) == EXHAUSTED
    wrapper.__suppress_context__ = True
    assert classify_error(wrapper) == GENERIC


def test_a_botocore_style_response_is_read():
    error = RuntimeError("Bedrock call failed")
    error.response = {
        "Error": {"Code": "ThrottlingException"},
        "ResponseMetadata": {"HTTPHeaders": {"retry-after": "4"}},
    }
    failure = classify_error(error)
    assert (failure.code, failure.retry_after) == ("rate_limited", 4)


def test_a_hostile_exception_does_not_hide_its_cause():
    def explode(*_):
        raise RuntimeError

    members = {"__str__": explode, "__bool__": explode, "body": property(explode)}
    hostile = type("Hostile", (Exception,), members)()
    hostile.response = hostile.headers = hostile
    assert classify_error(chained(hostile, cause=RuntimeError(BUDGET))) == EXHAUSTED
    assert classify_event(type("Body", (UserDict,), {"get": explode})(), None) == GENERIC


def test_cycles_end():
    first, second = RuntimeError("a"), RuntimeError("b")
    first.__cause__, second.__cause__ = second, first
    first.body = body = {"code": "invalid_api_key"}
    body["error"] = body
    assert classify_error(second).code == "auth_failed"
    assert classify_error(body).code == "auth_failed"


TEXT = st.text(st.characters(exclude_categories=()))
JUNK = st.recursive(
    st.none() | st.floats() | st.integers() | st.binary() | TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["message", "error"]), inner),
    max_leaves=5,
)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(JUNK, JUNK)
def test_any_junk_gives_one_line_that_encodes(message, code):
    for failure in (classify_event(message, code), classify_error(AgentError(message, code=code))):
        assert failure.code.isidentifier()
        assert len(failure.message.splitlines()) == 1
        assert failure.message.encode()
