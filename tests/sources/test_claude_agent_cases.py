"""What Claude Code does beside answering: its questions, background work and odd endings."""

import asyncio
from functools import partial

import pytest
from claude_agent_sdk import ClaudeAgentOptions

from agentstream.sources import claude_agent
from agentstream.testing import ChatClient
from tests.sources.chats import calls, code, mount
from tests.sources.claude_code import ClaudeCode, bash, text
from tests.sources.harnesses import MOUNTS, hosting, mounted
from tests.sources.test_claude_agent import A, B, Backend, answers, gated, short_silence  # noqa: F401

TASK = {"type": "tool_use", "id": "task", "name": "Agent", "input": {"subagent_type": "Explore"}}
TASK_ENDED = {"task_id": "t", "status": "completed", "output_file": "", "summary": ""}
INSIDE = {"parent_tool_use_id": "task"}


def question(words, *labels, **more):
    return {"question": words, "options": [{"label": label} for label in labels], **more}


STORE = question("Which store?", "Redis", "SQLite")
EXTRAS = question("Which extras?", "Logs", "Metrics", multiSelect=True)


def asking(*questions, beside=()):
    call = {"type": "tool_use", "id": "q", "name": "AskUserQuestion"}
    call["input"] = {"questions": list(questions)}

    async def ask(cli):
        answer = await cli.asks(call)
        refused = answer["behavior"] == "deny"
        cli.reports(call, answer["message"] if refused else "Answered", is_error=refused)

    async def script(cli):
        cli.says(call, *beside)
        await asyncio.gather(ask(cli), *map(cli.runs, beside))
        cli.concludes()

    return script


def agent_of(script, started, **options):
    def transport(options):
        started.append(ClaudeCode(options, script))
        return started[-1]

    options |= {"transport": transport, "sessions": claude_agent.Sessions()}
    return partial(claude_agent.stream, ClaudeAgentOptions(), **options)


@pytest.mark.parametrize("kind", MOUNTS)
@pytest.mark.parametrize("at_once", [True, False])
async def test_questions_beside_a_card(kind, at_once, tmp_path):
    started = []
    async with mounted(kind, agent_of(asking(STORE, EXTRAS, beside=[A]), started), tmp_path) as app:
        chat = ChatClient(app, auto_send=False)
        reply = await chat.send("Hi")
        store, extras = reply.browser_calls
        assert store.name == "ask_user" and len(reply.approvals) == 1
        assert store.input == {"question": "Which store?", "choices": ["Redis", "SQLite"]}
        assert extras.input["multiple"] is True
        await chat.answer(store.call_id, "Neither: a file")
        if not at_once:
            [extras] = (await chat.send()).browser_calls
        await chat.answer(extras.call_id, ["Logs", "Metrics"])
        await chat.approve()
        reply = await chat.send()
    [cli] = started
    given = {"Which store?": "Neither: a file", "Which extras?": "Logs, Metrics"}
    assert cli.answers["q"]["updatedInput"] == {"questions": [STORE, EXTRAS], "answers": given}
    assert (code(reply), reply.text) == (None, "Done.")
    assert ("q", "output-available", "Answered") in calls(reply)


def test_a_question_on_the_real_client(client, target):
    backend = Backend(asking(STORE), sdk_version=target.sdk_version)
    with hosting() as host:
        chat = client.chat(target.release, host(backend.app))
        asked = chat.send("Hi").tool_parts[-1]
        result = chat.answer(asked["toolCallId"], "SQLite")
    assert (result.refusal, result.error, result.text) == (None, None, "Done.")
    assert backend.cli.answers["q"]["updatedInput"]["answers"] == {"Which store?": "SQLite"}


@pytest.mark.parametrize("answer", [{"error": "Closed"}, {"output": None}, {"output": []}])
async def test_a_question_that_the_person_waves_away(answer):
    backend = Backend(asking(STORE))
    await backend.chat.send("Hi")
    assert (await backend.chat.answer("ask_user", **answer)).text == "Done."
    assert backend.cli.answers["q"] == {"behavior": "deny", "message": "The person gave no answer."}


