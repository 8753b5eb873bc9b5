"""Any iterable, sync or async, as an async iterator that can be closed."""

import asyncio
import contextvars
import inspect
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Mapping,
)
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Generic, TypeVar

import anyio.to_thread

from .log import log
from .tasks import on_asyncio

T = TypeVar("T")
AnyIterable = AsyncIterable[T] | Iterable[T]

_END: Any = object()


class Source(Generic[T]):
    """It touches the iterable only once it is iterated or closed."""

    def __init__(self, iterable: AnyIterable[T]) -> None:
        if isinstance(iterable, str | bytes | Mapping) or not isinstance(
            iterable, AsyncIterable | Iterable
        ):
            raise TypeError(
                f"Expected an iterable or async iterable, such as a called generator function, "
                f"but got {type(iterable).__name__}"
            )
        if isinstance(iterable, AsyncIterable):
            self._iterable: AsyncIterable[T] = iterable
        elif isinstance(iterable, list | tuple):
            self._iterable = _from_memory(iterable)
        else:
            self._iterable = _InThread(iterable)
        self._to_close: list[object] = [self._iterable]

    def __aiter__(self) -> AsyncIterator[T]:
        iterator = aiter(self._iterable)
        if iterator is not self._iterable:
            self._to_close.append(iterator)
        return iterator

    async def aclose(self) -> None:
        """Not shielded: a scope of ours would be out of order with one that the source holds."""
        while self._to_close:
            closable = self._to_close.pop()
            close = getattr(closable, "aclose", None) or getattr(closable, "close", None)
            try:
                if close is not None and inspect.isawaitable(closing := close()):
                    await closing
            except Exception:
                log.exception("Closing the source raised.")


async def _from_memory(items: Iterable[T]) -> AsyncIterator[T]:
    for item in items:
        yield item


class _InThread(Generic[T]):
    """One thread iterates and closes, so thread locals and context variables keep working."""

    def __init__(self, iterable: Iterable[T]) -> None:
        self._iterable = iterable
        self._iterator: Any = None
        self._thread = ThreadPoolExecutor(1, "agentstream-source")
        self._context: contextvars.Context | None = None
        self._blocked = False

    def __aiter__(self) -> AsyncIterator[T]:
        return self

    async def __anext__(self) -> T:
        self._blocked = True
        item: T = await _result(self._submit(self._next))
        self._blocked = False
        if item is _END:
            raise StopAsyncIteration
        return item

    async def aclose(self) -> None:
        closed = self._submit(self._close)
        self._thread.shutdown(wait=False)
        # A thread cannot be interrupted: it closes the iterator when its `next` returns.
        if not self._blocked:
            await _result(closed)

    def _submit(self, function: Callable[[], Any]) -> Future[Any]:
        if self._context is None:
            self._context = contextvars.copy_context()
        return self._thread.submit(self._context.run, function)

    def _next(self) -> Any:
        if self._iterator is None:
            self._iterator = iter(self._iterable)
        return next(self._iterator, _END)

    def _close(self) -> None:
        for closable in (self._iterator, self._iterable):
            if hasattr(closable, "close"):
                closable.close()
            if self._iterator is self._iterable:
                break


async def _result(future: Future[Any]) -> Any:
    if on_asyncio():
        return await asyncio.shield(asyncio.wrap_future(future))
    return await anyio.to_thread.run_sync(future.result, abandon_on_cancel=True)


class Closing(AsyncGenerator[T, None]):
    """An async generator that cleans up even if it is closed before its first item.

    A plain one runs no `finally` then. `clean_up` must be safe to call twice.
    """

    def __init__(
        self,
        generator: AsyncGenerator[T, None],
        clean_up: Callable[[], Awaitable[None]],
        *arguments: object,
    ) -> None:
        self.arguments = arguments
        self._generator = generator
        self._clean_up = clean_up

    def __anext__(self) -> Any:
        return self._generator.__anext__()

    def asend(self, value: None) -> Any:
        return self._generator.asend(value)

    def athrow(self, *error: Any) -> Any:
        return self._generator.athrow(*error)

    async def aclose(self) -> None:
        await self._generator.aclose()
        await self._clean_up()


def arguments_of(iterable: object) -> Iterable[object]:
    """What a generator that has not begun was called with."""
    if isinstance(iterable, Closing):
        return iterable.arguments
    frame = getattr(iterable, "ag_frame", None) or getattr(iterable, "gi_frame", None)
    return list(frame.f_locals.values()) if frame else ()
