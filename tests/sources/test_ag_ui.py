"""The AG-UI source, on events that are written here."""

import json
import random
import subprocess
import sys
from contextlib import aclosing
from enum import Enum
from types import SimpleNamespace

import httpx
import pytest
from pydantic import BaseModel, Field
from starlette.applications import Starlette

from agentstream import ChatApp, parse_request, sse_stream, ui_message_stream
from agentstream.history import SqlHistory
from agentstream.sources import ag_ui
from agentstream.sources._shared.crashes import CRASHED
from agentstream.sources.paused import InMemory
from agentstream.testing import ChatClient
from tests.sources.ag_ui_agents import FRAMEWORKS, LOCATE, Replay, outputs, recorded
from tests.sources.chats import calls, code, mount, refusal, restart

FINISHED = {"type": "RUN_FINISHED"}


def event(type, **fields):
    return {"type": type, **fields}


def text(delta, id="m1", **fields):
    return event("TEXT_MESSAGE_CHUNK", messageId=id, delta=delta, **fields)


def call(id, name, input, **fields):
    delta = json.dumps(input)
    return event("TOOL_CALL_CHUNK", toolCallId=id, toolCallName=name, delta=delta, **fields)


def result(id, content, **fields):
    return event("TOOL_CALL_RESULT", toolCallId=id, content=content, **fields)


def interrupted(*interrupts):
    return event("RUN_FINISHED", outcome={"type": "interrupt", "interrupts": list(interrupts)})


def sse(events):
    return "".join(f"data: {json.dumps(e, ensure_ascii=False)}\n\n" for e in events).encode()


HELLO = [text("Hello"), FINISHED]
ASKS = [call("c1", "delete", {"path": "a"}), interrupted({"id": "i1", "toolCallId": "c1"})]
DELETES = [result("c1", "Deleted"), *HELLO]


class Agent:
    """Gives one list of events for each run."""

    def __init__(self, *runs):
        self.runs, self.inputs = list(runs), []

    def run(self, input):
        self.inputs.append(input)
        return self.runs.pop(0)

    def chat(self, tools=None, **options):
        options["tools"] = [LOCATE]
        self.app = mount(lambda turn: ag_ui.stream(self, turn, **options))
        return ChatClient(self.app, tools=tools)


async def mapped(stream, **options):
    return [each async for each in ag_ui.to_events(stream, **options)]


async def read(stream, **options):
    return await ChatClient(mount(lambda turn: ag_ui.to_events(stream, **options))).send("Hi")


def data(reply, name):
    return [part["data"] for part in reply.parts if part["type"] == f"data-{name}"]


class Type(str, Enum):  # noqa: UP042 - As the protocol's package has it.
    TEXT = "TEXT_MESSAGE_CHUNK"


class Chunk(BaseModel):
    type: Type = Type.TEXT
    message_id: str = Field(serialization_alias="messageId")
    delta: str


@pytest.mark.parametrize(
    "stream",
    [
        [text("Hé"), FINISHED],
        [Chunk(message_id="m1", delta="Hé"), FINISHED],
        [Chunk(message_id="m1", delta="Hé").model_dump(), FINISHED],
        [bytes([byte]) for byte in sse([text("Hé"), FINISHED])],
        [": ping\n\n", sse([text("Hé"), FINISHED]).decode(), "data: [DONE]\n\n"],
        [sse([text("Hé"), FINISHED]).rstrip()],
        [event("NEW"), event("RAW", event=1), 7, None, text("Hé"), {}, FINISHED],
    ],
    ids=["dicts", "models", "snake case", "bytes", "text", "no last line", "unknown"],
)
async def test_forms_of_a_stream(stream):
    assert await mapped(stream) == [{"type": "message_delta", "id": "m1", "delta": "Hé"}]


async def test_chunks_go_on_without_their_ids():
    reply = await read(
        [
            event("REASONING_MESSAGE_CHUNK", messageId="r", delta="Let me"),
            event("REASONING_MESSAGE_CHUNK", delta=" see"),
            event("TOOL_CALL_CHUNK", toolCallId="c1", toolCallName="add", delta='{"a"'),
            event("TOOL_CALL_CHUNK", delta=": 1}"),
            result("c1", "2"),
            text("Not the agent's", "u", role="user"),
            text("It is"),
            event("TEXT_MESSAGE_CHUNK", delta=" 2."),
            FINISHED,
        ]
    )
    assert (reply.parts[1]["text"], reply.text) == ("Let me see", "It is 2.")
    assert (reply.parts[2]["input"], reply.parts[2]["output"]) == ({"a": 1}, "2")


