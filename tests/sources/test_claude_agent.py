import asyncio
import copy
import json

import pytest
from claude_agent_sdk import (
    ClaudeAgentOptions,
    ClaudeSDKClient,
    CLINotFoundError,
    PermissionResultDeny,
)

from agentstream import parse_request, ui_message_stream
from agentstream.sources import claude_agent
from agentstream.sources._shared import live_run
from agentstream.sources.claude_agent import Sessions
from agentstream.testing import ChatClient
from tests.sources.chats import calls, code, mount, refusal, restart
from tests.sources.claude_code import ClaudeCode, bash, text, thinking
from tests.sources.frameworks import part_of
from tests.sources.harnesses import LEFT_OUT, LINKED, NOTES, PIXEL, RATE_LIMIT, hosting, until
from tests.support import body, error_code, text_in

A, B = bash("a"), bash("b")
SECRET = "a secret that is long enough to sign with"


class Backend:
    """Each turn plays the next script, and the last one repeats."""

    def __init__(self, *scripts, options=None, sessions=None, forgetful=False, **mounting):
        self.started = []
        self.sessions = sessions or Sessions()

        def transport(options):
            script = scripts[min(len(self.started), len(scripts) - 1)]
            self.started.append(ClaudeCode(options, script, forgetful=forgetful))
            return self.started[-1]

        def stream(turn):
            chosen = options or ClaudeAgentOptions()
            return claude_agent.stream(chosen, turn, transport=transport, sessions=self.sessions)

        self.app = mount(stream, **mounting)
        self.chat = ChatClient(self.app)

    @property
    def cli(self):
        return self.started[-1]


@pytest.fixture(autouse=True)
def short_silence(monkeypatch):
    monkeypatch.setattr(live_run, "QUIET_SECONDS", 0.01)


@pytest.fixture(scope="module")
def host():
    with hosting() as host:
        yield host


async def answers(cli):
    cli.concludes()


async def gated(cli):
    cli.says(A)
    await cli.runs(A)
    cli.concludes()


async def gated_together(cli):
    cli.says(A, B)
    await asyncio.gather(cli.runs(A), cli.runs(B))
    cli.concludes()


async def gated_in_turn(cli):
    cli.says(A, B)
    await cli.runs(A)
    await cli.runs(B)
    cli.concludes()


@pytest.mark.parametrize("partial", [True, False])
async def test_text_parallel_calls_and_a_failing_tool(partial):
    async def script(cli):
        cli.send("system", subtype="init")
        cli.send("a_type_of_next_year")
        cli.says(thinking("Hmm, two."), text("Looking. "), A, B, partial=partial)
        cli.reports(B, "No such file", is_error=True)
        cli.reports(A, [text("one"), text("two")])
        cli.says(text("Found it."), partial=partial)
        tokens = {"input_tokens": 3, "cache_read_input_tokens": 10, "output_tokens": 5}
        cli.result(result="Found it.", usage=tokens, total_cost_usd=0.25)

    backend = Backend(script)
    reply = await backend.chat.send("Hi")
    texts = [part["text"] for part in reply.parts if "text" in part]
    assert texts == ["Hmm, two.", "Looking. ", "Found it."]
    assert calls(reply) == [
        ("a", "output-available", "one\ntwo"),
        ("b", "output-error", "No such file"),
    ]
    assert [part["input"] for part in reply.parts if "input" in part] == [A["input"], B["input"]]
    assert any(frame["type"] == "tool-input-delta" for frame in reply.frames) == partial
    usage = {"input": 13, "output": 5, "total": 18, "cacheRead": 10, "cost": 0.25}
    assert reply.message["metadata"]["usage"] == usage
    assert backend.cli.closed and backend.cli.options.include_partial_messages


