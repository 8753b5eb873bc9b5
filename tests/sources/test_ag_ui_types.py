"""Each of the protocol's types has a decided mapping. One that a new release adds fails here."""

import pytest
from ag_ui import core

from agentstream.sources import ag_ui
from tests.sources.chats import calls
from tests.sources.harnesses import kinds_in, tags_in
from tests.sources.test_ag_ui import FINISHED, call, event, read, result, text

TEXT, CALL, ITS = {"delta": "Hi"}, {"toolCallId": "c1"}, {"subagentRunId": "s1"}
NEW_CALL = {"toolCallId": "c2", "toolCallName": "add"}
OPENING = [call("c1", "add", {}), event("SUBAGENT_STARTED", **ITS)]
EVENTS = {
    "TEXT_MESSAGE_CONTENT": (TEXT, ["message_delta"]),
    "TEXT_MESSAGE_CHUNK": (TEXT, ["message_delta"]),
    "TEXT_MESSAGE_END": ({}, ["message_end"]),
    "REASONING_MESSAGE_CONTENT": (TEXT, ["thought_delta"]),
    "REASONING_MESSAGE_CHUNK": (TEXT, ["thought_delta"]),
    "REASONING_ENCRYPTED_VALUE": ({"encryptedValue": "x"}, ["thought_end"]),
    "TOOL_CALL_START": (NEW_CALL, ["tool_input_delta"]),
    "TOOL_CALL_CHUNK": (NEW_CALL, ["tool_input_delta"]),
    "TOOL_CALL_ARGS": (CALL | TEXT, ["tool_input_delta"]),
    "TOOL_CALL_END": (CALL, ["tool_call"]),
    "TOOL_CALL_RESULT": (CALL, ["tool_call", "tool_result"]),
    "STATE_SNAPSHOT": ({"snapshot": {}}, ["data"]),
    "STATE_DELTA": ({"delta": []}, ["data"]),
    "CUSTOM": ({"name": "chart"}, ["data"]),
    "STEP_STARTED": ({"stepName": "plan"}, ["step_start", "stage"]),
    "SUBAGENT_STARTED": ({"subagentRunId": "s2"}, ["tool_call"]),
    "SUBAGENT_FINISHED": (ITS, ["tool_result"]),
    "SUBAGENT_ERROR": (ITS, ["subagent"]),
    "RUN_FINISHED": ({"result": 1}, ["tool_call", "data"]),
    "RUN_ERROR": ({"message": "No."}, ["error"]),
}
NOT_SHOWN = {
    # The events between these bounds open and close their own parts.
    *("RUN_STARTED", "STEP_FINISHED", "TEXT_MESSAGE_START"),
    *("REASONING_START", "REASONING_MESSAGE_START", "REASONING_MESSAGE_END", "REASONING_END"),
    # It is read when the run finishes, for what was never streamed.
    "MESSAGES_SNAPSHOT",
    # These are for a page that knows the agent's framework.
    *("ACTIVITY_SNAPSHOT", "ACTIVITY_DELTA", "RAW"),
}
OUTCOMES = {"success": ("stop", 0), "interrupt": ("other", 1), "cancelled": ("other", 0)}
"""The finish reason, and the number of cards."""
SUBAGENT_OUTCOMES = {"success": ["tool_result"], "suspended": []}
RESULT_PARTS = {"text": str, "image": list, "audio": list, "video": list, "document": list}


async def added_by(last):
    before, after = [
        await kinds_in(ag_ui.to_events(stream, show_state=True, subagents=True))
        for stream in (OPENING, [*OPENING, last])
    ]
    return after[len(before) :]


@pytest.mark.parametrize("type", [each.value for each in core.EventType])
async def test_events(type):
    fields, expected = (TEXT | {"delta": ""}, []) if type in NOT_SHOWN else EVENTS[type]
    assert await added_by(event(type, **fields)) == expected


@pytest.mark.parametrize("type", tags_in(core.RunFinishedOutcome, "type"))
async def test_outcomes(type):
    outcome = {"type": type, "interrupts": [{"id": "i"}] * (type == "interrupt")}
    reply = await read([text("Hi"), event("RUN_FINISHED", outcome=outcome)])
    assert (reply.frames[-1]["finishReason"], len(reply.approvals)) == OUTCOMES[type]


async def test_an_unknown_outcome_is_no_success():
    reply = await read([text("Hi"), event("RUN_FINISHED", outcome={"type": "of_next_year"})])
    assert reply.frames[-1]["finishReason"] == "other"


@pytest.mark.parametrize("type", tags_in(core.SubagentFinishedOutcome, "type"))
async def test_a_sub_agents_outcomes(type):
    finished = event("SUBAGENT_FINISHED", outcome={"type": type}, **ITS)
    assert await added_by(finished) == SUBAGENT_OUTCOMES[type]


@pytest.mark.parametrize("type", tags_in(core.ContentPart, "type"))
async def test_a_results_parts(type):
    reply = await read([OPENING[0], result("c1", [{"type": type, "text": "Hi"}]), FINISHED])
    assert isinstance(calls(reply)[0][2], RESULT_PARTS[type])


async def test_the_packages_own_models():
    asked = core.CustomEvent(name="on_interrupt", value="Go on?", raw_event={"id": "i1"})
    reply = await read([asked, core.RunFinishedEvent(thread_id="t", run_id="r")])
    assert [card.input for card in reply.approvals] == [{"value": "Go on?"}]