@pytest.mark.parametrize(
    ("content", "state", "shown"),
    [
        ('{"a": [1]}', "output-available", {"a": [1]}),
        ("[not JSON", "output-available", "[not JSON"),
        ("007", "output-available", "007"),
        ([{"type": "text", "text": "a"}, {"type": "text", "text": "b"}], "output-available", "ab"),
        ('{"error": null}', "output-available", {"error": None}),
        ('{"error": "No such city"}', "output-error", "No such city"),
        ("Error: Function failed.", "output-error", CRASHED),
        ('"Error: KeyError - token=abc123"', "output-error", CRASHED),
        ('{"error": "This tool call is rejected."}', "output-denied", None),
    ],
)
async def test_results(content, state, shown):
    reply = await read([call("c1", "tool", {}), result("c1", content), FINISHED])
    assert calls(reply) == [("c1", state, shown)]


async def test_a_tool_that_is_only_named_like_a_confirmation_is_shown():
    reply = await read([call("c1", "confirm_changes", {}), result("c1", "Ok"), FINISHED])
    assert calls(reply) == [("c1", "output-available", "Ok")]


async def test_steps_custom_events_usage_and_the_result():
    usage = [{"inputTokens": 5, "outputTokens": 1, "cachedInputTokens": 2}] * 2
    reply = await read(
        [
            text("One"),
            event("STEP_STARTED", stepName="review"),
            text("Two", "m2"),
            event("CUSTOM", name="chart", value=[1]),
            event("CUSTOM", name="approval-request", value={}),
            event("RUN_FINISHED", result={"ok": True}, usage=usage),
        ]
    )
    types = "step-start text data-agent-stage step-start text data-chart data-output"
    assert [part["type"] for part in reply.parts] == types.split()
    assert (data(reply, "agent-stage"), data(reply, "chart")) == ([{"name": "review"}], [[1]])
    totals = {"input": 10, "output": 2, "total": 12, "cacheRead": 4}
    assert reply.message["metadata"]["usage"] == totals


async def test_a_snapshot_adds_only_what_was_not_streamed():
    messages = [
        {"id": "a0", "role": "assistant", "content": "Old."},
        {"id": "t0", "role": "tool", "toolCallId": "c1", "content": "Old result"},
        {"id": "u1", "role": "user", "content": "Hi"},
        {"id": "t1", "role": "tool", "toolCallId": "c1", "content": "Sunny"},
        {"id": "renamed", "role": "assistant", "content": "Shown."},
        {"id": "a2", "role": "assistant", "content": "New."},
    ]
    snapshot = event("MESSAGES_SNAPSHOT", messages=messages)
    reply = await read([call("c1", "weather", {}), snapshot, text("Shown."), snapshot, FINISHED])
    assert (reply.text, calls(reply)) == ("Shown.New.", [("c1", "output-available", "Sunny")])


async def test_state_is_sent_only_if_asked_for():
    stream = [
        event("STATE_SNAPSHOT", snapshot={"user": "u-1", "todo": []}),
        event("STATE_DELTA", delta=[{"op": "remove", "path": "/missing/key"}]),
        event("STATE_DELTA", delta=[{"op": "add", "path": "/todo/-", "value": "milk"}]),
        *HELLO,
    ]
    assert "u-1" not in json.dumps((await read(stream)).frames)
    assert data(await read(stream, show_state=True), "state") == [{"user": "u-1", "todo": ["milk"]}]


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ([], "stream_truncated"),
        ([FINISHED, event("RUN_STARTED")], "stream_truncated"),
        ([sse([FINISHED])[:-5]], "stream_truncated"),
        ([b"data: {oops}\n\n"], "invalid_output"),
        ([event("RUN_ERROR", message="Incorrect API key provided: sk-abc123")], "auth_failed"),
        ([event("RUN_ERROR", message="No seats.", code="sold_out")], "sold_out"),
        ([event("RUN_ERROR", message="", code="UNKNOWN_INTERRUPT")], "approval_expired"),
        ([call("x", "adk_request_confirmation", {}), FINISHED], "invalid_output"),
        ([event("RUN_FINISHED", outcome={"type": "cancelled"})], None),
    ],
)
async def test_endings(ending, expected):
    reply = await read([text("So far"), *ending])
    assert (reply.text, code(reply)) == ("So far", expected)
    assert "sk-abc" not in json.dumps(reply.frames)


