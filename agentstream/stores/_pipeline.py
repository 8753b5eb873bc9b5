"""Sends the commands of all runs and readers in shared round trips, over one connection."""

import asyncio
from typing import Any

from redis.asyncio import Redis, RedisCluster
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from ._store import StoreError


class Pipeline:
    def __init__(self, url_or_client: str | Redis | RedisCluster, timeout: float) -> None:
        if not isinstance(url_or_client, str | Redis | RedisCluster):
            raise TypeError("RedisStore takes a URL, or a client from redis.asyncio")
        self._url = url_or_client if isinstance(url_or_client, str) else None
        self._client = _connect(url_or_client) if isinstance(url_or_client, str) else url_or_client
        self._timeout = timeout
        self._waiting: list[tuple[tuple[Any, ...], asyncio.Future[Any]]] = []
        self._sender: asyncio.Task[None] | None = None

    async def send(self, *command: Any) -> Any:
        loop = asyncio.get_running_loop()
        if self._sender is not None and self._sender.get_loop() is not loop:
            # A connection belongs to its event loop, and tests start one after another.
            self._client = _connect(self._url) if self._url else self._client
            self._sender, self._waiting = None, []
        reply = loop.create_future()
        self._waiting.append((command, reply))
        if self._sender is None or self._sender.done():
            self._sender = loop.create_task(self._send_waiting())
        if isinstance(result := await reply, Exception):
            raise StoreError(f"Redis failed: {type(result).__name__}: {result}") from result
        return result

    async def aclose(self) -> None:
        if self._url is not None:
            await self._client.aclose()

    async def _send_waiting(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, []
            try:
                pipeline = self._client.pipeline(transaction=False)
                for command, _ in batch:
                    pipeline.execute_command(*command)
                async with asyncio.timeout(self._timeout):
                    results = await pipeline.execute(raise_on_error=False)
            except Exception as error:
                results = [error] * len(batch)
            for (_, reply), result in zip(batch, results, strict=True):
                if not reply.done():
                    reply.set_result(result)


def _connect(url: str) -> Redis:
    # One retry replaces a connection that went stale. More would only delay the 503.
    client: Redis = Redis.from_url(url, retry=Retry(NoBackoff(), 1))
    return client
