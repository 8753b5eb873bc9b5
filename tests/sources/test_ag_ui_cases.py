"""AG-UI servers that bend the protocol or have a dialect of their own, as those in use do."""

import json

import pytest

from agentstream.sources._shared.crashes import CRASHED
from tests.sources.chats import calls, code
from tests.sources.test_ag_ui import (
    ASKS,
    DELETES,
    FINISHED,
    HELLO,
    Agent,
    call,
    data,
    event,
    interrupted,
    read,
    result,
    text,
)


def on_interrupt(value, id=None):
    shown = value if isinstance(value, str) else json.dumps(value)
    raw = {"rawEvent": {"id": id, "value": value}} if id else {}
    return event("CUSTOM", name="on_interrupt", value=shown, **raw)


def whole_call(id, name, input):
    return [
        event("TOOL_CALL_START", toolCallId=id, toolCallName=name),
        event("TOOL_CALL_ARGS", toolCallId=id, delta=json.dumps(input)),
        event("TOOL_CALL_END", toolCallId=id),
    ]


@pytest.mark.parametrize("approved", [True, False])
@pytest.mark.parametrize(
    ("value", "shown"), [({"post": 7}, {"post": 7}), ("Publish?", {"value": "Publish?"})]
)
async def test_langgraphs_interrupt_is_a_card(value, shown, approved):
    agent = Agent([on_interrupt(value), FINISHED], HELLO)
    chat = agent.chat(forwarded_props={"user": "u", "command": {"update": {}}})
    reply = await chat.send("Hi")
    assert [card.input for card in reply.approvals] == [shown] and not data(reply, "on_interrupt")
    assert (await (chat.approve() if approved else chat.deny())).text == "Hello"
    props = {"user": "u", "command": {"update": {}, "resume": approved}}
    assert agent.inputs[1]["forwardedProps"] == props and "resume" not in agent.inputs[1]


@pytest.mark.parametrize(("typed", "sent"), [("Friday", "Friday"), ("42", '"42"')])
async def test_text_reaches_the_graph_as_text(typed, sent):
    agent = Agent([on_interrupt("When?"), FINISHED], HELLO)
    chat = agent.chat(resume=lambda decision: decision.reason)
    await chat.send("Hi")
    await chat.approve(reason=typed)
    assert agent.inputs[1]["forwardedProps"] == {"command": {"resume": sent}}


async def test_parallel_interrupts_are_answered_by_their_ids():
    agent = Agent([on_interrupt("A?", "i1"), on_interrupt("B?", "i2"), FINISHED], HELLO)
    chat = agent.chat()
    first, second = (await chat.send("Hi")).approvals
    await chat.approve(first.call_id)
    await chat.deny(second.call_id)
    assert agent.inputs[1]["forwardedProps"]["command"]["resume"] == {"i1": True, "i2": False}


async def test_langchains_middleware_gets_a_decision_for_each_call():
    asked = {"action_requests": [{"name": "delete", "args": {"path": path}} for path in "ab"]}
    made = [call("c1", "delete", {"path": "b"}), call("c2", "delete", {"path": "a"})]
    agent = Agent([*made, on_interrupt(asked), FINISHED], [result("c2", "Deleted"), *HELLO])
    chat = agent.chat()
    await chat.send("Hi")
    await chat.approve("c2")
    reply = await chat.deny("c1", reason="Keep it")
    decisions = [{"type": "approve"}, {"type": "reject", "message": "Keep it"}]
    assert agent.inputs[1]["forwardedProps"]["command"]["resume"] == {"decisions": decisions}
    assert calls(reply) == [("c1", "output-denied", None), ("c2", "output-available", "Deleted")]


async def test_an_interrupt_that_is_sent_in_both_ways_has_one_card():
    agent = Agent([ASKS[0], on_interrupt("Delete?", "i1"), ASKS[1]], DELETES)
    chat = agent.chat()
    assert len((await chat.send("Hi")).approvals) == 1
    await chat.approve()
    assert (len(agent.inputs[1]["resume"]), agent.inputs[1]["forwardedProps"]) == (1, {})


