"""One contract for every store, and then what is each one's own."""

import asyncio
import hashlib
import secrets

import pytest
import redis.asyncio

from agentstream.stores import Entry, MemoryStore, Page, RedisStore, StoreError
from tests.programs import RedisServer, free_port

pytestmark = pytest.mark.programs


@pytest.fixture(scope="module")
def cluster():
    bus = str(free_port())
    with RedisServer("--cluster-enabled", "yes", "--cluster-port", bus) as server:
        with redis.Redis(port=server.port, host="127.0.0.1") as client:
            client.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        yield server


@pytest.fixture(params=["memory", "redis-url", "redis-text-client", "redis-cluster"])
async def make(request, redis_server, cluster):
    client = None
    if request.param == "redis-text-client":
        client = redis.asyncio.from_url(redis_server.url, decode_responses=True)
    elif request.param == "redis-cluster":
        async with redis.asyncio.from_url(cluster.url) as node:
            while "fail" in (await node.execute_command("CLUSTER INFO"))["cluster_state"]:
                await asyncio.sleep(0.05)
        client = redis.asyncio.RedisCluster.from_url(cluster.url)
    made = []

    def make(**options):
        if request.param == "memory":
            return MemoryStore(**options)
        made.append(RedisStore(client or redis_server.url, prefix=secrets.token_hex(), **options))
        return made[-1]

    yield make
    for closable in [*made, client] if client else made:
        await closable.aclose()


async def read_all(store, run="r1"):
    chunks, more = [], True
    while more:
        page, more = await store.read("chat", run, len(chunks))
        chunks += page
    return chunks


async def test_one_run_holds_a_chat(make):
    store = make()
    assert await store.running("chat") is None
    assert [await store.begin("chat", run) for run in ("r1", "r2", "r1")] == [True, False, True]
    assert await store.begin("other", "r3")
    assert await store.append("chat", "r2", 0, b"x") == "lost"
    await store.append("chat", "r1", 0, b"end", last=True)
    assert await store.running("chat") is None
    assert await store.begin("chat", "r2")
    assert await store.read("chat", "r1", 0) == Page([b"end"], more=False)


async def test_a_log_is_read_whole_and_in_order(make):
    store, chunks = make(), [f"é{number}".encode() for number in range(300)]
    await store.begin("chat", "r1")
    assert await store.read("chat", "r1", 0) == Page([], more=True)
    for index, chunk in enumerate(chunks):
        assert await store.append("chat", "r1", index, chunk) == "held"
    await store.append("chat", "r1", 299, chunks[-1])
    await store.append("chat", "r1", 300, b"", last=True)
    assert await read_all(store) == chunks


async def test_stop_reaches_only_the_running_run(make):
    store = make()
    assert await store.stop("chat") is None
    await store.begin("chat", "r1")
    assert await store.stop("chat") == "r1"
    assert await store.append("chat", "r1", 0, b"x", last=True) == "stopping"
    await store.begin("chat", "r2")
    assert await store.append("chat", "r2", 0, b"x") == "held"


async def test_a_silent_run_loses_its_lease_and_cannot_append(make):
    store = make(lease=0.3)
    async with asyncio.timeout(30):
        # On a busy machine, the lease may end before the first append.
        while await store.append("chat", "r1", 0, b"kept") != "held":
            await store.begin("chat", "r1")
        while await store.running("chat"):
            await asyncio.sleep(0.01)
    assert await store.append("chat", "r1", 1, b"late") == "lost"
    assert await store.running("chat") is None
    assert await read_all(store) == [b"kept"]


async def test_logs_and_marks_expire(make):
    store = make(retention=0.02)
    await store.begin("chat", "r1")
    await store.append("chat", "r1", 0, b"x", last=True)
    await store.mark("chat", "a", 1, 0.02)
    await asyncio.sleep(0.03)
    assert (await read_all(store), await store.mark("chat", "a", 0, 1)) == ([], 0)


async def test_a_mark_only_rises_and_one_caller_is_first(make):
    store = make()
    assert sorted(await asyncio.gather(*(store.mark("chat", "a", 1, 60) for _ in "abc"))) == [
        0,
        1,
        1,
    ]
    assert [await store.mark("chat", "a", level, 60) for level in (0, 2, 1, 0)] == [1, 1, 2, 2]
    assert await store.mark("other", "a", 0, 60) == 0


async def test_a_chat_id_is_only_a_name(make):
    store = make()
    for id in ("a", "a:lease", "a}", "{a}", "*", "a\r\n", "\ud83d"):
        assert await store.begin(id, secrets.token_hex())


async def test_memory_drops_ended_logs_first_and_then_refuses():
    store = MemoryStore(max_bytes=10_000, max_approvals=1)
    for run, last in (("r1", True), ("r2", False)):
        await store.begin("chat", run)
        await store.append("chat", run, 0, b"x" * 6000, last=last)
    assert await read_all(store, "r1") == []
    with pytest.raises(StoreError, match="max_bytes"):
        await store.append("chat", "r2", 1, b"x" * 6000)
    await store.mark("chat", "a", 1, 60)
    with pytest.raises(StoreError, match="max_approvals"):
        await store.mark("chat", "b", 1, 60)


@pytest.fixture
async def raw(redis_server):
    async with redis.asyncio.from_url(redis_server.url) as client:
        await client.flushall()
        yield client


HEAD = f"agentstream:v1:{{{hashlib.sha256(b'chat').hexdigest()}}}:"


async def test_redis_reads_format_1(raw):
    await raw.hset(f"{HEAD}lease", "run", "r1")
    await raw.xadd(f"{HEAD}log:r1", {"sse": b"first"}, id="0-1")
    await raw.set(f"{HEAD}mark:{hashlib.sha256(b'a').hexdigest()}", 2)
    store = RedisStore(raw)
    assert (await store.running("chat"), await store.mark("chat", "a", 0, 1)) == ("r1", 2)
    assert await store.read("chat", "r1", 0) == Page([b"first"], more=True)


async def test_every_redis_key_expires(raw):
    store = RedisStore(raw)
    await store.stop("idle")
    await store.begin("chat", "r1")
    await store.append("chat", "r1", 0, b"x")
    await store.stop("chat")
    await store.mark("chat", "a", 1, 60)
    await store.save("chat", "a", Entry("1", b"x"), None, 60)
    assert [await raw.pttl(key) > 0 for key in await raw.keys()] == [True] * 6


async def test_an_evicted_log_is_not_begun_again_without_its_head(raw):
    store = RedisStore(raw)
    await store.begin("chat", "r1")
    await store.append("chat", "r1", 0, b"head")
    await raw.delete(f"{HEAD}log:r1")
    assert await store.append("chat", "r1", 1, b"tail") == "lost"
    assert await raw.keys("*:l*") == []


async def test_many_readers_need_one_connection(redis_server):
    options = {"max_connections": 1, "socket_timeout": 1}
    async with redis.asyncio.from_url(redis_server.url, **options) as client:
        store = RedisStore(client)
        pages = await asyncio.gather(*(store.read("idle", "r", 0) for _ in range(500)))
    assert pages == [Page([], more=False)] * 500


def test_a_sync_client_is_refused():
    with pytest.raises(TypeError, match=r"redis\.asyncio"):
        RedisStore(redis.Redis())
