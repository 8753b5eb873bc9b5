"""Copies a run's log to the store. Each append also renews the lease, and brings back a Stop."""

import secrets
from collections.abc import Callable
from contextlib import suppress

import anyio

from .._base.log import log
from ..stores import Store, StoreError
from .log import Log

# An append holds all that came since the last one.
_SECONDS_BETWEEN_APPENDS = 0.05
_APPENDS_PER_HEARTBEAT = 5
_SECONDS_BETWEEN_RETRIES = 0.25
_SECONDS_TO_GIVE_UP = 1.0


class Mirror:
    def __init__(self, store: Store, chat_id: str) -> None:
        self._store = store
        self._ids = chat_id, secrets.token_hex(12)
        self._index = 0
        self._holds_lease = False
        self.released = anyio.Event()
        """The chat is free for the next run, as far as this one can tell."""

    async def begin(self) -> bool:
        # A read goes first. A hung store carries out a write when it wakes, long after our 503.
        if await self._store.running(self._ids[0]) is None:
            self._holds_lease = True  # It may, even if no reply comes.
            self._holds_lease = await self._store.begin(*self._ids)
        return self._holds_lease

    async def copy(self, source: Log, opening: bytes, on_stop: Callable[[], None]) -> None:
        """`opening` takes the place of the log's first chunk."""
        chunk, position = opening, 1
        while True:
            last = source.ending.is_set() and position == len(source)
            chunk += source.last_chunk if last else b""
            if not await self._append(chunk, last, on_stop) or last:
                break
            for _ in range(_APPENDS_PER_HEARTBEAT):
                with anyio.move_on_after(_SECONDS_BETWEEN_APPENDS):
                    await source.ending.wait()
                if position < len(source):
                    break
            chunk, position = source.batch(position)
        self._holds_lease = False
        self.released.set()

    async def give_up(self) -> None:
        """Free the chat, with the log as it stands."""
        if self._holds_lease:
            with anyio.move_on_after(_SECONDS_TO_GIVE_UP, shield=True), suppress(StoreError):
                await self._store.append(*self._ids, self._index, b"", last=True)

    async def _append(self, chunk: bytes, last: bool, on_stop: Callable[[], None]) -> bool:
        """Keep trying for as long as the lease could last. False if it is lost."""
        deadline = anyio.current_time() + self._store.lease
        while True:
            try:
                lease = await self._store.append(*self._ids, self._index, chunk, last=last)
                break
            except StoreError as error:
                if anyio.current_time() > deadline:
                    log.error("A run can no longer be resumed: %s", error)
                    return False
                await anyio.sleep(_SECONDS_BETWEEN_RETRIES)
        self._index += bool(chunk)
        if lease == "stopping":
            on_stop()
        elif lease == "lost":
            log.error("A run can no longer be resumed: it has lost its lease.")
        return lease != "lost"
