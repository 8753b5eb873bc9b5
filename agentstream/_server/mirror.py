"""Copies a run's log to the store. Each append also renews the lease, and brings back a Stop."""

from collections.abc import Callable
from contextlib import suppress

import anyio

from .._base.limits import MIB
from .._base.log import log
from .._base.wakeup import Wakeup
from ..stores import Store, StoreError
from ..stores._store import listen
from .log import Log

# An append holds all that came since the last one.
_SECONDS_BETWEEN_APPENDS = 0.05
_BYTES_PER_APPEND = MIB
_SECONDS_BETWEEN_POLLS = 0.25
_HEARTBEATS_PER_LEASE = 3
_SECONDS_BETWEEN_RETRIES = 0.25
_SECONDS_FOR_STORE = 2.0
"""How long a run waits for a store that takes nothing."""
_SECONDS_TO_GIVE_UP = 1.0


class Mirror:
    def __init__(self, store: Store, chat_id: str, run_id: str) -> None:
        self.chat_id, self.run_id = chat_id, run_id
        self._store = store
        self._index = 0
        self._copied_bytes = 0
        self._holds_lease = False
        self._last_chunk: bytes | None = None
        self._is_hurried = self._is_overdue = self._may_be_stopping = False
        self._news, self._progress = Wakeup(), Wakeup()

    async def begin(self) -> bool:
        self._holds_lease = True  # It may, even if no reply comes.
        self._holds_lease = await self._store.begin(self.chat_id, self.run_id)
        return self._holds_lease

    async def copy(self, source: Log, first_chunk: bytes, on_stop: Callable[[], None]) -> None:
        """The first chunk is stored by itself, so that a reader who has it can skip it."""
        chunk, position, is_last = first_chunk, 0, False
        with listen(self._store, self.chat_id, "stop", self._hear_stop) as hears_stop:
            while await self._append(chunk, is_last, on_stop) and not is_last:
                if chunk and not self._is_hurried:
                    await self._news.wait(_SECONDS_BETWEEN_APPENDS)
                is_idle = position == len(source.chunks) and self._last_chunk is None
                if is_idle and not self._may_be_stopping:
                    heartbeat = self._store.lease / _HEARTBEATS_PER_LEASE
                    source.on_growth = self._news
                    await self._news.wait(
                        heartbeat if hears_stop() else min(heartbeat, _SECONDS_BETWEEN_POLLS)
                    )
                    source.on_growth = None
                self._may_be_stopping = False
                chunk, position = source.batch(position, _BYTES_PER_APPEND)
                if is_last := self._last_chunk is not None and position == len(source.chunks):
                    chunk += self._last_chunk or b""
        self._holds_lease = False
        self._progress.set()

    async def catch_up(self, size: float) -> None:
        """Wait until the store has this many bytes, unless it stops taking any."""
        self._is_hurried = True
        deadline, seen = 0.0, -1
        while self._holds_lease and self._copied_bytes < size:
            if seen != self._copied_bytes:
                deadline, seen = anyio.current_time() + _SECONDS_FOR_STORE, self._copied_bytes
            if (left := deadline - anyio.current_time()) <= 0:
                break
            self._news.set()
            await self._progress.wait(left)
        self._is_hurried = False

    async def finish(self, last_chunk: bytes) -> None:
        """Returns once the chat is free for the next run, or the store has failed to free it."""
        self._last_chunk = last_chunk
        await self.catch_up(float("inf"))
        self._is_overdue = self._is_hurried = True
        with anyio.move_on_after(_SECONDS_TO_GIVE_UP):
            while self._holds_lease:
                await self._progress.wait()

    async def give_up(self) -> bool:
        """Free the chat, with the log as it stands."""
        if self._holds_lease:
            with anyio.move_on_after(_SECONDS_TO_GIVE_UP, shield=True), suppress(StoreError):
                await self._store.append(self.chat_id, self.run_id, self._index, b"", last=True)
                self._holds_lease = False
        return not self._holds_lease

    def _hear_stop(self) -> None:
        self._may_be_stopping = True
        self._news.set()

    async def _append(self, chunk: bytes, last: bool, on_stop: Callable[[], None]) -> bool:
        """Keep trying for as long as the lease could last. False if it is lost."""
        deadline = anyio.current_time() + self._store.lease
        while True:
            try:
                lease = await self._store.append(
                    self.chat_id, self.run_id, self._index, chunk, last=last
                )
                break
            except StoreError as error:
                # A full store refuses the chunk, yet can free the chat.
                is_late = anyio.current_time() > deadline
                if ((is_late or self._is_overdue) and await self.give_up()) or is_late:
                    log.error("A run can no longer be resumed: %s", error)
                    return False
                await anyio.sleep(_SECONDS_BETWEEN_RETRIES)
        self._index += bool(chunk)
        self._copied_bytes += len(chunk)
        self._progress.set()
        if lease == "stopping":
            on_stop()
        elif lease == "lost":
            log.error("A run can no longer be resumed: it has lost its lease.")
        return lease != "lost"