async def test_an_answer_that_comes_after_the_process_has_ended_still_reaches_claude():
    backend = Backend(asking(STORE), answers)
    await backend.chat.send("Hi")
    await backend.sessions.aclose()
    assert (await backend.chat.answer("ask_user", "SQLite")).text == "Done."
    first, second = backend.started
    assert second.options.resume == first.session_id
    assert "Which store?" in str(second.texts) and "SQLite" in str(second.texts)


def start_in_background(cli, **fields):
    cli.state("running")
    cli.says(TASK)
    cli.send("system", subtype="task_started", task_id="t", description="", task_type="local_agent")
    cli.reports(TASK, "It works in the background.")
    cli.says(text("Wait. "))
    cli.result(result="Wait. ", usage={"input_tokens": 1, "output_tokens": 1}, **fields)


def report_back(cli):
    cli.send("system", subtype="task_notification", **TASK_ENDED)
    cli.says(text("Line 12."))
    cli.result(stop_reason="end_turn", usage={"input_tokens": 2, "output_tokens": 2})
    cli.state("idle")


@pytest.mark.parametrize("reason", ["completed", "background_requested"])
async def test_a_background_sub_agent_reports_in_the_same_answer(reason):
    async def script(cli):
        start_in_background(cli, terminal_reason=reason)
        report_back(cli)

    reply = await Backend(script).chat.send("Hi")
    assert (reply.text, reply.frames[-1]["finishReason"]) == ("Wait. Line 12.", "stop")
    assert reply.message["metadata"] == {"usage": {"input": 3, "output": 3, "total": 6}}


@pytest.mark.parametrize("subagents", [True, False])
async def test_a_background_sub_agent_asks_after_the_first_result(subagents):
    async def script(cli):
        start_in_background(cli)
        cli.says(A, **INSIDE)
        await cli.runs(A, **INSIDE)
        report_back(cli)

    chat = ChatClient(mount(agent_of(script, [], subagents=subagents)))
    assert [card.input for card in (await chat.send("Hi")).approvals] == [A["input"]]
    reply = await chat.approve()
    assert (code(reply), reply.text) == (None, "Wait. Line 12.")
    assert [output for *_, output in calls(reply)] == ["It works in the background.", "ran a"]


async def test_a_death_during_background_work_is_no_success():
    async def script(cli):
        start_in_background(cli)
        cli.exit(1)

    assert code(await Backend(script).chat.send("Hi")) == "stream_truncated"


async def test_a_result_for_a_leftover_notification_does_not_end_the_turn():
    async def script(cli):
        cli.state("running")
        cli.result(result="", origin={"kind": "task-notification"}, answers_prompt=False)
        cli.concludes()
        cli.state("idle")

    reply = await Backend(script).chat.send("Hi")
    assert (code(reply), reply.text) == (None, "Done.")


@pytest.mark.parametrize(("given", "expected"), [(None, 16 * 2**20), (5, 5)])
async def test_a_line_may_hold_a_screenshot(given, expected):
    backend = Backend(answers, options=ClaudeAgentOptions(max_buffer_size=given))
    await backend.chat.send("Hi")
    assert backend.cli.options.max_buffer_size == expected


async def test_a_success_that_stops_at_a_call_is_not_finished():
    async def script(cli):
        cli.says(text("Next, "), bash("b"))
        cli.result(result="", stop_reason="tool_use")

    reply = await Backend(script).chat.send("Hi")
    assert reply.frames[-1]["finishReason"] == "other"


async def test_a_success_in_the_middle_of_a_message_is_not_finished():
    async def script(cli):
        next(cli.saying(text("So far"), A))
        cli.result(result="So far")

    assert code(await Backend(script).chat.send("Hi")) == "stream_truncated"


async def test_a_message_that_an_interrupt_cut_is_marked():
    async def script(cli):
        next(cli.saying(text("So far"), A))
        cli.send("user", message={"content": [text("[Request interrupted by user]")]})
        cli.result("error_during_execution", True, terminal_reason="aborted_streaming")

    reply = await Backend(script).chat.send("Hi")
    assert (reply.text, reply.message["metadata"]["cancelled"]) == ("So far", True)