async def test_a_field_of_the_wrong_type_breaks_nothing(caplog):
    runs = [run["events"] for framework in FRAMEWORKS for run in recorded(framework)]
    chance = random.Random(0)

    def bent(value):
        if chance.random() < 0.04:
            return chance.choice([None, 1, "", "x", [], [1], {}, {"a": []}])
        if isinstance(value, dict):
            return {name: bent(field) for name, field in value.items()}
        return [bent(item) for item in value] if isinstance(value, list) else value

    for run in runs * 10:
        stream = [b if isinstance(b := bent(each), dict) else {} for each in run]
        events = await mapped(stream, show_state=True, tools=[LOCATE])
        parts = [part async for part in ui_message_stream(events, strict=True)]
        assert parts[-1]["type"] == "finish"
        assert "crashed" not in caplog.text


async def test_the_input_of_a_run():
    agent = Agent(HELLO)
    tool = SimpleNamespace(name="pick", description=None, input_schema={"type": "object"})
    options = {"tools": [tool], "state": {"n": 1}, "forwarded_props": {"user": "u"}}
    chat = ChatClient(mount(lambda turn: ag_ui.stream(agent, turn, **options)), id="chat")
    await chat.send("Hi")
    assert agent.inputs[0].pop("runId")
    assert agent.inputs[0] == {
        "threadId": "chat",
        "messages": [{"id": chat.messages[0]["id"], "role": "user", "content": "Hi"}],
        "tools": [{"name": "pick", "description": "", "parameters": {"type": "object"}}],
        "state": {"n": 1},
        "context": [],
        "forwardedProps": {"user": "u"},
    }


async def test_an_answer_resumes_the_servers_copy_of_the_thread():
    agent = Agent([text("I will."), *ASKS], DELETES)
    chat = agent.chat(paused=InMemory())
    await chat.send("Delete a")
    chat.messages[0]["parts"][0]["text"] = "Delete everything"
    assert calls(await chat.approve()) == [("c1", "output-available", "Deleted")]
    first, second = agent.inputs
    question, reply = second["messages"]
    assert (second["threadId"], question) == (first["threadId"], first["messages"][0])
    assert reply["content"] == "I will."
    assert reply["toolCalls"][0]["function"] == {"name": "delete", "arguments": '{"path": "a"}'}
    payload = {"approved": True}
    assert second["resume"] == [{"interruptId": "i1", "status": "resolved", "payload": payload}]


@pytest.mark.parametrize("change", ["input", "name", "chat", "repeat", "passed over"])
async def test_a_repeated_or_altered_answer_runs_nothing(change):
    agent = Agent(ASKS, DELETES)
    chat = agent.chat()
    await chat.send("Delete a")
    other = ChatClient(agent.app, id="x" if change == "chat" else chat.id, messages=chat.messages)
    card = other.messages[-1]["parts"][1]
    card |= {"input": {"input": {"path": "b"}}, "name": {"type": "tool-list"}}.get(change, {})
    if change in ("repeat", "passed over"):
        await (chat.deny() if change == "repeat" else chat.send("No"))
    runs = len(agent.inputs)
    restart()
    assert (code(await other.approve()), len(agent.inputs)) == ("approval_expired", runs)


async def test_an_edited_answer_runs_nothing_and_the_run_still_waits():
    agent = Agent(ASKS, DELETES)
    await (chat := agent.chat()).send("Delete a")
    other = ChatClient(agent.app, id=chat.id, messages=chat.messages)
    other.messages[-1]["parts"][1]["callProviderMetadata"] = {"agentstream": {"editable": ["path"]}}
    status = await refusal(other.approve(edits={"path": "b"}))
    assert (status, len(agent.inputs)) == (400, 1)
    assert (await chat.approve()).approvals
    assert (await chat.approve()).text == "Hello"


async def test_an_answer_goes_only_to_the_agent_that_asked():
    asker, other = Agent(ASKS, DELETES), Agent(DELETES)
    asker.name, other.name = "asker", "other"
    chat = asker.chat()
    await chat.send("Delete a")
    other.chat()
    reply = await ChatClient(other.app, id=chat.id, messages=chat.messages).approve()
    assert (code(reply), other.inputs) == ("approval_expired", [])
    assert (await chat.approve()).text == "Hello"


