"""`ChatApp` on a real Redis that hangs, comes back, drops its connections or is full."""

import asyncio
import signal
from contextlib import contextmanager

import pytest
import redis

from agentstream import ChatApp, allow_all
from agentstream._chat.running import mirror
from agentstream.stores import MemoryStore, RedisStore
from tests.programs import RedisServer
from tests.support import error_code, text_in

from .puppet import Puppet, agent, on_finish
from .tab import Tab, opened, status

pytestmark = pytest.mark.programs


@pytest.fixture(scope="module")
def running_server():
    with RedisServer() as server:
        yield server


@pytest.fixture
def server(running_server):
    with redis.from_url(running_server.url) as running_server.admin:
        yield running_server


@pytest.fixture
async def worker(server, monkeypatch):
    monkeypatch.setattr(mirror, "_SECONDS_FOR_STORE", 0.3)
    server.stores = stores = []

    def worker(**options):
        stores.append(store := RedisStore(server.url, **options))
        return ChatApp(agent, authorize=allow_all, store=store, on_finish=on_finish)

    yield worker
    for store in stores:
        await store.aclose()


@contextmanager
def hung(server):
    """The stores are impatient only meanwhile, so that a busy machine does not pass for a hang."""
    with pytest.MonkeyPatch.context() as patch:
        for store in server.stores:
            patch.setattr(store._client, "timeout", 0.7)
        server.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            server.process.send_signal(signal.SIGCONT)


@contextmanager
def full(server):
    server.admin.config_set("maxmemory", 1)
    try:
        yield
    finally:
        server.admin.config_set("maxmemory", 0)


@contextmanager
def cut_off(server):
    assert server.admin.client_kill_filter(_type="normal", skipme=True)
    yield


async def sender_and_follower(puppet, one, other):
    sender = await opened(one, puppet)
    puppet.say("a")
    follower = await opened(other, puppet, "stream")
    await follower.until(b'"a"')
    return sender, follower


@pytest.mark.parametrize("fault", [hung, full, cut_off])
async def test_a_fault_shorter_than_the_lease_loses_and_repeats_nothing(worker, server, fault):
    puppet = Puppet()
    sender, follower = await sender_and_follower(puppet, worker(), worker())
    with fault(server):
        for token in "bcd":
            puppet.say(token)
            await sender.until(f'"{token}"'.encode())
            await asyncio.sleep(0.3 if fault is hung else 0.05)
    await follower.until(b'"d"')
    puppet.end()
    assert await follower.to_the_end() == await sender.to_the_end()
    assert (text_in(follower.parts), error_code(follower.parts)) == ("abcd", None)


async def test_a_hang_longer_than_the_lease_costs_only_the_followers(worker, server):
    puppet, options = Puppet(), {"lease": 4}
    sender, follower = await sender_and_follower(
        puppet, one := worker(**options), worker(**options)
    )
    with hung(server):
        puppet.say("b")
        await sender.until(b'"b"')
        assert await status(one, puppet, "stop") == 204
        lost, whole = await follower.to_the_end(), await sender.to_the_end()
    assert (text_in(lost), error_code(lost)) == ("a", "producer_lost")
    assert (text_in(whole), error_code(whole), puppet.outcomes) == ("ab", None, ["cancelled"])


async def test_a_send_that_a_hung_redis_refused_does_not_lock_the_chat(worker, server):
    puppet, app = Puppet(), worker()
    assert await status(app, puppet, "stream") == 204
    with hung(server):
        statuses = await asyncio.gather(*(status(app, puppet, r) for r in ("", "stream", "stop")))
    assert (statuses, puppet.runs) == ([503] * 3, 0)
    puppet.end()
    assert await status(app, puppet) == 200


async def test_a_full_redis_refuses_new_runs_and_a_stop_from_afar(worker, server):
    running, new, one, other = Puppet(), Puppet(), worker(), worker()
    sender = await opened(one, running)
    with full(server):
        assert (await status(other, new), new.runs) == (503, 0)
        assert [await status(app, running, "stop") for app in (other, one)] == [503, 204]
    await sender.to_the_end()
    assert running.outcomes == ["cancelled"]


async def test_after_an_empty_restart_only_the_sender_has_the_run(worker, server):
    puppet, one, other = Puppet(), worker(), worker()
    sender, follower = await sender_and_follower(puppet, one, other)
    server.stop()
    server.start()
    assert error_code(await follower.to_the_end()) == "producer_lost"
    assert [await status(other, puppet, route) for route in ("stream", "stop")] == [204, 204]
    assert await status(one, puppet) == 409
    puppet.say("b")
    puppet.end()
    assert (text_in(await sender.to_the_end()), puppet.outcomes) == ("ab", ["success"])
    assert server.admin.keys() == []


async def test_a_stop_on_another_worker_never_reaches_the_next_run(worker):
    puppet, one, other = Puppet(), worker(), worker()
    sender = await opened(one, puppet)
    puppet.say("a")
    puppet.end()
    await asyncio.gather(*(status(other, puppet, "stop") for _ in range(3)))
    await sender.to_the_end()

    again = Puppet(puppet.id)
    sender, follower = await sender_and_follower(again, other, one)
    again.end()
    assert await follower.to_the_end() == await sender.to_the_end()
    assert (len(puppet.outcomes), again.outcomes) == (1, ["success"])


async def test_of_many_sends_at_once_on_two_workers_one_runs(worker):
    puppet, workers = Puppet(), [worker(), worker()]
    tabs = await asyncio.gather(*(opened(app, puppet) for app in workers * 10))
    puppet.end()
    await asyncio.gather(*map(Tab.to_the_end, tabs))
    assert (sorted(tab.status for tab in tabs), puppet.runs) == ([200] + [409] * 19, 1)


@pytest.mark.parametrize("kind", ["memory", "redis"])
async def test_a_long_log_is_read_in_small_pages(kind, server):
    """Or each resumed reader would hold the whole log, and Redis would stall to send it."""
    store = MemoryStore() if kind == "memory" else RedisStore(server.url)
    chunks = [bytes([number]) * 2**18 for number in range(24)]
    await store.begin("long", "r1")
    for index, chunk in enumerate(chunks):
        await store.append("long", "r1", index, chunk, last=chunk is chunks[-1])
    read, more = [], True
    while more:
        page, more = await store.read("long", "r1", len(read))
        assert len(page) <= 4
        read += page
    assert read == chunks
    if kind == "redis":
        await store.aclose()