@pytest.mark.parametrize(
    "line",
    [
        "Failed to fetch /feed.xml: 404",
        "Error executing tool backup: disk full",
        "Tool 'backup' failed after 2 attempts with OSError: full. Please try again.",
        "Error: E42 - disk full",
        "Error: 404 - Not Found",
        "Error: Function failed. See line 7.",
    ],
)
@pytest.mark.parametrize("encode", [str, json.dumps])
async def test_a_good_result_may_begin_like_a_failure(line, encode):
    reply = await read([call("c1", "tail", {}), result("c1", encode(line)), FINISHED])
    assert calls(reply) == [("c1", "output-available", line)]


@pytest.mark.parametrize(
    "content",
    [
        '"Error: OSError - hunter2"',
        '"Tool execution failed: hunter2"',
        "Error: Function failed. Exception: hunter2",
        "Error: Argument parsing failed.",
        "Error: Tool call invocation failed.",
        "Error: KeyError('hunter2')\n Please fix your mistakes.",
        "Error executing tool tail: hunter2",
        '[{"type": "text", "text": "Error executing tool tail: hunter2"}]',
        "Error calling tool 'tail': hunter2",
        "Tool 'tail' failed after 1 attempt with OSError: hunter2. Please try again.",
        "Failed to fetch http://a.test: hunter2\n\nFix the errors and try again.",
    ],
)
async def test_a_servers_own_wording_for_a_crash_is_not_shown(content):
    reply = await read([call("c1", "tail", {}), result("c1", content), FINISHED])
    assert calls(reply) == [("c1", "output-error", CRASHED)]


async def test_a_call_that_is_announced_again_after_its_approval():
    agent = Agent(ASKS, [*whole_call("c1", "delete", {"path": "a"}), *DELETES])
    chat = agent.chat()
    await chat.send("Hi")
    assert calls(await chat.approve()) == [("c1", "output-available", "Deleted")]


@pytest.mark.parametrize(
    "surplus",
    [whole_call("c1", "add", {"a": 1}), [event("TOOL_CALL_ARGS", toolCallId="c1", delta="}")]],
    ids=["the call again", "a stray piece"],
)
async def test_what_follows_a_calls_end_does_not_spoil_its_input(surplus):
    reply = await read([*whole_call("c1", "add", {"a": 1}), *surplus, result("c1", "2"), FINISHED])
    assert [part["input"] for part in reply.parts if "input" in part] == [{"a": 1}]


async def test_one_message_id_on_both_sides_of_a_call():
    end = event("TEXT_MESSAGE_END", messageId="m1")
    stream = [text("Before."), end, *whole_call("c1", "add", {}), result("c1", "2"), text("After.")]
    reply = await read([*stream, FINISHED])
    assert [part.get("text") for part in reply.parts if "state" in part] == [
        "Before.",
        None,
        "After.",
    ]


async def test_a_call_inside_an_open_text_and_a_snapshot_that_renames_the_text():
    snapshot = [{"id": "other", "role": "assistant", "content": "Sunny."}]
    reply = await read(
        [
            event("TEXT_MESSAGE_START", messageId="m1"),
            *whole_call("c1", "weather", {}),
            result("c1", "26"),
            event("TEXT_MESSAGE_END", messageId="m1"),
            text("Sunny.", "m2"),
            event("MESSAGES_SNAPSHOT", messages=snapshot),
            FINISHED,
        ]
    )
    assert (reply.text, calls(reply)) == ("Sunny.", [("c1", "output-available", "26")])


async def test_a_snapshot_that_lacks_a_result_takes_nothing_from_the_next_run():
    snapshot = event("MESSAGES_SNAPSHOT", messages=[{"id": "a", "role": "assistant"}])
    agent = Agent(
        [call("c1", "add", {}), result("c1", "2"), text("Two"), snapshot, FINISHED], HELLO
    )
    chat = agent.chat()
    await chat.send("Hi")
    await chat.send("More")
    roles = [message["role"] for message in agent.inputs[1]["messages"]]
    assert roles == ["user", "assistant", "tool", "assistant", "user"]


