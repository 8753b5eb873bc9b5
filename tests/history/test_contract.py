"""What any `History` must do, on SQLite and on PostgreSQL."""

import asyncio
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy.ext.asyncio import create_async_engine

from agentstream.history import Chat, Chunk, SqlHistory, StoredMessage, Write, metadata
from agentstream.stores import RedisStore, StoreError
from tests.programs import connected, sql

NOW = datetime(2026, 1, 2, 3, 4, 5, 678901, UTC)
CHAT = Chat("it's; --", "ann", "Hi %s", NOW, "r1", "{}")
HELD = replace(CHAT, turn_id="t", holder="h", is_held=True)


def path(*ids, start=0):
    fields = {"parent_id": None, "role": "user", "created_at": NOW, "size": 1}
    return [
        StoredMessage(id=id, position=n, message_id=id, body=f'"{id}"', **fields)
        for n, id in enumerate(ids, start)
    ]


@pytest.fixture
async def history(database_url):
    yield (history := SqlHistory(database_url))
    await history.aclose()


async def save(history, chat, expected=None, **more):
    return await history.save(Write(chat=chat, expected=expected, **more))


async def current(history):
    saved = await save(history, CHAT, CHAT, loads_before=99)
    return [body if isinstance(body, str) else body.decode() for body in saved.bodies]


async def test_a_chat_comes_back_as_it_was_saved(history):
    assert await history.look(CHAT.id, ["q"]) == (None, [])
    assert await save(history, CHAT, messages=path("q", "a"), files={"f": b"\0"})
    chat, rows = await history.look(CHAT.id, ["q"])
    assert (chat, [(row.id, row.body) for row in rows]) == (CHAT, [("q", '"q"'), ("a", "")])
    assert await history.files(CHAT.id, ["f", "g"]) == {"f": b"\0"}
    assert (await history.bodies("other", ["q"]), await history.files("other", ["f"])) == ({}, {})


async def test_a_save_needs_the_expected_revision_and_keeps_owner_and_title(history):
    later = replace(CHAT, revision="r2", owner="bob", title="Other")
    assert not await save(history, later, CHAT)
    await save(history, CHAT)
    assert not await save(history, later, None, messages=path("x"))
    assert not await save(history, later, replace(CHAT, revision="r0"), messages=path("x"))
    for _ in range(2):  # As after a reply that was lost.
        assert await save(history, later, CHAT, messages=path("q"))
    chat, rows = await history.outline(CHAT.id)
    assert (chat, [row.id for row in rows]) == (replace(CHAT, revision="r2"), ["q"])


async def test_what_a_save_cuts_stays_stored_and_can_be_restored(history):
    await save(history, CHAT, messages=path("q", "a", "q2"))
    await save(history, CHAT, CHAT, cut_at=1, messages=path("b", start=1))
    assert await current(history) == ['"q"', '"b"']
    await save(history, CHAT, CHAT, cut_at=1, restored=["a", "q2"])
    assert await current(history) == ['"q"', '"a"', '"q2"']


async def test_only_the_holder_renews_and_a_renewal_defeats_a_takeover(history):
    await save(history, HELD)
    [seen], chunk = await history.find([CHAT.id]), Chunk("t", 0, b"x")
    assert await history.renew({CHAT.id: "other"}, {CHAT.id: Chunk("t", 1, b"y")}) == {}
    await history.stop(CHAT.id, "t")
    assert await history.renew({CHAT.id: "h"}, {CHAT.id: chunk}) == {CHAT.id: True}
    assert (seen.is_held, await history.chunks("t", 0, 9)) == (True, [chunk])
    assert not await save(history, replace(HELD, revision="r2"), seen, takes_over=True)


async def test_chats_are_listed_by_owner_latest_first_without_gaps(history):
    chats = [replace(CHAT, id=f"c{n}", updated_at=NOW + timedelta(n // 3)) for n in range(7)]
    for chat in [*chats, replace(CHAT, owner="ann-marie")]:
        await save(history, chat)
    listed, before = [], None
    while page := await history.chats("ann", 2, before):
        listed, before = listed + page, (page[-1].updated_at, page[-1].id)
    assert listed == chats[::-1]


async def test_rename_and_delete(history, database_url):
    await save(history, CHAT, messages=path("q"), files={"f": b""}, chunks=[Chunk("t", 0, b"")])
    await history.put(CHAT.id, "key", b"run", 60)
    await history.rename(CHAT.id, "'); DROP TABLE x")
    assert (await history.find([CHAT.id]))[0].title == "'); DROP TABLE x"
    assert await history.delete([replace(CHAT, revision="r0")]) == []
    assert await history.delete([CHAT]) == [CHAT.id]
    assert [t for t in metadata.tables if sql(database_url, f"SELECT 1 FROM {t}")] == [
        "agentstream_format"
    ]


async def test_of_workers_that_start_and_write_at_once_one_wins(database_url):
    script = f"""
import asyncio, datetime, os, sys
from agentstream.history import Chat, SqlHistory, Write
history = SqlHistory({database_url!r})
chat = Chat("c", "o", "t", datetime.datetime.now(datetime.UTC), str(os.getpid()), "")
print(flush=True), sys.stdin.readline()
print(bool(asyncio.run(history.save(Write(chat=chat, expected=None)))))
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
    await history.find(["c"])
    sql(database_url, "UPDATE agentstream_format SET version = 3")
    with pytest.raises(StoreError, match=r"format 3.*reads format 2"):
        await (again := SqlHistory(database_url)).find(["c"])
    await again.aclose()


async def test_alembic_finds_nothing_to_change(history, database_url):
    await history.find(["c"])
    with connected(database_url) as db:
        assert compare_metadata(MigrationContext.configure(db), metadata) == []


async def test_without_create_tables_it_waits_for_those_that_the_app_makes(database_url):
    history = SqlHistory(database_url, create_tables=False)
    with pytest.raises(StoreError, match="create_tables is False"):
        await history.find(["c"])
    with connected(database_url) as db:
        metadata.create_all(db)
    assert await save(history, CHAT)
    await history.aclose()


def test_it_serves_one_event_loop_after_another(database_url):
    history = SqlHistory(database_url)
    asyncio.run(save(history, CHAT))
    assert asyncio.run(history.find([CHAT.id])) == [CHAT]
    asyncio.run(history.aclose())


async def test_an_engine_of_ones_own_stays_open():
    engine = create_async_engine("sqlite+aiosqlite://")
    await save(history := SqlHistory(engine), CHAT)
    await history.aclose()
    assert await SqlHistory(engine).find([CHAT.id]) == [CHAT]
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
    assert list(filter(None, taken)) == [bytes(range(256))]
    assert await owner.paused.take("old") is None
    await owner.aclose(), await brief.aclose()


async def test_a_paused_run_is_taken_once_and_expires(database_url):
    await check_paused(lambda **options: SqlHistory(database_url, **options))


async def test_so_is_one_in_redis(redis_server):
    await check_paused(lambda **options: RedisStore(redis_server.url, **options))
