"""The same conversations through `ChatClient` and the npm client: same requests, same messages."""

import json
import random

import pytest
from starlette.requests import Request

from agentstream import parse_request, sse_stream, ui_message_stream
from agentstream.testing import ChatClient
from golden import SCENARIOS
from tests.testing.backends import (
    FINISH,
    START,
    STEP,
    ask,
    begin,
    call,
    output,
    says,
    sse,
    start,
    text,
    write,
)

each_major = pytest.mark.parametrize("major", [5, 6, 7])

AWKWARD_JSON = {"b": 1.0, "10": 2**64, "2": [-0.0, 1e21, 1e-7, 2**53 + 1], "02": "\ud800 é 😀"}
FILE = {"type": "file", "mediaType": "text/plain", "url": "data:text/plain,Hi"}
SHOWN = {"type": "finish", "messageMetadata": {}}
SEEDS = 12
# N.0.0 keeps no id on a reasoning part, and 5.0.0 takes no `providerExecuted` from an error.
HELD_DIFFERENTLY_AT_FIRST = {
    5: [b"reasoning-start", b"providerExecuted"],
    6: [b"reasoning-start"],
    7: [b"reasoning-start"],
}


class Twins:
    """Both clients. `respond(number, body)` answers the real one, and its bytes are replayed."""

    def __init__(self, client, major, respond, *, release="last", tools=None, check=False, **both):
        self.respond = respond
        self.responses, self.posted, self.cut_at = [], [], None
        self.real = client.chat(f"{major}-{release}", self._serve, id="chat", tools=tools, **both)
        tools = {name: lambda _, value=value: value for name, value in (tools or {}).items()}
        self.ours = ChatClient(
            self._replay, sdk_version=major, id="chat", tools=tools, check=check, **both
        )

    async def do(self, action, *arguments, **options):
        """Our reply, or None if both clients loop."""
        sent = len(self.responses)
        real = getattr(self.real, action)(*arguments, **options)
        ours = getattr(self.ours, action)(*arguments, **options)
        if real.looped:
            self.responses += self.responses[-1:] * 2  # Ours gives up a little later.
            with pytest.raises(AssertionError, match="Request loop"):
                await ours
            return None
        reply = await ours
        self.compare(real)
        if len(self.responses) > sent:
            assert (reply.error is None) == (real.error is None)
        return reply

    async def stop_after(self, frames, words):
        self.real.hold(frames=frames).send(words)
        async with self.ours.send(words) as reply:
            for _ in range(frames):
                await anext(reply)
            await self.ours.stop()
        self.compare(self.real.stop())

    async def break_after(self, frames, words):
        real = self.real.cut(frames=frames).send(words)
        self.cut_at = frames
        with pytest.raises(ConnectionError):
            await self.ours.send(words)
        self.compare(real)

    def compare(self, real):
        theirs = [request.body for request in real.requests]
        assert view(self.posted, self.ours.messages) == view(theirs, real.messages)

    async def _serve(self, body):
        response = self.respond(len(self.responses), json.loads(body) if body else None)
        if hasattr(response, "__aiter__"):
            response = b"".join([chunk async for chunk in response])
        self.responses.append(response)
        return response

    async def _replay(self, scope, receive, send):
        body = await Request(scope, receive).body()
        self.posted.append(json.loads(body) if body else None)
        response = self.responses[len(self.posted) - 1]
        await begin(send, 204 if response is None else 200)
        cut_at, self.cut_at = self.cut_at, None
        for frame in (response or b"").split(b"\n\n")[:-1][:cut_at]:
            await write(send, frame + b"\n\n", more=True)
        if cut_at is None:
            await write(send, b"")


