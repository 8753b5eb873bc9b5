"""One call, one part: through refreshes, gates and resumes, in the real client."""

from agentstream import events as e
from tests.support import Script, of_type

GATE = e.approval_request("c1", "drop", {"n": 1}, approval_id="a1")


def open_chat(client, target, *turns, **options):
    return client.chat(target.release, Script(target.sdk_version, *turns), **options)


def calls(result):
    assert result.refusal is None
    return [(part.get("input"), part["state"], part.get("output")) for part in result.tool_parts]


def test_a_refresh_updates_the_part(client, target):
    wrapped = {"server": "files", "tool": "read", "arguments": {"n": 2}}
    turn = [e.tool_call("c1", "read", {}), e.tool_call("c1", "read", wrapped)]
    result = open_chat(client, target, [*turn, e.tool_result("c1", "ok")]).send("Hi")
    assert calls(result) == [({"n": 2}, "output-available", "ok")]
    assert (len(result.requests), result.tool_calls) == (1, [])


def test_a_result_with_no_call_is_shown(client, target):
    result = open_chat(client, target, [e.tool_result("c9", "ok")]).send("Hi")
    assert calls(result) == [({}, "output-available", "ok")]


def test_an_approved_call_may_come_back_under_a_new_id(client, target):
    resumed = [e.tool_call("c2", "drop", {"n": 1}), e.tool_result("c2", "ok")]
    chat = open_chat(client, target, [GATE], resumed)
    chat.send("Hi")
    assert calls(chat.approve()) == [({"n": 1}, "output-available", "ok")]


def test_a_card_is_never_stale(client, target):
    turn = [GATE, e.manifest("c1", {"rows": 1}), e.tool_call("c1", "drop", {"n": 2})]
    server = Script(target.sdk_version, [*turn, e.manifest("c1", {"rows": 2})], ["Done."])
    chat = client.chat(target.release, server)
    [manifest] = of_type(chat.send("Hi").parts, "data-approval-manifest")
    assert manifest["data"] == {"toolCallId": "c1", "approvalId": "a1", "manifest": {"rows": 2}}
    chat.approve()
    [decision] = server.requests[1].decisions
    assert (decision.input, decision.manifest) == ({"n": 2}, {"rows": 2})


def test_decisions_are_those_of_the_last_pause(client, target):
    second = e.approval_request("c2", "send", {"n": 2})
    server = Script(target.sdk_version, [GATE], [e.tool_result("c1", "ok"), second], ["Done."])
    chat = client.chat(target.release, server)
    chat.send("Hi")
    chat.approve()
    chat.deny(reason="Not now")
    answers = [[(d.call_id, d.approved, d.reason) for d in r.decisions] for r in server.requests]
    assert answers == [[], [("c1", True, None)], [("c2", False, "Not now")]]


def test_an_approved_call_fails_with_its_turn(client, target):
    chat = open_chat(client, target, [GATE], [e.error("It broke.")])
    chat.send("Hi")
    result = chat.approve()
    assert (result.error, result.tool_parts[0]["state"]) == ("It broke.", "output-error")
    assert len(result.requests) == 2


def test_a_browser_tool_runs_once_with_its_final_input(client, target):
    turn = [e.tool_call("c1", "locate", {"n": 1}), e.browser_call("c1", "locate", {"n": 2})]
    result = open_chat(client, target, turn).send("Hi")
    assert [call["input"] for call in result.tool_calls] == [{"n": 2}]
