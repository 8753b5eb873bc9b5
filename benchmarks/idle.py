"""What runs that wait, and their resumed readers, ask of Redis, and how soon those see a token."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Any

import redis

from agentstream import ChatApp, allow_all
from agentstream.stores import RedisStore
from tests.programs import RedisServer

from . import work
from .asgi import drain, read_into, requesting
from .report import Report, Target, figure
from .timing import Settings

_SECONDS = 15.0
"""One lease, so that every heartbeat and every look of a reader falls within it."""
_SAMPLES = 20


class _Arrivals(list[bytes]):
    def __init__(self) -> None:
        self.grown = asyncio.Event()

    def append(self, chunk: bytes) -> None:
        if b"text-delta" in chunk:
            self.grown.set()


def idle(settings: Settings) -> Report:
    count, seconds = settings.sized(500), _SECONDS * min(settings.scale, 1)
    with RedisServer() as server, redis.from_url(server.url) as admin:
        rate, delay = asyncio.run(_measure(server.url, admin, count, seconds))
    table = [["Runs, each with a resumed reader", "Commands a second", "Longest wait for a token"]]
    table.append([figure(count), figure(rate), f"{figure(delay * 1000)} ms"])
    targets = [
        Target("Commands a second", rate, "under", 200, ""),
        Target("Longest wait for a new token", delay * 1000, "under", 100, " ms"),
    ]
    samples = min(count, _SAMPLES)
    note = f"Counted over {seconds:g} s, a script as one command. The longest of {samples} waits."
    return Report(f"{count:,} idle readers on Redis", table, targets, note)


async def _measure(url: str, admin: redis.Redis, count: int, seconds: float) -> tuple[float, float]:
    tokens = [asyncio.Queue[str | None]() for _ in range(count)]

    async def agent(run: Any) -> AsyncIterator[str]:
        yield "First"
        while token := await tokens[int(run.request.chat_id)].get():
            yield token

    def commands() -> int:
        stats = admin.info("commandstats")
        names = "eval", "evalsha", "subscribe"
        return sum(stats.get(f"cmdstat_{name}", {}).get("calls", 0) for name in names)

    stores, readers = [RedisStore(url), RedisStore(url)], [_Arrivals() for _ in range(count)]
    one, other = (ChatApp(agent, authorize=allow_all, store=s) for s in stores)
    async with asyncio.TaskGroup() as group:
        for n, reader in enumerate(readers):
            group.create_task(drain(requesting(one, work.post(str(n)))))
            while not await other.is_running(str(n)):
                pass
            group.create_task(read_into(reader, requesting(other, line=f"GET /{n}/stream")))
        await asyncio.gather(*(reader.grown.wait() for reader in readers))
        await asyncio.sleep(seconds / 10)
        before = commands()
        await asyncio.sleep(seconds)
        rate, delays = (commands() - before) / seconds, []
        for queue, reader in list(zip(tokens, readers, strict=True))[:_SAMPLES]:
            reader.grown.clear()
            start = time.monotonic()
            queue.put_nowait(" more")
            await reader.grown.wait()
            delays.append(time.monotonic() - start)
        for queue in tokens:
            queue.put_nowait(None)
    for store in stores:
        await store.aclose()
    return rate, max(delays)
