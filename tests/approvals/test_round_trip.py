"""A card keeps its identity and has one outcome, in later turns and from a second tab."""

import copy

import anyio
import pytest

from agentstream import (
    ChatApp,
    RunConfig,
    allow_all,
    events as e,
    parse_request,
    reduce_events,
    sse_stream,
    tool,
    ui_message_stream,
)
from agentstream._wire.messages import UNKNOWN_OUTCOME_TEXT, shown_calls
from agentstream.sources import openai_chat
from agentstream.stores import MemoryStore
from agentstream.testing import ChatClient, HTTPError
from agentstream.testing._javascript import through_javascript
from tests.server.ledger_agent import ledger_config, paid
from tests.server.sequences import Person, essence
from tests.servers import serve
from tests.support import Script, body, of_type, shown, translate, with_approvals


def test_a_decision_has_the_name_that_its_card_was_asked_under(client, target):
    asks = [e.tool_call("c", "Terminal", {}), e.approval_request("c", "Bash", {"run": "ls"})]
    again = [e.tool_call("new", "Bash", {"run": "ls"}), e.tool_result("new", "a.txt")]
    server = Script(target.sdk_version, asks, again)
    chat = client.chat(target.release, server)
    chat.send("List")
    assert [part["output"] for part in chat.approve().tool_parts] == ["a.txt"]
    assert [decision.name for decision in server.requests[1].decisions] == ["Bash"]


@pytest.mark.parametrize("first_is_answered", [True, False])
def test_ids_that_an_earlier_message_used_do_not_collide(client, target, first_is_answered):
    asks, ends = [e.approval_request("c1", "drop", {})], [e.tool_result("c1", "second")]
    turns = [asks, *[[e.tool_result("c1", "first")]] * first_is_answered, asks, ends]
    server = Script(target.sdk_version, *turns)
    chat = client.chat(target.release, server)
    chat.send("One")
    earlier = (chat.approve() if first_is_answered else chat.wait()).message
    chat.send("Two")
    result = chat.approve()
    assert (result.messages[1], result.tool_parts[0]["output"]) == (earlier, "second")
    assert [(d.call_id, d.approval_id) for d in server.requests[-1].decisions] == [("c1", "c1")]


def test_the_answer_that_the_page_names_is_the_one_continued(client, target):
    cards = [e.approval_request(id, "drop", {}) for id in ("c1", "c2")]
    turns, saved = [cards, ["Second.", e.error("It broke.")], [e.tool_result("c1", 1), "More."]], {}

    def server(posted):
        turn = parse_request(posted)
        options = {
            "sdk_version": target.sdk_version,
            "on_finish": lambda m, _: saved.update({m["id"]: m}),
        }
        return sse_stream(ui_message_stream(turns.pop(0), request=turn, **options))

    chat = client.chat(target.release, server, auto_send=False)
    chat.send("One"), chat.approve("c1"), chat.send("Two")
    answers = [m for m in chat.send().messages if m["role"] == "assistant"]
    assert [essence(m)[:2] for m in answers] == [essence(m)[:2] for m in saved.values()]
    assert "Second." in essence(answers[1])[1]


async def test_a_decision_has_the_input_as_it_was_before_the_browser_changed_it():
    input = {"k" * 2000: [1.0, 2, -0.0, 2**70, 1e21, {"__proto__": 3.0}] + [10.0] * 2000}
    message = through_javascript(await shown([e.approval_request("c", "t", input)]))
    [decision] = parse_request(body(with_approvals(message))).decisions
    assert (decision.approval_id, repr(decision.input)) == ("c", repr(input))


def test_a_model_reads_the_same_values_after_a_trip_through_the_browser():
    value = {"b": 20.0, "7": [2**63 + 1, 2**63 + 2, 1e20, 0.5]}
    message = reduce_events([e.tool_call("c", "t", value), e.tool_result("c", value)])
    for each in (message, through_javascript(message)):
        [call] = shown_calls(each)
        assert repr(call.exact_input) == repr(call.exact_output) == repr({"7": value["7"], "b": 20})


def test_a_failure_does_not_claim_that_an_approved_call_did_not_run():
    part = {"type": "tool-t", "toolCallId": "c", "input": {}, "state": "approval-responded"}
    part["approval"] = {"id": "a", "approved": True}
    request = parse_request(body({"id": "m", "role": "assistant", "parts": [part]}))
    for log in ([], [e.tool_call("c", "t", {"n": 1})]):
        closed = of_type(translate([*log, e.error("Gone.")], request=request), "tool-output-error")
        assert closed[-1]["errorText"] == UNKNOWN_OUTCOME_TEXT


@pytest.fixture
def two_tabs(tmp_path):
    """Each on a worker of its own."""
    options = {"authorize": allow_all, "store": MemoryStore()}

    async def paused(question):
        one = ChatClient(ChatApp(ledger_config(tmp_path), **options), "/", id="chat")
        await one.send(question)
        app = ChatApp(ledger_config(tmp_path), **options)
        return one, ChatClient(app, "/", id="chat", messages=copy.deepcopy(one.messages))

    return paused


