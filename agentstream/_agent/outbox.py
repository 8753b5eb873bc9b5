"""Carries the events of tools that run in tasks and threads of their own to the agent's task."""

import threading
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Generator, Iterable
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import Any

import anyio

from .._base.detached import Detached, door_from_threads, end
from .._base.tasks import is_failure
from .._base.wakeup import Wakeup

_MOST_NOT_AWAITED = 10_000


@dataclass(frozen=True, slots=True)
class _Sent:
    """Unlike a coroutine, it need not be awaited."""

    taken: anyio.Event | None

    def __await__(self) -> Generator[Any, None, None]:
        if self.taken is not None:
            yield from self.taken.wait().__await__()


class Outbox:
    """A sender waits until its event has been taken, so a slow reader slows the tool."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[Any, anyio.Event | threading.Event]] = deque()
        self._news = Wakeup()
        self._thread, self._door = threading.get_ident(), door_from_threads()
        self._is_closed = False

    def send(self, event: Any) -> Awaitable[None]:
        """In a thread, it blocks instead."""
        if threading.get_ident() == self._thread:
            if len(self._waiting) >= _MOST_NOT_AWAITED:
                raise RuntimeError("Too many events wait. In an async tool, `await run.emit(...)`")
            self._add(event, taken := anyio.Event())
            self._refuse_if_closed()
            return _Sent(taken)
        self._refuse_if_closed()
        seen = threading.Event()
        self._door(lambda: self._add(event, seen))
        seen.wait()
        self._refuse_if_closed()
        return _Sent(None)

    async def merge(
        self, calls: Iterable[AsyncGenerator[Any, None]], at_once: int
    ) -> AsyncGenerator[Any, None]:
        """The events of all the calls, and those that are sent beside them, as they come."""
        unstarted, errors, working = deque(calls), list[BaseException](), set[int]()

        async def work(number: int) -> None:
            try:
                while unstarted:
                    async with aclosing(unstarted.popleft()) as events:
                        async for event in events:
                            await self.send(event)
            except BaseException as error:
                errors.append(error)
                if isinstance(error, anyio.get_cancelled_exc_class()) and not is_failure(error):
                    raise
            finally:
                working.discard(number)
                self._news.set()

        working.update(range(min(at_once, len(unstarted))))
        tasks = [Detached(partial(work, number)) for number in working]
        try:
            while self._waiting or (working and not errors):
                if self._waiting:
                    yield self._waiting[0][0]
                    self._waiting.popleft()[1].set()
                else:
                    await self._news.wait()
            if errors:
                raise errors[0]
        finally:
            self._is_closed = True
            for _, taken in self._waiting:
                if isinstance(taken, threading.Event):
                    taken.set()
            await end(tasks)

    def _add(self, event: Any, taken: anyio.Event | threading.Event) -> None:
        if self._is_closed:
            taken.set()
        else:
            self._waiting.append((event, taken))
            self._news.set()

    def _refuse_if_closed(self) -> None:
        if self._is_closed:
            raise RuntimeError("The call has ended, so nothing more can be emitted")
