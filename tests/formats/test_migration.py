"""SQL format 1, as release `ec0936b` wrote it, is migrated at first use."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from agentstream import ChatApp
from agentstream._wire.messages import shown_calls
from agentstream.history import SqlHistory, metadata
from agentstream.testing import ChatClient
from tests.programs import connected, sql
from tests.server.owned import texts

from .shop import PHOTO, shop

KILLED_HALF_WAY = """
import asyncio, os, sys
from agentstream.history import SqlHistory, _migration
move = _migration._move_messages
_migration._move_messages = lambda db, chat, **more: (
    os.kill(os.getpid(), 9) if chat.id == "paused" else move(db, chat, **more)
)
asyncio.run(SqlHistory(sys.argv[1]).find(["card"]))
"""


@pytest.fixture
def url(database_url):
    kind = database_url.partition(":")[0]
    script = Path(__file__).with_name(f"shop-1.{kind}.sql").read_text(encoding="utf-8")
    if kind == "sqlite":
        with closing(sqlite3.connect(database_url.removeprefix("sqlite:///"))) as db:
            db.executescript(script)
    else:
        with psycopg.connect(database_url) as db:
            db.execute(script)
    return database_url


async def test_every_kind_of_chat_goes_on_also_after_a_kill_during_the_migration(url):
    before = sql(url, "SELECT id, body FROM agentstream_messages ORDER BY id")
    assert subprocess.run([sys.executable, "-c", KILLED_HALF_WAY, url]).returncode == -9
    assert sql(url, "SELECT id, body FROM agentstream_messages ORDER BY id") == before

    history, ran = SqlHistory(url), []
    app = ChatApp(shop(history, ran), history=history, owner=lambda _: "u7")
    waiting = (await app.pending())["approvals"]
    assert sorted(card["chatId"] for card in waiting) == ["card", "paused"]
    chats = {chat["id"]: chat async for chat in app.chats.export("u7")}
    versions = sorted(each["version"] for chat in chats.values() for each in chat["versions"])
    assert versions == sorted(id for id, _ in before)

    assert texts(chats["edited"]["messages"])[::2] == ["one", "TWO"]
    assert [len(each["versions"]) for each in chats["edited"]["details"].values()] == [1, 1, 2, 2]
    assert [p.get("text") or p["url"] for p in chats["photo"]["messages"][0]["parts"]] == [
        "é😀",
        PHOTO,
    ]
    killed = chats["killed"]["messages"][-1]
    assert [call.status for call in shown_calls(killed)] == ["succeeded", "interrupted"]

    await (card := ChatClient(app, id="card")).load()
    await (paused := ChatClient(app, id="paused")).load()
    await card.approve(edits={"amount": 5}), await paused.approve()
    assert (ran, (await app.pending())["approvals"]) == ([5.0, "wipe"], [])
    assert (await app.run("killed", "again")).outcome == "success"
    with connected(url) as db:
        assert compare_metadata(MigrationContext.configure(db), metadata) == []
    await history.aclose()