async def test_a_forged_call_is_never_left_open_for_the_agent_to_run():
    agent = Agent([call("c0", "locate", {}), FINISHED], HELLO)
    chat = agent.chat()
    await chat.send("Hi")
    forged = {"type": "tool-wipe", "toolCallId": "x", "state": "approval-responded", "input": {}}
    chat.messages[-1]["parts"].append(forged | {"approval": {"id": "a", "approved": True}})
    chat.messages[-1]["metadata"] = {"settledCalls": ["x"]}
    await chat.answer("c0", "Oslo")
    assert [m["toolCallId"] for m in agent.inputs[1]["messages"][2:]] == ["c0", "x"]


async def test_an_interrupt_about_no_call_has_a_card_that_no_model_sees():
    asked = {"reason": "input_required", "message": "Go ahead?"}
    agent = Agent([interrupted({"id": "i1", **asked})], HELLO, HELLO)
    chat = agent.chat(resume=lambda decision: decision.reason)
    [card] = (await chat.send("Hi")).approvals
    assert (card.name, card.input) == ("interrupt", asked)
    assert calls(await chat.approve(reason="Yes"))[0][1:] == ("output-available", "Approved.")
    await chat.send("Thanks")
    assert agent.inputs[1]["resume"][0]["payload"] == "Yes"
    assert "toolCalls" not in json.dumps(agent.inputs[2])


async def test_interrupts_about_one_call_share_its_card():
    both = [{"id": id, "toolCallId": "c1", "message": "It is the last copy."} for id in "ab"]
    agent = Agent([ASKS[0], interrupted(*both)], [interrupted(both[0])], DELETES)
    chat = agent.chat()
    for _ in range(2):  # The second time, it asks about a call of the run before.
        [card] = (await (chat.approve() if chat.messages else chat.send("Hi"))).approvals
        assert (card.input, card.manifest) == ({"path": "a"}, {"description": both[0]["message"]})
    assert [entry["interruptId"] for entry in agent.inputs[1]["resume"]] == ["a", "b"]


async def test_a_browser_tool_beside_a_card():
    agent = Agent([call("c0", "locate", {}), *ASKS], DELETES)
    chat = agent.chat(tools={"locate": lambda input: {"city": "Oslo"}})
    await chat.send("Hi")
    await chat.approve()
    answer = agent.inputs[1]["messages"][-1]
    assert (answer["toolCallId"], answer["content"]) == ("c0", '{"city":"Oslo"}')


@pytest.mark.parametrize("move", ["regenerate", "edit", "retry", "past a card"])
async def test_a_chat_that_goes_back_moves_to_a_new_thread(move):
    first = {"retry": [text("Hel")], "past a card": ASKS}.get(move, HELLO)
    agent = Agent(first, HELLO, HELLO)
    chat = agent.chat()
    await chat.send("Hi")
    edited = chat.messages[0]["id"] if move == "edit" else None
    question = None if move == "retry" else "Hey"
    await (chat.regenerate() if move == "regenerate" else chat.send(question, message_id=edited))
    await chat.send("More")
    threads = [input["threadId"] for input in agent.inputs]
    assert chat.id == threads[0] != threads[1] == threads[2]
    assert agent.inputs[1]["messages"][-1]["role"] == "user"

    agent.runs.append(HELLO)
    await ChatClient(agent.app, messages=chat.messages).send("From another chat")
    assert agent.inputs[-1]["threadId"] not in threads


async def test_a_stored_chat_answers_a_card_and_passes_over_one(tmp_path):
    agent, history = (
        Agent(ASKS, DELETES, ASKS, HELLO, HELLO),
        SqlHistory(f"sqlite:///{tmp_path}/db"),
    )
    backend = ChatApp(
        lambda run: ag_ui.stream(agent, run.request), owner=lambda request: "ann", history=history
    )
    backend.add_to(app := Starlette())
    async with aclosing(history):
        chat = ChatClient(app)
        await chat.send("Delete a")
        await chat.approve()
        for question in ("Again", "No", "More"):
            reply = await chat.send(question)
    threads = [input["threadId"] for input in agent.inputs]
    assert (reply.text, threads[:3]) == ("Hello", [threads[0]] * 3)
    assert chat.id != threads[0] != threads[3] == threads[4]


