"""Cancellation that leaves a source able to clean up, on asyncio and on trio."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar, cast

import anyio
import anyio.to_thread
from anyio.lowlevel import RunVar

from .log import log

T = TypeVar("T")
Work = Callable[[], Coroutine[Any, Any, None]]

_LARGE_BYTES = 256 * 1024
_SLOW_THREADS = 256
_slow_work = RunVar[anyio.CapacityLimiter]("agentstream_slow_work")
_large_work = RunVar[anyio.CapacityLimiter]("agentstream_large_work")


def on_asyncio() -> bool:
    try:
        return asyncio.current_task() is not None
    except RuntimeError:
        return False


def is_failure(error: BaseException) -> bool:
    """True if the agent's own code went wrong, false if it is being stopped from outside."""
    if isinstance(error, asyncio.CancelledError):
        # Awaiting a cancelled task raises this too, though nobody cancelled ours.
        task = asyncio.current_task()
        return task is not None and not task.cancelling()
    if isinstance(error, BaseExceptionGroup):
        return all(map(is_failure, error.exceptions))
    return isinstance(error, Exception | SystemExit)


@contextmanager
def logged(callback: str) -> Iterator[None]:
    """Around a user's callback, whose failure must harm nothing else."""
    try:
        yield
    except BaseException as error:
        if not is_failure(error):
            raise
        log.exception("%s raised.", callback)


async def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's function, sync or async. A sync one may block, so it gets a thread."""
    return await _call(partial(function, *args, **kwargs), None)


async def call_slow(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """As `call`, for one that may take minutes, and must not use up the threads of the others."""
    return await _call(partial(function, *args, **kwargs), _own_threads(_slow_work, _SLOW_THREADS))


async def _call(bound: Callable[[], Any], threads: anyio.CapacityLimiter | None) -> Any:
    if inspect.iscoroutinefunction(bound):
        return await bound()
    result = await anyio.to_thread.run_sync(bound, abandon_on_cancel=True, limiter=threads)
    return await result if inspect.isawaitable(result) else result


async def off_loop_if_large(size: int, work: Callable[[], T]) -> T:
    """Work whose time grows with `size` bytes. In a thread, it lets the event loop run between."""
    if size < _LARGE_BYTES:
        return work()
    return await anyio.to_thread.run_sync(work, limiter=_own_threads(_large_work, 1))


def _own_threads(pool: RunVar[anyio.CapacityLimiter], count: int) -> anyio.CapacityLimiter:
    """Threads apart from anyio's forty, which routes and callbacks need."""
    if (limiter := pool.get(None)) is None:
        pool.set(limiter := anyio.CapacityLimiter(count))
    return limiter


class Job:
    """Runs work in one task, beside watchers. The first watcher to return cancels the work.

    An anyio scope cancels every `await` from then on, those in a `finally` too. So on asyncio the
    work has a task of its own, which is cancelled once.
    """

    def __init__(self) -> None:
        self.cancelled = self._was_interrupted = False
        self._interrupt: Callable[[], object] | None = None

    def cancel(self) -> None:
        """Called by the work itself, it only sets `cancelled`, so that its clean-up can await."""
        self.cancelled = True
        if self._interrupt is not None and not self._was_interrupted:
            self._was_interrupted = True
            self._interrupt()

    def cancel_again(self) -> None:
        """For work that has swallowed its cancellation."""
        self._was_interrupted = False
        self.cancel()

    def is_stray(self, error: BaseException) -> bool:
        """A cancellation that this job did not ask for."""
        return isinstance(error, anyio.get_cancelled_exc_class()) and not self.cancelled

    def protect(self) -> None:
        """The work is cleaning up. Let it finish."""
        self._interrupt = None

    async def run(self, work: Work, *watchers: Callable[[], Awaitable[object]]) -> None:
        error: Exception | None = None
        async with anyio.create_task_group() as group:
            for watcher in watchers:
                group.start_soon(self._cancel_after, watcher)
            try:
                await (self._run_as_task if on_asyncio() else self._run_in_scope)(work)
            except Exception as raised:
                error = raised  # Raised here, it would reach the caller inside a group.
            group.cancel_scope.cancel()
        if error is not None:
            raise error

    async def _cancel_after(self, watcher: Callable[[], Awaitable[object]]) -> None:
        await watcher()
        self.cancel()

    async def _run_in_scope(self, work: Work) -> None:
        with anyio.CancelScope() as scope:
            task, cancel = anyio.get_current_task(), cast(Callable[[], object], scope.cancel)
            self._interrupt = lambda: anyio.get_current_task() == task or cancel()
            await work()

    async def _run_as_task(self, work: Work) -> None:
        async def armed() -> None:
            # Armed from within: a task cancelled before its first step never runs its `finally`.
            task = cast(asyncio.Task[None], asyncio.current_task())
            self._interrupt = lambda: asyncio.current_task() is task or task.cancel()
            if self.cancelled:
                # Not at once: if the work never suspends, its clean-up would be cancelled.
                asyncio.get_running_loop().call_soon(self.cancel)
            await work()

        def on_cancel() -> None:
            # A closing loop cancels every task, so the work may be cleaning up already.
            self._was_interrupted |= working.cancelling() > 0
            self.cancel()

        working = asyncio.create_task(armed())
        await outlast(working, on_cancel)


async def run_shielded(work: Work) -> None:
    """Run work to its end, even in a task that is cancelled meanwhile."""
    if on_asyncio():
        await outlast(asyncio.create_task(work()))
    else:
        with anyio.CancelScope(shield=True):
            await work()


async def outlast(task: asyncio.Task[None], on_cancel: Callable[[], None] = lambda: None) -> None:
    """Wait for a task. A cancellation of the waiter is passed on only once that task is done."""
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        on_cancel()
        with anyio.CancelScope(shield=True):
            await asyncio.wait([task])
        raise
    if not task.cancelled():
        task.result()
