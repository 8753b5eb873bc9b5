"""Hears what workers publish, over one connection, so that idle runs and readers need not poll."""

import asyncio
import contextvars
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from redis.asyncio import Redis

from .._base.log import log
from ._listeners import Listeners, Wake
from ._pipeline import Client

_SECONDS_BETWEEN_CONNECTIONS = 1.0
_SECONDS_BETWEEN_PINGS = 2.0


class Subscriber:
    """Its task lives for as long as someone listens. A cluster's listeners poll instead."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._listeners = Listeners()
        self._confirmed: set[str] = set()
        self._changed = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    @contextmanager
    def listening(self, channel: str, wake: Wake) -> Iterator[Callable[[], bool]]:
        try:
            with self._listeners.added(channel, wake):
                self._start()
                yield lambda: channel in self._confirmed
        finally:
            self._changed.set()

    async def aclose(self) -> None:
        if self._task is not None and self._task.get_loop() is asyncio.get_running_loop():
            self._task.cancel()
            await asyncio.wait([self._task])

    def _start(self) -> None:
        loop, redis = asyncio.get_running_loop(), self._client.redis
        is_running = self._task and self._task.get_loop() is loop and not self._task.done()
        if not is_running and isinstance(redis, Redis):
            self._changed, self._confirmed = asyncio.Event(), set()
            self._task = loop.create_task(self._keep_up(redis), context=contextvars.Context())
        self._changed.set()

    async def _keep_up(self, redis: Redis) -> None:
        pool = redis.connection_pool
        while self._listeners.by_channel:
            # Its own connection: one from the pool would reconnect without telling what it missed.
            connection: Any = pool.connection_class(**pool.connection_kwargs)
            try:
                await connection.connect()
                await self._relay(connection)
                continue
            except Exception as error:
                log.debug("Polling Redis, since it cannot be listened to: %r", error)
            finally:
                lost, self._confirmed = self._confirmed, set()
                for channel in lost:
                    self._listeners.wake(channel)
                with suppress(Exception):
                    await connection.disconnect(nowait=True)
            await asyncio.sleep(_SECONDS_BETWEEN_CONNECTIONS)

    async def _relay(self, connection: Any) -> None:
        async with asyncio.TaskGroup() as group:
            hearing = group.create_task(self._hear(connection))
            asked: set[str] = set()
            while wanted := set(self._listeners.by_channel):
                self._changed.clear()
                new, old, asked = wanted - asked, asked - wanted, wanted
                self._confirmed -= old
                if new:
                    await connection.send_command("SUBSCRIBE", *new, check_health=False)
                if old:
                    await connection.send_command("UNSUBSCRIBE", *old, check_health=False)
                try:
                    await asyncio.wait_for(self._changed.wait(), _SECONDS_BETWEEN_PINGS)
                except TimeoutError:  # Subscribing again changes nothing, and gets a reply.
                    await connection.send_command("SUBSCRIBE", min(asked), check_health=False)
            hearing.cancel()

    async def _hear(self, connection: Any) -> None:
        silence = _SECONDS_BETWEEN_PINGS + self._client.timeout
        while True:
            reply = await connection.read_response(timeout=silence, push_request=True)
            if reply is None:
                raise TimeoutError
            kind, channel = (
                each.decode() if isinstance(each, bytes) else each for each in reply[:2]
            )
            if kind == "unsubscribe":
                self._confirmed.discard(channel)
            elif kind == "message" or channel not in self._confirmed:
                self._confirmed.add(channel)
                self._listeners.wake(channel)