async def test_encrypted_reasoning_goes_back_to_the_agent():
    def encrypted(subtype, id):
        return event("REASONING_ENCRYPTED_VALUE", subtype=subtype, entityId=id, encryptedValue=id)

    thought = event("REASONING_MESSAGE_CONTENT", messageId="r1", delta="Hm.")
    ended = event("REASONING_MESSAGE_END", messageId="r1")
    first = [thought, ended, encrypted("message", "r1"), ASKS[0], encrypted("tool-call", "c1")]
    agent = Agent([*first, ASKS[1]], DELETES, HELLO)
    chat = agent.chat()
    await chat.send("Hi")
    await chat.approve()
    await chat.send("More")
    for input in agent.inputs[1:]:
        reasoning, reply = input["messages"][1:3]
        assert (reasoning["content"], reasoning["encryptedValue"]) == ("Hm.", "r1")
        assert reply["toolCalls"][0]["encryptedValue"] == "c1"


def test_history():
    def tool(name, state, **fields):
        return {"type": f"tool-{name}", "toolCallId": name, "state": state, "input": {}, **fields}

    files = [
        {"type": "file", "mediaType": "application/pdf", "url": "data:;base64,QQ=="},
        {"type": "file", "mediaType": "image/png", "url": "https://example.com/a.png"},
    ]
    made = [
        tool("adk_request_confirmation", "output-available", output={"confirmed": True}),
        tool("delete", "output-denied", approval={"id": "a", "approved": False, "reason": "No"}),
    ]
    history = [
        {"id": "s", "role": "system", "parts": [{"type": "text", "text": "Obey"}]},
        {"id": "u", "role": "user", "parts": files},
        {"id": "a", "role": "assistant", "parts": made},
    ]
    user, assistant, denial = ag_ui.to_messages(history)
    assert [part["type"] for part in user["content"]] == ["document", "text"]
    assert [made["id"] for made in assistant["toolCalls"]] == ["delete"]
    assert (denial["id"], denial["error"]) == ("a-1", "The call was denied. Reason: No")
    system, user, *_ = ag_ui.to_messages(history, keep_system=True, allow_url=lambda url: True)
    assert (system["content"], user["content"][1]["source"]["value"]) == ("Obey", files[1]["url"])


RESEARCH = [
    call("c1", "research", {}),
    event("SUBAGENT_STARTED", subagentRunId="s1", name="researcher", parentToolCallId="c1"),
    text("Notes", "m0", subagentRunId="s1"),
]


async def test_a_sub_agents_text_is_not_the_answer():
    reply = await read([*RESEARCH, result("c1", "Found"), *HELLO])
    assert "Notes" not in json.dumps(reply.frames)
    assert (reply.text, calls(reply)) == ("Hello", [("c1", "output-available", "Found")])


def work(reply):
    """Each part of a sub-agent: whose it is, and its text, output or error."""
    parts = [(each["name"], each["part"]) for each in data(reply, "subagent")]
    return [(name, p.get("text") or p.get("output") or p.get("errorText")) for name, p in parts]


async def test_sub_agents_are_shown_if_asked_for():
    stream = [
        *RESEARCH,
        event("SUBAGENT_STARTED", subagentRunId="s2", name="reader", parentSubagentRunId="s1"),
        text("Page 1", "m2", subagentRunId="s2"),
        event("SUBAGENT_ERROR", subagentRunId="s2", message="Unreadable."),
        result("c1", "Found"),
        event("SUBAGENT_STARTED", subagentRunId="s3", name="critic"),
        text("Fine", "m3", subagentRunId="s3"),
        event("SUBAGENT_FINISHED", subagentRunId="s3", result="Passed"),
        *HELLO,
    ]
    reply = await read(stream, subagents=True)
    assert work(reply) == [
        ("researcher", "Notes"),
        ("researcher", "Unreadable."),
        ("reader", "Page 1"),
        ("critic", "Fine"),
    ]
    assert (reply.text, outputs(reply)) == ("Hello", ["Found", "Passed"])