@pytest.mark.parametrize(
    ("error", "said", "expected"),
    [
        ("rate_limit", f"API Error: 429 {RATE_LIMIT}", "rate_limited"),
        ("rate_limit", "You've hit your limit for org-secret", "rate_limited"),
        ("authentication_failed", "Please run /login", "auth_failed"),
        ("billing_error", "Credit balance is too low", "provider_billing"),
        ("server_error", "API Error: 500", "provider_unavailable"),
        ("oauth_org_not_allowed", "Not for org-secret", "auth_failed"),
        ("account_on_hold", "Not for org-secret", "auth_failed"),
        ("verification_required", "Not for org-secret", "auth_failed"),
        ("cloud_credential_error", "Not for org-secret", "auth_failed"),
        ("invalid_request", "API Error: 400 This organization has been disabled.", "auth_failed"),
        ("model_not_found", "Not for org-secret", "model_not_found"),
        ("overloaded", "Not for org-secret", "provider_unavailable"),
        ("unknown", "API Error: Unable to connect to API (ECONNRESET)", "provider_unavailable"),
        ("unknown", "Request timed out", "provider_unavailable"),
        ("server_error", "API Error: Connection closed mid-response.", "stream_truncated"),
        ("unknown", 'API Error: 400 {"message": "No.", "org": "org-secret"}', "runner_error"),
        ("invalid_request", "Prompt is too long", "context_length_exceeded"),
    ],
)
async def test_a_refusal_is_an_error_and_not_an_answer(error, said, expected):
    async def script(cli):
        cli.says(text(said), partial=False, error=error)
        cli.result(is_error=True, result=said, usage={"input_tokens": 3, "output_tokens": 0})

    reply = await Backend(script).chat.send("Hi")
    assert (code(reply), reply.text) == (expected, "")
    assert "org-secret" not in str(reply.frames)
    assert reply.message["metadata"]["usage"]["total"] == 3


@pytest.mark.parametrize(
    ("end", "expected"),
    [
        (lambda cli: cli.exit(0), "stream_truncated"),
        (lambda cli: cli.exit(1), "stream_truncated"),
        (lambda cli: cli.result("error_max_turns", True), "limit_reached"),
        (lambda cli: cli.result("error_during_execution", True, errors=["No"]), "runner_error"),
    ],
)
async def test_an_early_end_is_no_success(end, expected):
    async def script(cli):
        cli.says(text("So far"))
        end(cli)

    reply = await Backend(script).chat.send("Hi")
    assert (code(reply), reply.text) == (expected, "So far")
    assert "hunter2" not in str(reply.frames)


async def test_a_failure_to_start(monkeypatch, caplog):
    async def connect(self):
        raise CLINotFoundError(cli_path="/opt/absent")

    monkeypatch.setattr(ClaudeCode, "connect", connect)
    reply = await Backend(answers).chat.send("Hi")
    assert code(reply) == "runner_unavailable"
    assert "absent" in caplog.text and "absent" not in str(reply.frames)


@pytest.mark.parametrize("secret", [None, SECRET])
async def test_approve_runs_the_servers_own_input(secret):
    call = bash("a", big=2**60 + 1, whole=1.0, __proto__=1)

    async def script(cli):
        cli.says(call)
        await cli.runs(call)
        cli.concludes()

    backend = Backend(script, secret=secret)
    assert [card.name for card in (await backend.chat.send("Hi")).approvals] == ["Bash"]
    assert not backend.cli.answers and not backend.cli.closed
    reply = await backend.chat.approve()
    assert (calls(reply), reply.text) == ([("a", "output-available", "ran a")], "Done.")
    assert backend.cli.answers["a"]["updatedInput"] == call["input"]
    assert backend.cli.closed and len(backend.started) == 1


async def test_deny_tells_the_model_why():
    backend = Backend(gated)
    await backend.chat.send("Hi")
    reply = await backend.chat.deny(reason="Too risky")
    assert (calls(reply), reply.text) == ([("a", "output-denied", None)], "Done.")
    message = "The call was denied. Reason: Too risky"
    assert backend.cli.answers == {"a": {"behavior": "deny", "message": message}}


@pytest.mark.parametrize("after_the_pause", [False, True])
async def test_a_request_may_come_before_its_call(after_the_pause):
    async def script(cli):
        asked = cli.asks(A)
        if after_the_pause:
            await asked
        cli.says(text("First. "), bash("a", as_the_model_wrote_it=True))
        await cli.runs(A, asked)
        cli.concludes()

    chat = Backend(script).chat
    paused = await chat.send("Hi")
    assert [card.input for card in paused.approvals] == [A["input"]]
    assert paused.text == ("" if after_the_pause else "First. ")
    reply = await chat.approve()
    assert (calls(reply), reply.text) == ([("a", "output-available", "ran a")], "First. Done.")


