"""Sends the commands of many runs or readers in shared round trips, over one connection."""

import asyncio
import contextvars
from typing import Any

from redis.asyncio import Redis, RedisCluster
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ResponseError

from .._base.errors import StoreError


class Client:
    """The user's own client, or one for each event loop, since tests start one after another."""

    def __init__(self, url_or_client: str | Redis | RedisCluster, timeout: float) -> None:
        if not isinstance(url_or_client, str | Redis | RedisCluster):
            raise TypeError("RedisStore takes a URL, or a client from redis.asyncio")
        self.timeout = timeout
        self._url = url_or_client if isinstance(url_or_client, str) else None
        self._redis = (
            self._connect(url_or_client) if isinstance(url_or_client, str) else url_or_client
        )
        self._loop: asyncio.AbstractEventLoop | None = None

    @property
    def has_one_connection(self) -> bool:
        return isinstance(self._redis, Redis) and self._redis.connection_pool.max_connections == 1

    @property
    def redis(self) -> Redis | RedisCluster:
        earlier, self._loop = self._loop, asyncio.get_running_loop()
        if self._url and earlier not in (None, self._loop):
            self._redis = self._connect(self._url)
        return self._redis

    async def aclose(self) -> None:
        if self._url is not None:
            await self.redis.aclose()

    def _connect(self, url: str) -> Redis:
        # One retry replaces a connection that went stale. More would only delay the 503.
        periods: dict[str, Any] = {
            "socket_timeout": self.timeout,
            "socket_connect_timeout": self.timeout,
        }
        client: Redis = Redis.from_url(url, retry=Retry(NoBackoff(), 1), **periods)
        return client


class Pipeline:
    """redis-py sends a command again if its reply is lost, so each must be safe to repeat."""

    def __init__(self, client: Client, most_at_once: int) -> None:
        self._client = client
        self._most_at_once = most_at_once
        self._waiting: list[tuple[tuple[Any, ...], asyncio.Future[Any]]] = []
        self._sender: asyncio.Task[None] | None = None
        self._shared: dict[tuple[Any, ...], asyncio.Future[Any]] = {}

    async def send(self, *command: Any) -> Any:
        return _checked(await self.submit(*command))

    async def send_shared(self, *command: Any) -> Any:
        """For a read. If the same one is waiting to go out, its reply serves both."""
        reply = self._shared.get(command)
        if reply is None or reply.get_loop() is not asyncio.get_running_loop():
            reply = self._shared[command] = self.submit(*command)
        return _checked(await asyncio.shield(reply))

    def submit(self, *command: Any) -> asyncio.Future[Any]:
        """The reply, which is an exception if the command failed."""
        loop = asyncio.get_running_loop()
        if self._sender is not None and self._sender.get_loop() is not loop:
            self._sender, self._waiting = None, []
        reply = loop.create_future()
        self._waiting.append((command, reply))
        if self._sender is None or self._sender.done():
            self._sender = loop.create_task(self._send_waiting(), context=contextvars.Context())
        return reply

    async def _send_waiting(self) -> None:
        while batch := self._waiting[: self._most_at_once]:
            del self._waiting[: len(batch)]
            for command, _ in batch if self._shared else ():
                self._shared.pop(command, None)
            try:
                async with asyncio.timeout(self._client.timeout):
                    results = await self._execute([command for command, _ in batch])
            except Exception as error:
                results = [error] * len(batch)
            for (_, reply), result in zip(batch, results, strict=True):
                if not reply.done():
                    reply.set_result(result)

    async def _execute(self, commands: list[tuple[Any, ...]], *, is_again: bool = False) -> Any:
        redis = self._client.redis
        pipeline = redis.pipeline(transaction=False)
        for command in commands:
            pipeline.execute_command(*command)
        results = await pipeline.execute(raise_on_error=False)
        if is_again or not (isinstance(redis, Redis) and any(map(_is_read_only, results))):
            return results
        # After a failover, open connections stay with the old primary, which is now a replica.
        await redis.connection_pool.disconnect(inuse_connections=False)
        return await self._execute(commands, is_again=True)


def _is_read_only(reply: Any) -> bool:
    return isinstance(reply, ResponseError) and "read only replica" in str(reply)


def _checked(reply: Any) -> Any:
    if isinstance(reply, Exception):
        raise StoreError(f"Redis failed: {type(reply).__name__}: {reply}") from reply
    return reply
