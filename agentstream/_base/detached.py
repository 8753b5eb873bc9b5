"""Tasks outside any task group: for a generator, which would yield inside one, and for chores."""

import asyncio
import contextvars
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import anyio

from .tasks import Work, logged, on_asyncio

_SECONDS_TO_CANCEL_AGAIN = 3.0


class Detached:
    """Starts at once. Its owner must `end` it. The work may raise nothing but its cancellation."""

    def __init__(self, work: Work) -> None:
        self.done = anyio.Event()
        self.cancel: Callable[[], object]
        if on_asyncio():
            task = asyncio.create_task(work())
            task.add_done_callback(lambda _: self.done.set())
            self.cancel = task.cancel
            return
        scope = anyio.CancelScope()

        async def in_scope() -> None:
            with scope:
                await work()
            self.done.set()

        _trio().spawn_system_task(in_scope, context=contextvars.copy_context())
        self.cancel = scope.cancel


async def end(tasks: Sequence[Detached]) -> None:
    """Cancel them, and wait for their clean-up."""
    with anyio.CancelScope(shield=True):
        while running := [task for task in tasks if not task.done.is_set()]:
            for task in running:
                task.cancel()
            with anyio.move_on_after(_SECONDS_TO_CANCEL_AGAIN):
                for task in running:
                    await task.done.wait()


def door_from_threads() -> Callable[[Callable[[], object]], object]:
    """A function with which any thread can have this event loop call another."""
    if on_asyncio():
        return asyncio.get_running_loop().call_soon_threadsafe
    return _trio().current_trio_token().run_sync_soon  # type: ignore[no-any-return]


def _trio() -> Any:
    return import_module("trio.lowlevel")


class Background:
    """Tasks that nobody waits for. One that fails is logged."""

    def __init__(self) -> None:
        self._running: set[object] = set()

    @property
    def is_busy(self) -> bool:
        return bool(self._running)

    def start(self, work: Work, *, is_for_all: bool = False) -> None:
        """One that `is_for_all` requests gets none of this request's context variables."""

        async def run() -> None:
            try:
                with logged("A background task"):
                    await work()
            finally:
                self._running.discard(task)

        context = contextvars.Context() if is_for_all else contextvars.copy_context()
        if on_asyncio():
            task: object = asyncio.create_task(run(), context=context)
        else:
            task = _trio().spawn_system_task(run, context=context)
        self._running.add(task)
