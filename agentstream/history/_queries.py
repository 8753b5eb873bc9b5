"""The statements behind `SqlHistory`. Each method is the work of one transaction."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import select, true, tuple_
from sqlalchemy.ext.asyncio import AsyncConnection

from .._base.log import current_run
from ._database import Database
from ._history import Chat, StoredMessage
from ._tables import chats, messages, paused_runs

_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)


@dataclass(frozen=True, slots=True)
class Queries:
    _database: Database

    async def chat(self, chat_id: str, db: AsyncConnection) -> Chat | None:
        row = (await db.execute(select(chats).where(chats.c.id == chat_id))).first()
        return None if row is None else _chat(row)

    async def chats(
        self, owner: str, limit: int, before: tuple[datetime, str] | None, db: AsyncConnection
    ) -> list[Chat]:
        query = select(chats).where(chats.c.owner == owner)
        if before is not None:
            query = query.where(
                tuple_(chats.c.updated_at, chats.c.id) < (_micros(before[0]), before[1])
            )
        latest_first = query.order_by(chats.c.updated_at.desc(), chats.c.id.desc())
        return list(map(_chat, await db.execute(latest_first.limit(limit))))

    async def messages(self, chat_id: str, db: AsyncConnection) -> list[StoredMessage]:
        c = messages.c
        query = select(c.id, c.parent_id, c.position, c.body).where(*_current(chat_id))
        return [StoredMessage(*row) for row in await db.execute(query.order_by(c.position))]

    async def save(
        self,
        chat: Chat,
        path_end: Sequence[StoredMessage],
        expected: Collection[str | None],
        db: AsyncConnection,
    ) -> bool:
        # The chat's row is written first, and its lock keeps other writers out until the commit.
        changes = {
            "updated_at": _micros(chat.updated_at),
            "revision": chat.revision,
            "state": chat.state,
        }
        is_expected = chats.c.revision.in_([each for each in expected if each is not None])
        written = await db.scalar(
            chats.update()
            .where(chats.c.id == chat.id, is_expected)
            .values(changes)
            .returning(chats.c.id)
        )
        if written is None and None in expected:
            new = self._database.insert(chats).values(asdict(chat) | changes)
            written = await db.scalar(new.on_conflict_do_nothing().returning(chats.c.id))
        if written is None or not path_end:
            return written is not None

        replaced = messages.update().where(
            *_current(chat.id),
            messages.c.position >= path_end[0].position,
            messages.c.id.not_in([message.id for message in path_end]),
        )
        await db.execute(replaced.values(is_current=False))
        insert = self._database.insert(messages)
        changed = {"body": insert.excluded.body, "is_current": insert.excluded.is_current}
        await db.execute(
            insert.on_conflict_do_update(index_elements=[messages.c.id], set_=changed),
            [asdict(message) | {"chat_id": chat.id, "is_current": True} for message in path_end],
        )
        return True

    async def rename(self, chat_id: str, title: str, db: AsyncConnection) -> None:
        await db.execute(chats.update().where(chats.c.id == chat_id).values(title=title))

    async def delete(self, chat_id: str, db: AsyncConnection) -> None:
        await db.execute(chats.delete().where(chats.c.id == chat_id))
        for table in (messages, paused_runs):
            await db.execute(table.delete().where(table.c.chat_id == chat_id))


@dataclass(frozen=True, slots=True)
class SqlPausedRuns:
    """A run that pauses under `ChatApp` is deleted with its chat."""

    _database: Database
    _ttl: float

    async def put(self, key: str, run: bytes, /) -> None:
        now, c = datetime.now(UTC), paused_runs.c
        expiry = _micros(now + timedelta(seconds=self._ttl))
        row = {"key": key, "chat_id": current_run.get()[0], "expires_at": expiry, "run": run}

        async def put(db: AsyncConnection) -> None:
            await db.execute(
                paused_runs.delete().where((c.expires_at < _micros(now)) | (c.key == key))
            )
            await db.execute(paused_runs.insert(), row)

        await self._database.transact(put)

    async def take(self, key: str, /) -> bytes | None:
        c, now = paused_runs.c, _micros(datetime.now(UTC))
        take = paused_runs.delete().where(c.key == key, c.expires_at >= now).returning(c.run)
        run: bytes | None = await self._database.transact(lambda db: db.scalar(take))
        return run


def _current(chat_id: str) -> tuple[Any, ...]:
    return messages.c.chat_id == chat_id, messages.c.is_current == true()


def _micros(time: datetime) -> int:
    return (time - _EPOCH) // _MICROSECOND


def _chat(row: Any) -> Chat:
    return Chat(**row._asdict() | {"updated_at": _EPOCH + row.updated_at * _MICROSECOND})
