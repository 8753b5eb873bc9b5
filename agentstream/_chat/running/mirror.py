"""Copies a run's log to the store. Each append also renews the lease, and brings back a Stop."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import anyio

from ..._base.errors import StoreError
from ..._base.limits import MIB
from ..._base.log import log
from ..._base.wakeup import Wakeup
from ...stores import Store
from .log import Log

# An append holds all that came since the last one.
_SECONDS_BETWEEN_APPENDS = 0.05
_MOST_SECONDS_BETWEEN_APPENDS = 0.25
_APPENDS_PER_SECOND = 4000
"""Of all the runs of a worker. Past that, each makes larger appends in place of more."""
_BYTES_PER_APPEND = MIB
_SECONDS_BETWEEN_POLLS = 0.25
_HEARTBEATS_PER_LEASE = 3
_SECONDS_BETWEEN_RETRIES = 0.25
_SECONDS_FOR_STORE = 2.0
"""How long a run waits for a store that takes nothing."""
_SECONDS_TO_GIVE_UP = 1.0

_copying: set[object] = set()


@contextmanager
def _counted(mirror: object) -> Iterator[None]:
    _copying.add(mirror)
    try:
        yield
    finally:
        _copying.discard(mirror)


class Mirror:
    def __init__(self, store: Store, key: str, holder: str, *, copies: bool = True) -> None:
        """Unless it `copies`, it only holds the lease."""
        self._store, self._key, self._holder, self._copies = store, key, holder, copies
        self._index = 0
        self._copied_bytes = 0
        self._holds_lease = False
        self._ending: bytes | None = None
        self._is_overdue = self._may_be_stopping = False
        self._news, self._progress = Wakeup(), Wakeup()

    async def begin(self) -> bool:
        self._holds_lease = True  # It may, even if no reply comes.
        self._holds_lease = await self._store.begin(self._key, self._holder)
        return self._holds_lease

    async def relay(self, source: Log, on_stop: Callable[[], None]) -> None:
        """For a run whose lease is in a history. Any other lease in the store is a dead run's."""
        try:
            if not await self.begin() and (dead := await self._store.running(self._key)):
                await self._store.append(self._key, dead, 0, b"", last=True)
            if self._holds_lease or await self.begin():
                await self.copy(source, on_stop)
        except StoreError as error:
            log.warning("Readers on other workers get this answer a second at a time: %s", error)
            self._holds_lease = False
            self._progress.set()

    async def copy(self, source: Log, on_stop: Callable[[], None]) -> None:
        position, is_last, heartbeat = 0, False, self._store.lease / _HEARTBEATS_PER_LEASE
        with self._store.listen(self._key, "stop", self._hear_stop) as hears_stop, _counted(self):
            while not is_last:
                chunk, self._may_be_stopping = b"", False
                if self._copies:
                    chunk, position = source.batch(position, _BYTES_PER_APPEND)
                is_level = not self._copies or position == len(source.chunks)
                if is_last := self._ending is not None and is_level:
                    chunk += (self._copies and self._ending) or b""
                if not await self._append(chunk, is_last, on_stop) or is_last:
                    break
                if chunk and self._ending is None:
                    await self._news.wait(self._pause())
                is_level = not self._copies or position == len(source.chunks)
                if is_level and self._ending is None and not self._may_be_stopping:
                    if self._copies and self._news not in source.on_growth:
                        source.on_growth.append(self._news)
                    await self._news.wait(
                        heartbeat if hears_stop() else min(heartbeat, _SECONDS_BETWEEN_POLLS)
                    )
        self._holds_lease = False
        self._progress.set()

    async def finish(self, ending: bytes | None) -> None:
        """Returns once the store has the ending and the chat is free, or it has stopped trying."""
        if ending is None:
            await self.give_up()
            return
        self._ending, deadline, seen = ending, 0.0, -1
        while self._holds_lease:
            if seen != self._copied_bytes:
                deadline, seen = anyio.current_time() + _SECONDS_FOR_STORE, self._copied_bytes
            if (left := deadline - anyio.current_time()) <= 0:
                break
            self._news.set()
            await self._progress.wait(left)
        self._is_overdue = True
        with anyio.move_on_after(_SECONDS_TO_GIVE_UP):
            while self._holds_lease:
                await self._progress.wait()

    async def give_up(self) -> bool:
        """Free the chat, with the log as it stands."""
        if self._holds_lease:
            with anyio.move_on_after(_SECONDS_TO_GIVE_UP, shield=True), suppress(StoreError):
                await self._store.append(self._key, self._holder, self._index, b"", last=True)
                self._holds_lease = False
        return not self._holds_lease

    def _pause(self) -> float:
        if not self._store.shared:  # This app's own followers read the log, and not its copy.
            return _MOST_SECONDS_BETWEEN_APPENDS
        share = len(_copying) / _APPENDS_PER_SECOND
        return min(max(share, _SECONDS_BETWEEN_APPENDS), _MOST_SECONDS_BETWEEN_APPENDS)

    def _hear_stop(self) -> None:
        self._may_be_stopping = True
        self._news.set()

    async def _append(self, chunk: bytes, last: bool, on_stop: Callable[[], None]) -> bool:
        """Keep trying for as long as the lease could last. False if it is lost."""
        deadline = anyio.current_time() + self._store.lease
        while True:
            try:
                lease = await self._store.append(
                    self._key, self._holder, self._index, chunk, last=last
                )
                break
            except StoreError as error:
                # A full store refuses the chunk, yet can free the chat.
                is_late = anyio.current_time() > deadline
                if ((is_late or self._is_overdue) and await self.give_up()) or is_late:
                    log.error("A run's tokens no longer reach the store: %s", error)
                    return False
                await anyio.sleep(_SECONDS_BETWEEN_RETRIES)
        self._index += bool(chunk)
        self._copied_bytes += len(chunk)
        self._progress.set()
        if lease == "stopping":
            on_stop()
        elif lease == "lost":
            log.error("A run's tokens no longer reach the store: it has lost its lease there.")
        return lease != "lost"
