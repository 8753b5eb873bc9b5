"""Keepalives for a framework that takes only an iterator, such as Django."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from .._base.tasks import on_asyncio, outlast
from .._wire.sse import KEEPALIVE

_LOOKS_PER_PERIOD = 4


async def with_keepalive(
    chunks: AsyncGenerator[bytes, None], period: float
) -> AsyncGenerator[bytes, None]:
    """One task of its own iterates and closes `chunks`, no more than two ahead of the reader."""
    if not on_asyncio():
        raise RuntimeError("keepalive here needs asyncio. On trio, use UIMessageStreamResponse")
    queue: asyncio.Queue[bytes | None] = asyncio.Queue(1)
    loop, closing, quiet_looks = asyncio.get_running_loop(), False, 0
    timer: asyncio.TimerHandle

    async def pump() -> None:
        async with aclosing(chunks):
            async for chunk in chunks:
                if closing:  # The source swallowed its cancellation.
                    return
                await queue.put(chunk)

    def wake(_: object) -> None:
        if queue.empty():
            queue.put_nowait(None)

    def look() -> None:
        nonlocal quiet_looks, timer
        quiet_looks += 1
        if quiet_looks >= _LOOKS_PER_PERIOD and queue.empty():
            queue.put_nowait(KEEPALIVE)
        timer = loop.call_later(period / _LOOKS_PER_PERIOD, look)

    task = loop.create_task(pump())
    task.add_done_callback(wake)
    timer = loop.call_later(period / _LOOKS_PER_PERIOD, look)
    try:
        while not (task.done() and queue.empty()):
            if (chunk := await queue.get()) is not None:
                quiet_looks = 0
                yield chunk
    finally:
        closing = True
        timer.cancel()
        task.cancel()
        await outlast(task)