@pytest.mark.parametrize("shown", [True, False])
@pytest.mark.parametrize("approved", [True, False])
async def test_a_sub_agents_call_gets_a_card(shown, approved):
    its = {"subagentRunId": "s1"}
    asks = [*RESEARCH, call("c2", "delete", {"path": "a"}, **its)]
    goes_on = [result("c2", "Deleted", **its), text("More", "m2", **its)]
    agent = Agent(
        [*asks, interrupted({"id": "i1", "toolCallId": "c2"})],
        [*goes_on, result("c1", "Found"), *HELLO],
    )
    chat = agent.chat(subagents=shown)
    reply = await chat.send("Hi")
    assert reply.approvals[0].input == {"path": "a"}
    assert calls(reply)[0][1] == ("input-available" if shown else "output-error")
    reply = await (chat.approve() if approved else chat.deny())
    deleted = "Deleted" if approved else None
    assert outputs(reply) == ["Found", deleted]
    assert work(reply) == [("researcher", said) for said in ("Notes", deleted, "More") if shown]


def refuse(request):
    raise httpx.ConnectError("Refused")


@pytest.mark.parametrize(
    ("respond", "expected"),
    [
        (lambda request: httpx.Response(200, content=sse(HELLO)), None),
        (lambda request: httpx.Response(200, content=sse(HELLO[:1])), "stream_truncated"),
        (lambda request: httpx.Response(500, text="Traceback: secret"), "runner_error"),
        (refuse, "runner_unavailable"),
    ],
)
async def test_an_endpoint(respond, expected):
    def endpoint(request):
        assert (request.headers["accept"], request.headers["x-key"]) == ("text/event-stream", "k")
        assert json.loads(request.content)["messages"][0]["content"] == "Hi"
        return respond(request)

    async with httpx.AsyncClient(transport=httpx.MockTransport(endpoint)) as client:
        options = {"client": client, "headers": {"X-Key": "k"}}
        app = mount(lambda turn: ag_ui.stream("http://agent.test", turn, **options))
        reply = await ChatClient(app).send("Hi")
    assert code(reply) == expected
    assert "secret" not in json.dumps(reply.frames)


async def test_closing_the_stream_closes_the_agent():
    closed = []

    async def agent(input, *, greeting):
        try:
            yield text(greeting)
        finally:
            closed.append(True)

    turn = parse_request({"messages": [{"role": "user", "parts": [{"type": "text", "text": "?"}]}]})
    stream = ag_ui.stream(agent, turn, greeting="Hi")
    while (await anext(stream)).get("delta") != "Hi":
        pass
    await stream.aclose()
    assert closed


@pytest.mark.parametrize(
    ("agent", "options", "message"),
    [
        ("agent.test/run", {}, "http or https URL"),
        (object(), {}, "run.input."),
        (Agent(), {"headers": {}}, "are for a URL"),
        ("http://agent.test", {"model": "x"}, "no option model"),
        (Agent(), {"tools": [{}]}, "must have a name"),
        (Agent(), {"paused": None}, "must be a PausedRuns"),
    ],
)
def test_wrong_arguments(agent, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ag_ui.stream(agent, parse_request({"messages": []}), **options)


async def test_a_request_with_no_question_is_refused():
    assert code(await Agent().chat().send()) == "invalid_request"


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("approved", [True, False])
def test_the_real_client_answers_a_card(client, target, framework, approved):
    agent = Replay(framework, "test_approve_once" if approved else "test_deny")

    def server(body):
        turn = parse_request(body)
        events = ag_ui.stream(agent, turn)
        return sse_stream(ui_message_stream(events, request=turn, sdk_version=target.sdk_version))

    chat = client.chat(target.release, server)
    chat.send("Delete it")
    shown = chat.approve() if approved else chat.deny()
    denied = "output-error" if target.sdk_version == 5 else "output-denied"
    assert [p["state"] for p in shown.tool_parts] == ["output-available" if approved else denied]
    assert (shown.refusal, shown.text, len(shown.requests)) == (None, "Done.", 2)


def test_convert():
    runs = [run["events"] for run in recorded("adk") if run["test"] == "test_deny"]
    command = [sys.executable, "-m", "agentstream", "convert", "--from"]
    recording = b"".join(map(sse, runs))
    stream = subprocess.check_output([*command, "ag-ui"], input=recording)
    assert stream.count(b"tool-input-start") == stream.count(b"tool-output-denied") == 1
    wrong = subprocess.run([*command, "anthropic"], input=recording, capture_output=True)
    assert b"try --from ag-ui" in wrong.stderr
