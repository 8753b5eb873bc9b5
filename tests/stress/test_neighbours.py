"""No request, agent or reader takes the memory, the event loop or the store from the others."""

import asyncio
import threading
import tracemalloc

import pytest

from agentstream import ChatApp, UIMessageStreamResponse, allow_all
from agentstream._base.limits import MOST_PARTS_CONTINUED
from agentstream._chat.resuming import follower
from agentstream.history import SqlHistory
from agentstream.stores import MemoryStore, RedisStore, StoreError
from agentstream.testing import ChatClient
from benchmarks.asgi import drain, requesting
from benchmarks.work import post
from tests.server.owned import http, owned, stored, tab, texts
from tests.support import body

pytestmark = pytest.mark.programs


def continued_with_calls(number):
    state = {"type": "tool-t", "state": "output-available", "input": {}, "output": 1}
    parts = [state | {"toolCallId": f"c{n}"} for n in range(number)]
    return body({"id": "m", "role": "assistant", "parts": parts}, id="chat")


@pytest.fixture
def traced():
    tracemalloc.start()
    yield tracemalloc.get_traced_memory
    tracemalloc.stop()


async def test_events_that_give_no_frame_let_other_tasks_run():
    turns_seen = []

    async def silent():
        for n in range(5000):
            if n == 10:
                asyncio.get_running_loop().call_soon(turns_seen.append, n)
            yield {"type": "usage", "input": 1}
        yield f"{len(turns_seen)}"

    assert (await ChatClient(UIMessageStreamResponse(silent())).send("Hi")).text == "1"


@pytest.mark.parametrize(("extra", "status"), [(0, 200), (1, 413)])
async def test_a_continued_message_has_a_limit_of_parts(extra, status):
    async with http(ChatApp(lambda run: "Done", authorize=allow_all)) as client:
        response = await client.post(
            "/", content=continued_with_calls(MOST_PARTS_CONTINUED + extra)
        )
    assert response.status_code == status


async def test_a_continued_message_costs_less_than_an_encoders_buffer_a_part(traced):
    request = continued_with_calls(2000)
    await drain(requesting(ChatApp(lambda run: "Done", authorize=allow_all), request))
    assert traced()[1] < 2000 * 4096


async def test_resumed_readers_keep_no_copy_of_the_log(traced):
    go_on, has_all = asyncio.Event(), asyncio.Semaphore(0)

    async def agent(run):
        for _ in range(200):
            yield "x" * 10_000
        yield "last"
        await go_on.wait()

    app = ChatApp(agent, authorize=allow_all)

    async def watched(scope, receive, send):
        async def note(message):
            if b"last" in message.get("body", b""):
                has_all.release()

        await app(scope, receive, note)

    async with asyncio.TaskGroup() as group:
        group.create_task(drain(requesting(watched, post())))
        await has_all.acquire()
        before = traced()[0]
        for _ in range(20):
            group.create_task(drain(requesting(watched, line="GET /chat/stream")))
            await has_all.acquire()
        each = (traced()[0] - before) / 20
        go_on.set()
    assert each < 2_000_000 / 4


async def test_a_large_question_with_an_emoji_is_stored_as_ascii_and_loads_whole():
    history, question = SqlHistory("sqlite://"), "😀" + "x" * 9 * 2**20
    await tab(app := owned(lambda run: "Done", history)).send(question)
    _, rows = await history.outline("chat")
    assert all(map(str.isascii, (await history.bodies("chat", [row.id for row in rows])).values()))
    assert texts((await stored(app))["messages"]) == [question, "Done"]
    await history.aclose()


class Slow(MemoryStore):
    async def append(self, *arguments, **options):
        await asyncio.sleep(0.05)
        return await super().append(*arguments, **options)


@pytest.mark.parametrize("make", [lambda: MemoryStore(max_bytes=20_000), Slow])
async def test_the_chat_is_free_once_its_sender_has_the_end(make):
    async def agent(run):
        for _ in range(50):
            yield "x" * 1000
            await asyncio.sleep(0)

    store, holders = make(), []
    app = ChatApp(agent, authorize=allow_all, store=store)

    async def watched(scope, receive, send):
        async def note(message):
            if b"[DONE]" in message.get("body", b""):
                holders.append(await store.running("chat"))

        await app(scope, receive, note)

    await drain(requesting(watched, post()))
    assert holders == [None]


async def test_a_command_that_is_sent_again_gets_its_first_reply(redis_server, monkeypatch):
    store = RedisStore(redis_server.url, prefix="repeated")
    send = store._pipeline.send

    async def twice(*command):
        await send(*command)
        return await send(*command)

    await store.paused.put("key", b"run")
    monkeypatch.setattr(store._pipeline, "send", twice)
    assert await store.begin("chat", "r1")
    assert [await store.mark("chat", "approval", 1, 60) for _ in range(2)] == [0, 1]
    assert [await store.paused.take("key") for _ in range(2)] == [b"run", None]
    await store.aclose()


async def test_the_timeout_reaches_the_connection(redis_server):
    store = RedisStore(redis_server.url, timeout=30)
    assert store._client.redis.connection_pool.connection_kwargs["socket_timeout"] >= 30
    await store.aclose()


async def test_an_idle_reader_waits_to_be_woken_and_does_not_poll(redis_server):
    tokens, reads = asyncio.Queue(), []

    class Counted(RedisStore):
        async def read(self, *arguments):
            reads.append(arguments)
            return await super().read(*arguments)

    async def agent(run):
        yield "First"
        yield await tokens.get()

    stores = [Counted(redis_server.url, prefix="idle", lease=600) for _ in range(2)]
    one, other = (ChatApp(agent, authorize=allow_all, store=s) for s in stores)
    async with ChatClient(one, id="chat").send("Hi"):
        reader = asyncio.create_task(asyncio.wait_for(ChatClient(other, id="chat").resume(), 30))
        # A reader that polls, even at its slowest, is never silent for so long.
        async with asyncio.timeout(20):
            seen = 0
            while not reads or seen != len(reads):
                seen = len(reads)
                await asyncio.sleep(3 * follower._LONGEST_PAUSE)
        tokens.put_nowait(" more")
        assert (await reader).text == "First more"
    for store in stores:
        await store.aclose()


async def test_a_timeout_does_not_cost_a_database_in_memory_its_chats(monkeypatch):
    history, release = SqlHistory("sqlite://"), threading.Event()
    await tab(app := owned(lambda run: "Done", history)).send("Hi")

    def hang(db):
        db.exec_driver_sql("DELETE FROM agentstream_messages")
        release.wait(30)

    with monkeypatch.context() as patch, pytest.raises(StoreError, match="did not answer"):
        patch.setattr(history._database.writes, "_timeout", 0.1)
        await history._database.writes.transact(hang)
    release.set()
    assert texts((await stored(app))["messages"]) == ["Hi", "Done"]
    await history.aclose()
