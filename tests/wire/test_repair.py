import copy

from agentstream import events as e, repair_history
from tests.support import USER, Script

GATES = [e.approval_request(id, "drop", {"id": id}) for id in ("c1", "c2", "c3")]


def states(message):
    return [part["state"] for part in message["parts"] if "state" in part]


def test_whatever_stop_leaves_is_finished(client, target):
    turn = [
        "Looking.",
        e.tool_input_delta("c1", '{"q', name="search"),
        e.tool_call("c1", "search", {"q": 1}),
        e.tool_result("c1", "half", preliminary=True),
        e.tool_result("c1", "whole"),
    ]
    seen = set()
    for count in range(3, 9):
        chat = client.chat(target.release, Script(target.sdk_version, turn), auto_send=False)
        chat.hold(frames=count).send("Hi")
        stopped = [*chat.stop().messages, USER]
        before = copy.deepcopy(stopped)
        repaired = repair_history(stopped)
        seen.update(states(stopped[1]))
        assert set(states(repaired[1])) <= {"done", "output-error"}
        assert all("input" in part for part in repaired[1]["parts"] if "toolCallId" in part)
        assert (stopped, repair_history(repaired)) == (before, repaired)
    assert seen >= {"streaming", "input-streaming", "input-available"}


def test_cards_stay_only_while_they_can_be_answered(client, target):
    chat = client.chat(target.release, Script(target.sdk_version, GATES))
    chat.send("Hi")
    chat.approve("c1")
    messages = chat.deny("c2").messages
    assert repair_history(messages) == messages

    denied = "output-error" if target.sdk_version == 5 else "output-denied"
    assert states(repair_history([*messages, USER])[1]) == ["output-error", denied, "output-error"]


def test_a_finished_message_is_unchanged(client, target):
    turn = [e.tool_call("c1", "read", {}), e.tool_result("c1", None), "Done."]
    messages = client.chat(target.release, Script(target.sdk_version, turn)).send("Hi").messages
    assert repair_history(messages) == messages
