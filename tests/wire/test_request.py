import json

import pytest

from agentstream import Limits, RequestError, ToolOutput, parse_request
from tests.support import USER, body


def assistant(*parts):
    return {"id": "m1", "role": "assistant", "parts": list(parts)}


CALL = {"type": "tool-drop", "toolCallId": "c1", "input": {}}


@pytest.mark.parametrize("spell", [bytes, bytes.decode, json.loads])
def test_the_fields_of_a_request(spell):
    request = parse_request(spell(body(model="small", trigger="regenerate-message", messageId="m")))
    assert (request.chat_id, request.messages, request.text) == ("chat", [USER], "Hi")
    assert (request.trigger, request.message_id) == ("regenerate-message", "m")
    assert (request.extra, request.continued) == ({"model": "small"}, None)


def test_browser_answers():
    answered = CALL | {"state": "output-available", "output": 3}
    failed = CALL | {"toolCallId": "c2", "state": "output-error", "errorText": "No GPS"}
    assert parse_request(body(assistant(answered, failed))).tool_outputs == [
        ToolOutput("c1", "drop", {}, output=3),
        ToolOutput("c2", "drop", {}, error="No GPS"),
    ]


def test_an_answer_to_a_card_that_this_process_did_not_show_is_no_decision(caplog):
    part = CALL | {"state": "approval-responded", "approval": {"id": "a1", "approved": True}}
    assert parse_request(body(assistant(part, part))).decisions == []
    assert "accept_request" in caplog.text


@pytest.mark.parametrize(
    ("raw", "named"),
    [
        (b"", "JSON"),
        (b"\xff", "JSON"),
        (b"[]", "object"),
        (b"{}", "messages must"),
        (b"[" * 10_000, "json_depth"),
        (body(trigger="other"), "trigger"),
        (body(id=5), "id must"),
        (body(None), r"messages\[1\] must"),
        (body({"role": "tool", "parts": []}), r"messages\[1\].role"),
        (body({"role": "assistant", "parts": []}), r"messages\[1\].id"),
        (body(assistant({"type": "text"})), r"parts\[0\].text"),
        (body(assistant(CALL | {"state": "approval-responded"})), r"parts\[0\].approval"),
        (
            body(
                assistant(
                    CALL
                    | {"state": "approval-responded", "approval": {"id": "a", "approved": "no"}}
                )
            ),
            "approval.approved",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_request_names_its_fault(raw, named):
    with pytest.raises(RequestError, match=named) as raised:
        parse_request(raw)
    assert raised.value.status_code == 400


def test_an_oversized_request_names_the_limit():
    with pytest.raises(RequestError, match="request_bytes") as raised:
        parse_request(body(), limits=Limits(request_bytes=10))
    assert raised.value.status_code == 413
