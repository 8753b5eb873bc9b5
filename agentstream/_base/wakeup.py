"""Wakes one waiting task, at a fraction of the cost of an anyio event and a cancel scope."""

import asyncio
from collections.abc import Awaitable
from typing import Any

import anyio

from .tasks import on_asyncio


class Wakeup:
    __slots__ = ("_is_set", "_loop", "_waiter")

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop() if on_asyncio() else None
        self._waiter: Any = None
        self._is_set = False

    def set(self) -> bool:
        """True if a task was waiting. If none was, the next `wait` returns at once."""
        waiter, self._waiter = self._waiter, None
        if waiter is None:
            self._is_set = True
            return False
        if self._loop is None:
            waiter.set()
        elif not waiter.done():
            waiter.set_result(None)
        return True

    def next(self) -> Awaitable[None]:
        """As `wait`, but cheaper. It is for a task that has just seen that there is no news."""
        self._is_set = False
        if self._loop is None:
            return self.wait()
        self._waiter = future = self._loop.create_future()
        return future

    async def wait(self, timeout: float | None = None) -> None:
        if self._is_set:
            self._is_set = False
            return
        timer = None
        try:
            if self._loop is None:
                self._waiter = event = anyio.Event()
                with anyio.move_on_after(timeout):
                    await event.wait()
            else:
                self._waiter = future = self._loop.create_future()
                if timeout is not None:
                    timer = self._loop.call_later(timeout, self.set)
                await future
        finally:
            self._waiter = None
            if timer is not None:
                timer.cancel()
