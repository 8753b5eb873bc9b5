"""Random chats with failures, stops and cards, whose every request must be acceptable."""

import json
import random
from collections import Counter
from contextlib import aclosing
from itertools import count, pairwise

import anyio
import pytest

from agentstream import RunConfig, ToolError, agent_events, events, tool
from agentstream.testing import ChatClient
from tests.sources import providers as wire
from tests.sources.chats import mount
from tests.sources.history_rules import RULES, signature
from tests.sources.providers import ANTHROPIC, CHAT, PROVIDERS, RESPONSES

SEEDS = range(12)
PNG = "iVBORw0KGgoAAAANSUhEUg" + "A" * 66
VALUES = [
    "plain",
    "",
    None,
    20.0,
    1e21,
    2**60 + 1,
    {"2025": 1, "2024": 0.5, "é": "😀"},
    {"type": "image", "mimeType": "image/png", "data": PNG},
]
IDS = ["call_0", "call_0", "call_1", "tool:1|x", "x" * 80]
OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
CITATION = {"type": "web_search_result_location", "url": "https://a.example", "title": None}


def chat_reply(model, history, text, calls, cut):
    chunks = wire.chat_reply(text, calls)
    if thought := model.rng.choice([None, {"reasoning_content": ""}, {"reasoning_content": "Hm"}]):
        chunks.insert(1, wire.chunk(**thought))
    return [*chunks[:-2], wire.chunk("length")] if cut else chunks


def responses_reply(model, history, text, calls, cut):
    rng, items, caller = model.rng, [], {}
    programs = Counter(i["call_id"] for i in history if i.get("type", "").startswith("program"))
    for id in (id for id, mentions in programs.items() if mentions == 1):
        items.append({"type": "program_output", "call_id": id, "result": "1"})
    if rng.random() < 0.5:
        items.append({"type": "reasoning", "summary": [], "encrypted_content": "sealed"})
    if not items and rng.random() < 0.3:
        items.append({"type": "web_search_call", "action": {"query": "q"}})
    if text:
        items.append({**wire.said(text)[-1]["item"], "phase": "commentary"})
    if calls and rng.random() < 0.3:
        id = f"program_{next(model.numbers)}"
        items.append({"type": "program", "call_id": id, "code": "f()", "fingerprint": "sealed"})
        caller = {"caller": {"type": "program", "caller_id": id}}
    for id, name, input in calls:
        call = {"call_id": id, "name": name, "arguments": json.dumps(input), **caller}
        items.append({"type": "function_call", **call})
    if not calls and rng.random() < 0.2:
        items.append({"type": "compaction", "encrypted_content": "sealed"})
    outputs = (wire.output({**item, "id": f"item_{next(model.numbers)}"}) for item in items)
    return wire.response(*outputs, ending="incomplete" if cut else "completed")


def anthropic_reply(model, history, text, calls, cut):
    rng, blocks = model.rng, []

    def think():
        if rng.random() < 0.7:
            signed = signature(history, blocks)
            blocks.append({"type": "thinking", "thinking": "Hm", "signature": signed})

    def search():
        id = f"srvtoolu_{next(model.numbers)}"
        blocks.append({"type": "server_tool_use", "id": id, "name": "web_search", "input": {}})
        return {"type": "web_search_tool_result", "tool_use_id": id, "content": []}

    think()
    for _ in range(rng.choice([0, 0, 1, 2])):
        results = [search() for _ in range(rng.randint(1, 2))]
        blocks += results
        if rng.random() < 0.5:
            blocks.append({"type": "text", "text": "It is 😀 "})
            blocks.append({"type": "text", "text": "so", "citations": [CITATION]})
        think()
    blocks += [{"type": "text", "text": text}] if text else []
    if calls and rng.random() < 0.2:
        search()  # Beside a call of the application's, it gets no result.
    streamed = [*map(wire.block, blocks), *(wire.use_block(*call) for call in calls)]
    return wire.message(
        *streamed, stop=rng.choice(["max_tokens", "refusal"]) if cut else "end_turn"
    )


REPLIES = {CHAT: chat_reply, RESPONSES: responses_reply, ANTHROPIC: anthropic_reply}