def view(bodies, messages):
    """As JSON text, in which `1` is not `1.0`, with the ids that a client drew numbered."""
    held = [*(body["messages"] for body in bodies if body), messages]
    named = [message["id"] for messages in held for message in messages]
    named += [body.get("messageId", "") for body in bodies if body]
    ids = dict.fromkeys(id for id in named if len(id) == 16)
    shown = json.dumps([bodies, messages], sort_keys=True, indent=1)
    for number, id in enumerate(ids):
        shown = shown.replace(id, f"drawn-{number}")
    return shown


def in_order(*bodies):
    return lambda number, _: bodies[number]


@each_major
@pytest.mark.parametrize("release", ["first", "last"])
async def test_golden_scenarios(client, major, release):
    for scenario in SCENARIOS.values():
        wire = b"".join(scenario.sse(major))
        if release == "first" and any(mark in wire for mark in HELD_DIFFERENTLY_AT_FIRST[major]):
            continue

        def respond(number, body, turns=scenario.turns):
            events = [*turns, ["Again."]][number]
            request = parse_request(body)
            return sse_stream(ui_message_stream(events, request=request, sdk_version=major))

        twins = Twins(client, major, respond, release=release, check=True)
        await twins.do("send", "Hi")
        for action in scenario.actions:
            await twins.do(action.pop("do"), action.pop("call_id", None), **action)
        assert (await twins.do("send", "And?")).text == "Again."


@each_major
async def test_extra_fields_and_files(client, major):
    respond = in_order(sse(START, call("c1"), FINISH), says("Noon"), says("Noon again"))
    body = {"model": "small", "id": "forged", "messageId": "forged"}
    twins = Twins(client, major, respond, body=body, tools={"clock": "noon"})
    reply = await twins.do("send", "Hi", files=[FILE], body={"model": "big", "n": 1.0})
    assert [request["model"] for request in reply.requests] == ["big", "big"]
    await twins.do("regenerate")


@each_major
async def test_json_comes_back_as_javascript_writes_it(client, major):
    respond = in_order(sse(START, call("c1", input=AWKWARD_JSON), FINISH), says("Fine"))
    twins = Twins(client, major, respond)
    await twins.do("send", "Hi")
    await twins.do("answer", "c1", AWKWARD_JSON)
    bodies = twins.posted[1], twins.real.wait().requests[1].body
    ours, theirs = (body["messages"][1]["parts"][0] for body in bodies)
    assert list(ours["input"]) == list(theirs["input"]) == ["2", "10", "b", "02"]
    assert json.dumps(ours["output"]) == json.dumps(theirs["output"])


@each_major
async def test_a_loop_is_a_loop_for_both(client, major):
    twins = Twins(client, major, lambda *_: sse(start("m"), call("c1"), output("c1"), FINISH))
    assert await twins.do("send", "Hi") is None


@each_major
async def test_sending_by_hand(client, major):
    pause = sse(start("m1"), STEP, call("c1"), ask("c1", major), FINISH)
    respond = in_order(pause, says("Later"), sse(START, STEP, *text("Done"), FINISH))
    twins = Twins(client, major, respond, auto_send=False)
    await twins.do("send", "Hi")
    assert (await twins.do("approve", reason="Fine")).requests == []
    await twins.do("send", "Something else")
    await twins.do("send")


