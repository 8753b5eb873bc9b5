"""What any `History` must do, on SQLite and on PostgreSQL."""

import asyncio
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import text
from sqlalchemy.ext.asyncio import create_async_engine

from agentstream._base.log import current_run
from agentstream.history import Chat, SqlHistory, StoredMessage
from agentstream.stores import RedisStore, StoreError

NOW = datetime(2026, 1, 2, 3, 4, 5, 678901, UTC)
CHAT = Chat("it's; --", "ann", "Hi %s", NOW, "r1", "{}")


def path(*ids, start=0):
    return [StoredMessage(id, None, n, f'"{id}"') for n, id in enumerate(ids, start)]


@pytest.fixture
async def history(database_url):
    yield (history := SqlHistory(database_url))
    await history.aclose()


async def sql(history, statement):
    async def run(db):
        result = await db.execute(text(statement))
        return result.scalars().all() if result.returns_rows else None

    return await history._database.transact(run)


async def test_a_chat_comes_back_as_it_was_saved(history):
    assert (await history.chat(CHAT.id), await history.messages(CHAT.id)) == (None, [])
    assert await history.save(CHAT, path("q", "a"), [None])
    assert (await history.chat(CHAT.id), await history.messages(CHAT.id)) == (CHAT, path("q", "a"))


async def test_a_save_needs_the_expected_revision_and_keeps_owner_and_title(history):
    later = replace(CHAT, revision="r2", owner="bob", title="Other")
    assert not await history.save(later, path("x"), ["r1"])
    await history.save(CHAT, path("q"), [None])
    assert not await history.save(later, path("x"), [None])
    assert not await history.save(later, path("x"), ["r0"])
    assert await history.save(later, path("a", start=1), ["r0", "r1"])
    assert await history.chat(CHAT.id) == replace(CHAT, revision="r2")
    assert await history.messages(CHAT.id) == path("q", "a")


async def test_what_a_save_replaces_leaves_the_path_and_stays_stored(history):
    await history.save(CHAT, path("q", "a", "q2", "a2"), [None])
    await history.save(CHAT, path("b", start=1), ["r1"])
    grown = [StoredMessage("b", None, 1, '"grown"')]
    await history.save(CHAT, grown, ["r1"])
    assert await history.messages(CHAT.id) == path("q") + grown
    assert len(await sql(history, "SELECT id FROM agentstream_messages")) == 5


async def test_chats_are_listed_by_owner_latest_first_without_gaps(history):
    chats = [replace(CHAT, id=f"c{n}", updated_at=NOW + timedelta(n // 3)) for n in range(7)]
    for chat in [*chats, replace(CHAT, owner="ann-marie")]:
        await history.save(chat, [], [None])
    listed, before = [], None
    while page := await history.chats("ann", 2, before):
        listed, before = listed + page, (page[-1].updated_at, page[-1].id)
    assert listed == chats[::-1]


async def test_rename_and_delete(history):
    await history.save(CHAT, path("q"), [None])
    current_run.set((CHAT.id, "run"))
    await history.paused.put("key", b"run")
    await history.rename(CHAT.id, "'); DROP TABLE x")
    assert (await history.chat(CHAT.id)).title == "'); DROP TABLE x"
    await history.delete(CHAT.id)
    for table in ("chats", "messages", "paused_runs"):
        assert await sql(history, f"SELECT count(*) FROM agentstream_{table}") == [0]


async def test_of_workers_that_start_and_write_at_once_one_wins(database_url):
    script = f"""
import asyncio, datetime, sys
from agentstream.history import Chat, SqlHistory
history = SqlHistory({database_url!r})
chat = Chat("c", "o", "t", datetime.datetime.now(datetime.UTC), "r", "")
print(flush=True), sys.stdin.readline()
print(asyncio.run(history.save(chat, [], [None])))
"""
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    workers = [
        await asyncio.create_subprocess_exec(sys.executable, "-c", script, **pipes)
        for _ in range(3)
    ]
    for worker in workers:
        await worker.stdout.readline()
    said = await asyncio.wait_for(asyncio.gather(*(w.communicate(b"\n") for w in workers)), 30)
    assert sorted(out.strip() for out, _ in said) == [b"False", b"False", b"True"]


async def test_a_newer_format_is_refused_by_name(history, database_url):
    await sql(history, "UPDATE agentstream_format SET version = 2")
    with pytest.raises(StoreError, match=r"format 2.*reads format 1"):
        await (again := SqlHistory(database_url)).chat("c")
    await again.aclose()


def test_it_serves_one_event_loop_after_another(database_url):
    history = SqlHistory(database_url)
    asyncio.run(history.save(CHAT, [], [None]))
    assert asyncio.run(history.chat(CHAT.id)) == CHAT
    asyncio.run(history.aclose())


async def test_an_engine_of_ones_own_stays_open():
    engine = create_async_engine("sqlite+aiosqlite://")
    await (history := SqlHistory(engine)).save(CHAT, [], [None])
    await history.aclose()
    assert await SqlHistory(engine).chat(CHAT.id) == CHAT
    await engine.dispose()


def test_set_up_errors():
    with pytest.raises(ValueError, match="not on mysql"):
        SqlHistory("mysql://user:secret@localhost/db")
    with pytest.raises(TypeError, match="create_async_engine"):
        SqlHistory(42)


async def check_paused(make):
    owner, brief = make(), make(approval_ttl=0.001)
    await owner.paused.put("key", bytes(range(256)))
    await brief.paused.put("old", b"run")
    await asyncio.sleep(0.01)
    taken = await asyncio.gather(*(each.paused.take("key") for each in (owner, brief) * 2))
    assert (list(filter(None, taken)), await owner.paused.take("old")) == (
        [bytes(range(256))],
        None,
    )
    await owner.aclose(), await brief.aclose()


async def test_a_paused_run_is_taken_once_and_expires(database_url):
    await check_paused(lambda **options: SqlHistory(database_url, **options))


async def test_so_is_one_in_redis(redis_server):
    await check_paused(lambda **options: RedisStore(redis_server.url, **options))