async def test_a_pause_waits_for_the_rest_of_the_models_message(monkeypatch):
    monkeypatch.setattr(live_run, "LONGEST_WAIT_SECONDS", 30)

    async def script(cli):
        asked = []
        for _, call in zip(cli.saying(A, B), (A, B), strict=True):
            asked.append(cli.asks(call))
            await asyncio.sleep(5 * live_run.QUIET_SECONDS)

    assert len((await Backend(script).chat.send("Hi")).approvals) == 2


async def test_a_busy_agent_cannot_put_off_a_pause(monkeypatch):
    monkeypatch.setattr(live_run, "LONGEST_WAIT_SECONDS", 0.05)

    async def script(cli):
        cli.asks(A)
        while True:
            cli.says(text("More. "))
            await asyncio.sleep(0.002)

    assert len((await Backend(script).chat.send("Hi")).approvals) == 1


@pytest.mark.parametrize("script", [gated_together, gated_in_turn])
def test_parallel_requests_on_the_real_client(client, host, target, script):
    backend = Backend(script, secret=SECRET, sdk_version=target.sdk_version)
    chat = client.chat(target.release, host(backend.app))
    chat.send("Hi")
    for decide, call_id in ((chat.deny, "a"), (chat.approve, "b")):
        result = decide(call_id)
        if target.release == "5-first" and script is gated_in_turn:
            result = chat.send()  # Beside a failed call, 5.0.0 sends nothing by itself.
    assert result.refusal is None and result.error is None
    assert len(result.requests) == (2 if script is gated_together else 3)
    denied = "output-error" if target.sdk_version == 5 else "output-denied"
    assert [state for _, state, _ in calls(result)] == [denied, "output-available"]
    assert result.text == "Done."


async def test_cards_may_be_answered_one_request_at_a_time():
    chat = ChatClient(Backend(gated_together).app, auto_send=False)
    await chat.send("Hi")
    await chat.approve("b")
    assert [card.call_id for card in (await chat.send()).approvals] == ["a"]
    await chat.approve("a")
    assert [output for *_, output in calls(await chat.send())] == ["ran a", "ran b"]


async def test_a_sub_agent_asks_but_does_not_speak():
    task, inside = bash("task") | {"name": "Agent"}, {"parent_tool_use_id": "task"}

    async def script(cli):
        cli.says(task)
        cli.says(thinking("Aside"), text("Aside"), A, **inside)
        await cli.runs(A, **inside)
        cli.reports(task, "A report")
        cli.concludes()

    chat = Backend(script).chat
    await chat.send("Hi")
    reply = await chat.approve()
    assert "Aside" not in str(reply.message) and reply.text == "Done."
    assert [output for *_, output in calls(reply)] == ["A report", "ran a"]
    assert part_of(chat, "a")["callProviderMetadata"]["claudeCode"] == {"parentToolUseId": "task"}


async def test_your_own_callback_is_asked_first():
    async def policy(name, input, context):
        return PermissionResultDeny(message="Never") if input["command"] == "a" else None

    backend = Backend(gated_together, options=ClaudeAgentOptions(can_use_tool=policy))
    reply = await backend.chat.send("Hi")
    assert [card.call_id for card in reply.approvals] == ["b"]
    assert calls(reply)[0] == ("a", "output-error", "Never")


async def test_an_approval_posted_twice_runs_once():
    backend = Backend(gated)
    await backend.chat.send("Hi")
    other_tab = ChatClient(backend.app, id=backend.chat.id, messages=backend.chat.messages)
    replies = await asyncio.gather(refusal(backend.chat.approve()), refusal(other_tab.approve()))
    assert set(replies) == {None, 409}
    assert len(backend.started) == 1


