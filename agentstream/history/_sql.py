"""A history in SQLite or PostgreSQL. SQLAlchemy is imported only when one is made."""

import asyncio
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from .._base.errors import StoreError
from .._base.extras import needs_extra
from .._base.limits import DEFAULT_APPROVAL_TTL, check_positive
from ._history import Chat, Chunk, History, NotWritten, Saved, StoredCard, StoredMessage, Write

if TYPE_CHECKING:
    from sqlalchemy import Connection
    from sqlalchemy.ext.asyncio import AsyncEngine

T = TypeVar("T")

_SECONDS_BETWEEN_SWEEPS = 60.0


class SqlHistory:
    """Keeps chats in SQLite or PostgreSQL. Takes a URL, or an engine from `create_async_engine`.

    It needs asyncio, and the extra `sql` for SQLite or `postgres` for PostgreSQL. At first use it
    makes or migrates its tables, unless `create_tables` is false. A transaction may take `timeout`
    seconds. A turn whose worker is silent for `lease` seconds is lost. A run that is put in
    `paused` waits there for `approval_ttl` seconds.
    """

    def __init__(
        self,
        url_or_engine: "str | AsyncEngine",
        *,
        timeout: float = 10.0,
        lease: float = 15.0,
        approval_ttl: float = DEFAULT_APPROVAL_TTL,
        create_tables: bool = True,
    ) -> None:
        with needs_extra("postgres" if str(url_or_engine).startswith("postgres") else "sql"):
            from ._database import Database
            from ._migration import prepare
            from ._queries import Queries

        check_positive(finite=True, timeout=timeout, lease=lease, approval_ttl=approval_ttl)
        self.lease = lease
        self.paused = PausedInHistory(self, None, approval_ttl)
        """For the `paused=` option of a framework's source, outside `ChatApp`."""
        self._timeout = timeout
        self._database = Database(url_or_engine, timeout)
        self._queries = Queries(is_sqlite=self._database.is_sqlite, lease=lease)
        self._prepare = partial(prepare, creates_tables=create_tables)
        self._preparing: asyncio.Future[None] | None = None
        self._is_prepared = False
        self._sweeping: asyncio.Task[None] | None = None
        self._next_sweep = 0.0

    async def look(
        self, chat_id: str, message_ids: Collection[str]
    ) -> tuple[Chat | None, list[StoredMessage]]:
        return await self._read(partial(self._queries.look, chat_id, message_ids))

    async def find(self, chat_ids: Collection[str]) -> list[Chat]:
        return await self._read(partial(self._queries.find, chat_ids))

    async def chats(
        self, owner: str, limit: int, before: tuple[datetime, str] | None
    ) -> list[Chat]:
        return await self._read(partial(self._queries.chats, owner, limit, before))

    async def scan(
        self, owner: str | None, updated_before: datetime | None, limit: int, after: str
    ) -> list[Chat]:
        return await self._read(partial(self._queries.scan, owner, updated_before, limit, after))

    async def outline(self, chat_id: str) -> tuple[Chat | None, list[StoredMessage]]:
        return await self._read(partial(self._queries.outline, chat_id))

    async def bodies(self, chat_id: str, ids: Collection[str]) -> dict[str, str]:
        return await self._read(partial(self._queries.bodies, chat_id, ids))

    async def files(self, chat_id: str, ids: Collection[str]) -> dict[str, bytes]:
        return await self._read(partial(self._queries.files, chat_id, ids))

    async def chunks(self, turn_id: str, start: int, limit: int) -> list[Chunk]:
        return await self._read(partial(self._queries.chunks, turn_id, start, limit))

    async def cards(
        self, agent: str, owner: str | None, limit: int, after: tuple[datetime, str, str] | None
    ) -> list[StoredCard]:
        return await self._read(partial(self._queries.cards, agent, owner, limit, after))

    async def save(self, write: Write) -> Saved | None:
        # In a burst, the answers that are finished go before the questions that have yet to begin.
        saved = await self._write(partial(self._queries.save, write), not write.chat.is_held)
        self._sweep_when_due()
        return saved

    async def renew(
        self, holders: Mapping[str, str], chunks: Mapping[str, Chunk]
    ) -> dict[str, bool | None]:
        return await self._write(partial(self._queries.renew, holders, chunks), True)

    async def stop(self, chat_id: str, turn_id: str) -> None:
        await self._write(partial(self._queries.stop, chat_id, turn_id), True)

    async def rename(self, chat_id: str, title: str) -> None:
        await self._write(partial(self._queries.rename, chat_id, title))

    async def delete(self, chats: Sequence[Chat]) -> list[str]:
        deleted = await self._write(partial(self._queries.delete, chats))
        if deleted and self._database.is_sqlite:
            with suppress(StoreError):
                await self._write(_empty_the_wal)
        return deleted

    async def put(self, chat_id: str | None, key: str, value: bytes, seconds: float) -> None:
        await self._write(partial(self._queries.put, chat_id, key, value, seconds), True)

    async def take(self, key: str) -> bytes | None:
        return await self._write(partial(self._queries.take, key), True)

    async def aclose(self) -> None:
        """Close the connections that it made from a URL. An engine of your own stays open."""
        if self._sweeping is not None and self._sweeping.get_loop() is asyncio.get_running_loop():
            await self._sweeping
        await self._database.aclose()
        self._is_prepared, self._preparing = False, None

    async def _read(self, work: "Callable[[Connection], T]") -> T:
        if not self._is_prepared:
            await self._await_tables()
        return await self._database.reads.transact(work)

    async def _write(self, work: "Callable[[Connection], T]", is_urgent: bool = False) -> T:
        if not self._is_prepared:
            await self._await_tables()
        return await self._database.writes.transact(work, is_urgent=is_urgent)

    async def _await_tables(self) -> None:
        """A migration may take longer than `timeout`. It goes on while requests are refused."""
        preparing, loop = self._preparing, asyncio.get_running_loop()
        if preparing is None or preparing.get_loop() is not loop or _has_failed(preparing):
            preparing = self._preparing = self._database.writes.runner.start(self._prepare)
            preparing.add_done_callback(_has_failed)
        await asyncio.wait([preparing], timeout=self._timeout)
        if not preparing.done() or preparing.cancelled():
            raise NotWritten(f"The history's tables were not ready in {self._timeout} s (timeout)")
        if (error := preparing.exception()) is not None:
            cause = getattr(error, "orig", error)
            raise NotWritten(f"The database failed: {type(cause).__name__}: {cause}") from error
        self._is_prepared = True

    def _sweep_when_due(self) -> None:
        async def sweep() -> None:
            with suppress(StoreError):  # The next one will do it.
                await self._write(self._queries.sweep)

        now = asyncio.get_running_loop().time()
        if now >= self._next_sweep:
            self._sweeping = asyncio.create_task(sweep())
            self._next_sweep = now + _SECONDS_BETWEEN_SWEEPS


@dataclass(frozen=True, slots=True)
class PausedInHistory:
    """With a chat's id, its runs are deleted with that chat."""

    history: History
    chat_id: str | None
    seconds: float

    async def put(self, key: str, run: bytes, /) -> None:
        await self.history.put(self.chat_id, key, run, self.seconds)

    async def take(self, key: str, /) -> bytes | None:
        return await self.history.take(key)


def _has_failed(future: "asyncio.Future[Any]") -> bool:
    return future.done() and (future.cancelled() or future.exception() is not None)


def _empty_the_wal(db: "Connection") -> None:
    """SQLite's log still holds the deleted text. While a backup reads, this has to wait."""
    patience = db.exec_driver_sql("PRAGMA busy_timeout").scalar()
    db.exec_driver_sql("PRAGMA busy_timeout = 100")
    try:
        db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()
    finally:
        db.exec_driver_sql(f"PRAGMA busy_timeout = {patience}")
