"""Every golden scenario, through every release of the real client."""

from pathlib import Path

import pytest

import golden
from golden import SCENARIOS

UNFINISHED = {"streaming", "input-streaming", "input-available", "approval-responded"}


@pytest.fixture(params=SCENARIOS)
def scenario(request):
    return SCENARIOS[request.param]


def restrict(actual, expected):
    """`actual`, without the keys that a later release has added to the message's parts."""
    pairs = zip(actual["parts"], expected["parts"], strict=True)
    return actual | {"parts": [{key: part.get(key) for key in known} for part, known in pairs]}


def test_scenario(scenario, client, target):
    results = scenario.play(client, target)
    final = results[-1]

    # These hold whatever the generated files say, so regenerating them cannot hide a fault.
    assert final.refusal is None
    assert len(final.requests) == len(scenario.turns)
    for result in results:
        assert [message["role"] for message in result.messages] == ["user", "assistant"]
    for request in final.requests:
        types = [frame["type"] for frame in request.frames]
        assert (types[0], types[-1]) == ("start", "finish")
        assert types.count("start") == types.count("finish") == 1
    assert not unfinished(final)
    announced = [call["toolCallId"] for call in final.tool_calls]
    for action in scenario.actions:
        if action["do"] == "answer":
            assert announced.count(action["call_id"]) == 1
    assert_error_is_shown_with_its_code(final, expected=fails(scenario))

    bodies = [request.response.decode() for request in final.requests]
    assert bodies == [body.decode() for body in scenario.sse(target.sdk_version)]
    expected = scenario.message(int(target.release[0]))
    if target.release == "5-last":
        for part in expected["parts"]:
            if part.get("state") == "output-error":
                part.pop("providerExecuted", None)  # 5.0.0 alone ignores it on an error.
    assert restrict(final.message, expected) == expected


def fails(scenario):
    return scenario.name.startswith("error-") or scenario.name == "records-truncated"


def unfinished(result):
    # On version 5, a call that waits for approval has no state of its own.
    waiting = {part["id"] for part in result.parts if part["type"] == "data-approval-request"}
    return [
        part
        for part in result.parts
        if part.get("state") in UNFINISHED
        and not (part["state"] == "input-available" and part["toolCallId"] in waiting)
    ]


def assert_error_is_shown_with_its_code(result, *, expected):
    errors = [part["data"] for part in result.parts if part["type"] == "data-agent-error"]
    if expected:
        code = result.message["metadata"]["error"]["code"]
        assert (result.status, errors) == ("error", [{"code": code, "errorText": result.error}])
    else:
        assert (result.status, errors) == ("ready", [])


def test_the_readme_lists_every_scenario():
    readme = Path(golden.__file__).with_name("README.md").read_text(encoding="utf-8")
    listed = [line[3:].partition("]")[0] for line in readme.splitlines() if line.startswith("| [")]
    assert sorted(listed) == sorted(SCENARIOS)
