"""One SQLite or PostgreSQL database: who goes next, how long it may take, and when to commit.

A transaction is a plain function of a connection. It outlives a caller that is cancelled or has
timed out, but is then rolled back unless its commit had begun.
"""

import asyncio
import contextvars
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, TypeVar

from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncEngine
from sqlalchemy.pool import StaticPool

from .._base.errors import StoreError
from ._engines import CONNECTIONS, check_kind, is_in_memory, parsed, postgres_engine, sqlite_engine
from ._history import NotWritten

T = TypeVar("T")
Work = Callable[[Connection], T]


class Runner(Protocol):
    def start(self, work: Work[T]) -> "asyncio.Future[T]": ...

    def abandon(self, running: "asyncio.Future[Any]") -> None: ...

    async def aclose(self) -> None: ...


class InThread:
    """SQLite, on a connection and a thread of its own."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._connection: Connection | None = None
        self._thread = ThreadPoolExecutor(1, "agentstream-sqlite")

    def start(self, work: Work[T]) -> "asyncio.Future[T]":
        return asyncio.get_running_loop().run_in_executor(self._thread, self.run, work)

    def run(self, work: Work[T]) -> T:
        self._connection = self._connection or self._engine.connect()
        return work(self._connection)

    def abandon(self, running: "asyncio.Future[Any]") -> None:
        """A thread cannot be interrupted. SQLite's own timeout ends its wait for a lock."""

    async def aclose(self) -> None:
        def close(connection: Connection) -> None:
            connection.close()
            self._engine.dispose()
            self._connection = None

        if self._connection is not None:
            await self.start(close)


class InPool:
    def __init__(self, engine: AsyncEngine, *, is_own: bool) -> None:
        self._engine, self._is_own = engine, is_own
        self._loop: asyncio.AbstractEventLoop | None = None

    def start(self, work: Work[T]) -> "asyncio.Future[T]":
        return asyncio.create_task(self._run(work), context=contextvars.Context())

    def abandon(self, running: "asyncio.Future[Any]") -> None:
        # A cancelled statement costs SQLite its connection, and so a database that is in memory.
        if self._engine.dialect.name != "sqlite":
            running.cancel()

    async def aclose(self) -> None:
        if self._is_own:
            await self._engine.dispose(close=self._loop is asyncio.get_running_loop())

    async def _run(self, work: Work[T]) -> T:
        earlier, self._loop = self._loop, asyncio.get_running_loop()
        if self._is_own and earlier not in (None, self._loop):  # Tests start one after another.
            await self._engine.dispose(close=False)
        async with self._engine.connect() as connection:
            return await connection.run_sync(work)


class _Attempt:
    """Either its caller gives it up or it commits, never both."""

    def __init__(self, work: Work[Any]) -> None:
        self._work = work
        self._decided = threading.Lock()
        self.has_begun_commit = False

    def __call__(self, connection: Connection) -> Any:
        with connection.begin():
            result = self._work(connection)
            if not self._decided.acquire(blocking=False):
                raise NotWritten("It was given up")
            self.has_begun_commit = True
        return result

    def give_up(self) -> bool:
        return self._decided.acquire(blocking=False)


class Lane:
    """Runs so many transactions at once. The rest wait for as long as those ahead make progress."""

    def __init__(self, runner: Runner, width: int, timeout: float) -> None:
        self.runner = runner
        self._width, self._timeout = width, timeout
        self._loop: asyncio.AbstractEventLoop | None = None
        self._running: set[object] = set()
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._last_success = 0.0

    async def transact(self, work: Work[T], *, is_urgent: bool = False) -> T:
        """Raises `StoreError`."""
        try:
            return await self._attempt(work, is_urgent)
        except NotWritten as error:
            # A pooled connection may have gone stale, and the pool has now dropped them all.
            if not (
                isinstance(error.__cause__, DBAPIError) and error.__cause__.connection_invalidated
            ):
                raise
        return await self._attempt(work, True)

    async def _attempt(self, work: Work[T], is_urgent: bool) -> T:
        place, attempt = await self._take_place(is_urgent), _Attempt(work)
        running: asyncio.Future[T] = self.runner.start(attempt)
        running.add_done_callback(partial(self._leave, place))
        try:
            await _wait(running, self._timeout)
            if not running.done() and not attempt.give_up():
                await _wait(running, self._timeout)
        except asyncio.CancelledError:
            attempt.give_up()
            raise
        kind = StoreError if attempt.has_begun_commit else NotWritten
        if not running.done() or running.cancelled():
            self.runner.abandon(running)
            raise kind(f"The database did not answer in {self._timeout} s (timeout)")
        if (error := running.exception()) is None:
            return running.result()
        cause = getattr(error, "orig", error)  # Without the statement, which holds users' text.
        raise kind(f"The database failed: {type(cause).__name__}: {cause}") from error

    async def _take_place(self, is_urgent: bool) -> object:
        loop = asyncio.get_running_loop()
        if loop is not self._loop:
            self._loop, self._running, self._waiting = loop, set(), deque()
        place: asyncio.Future[None] = loop.create_future()
        if len(self._running) < self._width:
            self._running.add(place)
            return place
        (self._waiting.appendleft if is_urgent else self._waiting.append)(place)
        try:
            while not await _wait(place, self._timeout):
                if loop.time() - self._last_success >= self._timeout:
                    raise NotWritten(f"The database did not answer in {self._timeout} s (timeout)")
        except BaseException:
            if not place.cancel():
                self._leave(place, None)
            raise
        return place

    def _leave(self, place: object, ran: "asyncio.Future[Any] | None") -> None:
        if ran is not None and not ran.cancelled() and ran.exception() is None:
            self._last_success = ran.get_loop().time()
        self._running.discard(place)
        while self._waiting and len(self._running) < self._width:
            if not (following := self._waiting.popleft()).done():
                following.set_result(None)
                self._running.add(following)


async def _wait(future: "asyncio.Future[Any]", seconds: float) -> bool:
    await asyncio.wait([future], timeout=seconds)
    return future.done()


class Database:
    """SQLite has one writer at a time, so reads get a lane of their own and never wait for it."""

    def __init__(self, url_or_engine: str | AsyncEngine, timeout: float) -> None:
        if isinstance(url_or_engine, AsyncEngine):
            check_kind(kind := url_or_engine.dialect.name)
            writer: Runner = InPool(url_or_engine, is_own=False)
            reader = None if isinstance(url_or_engine.pool, StaticPool) else writer
        elif not isinstance(url_or_engine, str):
            raise TypeError("SqlHistory takes a URL, or an engine from create_async_engine")
        elif (kind := (url := parsed(url_or_engine)).get_backend_name()) == "sqlite":
            writer = InThread(sqlite_engine(url, timeout))
            reader = None if is_in_memory(url) else InThread(sqlite_engine(url, timeout))
        else:
            writer, reader = InPool(postgres_engine(url, timeout), is_own=True), None
        self.is_sqlite = kind == "sqlite"
        self.writes = Lane(writer, 1 if self.is_sqlite else CONNECTIONS, timeout)
        self.reads = Lane(reader, 1, timeout) if reader and self.is_sqlite else self.writes

    async def aclose(self) -> None:
        for runner in {self.reads.runner, self.writes.runner}:
            with suppress(DBAPIError):
                await runner.aclose()