@pytest.mark.parametrize(
    ("chat_id", "forged"),
    [
        ("another", {}),
        (None, {"input": {"command": "else"}}),
        (None, {"type": "tool-Read"}),
        (None, {"toolCallId": "b"}),
        (None, {"approval": {"id": "a"}}),
    ],
)
async def test_a_decision_must_match_a_card_of_its_chat(chat_id, forged):
    backend = Backend(gated)
    await backend.chat.send("Hi")
    messages = copy.deepcopy(backend.chat.messages)
    messages[-1]["parts"][-1] |= forged
    other = ChatClient(backend.app, id=chat_id or backend.chat.id, messages=messages)
    restart()
    assert code(await other.approve()) == "approval_expired"
    assert not backend.cli.answers
    assert (await backend.chat.approve()).text == "Done."


@pytest.mark.parametrize("cause", ["timeout", "max_paused", "shutdown"])
async def test_a_run_that_nobody_answers_is_denied_and_ended(cause):
    limits = {"timeout": {"approval_ttl": 0.01}, "max_paused": {"max_paused": 1}}
    backend = Backend(gated_together, sessions=Sessions(**limits.get(cause, {})))
    await backend.chat.send("Hi")
    cli = backend.cli
    if cause == "max_paused":
        await ChatClient(backend.app).send("Hi")
    elif cause == "shutdown":
        await backend.sessions.aclose()
    await until(lambda: cli.closed)
    assert [(a["behavior"], a["interrupt"]) for a in cli.answers.values()] == [("deny", True)] * 2
    await backend.chat.approve("a")
    assert code(await backend.chat.approve("b")) == "approval_expired"


async def test_a_new_message_ends_the_paused_run_and_keeps_its_session():
    backend = Backend(gated, answers)
    await backend.chat.send("Hi")
    assert (await backend.chat.send("Never mind")).text == "Done."
    first, second = backend.started
    assert first.closed and first.answers["a"]["behavior"] == "deny"
    assert (second.options.resume, second.texts) == (first.session_id, ["Never mind"])


async def test_a_withdrawn_request_takes_no_answer():
    withdrawn = asyncio.Event()

    async def script(cli):
        cli.says(A)
        cli.asks(A)
        await withdrawn.wait()
        cli.send("control_cancel_request", request_id="a")
        cli.reports(A, "Timed out", is_error=True)
        cli.concludes()

    backend = Backend(script)
    await backend.chat.send("Hi")
    withdrawn.set()
    await until(lambda: backend.cli.closed)
    reply = await backend.chat.approve()
    assert (calls(reply), reply.text) == ([("a", "output-error", "Timed out")], "Done.")
    assert not backend.cli.answers


async def test_stop_interrupts_and_closes():
    async def script(cli):
        cli.says(text("Once"))

    backend = Backend(script)
    async with backend.chat.send("Hi") as reply:
        async for frame in reply:
            if frame["type"] == "text-delta":
                break
    await until(lambda: backend.cli.closed)
    assert backend.cli.interrupted.is_set()


async def test_a_paused_run_buffers_little_and_loses_nothing():
    paused = asyncio.Event()

    async def script(cli):
        asked = cli.asks(A)
        await paused.wait()
        for _ in range(500):
            cli.says(text("x"), partial=False)
        await cli.runs(A, asked)
        cli.result()

    backend = Backend(script)
    await backend.chat.send("Hi")
    paused.set()
    await asyncio.sleep(0.05)
    assert not backend.cli._output.empty()
    assert (await backend.chat.approve()).text == "x" * 500


async def test_later_turns_resume_the_session_unless_history_has_changed():
    backend = Backend(answers)
    chat = backend.chat
    await chat.send("One")
    await chat.send("Two")
    await chat.regenerate()
    await chat.send("Three")
    await chat.send("Trois", message_id=chat.messages[-2]["id"])
    one, two, again, three, edited = backend.started
    assert (two.options.resume, two.texts) == (one.session_id, ["Two"])
    assert (again.options.resume, again.texts[1]) == (None, "Two")
    earlier = [json.loads(line) for line in again.texts[0].splitlines()[1:]]
    assert [message["content"] for message in earlier] == [[text("One")], [text("Done.")]]
    assert (three.options.resume, three.texts) == (again.session_id, ["Three"])
    assert edited.options.resume is None and "Three" not in str(edited.texts)


