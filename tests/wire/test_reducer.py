"""The reducer's own promises. tests/checker compares its messages with the real client's."""

import subprocess
import sys
from copy import deepcopy

import pytest

from agentstream._wire.reducer import OrderError, Reducer, reduce_parts
from tests.testing.checker.streams import generate

OPEN = {"type": "text-start", "id": "t"}
DELTA = {"type": "text-delta", "id": "t", "delta": "Hi"}


def test_inputs_and_messages_already_read_never_change():
    cases = [case for seed in range(200) if (case := generate(seed, 7)).well_made]
    assert any(case.history for case in cases)
    for case in cases:
        before, read = deepcopy(case), []
        reducer = Reducer(case.history[-1] if case.history else None, sdk_version=7)
        for part in case.frames:
            reducer.feed(part)
            read.append((message := reducer.message, deepcopy(message)))
        assert case == before
        assert all(message == copy for message, copy in read)


def test_a_refused_part_changes_nothing():
    reducer = Reducer()
    reducer.feed({"type": "start", "messageId": "m1", "messageMetadata": "v1"})
    before = reducer.message
    with pytest.raises(OrderError, match="text-delta has the id 't', but there is no open text"):
        reducer.feed(DELTA)
    with pytest.raises(OrderError, match="no object to merge it into"):
        reducer.feed({"type": "start", "messageId": "m2", "messageMetadata": {"a": 1}})
    assert reducer.message == before


def test_nothing_is_read_after_an_error():
    message = reduce_parts([OPEN, DELTA, {"type": "error", "errorText": "Failed"}, DELTA])
    assert message["parts"] == [{"type": "text", "text": "Hi", "state": "streaming"}]


def test_only_the_assistants_message_is_continued():
    message = {"id": "m1", "role": "assistant", "parts": [{"type": "step-start"}]}
    assert reduce_parts([], message) == message
    assert reduce_parts([], message | {"role": "user"}) == message | {"id": "", "parts": []}


def test_an_unknown_version_is_refused():
    with pytest.raises(ValueError, match="sdk_version must be 5, 6 or 7, not '6'"):
        Reducer(sdk_version="6")


def calls(n):
    for id in map(str, range(n)):
        yield {"type": "tool-input-available", "toolCallId": id, "toolName": "ls", "input": {}}
        yield {"type": "tool-approval-request", "toolCallId": id, "approvalId": id}
    for id in map(str, range(n)):
        yield {"type": "start-step"}
        yield {"type": "tool-approval-response", "approvalId": id, "approved": True}
        yield {"type": "tool-output-available", "toolCallId": id, "output": 1}


def arguments(n):
    yield {"type": "tool-input-start", "toolCallId": "c", "toolName": "ls"}
    for piece in ["[", *["1,"] * n]:
        yield {"type": "tool-input-delta", "toolCallId": "c", "inputTextDelta": piece}


LONG_STREAMS = {
    "text": lambda n: [OPEN, *[DELTA] * n],
    "arguments": arguments,
    "calls": calls,
    "data": lambda n: ({"type": "data-x", "id": str(i % n), "data": i} for i in range(2 * n)),
    "metadata": lambda n: (
        {"type": "message-metadata", "messageMetadata": {"a": {str(i): i}}} for i in range(n)
    ),
}


def lines_run(parts):
    count = 0

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        reduce_parts(parts, sdk_version=7)
    finally:
        sys.settrace(before)
    return count


@pytest.mark.parametrize("name", LONG_STREAMS)
def test_the_work_grows_in_step_with_the_stream(name):
    short, long = (lines_run(list(LONG_STREAMS[name](n))) for n in (100, 1000))
    assert long < 11 * short


def test_it_stands_apart_from_the_translator_and_jsonschema():
    code = "import sys, agentstream._wire.reducer; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "jsonschema" not in loaded
    assert not [name for name in loaded if name.startswith("agentstream._translator")]
