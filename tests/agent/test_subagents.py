"""A sub-agent's work is shown under its call, and its cards are ordinary ones."""

import pytest

from agentstream import Run, events as e, parse_request, reduce_events, tool
from agentstream._wire.messages import shown_calls
from agentstream._wire.sse import encode_frames
from agentstream.sources import openai_chat
from agentstream.testing import assert_conforms
from tests.support import body, of_type, translate

from .test_progress import calling

CALL = e.tool_call("c1", "research", {})


def sub(*events, id="c1"):
    return [e.subagent(id, event, name="researcher") for event in events]


def work(parts, id="c1"):
    return [
        p["data"]["part"] for p in of_type(parts, "data-subagent") if p["data"]["toolCallId"] == id
    ]


def states(parts):
    return [part["state"] for part in parts]


def test_a_tool_shows_its_sub_agent(page_for):
    @tool
    async def research(run: Run):
        for event in (
            e.thought("Hm."),
            "Look",
            "ing.",
            e.tool_call("c0", "search", {}),
            e.tool_result("c0", 1),
            e.usage(input=5),
        ):
            await run.emit(e.subagent(run.call_id, event))
        return "Found."

    result = page_for(calling([research], ("research", {}))).send("Go")
    reasoning, text, call = work(result.parts, "c0")
    assert (reasoning["text"], text) == (
        "Hm.",
        {"type": "text", "text": "Looking.", "state": "done"},
    )
    assert (call["type"], call["output"], result.text) == ("tool-search", 1, "['Found.']")
    assert result.message["metadata"]["usage"] == {"input": 5}
    assert "Look" not in str(openai_chat.to_messages(result.messages))


@pytest.mark.parametrize("answer", ["approve", "deny"])
@pytest.mark.parametrize(("id", "is_shown"), [("s1", True), ("c1", True), ("s1", False)])
def test_its_call_stays_running_while_its_card_waits(page_for, answer, id, is_shown):
    decisions = []

    def agent(run):
        decisions.extend((d.call_id, d.name, d.input, d.verified) for d in run.decisions)
        if not run.decisions:
            shown = [e.tool_call(id, "buy", {"n": 1})] * is_shown
            return [CALL, *sub(*shown, e.approval_request(id, "buy", {"n": 1}))]
        return [*sub(e.tool_result(id, "Bought.")), e.tool_result("c1", "Found."), "Done."]

    page = page_for(agent)
    assert [call.status for call in shown_calls(page.send("Go").message)] == ["running", "asking"]
    result = getattr(page, answer)()
    ended = "succeeded" if answer == "approve" else "denied"
    assert [call.status for call in shown_calls(result.message)] == ["succeeded", ended]
    assert (result.text, decisions) == ("Done.", [(id, "buy", {"n": 1}, True)])
    assert (
        states(work(result.parts))
        == ["output-available" if answer == "approve" else "output-denied"] * is_shown
    )
    assert "buy" not in str(openai_chat.to_messages(result.messages))


def test_nested_and_parallel_cards_and_one_of_the_main_agents_are_answered_together(
    page_for, target
):
    def agent(run):
        inner = e.tool_call("n1", "dig", {})
        if not run.decisions:
            yield from (CALL, e.tool_call("c2", "research", {}))
            yield from sub(inner, *sub("Deep.", e.approval_request("s", "buy", {"n": 1}), id="n1"))
            yield from sub(e.approval_request("s", "buy", {"n": 2}), id="c2")
            yield e.approval_request("c3", "mail", {})
        else:
            yield from sub(*sub(e.tool_result("s", 1), id="n1"), e.tool_result("n1", "Dug."))
            yield from sub(e.tool_result("s", 2), id="c2")
            yield from (e.tool_result(id, id) for id in ("c1", "c2", "c3"))
            yield f"{len(run.decisions)} answers."

    page = page_for(agent)
    result = page.send("Go")
    assert (states(work(result.parts)), work(result.parts, "n1")[0]["text"]) == (
        ["input-available"],
        "Deep.",
    )
    for card in [call for call in shown_calls(result.message) if call.status == "asking"][::-1]:
        result = page.approve(card.wire_id)
    outputs = [call.output for call in shown_calls(result.message) if call.status != "abandoned"]
    assert (result.text, outputs) == ("3 answers.", ["c1", "c2", "c3", 1, 2])
    assert states(work(result.parts)) == ["output-available"]


def test_its_error_fails_its_call_and_not_the_turn():
    log = [
        CALL,
        *sub("Half", e.tool_call("s", "t", {}), e.error(RuntimeError("postgres://a:pw@db"))),
        "Sorry.",
    ]
    assert_conforms(parts := translate(log))
    message = reduce_events(log)
    assert states(work(message["parts"])) == ["done", "output-error"]
    assert (message["parts"][1]["state"], "error" in message.get("metadata", {})) == (
        "output-error",
        False,
    )
    assert "pw" not in str(parts)


@pytest.mark.parametrize("ending", [[], [e.error("It broke.")], [e.tool_result("c1", 1)]])
def test_however_its_call_ends_nothing_of_it_spins(ending):
    log = [CALL, *sub(e.tool_call("n", "dig", {}), *sub("Deep", id="n"), "Half"), *ending]
    parts = reduce_events(log)["parts"]
    assert states(work(parts) + work(parts, "n")) == ["output-error", "done", "done"]


def test_usage_is_added_once_for_each():
    log = [
        CALL,
        *sub(e.usage(input=1), e.usage(input=3)),
        e.usage(input=10),
        e.tool_call("c2", "t", {}),
    ]
    log += sub(*[e.usage(input=100, incremental=True)] * 2, id="c2")
    assert reduce_events(log)["metadata"]["usage"] == {"input": 213}


@pytest.mark.parametrize("token", ["word ", "é", "語" * 20, "x" * 300])
def test_bytes_grow_as_those_of_a_main_answer(token):
    def size(log):
        return len(encode_frames(translate(log)))

    short, long = (size([CALL, *sub(*[token] * count)]) for count in (500, 5000))
    assert long <= 12 * short and long <= 4 * size([token] * 5000)
    parts = work(reduce_events([CALL, *sub(*[token] * 500)])["parts"])
    assert "".join(part["text"] for part in parts) == token * 500


def test_bad_input_costs_only_itself(caplog):
    forged = [
        {"type": "data-subagent", "id": "x", "data": {"toolCallId": "c1", "part": part}}
        for part in (1, {"type": "tool-x"})
    ]
    running = {"type": "tool-t", "toolCallId": "c1", "state": "input-available", "input": {}}
    request = parse_request(body({"id": "m", "role": "assistant", "parts": [running, *forged]}))
    parts = translate([*sub("Lost", id="unknown"), *sub(42, "Kept")], request=request)
    assert [part["text"] for part in work(parts)][-1] == "Kept"
    assert "must name an announced call" in caplog.text