@pytest.mark.parametrize("first", ["approve", "deny"])
@pytest.mark.parametrize("second", ["approve", "deny"])
async def test_a_second_answer_changes_nothing_also_after_a_failure(
    two_tabs, tmp_path, first, second
):
    one, other = await two_tabs("pay fail")
    assert (await getattr(one, first)()).error == "It broke."
    if first == second:  # It cannot be told from a retry by the tab that failed.
        assert (await getattr(other, second)()).text.endswith("Done.")
    else:
        with pytest.raises(HTTPError, match=r"409.*already answered"):
            await getattr(other, second)()
    assert len(paid(tmp_path)) == (first == "approve")


async def test_a_call_that_was_stopped_cannot_be_denied(two_tabs, tmp_path):
    one, other = await two_tabs("pay hang")
    async with one.approve():
        while not paid(tmp_path):
            await anyio.sleep(0.002)
        await other.stop(on_server=True)
    with pytest.raises(HTTPError, match="409"):
        await other.deny()


@pytest.mark.parametrize("move", ["send", "edit", "regenerate", "stale send"])
async def test_a_card_that_was_passed_over_cannot_run(two_tabs, tmp_path, move):
    one, other = await two_tabs("pay")
    if move == "stale send":
        one.messages = []
    edited = one.messages[0]["id"] if move == "edit" else None
    await (one.regenerate() if move == "regenerate" else one.send("pay", message_id=edited))
    with pytest.raises(HTTPError, match=r"409.*moved on"):
        await other.approve()
    assert paid(tmp_path) == []
    assert (await one.approve()).text.endswith("Done.") and len(paid(tmp_path)) == 1


def test_random_sequences(client, target, tmp_path):
    chats, answers = {}, {}

    def save(message, outcome, run):
        answers[message["id"]] = message
        chats[run.request.chat_id] = [
            answers.get(m["id"], m) for m in (*run.request.history, message)
        ]

    version = target.sdk_version
    app = ChatApp(ledger_config(tmp_path), authorize=allow_all, on_finish=save, sdk_version=version)
    statuses = set()
    with serve(app) as url:
        for seed in range(4):
            load = lambda id: chats.get(id, [])  # noqa: E731
            person = Person(client, target.release, [url], tmp_path, load, f"{target}-{seed}")
            for _ in range(25):
                before = copy.deepcopy(load(person.id))
                result, status = person.act() or (None, None)
                statuses.add(status)
                if status == 200:
                    assert essence(load(person.id)[-1]) == essence(result.message)
                else:
                    assert load(person.id) == before
    assert {200, 409} <= statuses and paid(tmp_path)


@pytest.mark.parametrize("first", ["approve", "deny"])
async def test_a_card_that_was_asked_again_cannot_be_answered_under_its_old_id(first):
    ran = []

    async def agent(run):
        yield e.tool_call("c", "pay", {})
        async for event in run.call_tools():
            yield event
        yield "Done."

    pay = tool(name="pay", needs_approval=True)(lambda: ran.append(1))
    await (
        one := ChatClient(app := ChatApp(RunConfig(agent, tools=[pay]), authorize=allow_all))
    ).send("Go")
    other = ChatClient(app, id=one.id, messages=copy.deepcopy(one.messages))
    await one.send(), await getattr(one, first)()
    with pytest.raises(HTTPError, match="409"):
        await other.approve()
    assert len(ran) == (first == "approve")


@pytest.mark.parametrize("first", ["approve", "deny"])
async def test_a_stale_tabs_next_question_does_not_tell_the_model_that_a_call_never_ran(
    tmp_path, first
):
    told = []
    app = ChatApp(
        ledger_config(tmp_path),
        authorize=allow_all,
        on_finish=lambda m, o, run: told.append(run.request),
    )
    await (one := ChatClient(app)).send("pay")
    other = ChatClient(app, id=one.id, messages=copy.deepcopy(one.messages), auto_send=False)
    await getattr(one, first)(), await other.deny(), await other.send("hello")
    [result] = [m["content"] for m in openai_chat.to_messages(told[-1]) if m["role"] == "tool"]
    assert result == (UNKNOWN_OUTCOME_TEXT if first == "approve" else "The call was denied.")


def test_a_browser_call_that_turns_out_to_repeat_a_settled_one_is_not_handed_off():
    part = {"type": "tool-t", "toolCallId": "a", "input": {"x": 1}, "state": "approval-responded"}
    part["approval"] = {"id": "a", "approved": True}
    request = parse_request(body({"id": "m", "role": "assistant", "parts": [part]}))
    parts = translate([e.browser_call("b", "t", {"x": 1}), e.tool_result("a", 1)], request=request)
    assert [part["type"] for part in parts if "toolCallId" in part] == ["tool-output-available"]
