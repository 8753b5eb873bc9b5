"""Thousands of readers leave at random points, and nothing stays behind."""

import asyncio
import gc
import os
import random
import sys
import threading
from collections import Counter
from contextlib import asynccontextmanager

from agentstream import ChatApp, UIMessageStreamResponse, allow_all, events as e
from agentstream._chat.running import worker
from agentstream.stores import MemoryStore
from tests.support import body

from .puppet import soon
from .tab import Tab, ticks

DISCONNECTS = int(os.environ.get("DISCONNECTS", 2_000))  # `make fuzz` asks for more.
AT_ONCE = 250
STORY = [e.thought("Hm."), "One ", "two ", e.tool_call("c1", "ls"), e.tool_result("c1", 1), "."]


class Leaver:
    """The far end of an ASGI call. It leaves some turns of the loop after so many messages."""

    def __init__(self, rng, path="/", content=None, *, most_messages=8):
        spec_version = rng.choice(["2.3", "2.4"])
        self.scope = {
            "type": "http",
            "asgi": {"spec_version": spec_version},
            "headers": [(b"content-type", b"application/json")],
        }
        self.scope |= {"method": "POST" if content else "GET", "path": path, "query_string": b""}
        self._unsent = [{"type": "http.request", "body": content}] if content else []
        self._messages, self._delay = rng.randint(0, most_messages), rng.choice([0, 0, 1, 2, 5])
        self._send_ticks = rng.choice([0, 0, 1])
        self._enough = asyncio.Event()
        self.left = False

    async def call(self, app):
        await app(self.scope, self._receive, self._send)

    async def _receive(self):
        if self._unsent:
            return self._unsent.pop()
        if self._messages > 0:
            await self._enough.wait()
        await ticks(self._delay)
        self.left = True
        return {"type": "http.disconnect"}

    async def _send(self, message):
        if self._messages <= 0 and self.scope["asgi"]["spec_version"] == "2.4":
            self.left = True
            raise OSError("the reader has left")
        self._messages -= 1
        if self._messages <= 0:
            self._enough.set()
        await ticks(self._send_ticks)


class Census:
    def __init__(self):
        self.open = self.disconnects = 0
        self.outcomes = Counter()

    async def on_finish(self, message, outcome):
        await ticks(1)
        self.outcomes[outcome] += 1


async def generator(census, pace, ending):
    census.open += 1
    try:
        for event in STORY:
            await ticks(pace)
            yield event
        await ending()
    finally:
        await ticks(2)
        census.open -= 1


class OpenAlready:
    """Like a provider's stream, it holds a connection before anyone iterates it."""

    def __init__(self, census, pace, ending):
        census.open += 1
        self._census, self._events = census, generator(census, pace, ending)

    def __aiter__(self):
        return self._events

    async def aclose(self):
        await ticks(1)
        self._census.open -= 1


def in_a_thread(census, pace, ending):
    while True:
        yield from STORY


@asynccontextmanager
async def nothing_left(census):
    tasks, threads = asyncio.all_tasks(), set(threading.enumerate())
    yield
    assert (asyncio.all_tasks(), census.open) == (tasks, 0)
    await soon(lambda: set(threading.enumerate()) <= threads)


def blocks_in_use():
    while gc.collect():
        pass
    # The interpreter's own caches hold thousands of blocks, enough to hide a small leak.
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
    return sys.getallocatedblocks()


async def storm(census, wave, caplog):
    """One wave warms up. After it, a leak of one object in ten disconnects would show."""
    gc.disable()  # A collection of the young once a wave is much quicker.
    try:
        blocks = None
        while census.disconnects < DISCONNECTS:
            async with nothing_left(census):
                await wave()
            await ticks(1)  # The callback that woke this task still holds the wave's tasks.
            gc.collect(0)
            blocks = blocks or blocks_in_use()
        assert blocks_in_use() - blocks < 1_000  # One block for each would be more.
    finally:
        gc.enable()
    assert not caplog.records


async def test_responses(caplog):
    rng, census, expected = random.Random(1), Census(), Counter()

    async def one():
        [kind] = rng.choices([generator, OpenAlready, in_a_thread], [50, 49, 1])
        events = kind(census, rng.randint(0, 2), asyncio.Event().wait)
        leaver, on_finish = Leaver(rng), rng.choice([census.on_finish, None, None, None])
        expected["cancelled"] += on_finish is not None
        await leaver.call(UIMessageStreamResponse(events, on_finish=on_finish))
        census.disconnects += leaver.left

    await storm(census, lambda: asyncio.gather(*(one() for _ in range(AT_ONCE))), caplog)
    assert census.outcomes == expected


async def test_chats(caplog, monkeypatch):
    """Each run loses its sender and four resumed readers. Then it ends, or is stopped."""
    rng, census, gates, expected = random.Random(2), Census(), {}, Counter()
    store = MemoryStore(retention=1e-6)
    monkeypatch.setattr(worker, "SECONDS_A_STOP_WAITS", 1e-6)

    def agent(run):
        kind = rng.choice([generator, OpenAlready])
        return kind(census, rng.randint(0, 2), gates[run.request.chat_id].wait)

    app = ChatApp(agent, authorize=allow_all, store=store, on_finish=census.on_finish)

    async def one(id):
        gates[id], sender = asyncio.Event(), Leaver(rng, "/", body(id=id), most_messages=2)
        run = asyncio.create_task(sender.call(app))
        await ticks(1)
        readers = [Leaver(rng, f"/{id}/stream", most_messages=2) for _ in range(4)]
        await asyncio.gather(*(reader.call(app) for reader in readers))
        await soon(lambda: sender.left)
        census.disconnects += sum(r.left for r in [sender, *readers])
        expected[outcome := rng.choice(["success", "cancelled"])] += 1
        if outcome == "success":
            gates[id].set()
        else:
            await Tab(app, f"/{id}/stop").to_the_end()
        await run
        del gates[id]

    async def wave():
        await asyncio.gather(*(one(f"{rng.random()}") for _ in range(AT_ONCE // 5)))
        await store.running("")  # It forgets only when it is used.

    await storm(census, wave, caplog)
    assert census.outcomes == expected


async def test_a_closing_loop_does_not_cancel_the_agents_clean_up_again():
    """It cancels every task, in any order. Here the agent's is first."""
    tasks, closed = asyncio.Queue(), []

    async def agent():
        try:
            yield "Hi"
            tasks.put_nowait(asyncio.current_task())
            await asyncio.Event().wait()
        finally:
            await ticks(5)
            closed.append(True)

    request = asyncio.create_task(Tab(UIMessageStreamResponse(agent()), "/").to_the_end())
    own = await tasks.get()
    for task in [own, *asyncio.all_tasks() - {own, asyncio.current_task()}]:
        task.cancel()
    await asyncio.wait([request])
    await soon(own.done)
    assert closed == [True]