async def test_an_answer_that_is_only_in_the_result():
    async def script(cli):
        cli.result(result="3", usage={"input_tokens": 1, "output_tokens": 0})

    assert (await Backend(script).chat.send("Hi")).text == "3"


async def test_a_resumed_session_is_not_billed_for_its_earlier_turns():
    totals = iter([0.25, 0.75, 0.5])

    async def script(cli):
        cli.result(result="Hi", total_cost_usd=next(totals))

    chat = Backend(script).chat
    replies = [await chat.send("One"), await chat.send("Two"), await chat.regenerate()]
    assert [reply.message["metadata"]["usage"]["cost"] for reply in replies] == [0.25, 0.5, 0.5]


def refuses(error, words):
    async def script(cli):
        cli.says(text(f"API Error: {words}"), partial=False, error=error)
        cli.result(is_error=True)

    return script


@pytest.mark.parametrize(
    ("error", "is_resumed"), [("invalid_request", False), ("unknown", False), ("rate_limit", True)]
)
async def test_a_session_that_the_api_refuses_is_left_behind(error, is_resumed):
    backend = Backend(answers, refuses(error, "400 A call has no result."), answers)
    for words in ("One", "Two", "Three"):
        reply = await backend.chat.send(words)
    assert (reply.text, bool(backend.cli.options.resume)) == ("Done.", is_resumed)
    assert ("One" in str(backend.cli.texts)) != is_resumed


async def test_a_message_that_is_begun_again_after_an_api_error():
    async def script(cli):
        block = {"type": "tool_use", "id": "lost", "name": "Bash"}
        cli.send("stream_event", event={"type": "message_start", "message": {"id": "first"}})
        start = {"type": "content_block_start", "index": 0, "content_block": block}
        cli.send("stream_event", event=start)
        cli.send("system", subtype="api_retry", attempt=1)
        await gated(cli)

    chat = Backend(script).chat
    await chat.send("Hi")
    reply = await chat.approve()
    assert [state for _, state, _ in calls(reply)] == ["output-error", "output-available"]
    assert (code(reply), reply.text) == (None, "Done.")


async def test_a_connection_that_is_reset_in_the_middle_of_a_message():
    async def script(cli):
        next(cli.saying(text("So far"), A))
        await refuses("unknown", "terminated")(cli)

    reply = await Backend(script).chat.send("Hi")
    assert code(reply) and reply.text == "So far"


async def test_two_sub_agents_that_ask_at_once_are_answered_one_at_a_time():
    async def script(cli):
        cli.says(TASK, TASK | {"id": "other"})
        cli.says(A, **INSIDE)
        cli.says(B, parent_tool_use_id="other")
        await asyncio.gather(cli.runs(A, **INSIDE), cli.runs(B, parent_tool_use_id="other"))
        cli.concludes()

    backend = Backend(script)
    chat = ChatClient(backend.app, auto_send=False)
    await chat.send("Hi")
    for id in ("b", "a"):
        await chat.approve(id)
        reply = await chat.send()
    assert [answer["behavior"] for answer in backend.cli.answers.values()] == ["allow", "allow"]
    assert reply.text == "Done."


async def test_a_usage_limit_during_background_work_is_no_success():
    async def script(cli):
        start_in_background(cli)
        cli.send("system", subtype="task_notification", **TASK_ENDED)
        await refuses("rate_limit", "429")(cli)
        cli.state("idle")

    assert code(await Backend(script).chat.send("Hi")) == "rate_limited"


async def test_a_sub_agent_whose_prompt_is_too_long_fails_only_its_call():
    async def script(cli):
        cli.says(TASK)
        cli.says(text("Prompt is too long"), partial=False, error="invalid_request", **INSIDE)
        cli.reports(TASK, "The agent ended early.", is_error=True)
        cli.concludes()

    backend = Backend(script, answers)
    reply = await backend.chat.send("Hi")
    assert (code(reply), reply.text, calls(reply)[0][1]) == (None, "Done.", "output-error")
    await backend.chat.send("More")
    assert backend.cli.options.resume