async def test_a_finish_after_an_error_changes_nothing():
    assert code(await read([event("RUN_ERROR", message="No.", code="no"), FINISHED])) == "no"


async def test_a_call_that_never_gets_a_result_does_not_spin():
    reply = await read([*whole_call("c1", "plan", {}), *HELLO])
    assert calls(reply)[0][1] == "output-error"


async def test_a_resumed_run_is_given_each_call_once_and_no_result_of_ours():
    agent = Agent([ASKS[0], interrupted({"id": "i1", "toolCallId": "c1"})], DELETES)
    chat = agent.chat()
    await chat.send("Hi")
    await chat.approve()
    assert [message["role"] for message in agent.inputs[1]["messages"]] == ["user", "assistant"]


SUSPENDED = {
    "type": "mastra_suspend",
    "toolCallId": "c1",
    "toolName": "delete",
    "args": {"path": "a"},
    "suspendPayload": {"question": "Sure?"},
    "runId": "r1",
}


@pytest.mark.parametrize(("approved", "sent"), [(True, {"approved": True}), (False, False)])
async def test_mastras_interrupt_is_a_card_on_a_call_that_it_never_announced(approved, sent):
    agent = Agent([on_interrupt(SUSPENDED), FINISHED], DELETES if approved else [FINISHED])
    chat = agent.chat()
    [card] = (await chat.send("Hi")).approvals
    assert (card.name, card.input) == ("delete", {"path": "a"})
    assert card.manifest == {"question": "Sure?"}
    reply = await (chat.approve() if approved else chat.deny())
    command = {"resume": sent, "interruptEvent": {"toolCallId": "c1", "runId": "r1"}}
    assert agent.inputs[1]["forwardedProps"] == {"command": command}
    ending = ("output-available", "Deleted") if approved else ("output-denied", None)
    assert (code(reply), calls(reply)) == (None, [("c1", *ending)])


async def test_mastra_is_asked_about_one_call_at_a_time():
    second = SUSPENDED | {"toolCallId": "c2"}
    agent = Agent([on_interrupt(SUSPENDED), on_interrupt(second), FINISHED])
    assert [card.call_id for card in (await agent.chat().send("Hi")).approvals] == ["c1"]


async def test_mastras_interrupt_that_is_sent_in_both_ways():
    agent = Agent([on_interrupt(SUSPENDED), ASKS[1]], DELETES)
    chat = agent.chat()
    assert [card.input for card in (await chat.send("Hi")).approvals] == [{"path": "a"}]
    assert calls(await chat.approve()) == [("c1", "output-available", "Deleted")]


async def test_an_approved_calls_result_that_is_only_in_the_snapshot():
    made = {"id": "t", "role": "tool", "toolCallId": "c1", "content": "Deleted"}
    chat = Agent(
        ASKS, [text("Gone."), event("MESSAGES_SNAPSHOT", messages=[made]), FINISHED]
    ).chat()
    await chat.send("Hi")
    assert calls(await chat.approve()) == [("c1", "output-available", "Deleted")]


async def test_an_approved_call_whose_result_never_comes_does_not_spin():
    chat = Agent(ASKS, HELLO).chat()
    await chat.send("Hi")
    assert calls(await chat.approve())[0][1] == "output-error"


async def test_a_later_turn_has_an_approved_calls_result_and_not_its_approval():
    agent = Agent(ASKS, DELETES, HELLO)
    chat = agent.chat()
    await chat.send("Hi")
    await chat.approve()
    await chat.send("More")
    results = [each["content"] for each in agent.inputs[2]["messages"] if each["role"] == "tool"]
    assert results == ["Deleted"] and "resume" not in agent.inputs[2]