class Improviser:
    """A careless backend. What it sends depends on the seed and on the request."""

    def __init__(self, seed, major):
        self.random = random.Random(seed)
        self.major = major
        self.last = None
        self.budget = 0

    def __call__(self, number, body):
        choose = self.random.choice
        if body is None:
            return choose([None, self.last, self.last, sse(*text("rest", "r"), FINISH)])
        last = body["messages"][-1] if body["messages"] else {"role": "user"}
        own_id = last["id"] if last["role"] == "assistant" and len(last["id"]) < 16 else None
        frames = [choose([START, start(own_id or f"m{number}"), start(f"m{number}"), start("m0")])]
        if last["role"] == "assistant":
            decided = [p for p in last["parts"] if p.get("state") == "approval-responded"]
            frames += [output(part["toolCallId"]) for part in decided if choose([0, 1, 1])]
        self.budget -= 1
        if self.budget < 0:
            frames += [STEP, *text("Enough")]
        else:
            for index in range(choose([0, 1, 2, 2, 3])):
                frames += self._something(choose([f"c{number}-{index}"] * 5 + ["c"]), number)
        self.last = sse(*frames, *choose([[FINISH], [SHOWN], [STEP, SHOWN], [STEP], []]))
        return self.last

    def _something(self, id, number):
        streamed = {"type": "tool-input-start", "toolCallId": id, "toolName": "clock"}
        delta = {"type": "tool-input-delta", "toolCallId": id, "inputTextDelta": '{"a": [1.0, "x'}
        return self.random.choice(
            [
                [STEP, *text("Hello")],
                [STEP, call(id, "rm"), ask(id, self.major)],
                [call(id, "rm", AWKWARD_JSON), ask(id, self.major)],
                [call(id)],
                [call(id, dynamic=True)],
                [call(id, "zone")],
                [call(id), output(id)],
                [call(id), output(id, preliminary=True)],
                [call(id, "zone", providerExecuted=True)],
                [streamed, delta],
                text("Cut")[:2],
                [{"type": "data-note", "id": "n", "data": number}],
                [{"type": "data-note", "data": number, "transient": True}],
                [start(f"n{number}")],
                [{"type": "error", "errorText": "Broke"}],
                [output("unheard-of")],
                [{"type": "text-start", "id": "t", "colour": "red"}],
                [{"type": "nonsense"}],
            ]
        )


@each_major
async def test_seeded_conversations_with_a_careless_backend(client, major):
    done = set()
    for seed in range(SEEDS):
        backend = Improviser(seed, major)
        twins = Twins(client, major, backend, tools={"zone": "Lisbon"})
        reply, choose = None, backend.random.choice
        for _ in range(6):
            backend.budget = 3
            named = [message["id"] for message in twins.ours.messages if len(message["id"]) < 16]
            moves = [("send", "Hi")]
            if reply:
                moves += [("send",), ("resume",), ("regenerate", choose([None, *named]))]
                waiting = [call.call_id for call in reply.approvals + reply.browser_calls]
                for card in reply.approvals if len(set(waiting)) == len(waiting) else ():
                    moves += [("approve", card.call_id), ("deny", card.call_id)] * 3
                for tool in reply.browser_calls if len(set(waiting)) == len(waiting) else ():
                    moves += [("answer", tool.call_id, {"hour": 12.0})] * 4
            move = choose(moves) if twins.ours.messages else moves[0]
            done.add(move[0])
            if not (reply := await twins.do(*move)):
                break
    assert done == {"send", "resume", "regenerate", "approve", "deny", "answer"}


LONG = [
    start("m1"),
    STEP,
    *text("Looking"),
    {"type": "tool-input-start", "toolCallId": "c1", "toolName": "find"},
    {"type": "tool-input-delta", "toolCallId": "c1", "inputTextDelta": '{"q": "ca'},
    call("c1", "find", {"q": "cats"}, providerExecuted=True),
    output("c1"),
    STEP,
    *text("Found"),
    FINISH,
]


@each_major
@pytest.mark.parametrize("interrupt", ["stop_after", "break_after"])
async def test_resuming_from_every_frame(client, major, interrupt):
    for frames in range(1, len(LONG)):
        twins = Twins(client, major, in_order(sse(*LONG), sse(*LONG), None))
        await getattr(twins, interrupt)(frames, "Hi")
        assert (await twins.do("resume")).text.endswith("LookingFound")
        assert (await twins.do("resume")).status == 204


@each_major
async def test_a_browser_tool_fails(client, major):
    twins = Twins(client, major, in_order(sse(START, call("c1"), FINISH), says("Sorry")))
    await twins.do("send", "Hi")
    assert (await twins.do("answer", "c1", error="No clock")).text == "Sorry"
