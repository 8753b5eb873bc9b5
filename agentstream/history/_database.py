"""One SQLite or PostgreSQL database: its engine, its tables' creation, and its transactions."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any, TypeVar

from sqlalchemy import Table, func, inspect, make_url, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine
from sqlalchemy.pool import StaticPool

from .._base.extras import needs_extra
from ..stores import StoreError
from ._tables import FORMAT, formats, metadata

T = TypeVar("T")

_DRIVERS = {"sqlite": "sqlite+aiosqlite", "postgresql": "postgresql+asyncpg"}
_LOCK_FOR_TABLES = int.from_bytes(b"agentstr")


class Database:
    def __init__(self, url_or_engine: str | AsyncEngine, timeout: float) -> None:
        if not isinstance(url_or_engine, str | AsyncEngine):
            raise TypeError("SqlHistory takes a URL, or an engine from create_async_engine")
        self._is_own = isinstance(url_or_engine, str)
        self._engine = (
            _engine(url_or_engine, timeout) if isinstance(url_or_engine, str) else url_or_engine
        )
        _check_kind(self._engine.dialect.name)
        self._is_sqlite = self._engine.dialect.name == "sqlite"
        self._timeout = timeout
        self._has_tables = False
        self._loop: asyncio.AbstractEventLoop | None = None
        self._one_at_a_time: AbstractAsyncContextManager[Any] = nullcontext()
        self._working: set[asyncio.Task[Any]] = set()
        self._latest: asyncio.Task[Any] | None = None
        """The last to begin its transaction."""

    def insert(self, table: Table) -> sqlite.Insert | postgresql.Insert:
        """With the `ON CONFLICT` clause, which both have."""
        return (sqlite if self._is_sqlite else postgresql).insert(table)  # type: ignore[no-any-return]

    async def transact(self, work: Callable[[AsyncConnection], Awaitable[T]]) -> T:
        """Raises `StoreError`. It outlives a cancelled caller, or its connection would break."""
        task = asyncio.create_task(self._transact(work))
        self._working.add(task)
        task.add_done_callback(self._forget)
        done, _ = await asyncio.wait([task], timeout=self._timeout)
        if not done:
            # SQLite cannot be interrupted, and a cancelled statement costs the connection, with
            # the whole database if that is in memory.
            if not (self._is_sqlite and task is self._latest):
                task.cancel()
            raise StoreError(f"The database did not answer in {self._timeout} s (timeout)")
        return task.result()

    async def aclose(self) -> None:
        if self._working:
            await asyncio.wait(self._working, timeout=self._timeout)
        if self._is_own:
            await self._enter_loop()
            await self._engine.dispose()
            self._has_tables = False

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._working.discard(task)
        if not task.cancelled():
            task.exception()  # Its caller may have left.

    async def _transact(self, work: Callable[[AsyncConnection], Awaitable[T]]) -> T:
        try:
            await self._enter_loop()
            async with self._one_at_a_time:
                self._latest = asyncio.current_task()
                if not self._has_tables:
                    await self._make_tables()
                async with self._engine.begin() as connection:
                    return await work(connection)
        except StoreError:
            raise
        except Exception as error:
            cause = getattr(error, "orig", error)  # Without the statement, which holds users' text.
            raise StoreError(f"The database failed: {type(cause).__name__}: {cause}") from error

    async def _enter_loop(self) -> None:
        """Connections and locks belong to an event loop, and tests start one after another."""
        earlier, self._loop = self._loop, asyncio.get_running_loop()
        if earlier is self._loop:
            return
        if self._is_sqlite:
            self._one_at_a_time = asyncio.Lock()
        elif earlier is not None and self._is_own:
            await self._engine.dispose(close=False)

    async def _make_tables(self) -> None:
        async with self._engine.begin() as connection:
            # Several workers may start on one empty database, so one makes them and the rest wait.
            if self._is_sqlite:
                await connection.execute(select(1))
                raw = await connection.get_raw_connection()
                if not raw.driver_connection.in_transaction:  # type: ignore[union-attr]
                    await connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                await connection.execute(select(func.pg_advisory_xact_lock(_LOCK_FOR_TABLES)))
            if not await connection.run_sync(lambda sync: inspect(sync).has_table(formats.name)):
                await connection.run_sync(metadata.create_all)
                await connection.execute(formats.insert().values(version=FORMAT))
            found = await connection.scalar(select(func.max(formats.c.version)))
        if found != FORMAT:
            raise StoreError(
                f"The history's tables are in format {found}, and this release of agentstream "
                f"reads format {FORMAT}. Upgrade agentstream."
            )
        self._has_tables = True


def _check_kind(name: str) -> None:
    if name not in _DRIVERS:
        raise ValueError(f"SqlHistory works on SQLite and PostgreSQL, not on {name}")


def _engine(text: str, timeout: float) -> AsyncEngine:
    url = make_url(text.replace("postgres://", "postgresql://", 1))
    _check_kind(kind := url.get_backend_name())
    url = url.set(drivername=_DRIVERS.get(url.drivername, url.drivername))
    if kind == "sqlite":
        with needs_extra("sql"):
            options: dict[str, Any] = {
                "poolclass": StaticPool,
                "connect_args": {"timeout": timeout},
            }
            return create_async_engine(url, hide_parameters=True, **options)
    if url.get_driver_name() == "asyncpg" and "sslmode" in url.query:  # It has its own name for it.
        url = url.update_query_pairs([("ssl", str(url.query["sslmode"]))])
        url = url.difference_update_query(["sslmode"])
    with needs_extra("postgres"):
        return create_async_engine(url, hide_parameters=True, pool_pre_ping=True)
