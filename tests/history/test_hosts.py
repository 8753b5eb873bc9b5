"""Databases as people deploy them."""

import asyncio
import re
import sqlite3
from contextlib import closing

import psycopg
import pytest
import redis

from agentstream.history import SqlHistory
from agentstream.stores import RedisStore, StoreError
from tests.programs import RedisServer, pgbouncer
from tests.server.owned import owned


async def outcomes(url, chats=1, **options):
    app = owned(lambda run: "Hi", history := SqlHistory(url, **options))
    try:
        results = await asyncio.gather(*(app.run(f"{n}", "Go", owner="ann") for n in range(chats)))
        return {result.outcome for result in results}
    finally:
        await history.aclose()


@pytest.mark.parametrize(
    ("scheme", "query"),
    [
        ("postgres", "sslmode=disable&application_name=shop&connect_timeout=20"),
        ("postgresql", "sslmode=prefer&channel_binding=prefer&options=-csearch_path%3Dpublic"),
        ("postgresql", "pgbouncer=true&connection_limit=1&schema=public"),
        ("postgresql+asyncpg", "ssl=false"),
        ("postgresql+psycopg2", ""),
    ],
)
async def test_a_url_works_as_a_host_hands_it_out(postgres_server, scheme, query):
    url = postgres_server.new_database().replace("postgresql", scheme)
    assert await outcomes(f"{url}?{query}") == {"success"}


@pytest.mark.parametrize(
    "query", ["sslmode=require", "ssl=true", "ssl=true&sslmode=prefer", "channel_binding=require"]
)
async def test_an_option_that_asks_for_more_security_is_never_dropped(postgres_server, query):
    with pytest.raises(StoreError, match=r"SSL|channel binding"):
        await outcomes(f"{postgres_server.new_database()}?{query}")


async def test_behind_a_pooler_in_transaction_mode(postgres_server):
    with pgbouncer(postgres_server.new_database()) as url:
        assert await outcomes(url, chats=40) == {"success"}


async def test_a_burst_waits_its_turn_and_a_backups_reader_blocks_nothing(tmp_path):
    url = f"sqlite:///{tmp_path}/chats.db"
    await (history := SqlHistory(url)).find(["none"])
    with closing(sqlite3.connect(tmp_path / "chats.db")) as backup:
        backup.execute("BEGIN").execute("SELECT * FROM agentstream_chats").fetchall()
        assert await outcomes(url, chats=200) == {"success"}
    await history.aclose()


async def test_a_store_leaves_a_redis_that_has_become_a_replica():
    with RedisServer() as server, redis.from_url(server.url) as admin:
        store = RedisStore(server.url)
        assert await store.begin("one", "run")
        before = admin.info()["total_connections_received"]
        admin.execute_command("REPLICAOF", "127.0.0.1", server.port)
        with pytest.raises(StoreError):
            await store.begin("two", "run")
        admin.execute_command("REPLICAOF", "NO", "ONE")
        assert await store.begin("two", "run")
        assert admin.info()["total_connections_received"] > before
        await store.aclose()


async def test_a_url_may_name_several_hosts(postgres_server):
    url = re.sub(r"@([^/]+)", r"@\1,\1", postgres_server.new_database())
    assert await outcomes(f"{url}?target_session_attrs=read-write") == {"success"}


async def test_a_locked_chat_does_not_hold_up_the_renewal_of_another(postgres_server):
    url, go_on = postgres_server.new_database(), asyncio.Event()

    async def agent(run):
        await go_on.wait()
        yield "Hi"

    app = owned(agent, history := SqlHistory(url))
    runs = asyncio.gather(*(app.run(id, "Go", owner="ann") for id in "ab"))
    while len(chats := await history.find("ab")) < 2:
        await asyncio.sleep(0.01)
    with psycopg.connect(url) as outsider:
        outsider.execute("SELECT 1 FROM agentstream_chats WHERE id = 'a' FOR UPDATE")
        held = await history.renew({chat.id: chat.holder for chat in chats}, {})
    go_on.set()
    assert held == {"a": None, "b": False}
    assert [result.outcome for result in await runs] == ["success"] * 2
    await history.aclose()