class RandomModel:
    def __init__(self, provider, rng):
        self.provider, self.rng = provider, rng
        self.requests = []
        self.numbers = count()
        self.may_run = set()
        """The numbers of the calls whose replies were whole."""

    def reply(self, history, tools):
        rng = self.rng
        self.requests.append(history)
        names = [described.get("function", described)["name"] for described in tools]
        ids = dict.fromkeys(rng.sample(IDS, rng.choice([0, 0, 1, 1, 2])))
        calls = [
            (id, rng.choice(names), {"number": next(self.numbers), "value": rng.choice(VALUES)})
            for id in ids
        ]
        text = rng.choice(["Some text.", "More text. ", "\n\n", ""])
        fate = rng.choice(["whole"] * 6 + ["cut", "dropped", "overloaded", "raises"])
        chunks = REPLIES[self.provider](self, history, text, calls, fate == "cut")
        if fate == "whole":
            self.may_run |= {input["number"] for *_, input in calls}
        yield from chunks if fate in ("whole", "cut") else chunks[: rng.randrange(len(chunks) - 2)]
        if fate == "overloaded":
            yield OVERLOADED
        elif fate == "raises":
            raise ConnectionError


class RandomChat:
    def __init__(self, provider, seed):
        self.rng = random.Random(seed)
        self.model = RandomModel(provider, self.rng)
        self.ran = []
        self.events_before_stop = -1
        tools = [
            tool(name="files.read")(self.look_up),
            tool(name="refund", needs_approval=True)(self.look_up),
            tool(self.fail),
        ]
        config, version = RunConfig(self.agent, tools=tools), (5, 6, 7)[seed % 3]
        app = mount(lambda turn: agent_events(config, turn), secret="s" * 32, sdk_version=version)
        self.page = ChatClient(app, sdk_version=version)

    def look_up(self, number: int, value: object):
        self.ran.append(number)
        return value

    def fail(self, number: int, value: object):
        raise ToolError("No.")

    async def tool_loop(self, run):
        source = self.model.provider.source
        for _ in range(4):
            reply = self.model.reply(source.to_messages(run.messages), source.to_tools(run.tools))
            async for event in source.to_events(self.streamed(reply)):
                yield event
            if not run.open_calls:
                return
            async for event in run.call_tools():
                yield event

    async def streamed(self, chunks):
        for chunk in chunks:
            yield chunk

    async def agent(self, run):
        """It waits where the person is to press Stop, so the page has all that was produced."""
        async with aclosing(self.tool_loop(run)) as loop:
            async for event in loop:
                yield event
                self.events_before_stop -= 1
                if self.events_before_stop == 0:
                    yield events.notice("Press Stop")
                    await anyio.sleep_forever()

    def may_retry(self):
        """A page may go back to an earlier message whose approval it holds to be undelivered."""
        return "approval" not in json.dumps(self.page.messages[:-1])

    async def play(self):
        rng, page, cards = self.rng, self.page, []
        for turn in range(8):
            self.events_before_stop = rng.randint(1, 14) if rng.random() < 0.3 else -1
            if cards and rng.random() < 0.8:
                id = cards[0].call_id
                action = page.approve(id) if rng.random() < 0.6 else page.deny(id, reason="No")
            elif turn and not cards and self.may_retry() and rng.random() < 0.5:
                action = page.send()
            else:
                action = page.send(f"Question {turn}")
            async with action as reply:
                async for frame in reply:
                    if frame["type"] == "data-agent-notice":
                        break
            cards = reply.approvals


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("provider", PROVIDERS, ids=str)
async def test_each_request_is_acceptable_and_a_prefix_of_the_next(provider, seed):
    chat = RandomChat(provider, seed)
    await chat.play()
    requests = chat.model.requests
    assert len(requests) > 1
    for history in requests:
        RULES[provider](history)
    for earlier, later in pairwise(requests):
        if "[Continue.]" in json.dumps(earlier[-1]) and "Question" in str(later[len(earlier) - 1]):
            earlier = earlier[:-1]  # A retry that produced nothing leaves no trace on the page.
        # As text, since Python holds 20 and 20.0 to be equal, and ignores the order of keys.
        assert json.dumps(later[: len(earlier)], indent=1) == json.dumps(earlier, indent=1)
    assert set(chat.ran) <= chat.model.may_run
    assert len(set(chat.ran)) == len(chat.ran)