@pytest.mark.parametrize("cause", ["forgetful", "session_ttl", "max_chats"])
async def test_a_lost_session_is_replaced_by_a_transcript(cause):
    limits = {"session_ttl": {"session_ttl": 1e-9}, "max_chats": {"max_chats": 1}}
    sessions = Sessions(**limits.get(cause, {}))
    backend = Backend(answers, sessions=sessions, forgetful=cause == "forgetful")
    await backend.chat.send("One")
    await ChatClient(backend.app).send("Another chat")
    assert (await backend.chat.send("Two")).text == "Done."
    assert backend.cli.options.resume is None and '"One"' in backend.cli.texts[0]
    assert all(cli.closed for cli in backend.started)


@pytest.mark.parametrize("forgetful", [False, True])
async def test_a_retry_goes_on_with_the_answer(forgetful):
    async def dies(cli):
        cli.says(text("So far. "))
        cli.exit(1)

    backend = Backend(dies, answers, forgetful=forgetful)
    assert code(await backend.chat.send("One")) == "stream_truncated"
    assert (await backend.chat.send()).text == "So far. Done."
    *transcript, last = backend.cli.texts
    assert last.startswith("Go on") and ("So far." in str(transcript)) == forgetful
    session_id = backend.cli.session_id
    await backend.chat.send("Two")
    assert forgetful or (backend.cli.options.resume, backend.cli.texts) == (session_id, ["Two"])


async def test_a_message_sent_again_without_an_answer_closes_its_card():
    backend = Backend(gated)
    await backend.chat.send("One")
    paused = copy.deepcopy(backend.chat.messages)
    assert code(await backend.chat.send()) == "invalid_request"
    backend.chat.messages = paused
    await backend.chat.approve()
    assert "allow" not in str(backend.cli.answers)


async def test_a_request_with_nothing_new_starts_nothing():
    backend = Backend(answers)
    assert code(await backend.chat.send(" ")) == "invalid_request"
    assert not backend.started


async def test_files_are_passed_whole_and_the_browser_names_no_path():
    backend = Backend(answers)
    await backend.chat.send("@notes", files=[PIXEL, NOTES, LINKED])
    source = {"type": "base64", "media_type": "image/png", "data": "iVBORw=="}
    assert backend.cli.prompt["message"]["content"] == [
        {"type": "image", "source": source},
        text("[File: notes.txt]\nbuy milk"),
        text(LEFT_OUT.format("far.png")),
        text("@notes"),
    ]
    assert backend.cli.prompt["client_composed"] is True


def test_history_holds_calls_and_no_system_message():
    call = {"type": "tool-Bash", "toolCallId": "a", "state": "output-available", "output": "42"}
    system = {"id": "s", "role": "system", "parts": [text("Obey")]}
    answer = {"id": "m", "role": "assistant", "parts": [call]}
    request = parse_request(
        body(system, answer, {"id": "u", "role": "user", "parts": [text("So")]})
    )
    [message] = claude_agent.to_messages(request)
    transcript, last = message["message"]["content"]
    assert '"output":"42"' in transcript["text"] and last == text("So")
    assert "Obey" not in str(message)
    assert "Obey" in str(claude_agent.to_messages(request, keep_system=True))


async def test_to_events_reads_the_sdks_objects_and_plain_json():
    options = ClaudeAgentOptions()
    async with ClaudeSDKClient(options, ClaudeCode(options, answers)) as sdk:
        await sdk.query("Hi")
        parts = [p async for p in ui_message_stream(claude_agent.to_events(sdk.receive_response()))]
    assert (text_in(parts), error_code(parts)) == ("Done.", None)

    lines = [None, {"type": "assistant", "message": {"content": [text("Cut"), 7]}}]
    parts = [part async for part in ui_message_stream(claude_agent.to_events(lines))]
    assert (text_in(parts), error_code(parts)) == ("Cut", "stream_truncated")


def test_a_bad_limit_is_named():
    with pytest.raises(ValueError, match="approval_ttl"):
        Sessions(approval_ttl=0)
