"""A store for one process."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import monotonic

from .._approvals.keepers import Entry
from .._base.errors import StoreError
from .._base.expiring import Expiring
from .._base.limits import MIB, check_positive
from ._listeners import Listeners, Wake
from ._store import PAGE_BYTES, PAGE_CHUNKS, Lease, Page, Topic

_BYTES_PER_LOG = 1024
"""What even an empty log counts for."""
_SECONDS_PER_MARK_BETWEEN_SWEEPS = 1e-5


@dataclass(slots=True)
class _Log:
    lease_end: float
    chunks: list[bytes] = field(default_factory=list)
    size: int = _BYTES_PER_LOG
    stopping: bool = False


class MemoryStore:
    """A store for one process, and `ChatApp`'s default.

    It keeps a log for `retention` seconds after its run, or until `max_bytes` are needed. When
    running logs fill `max_bytes`, new runs are refused. It keeps the cards of `max_approvals`
    chats, in another `max_bytes`. Past that, the oldest can no longer be answered.
    """

    shared = False

    def __init__(
        self,
        *,
        lease: float = 60.0,
        retention: float = 300.0,
        max_bytes: int = 256 * MIB,
        max_approvals: int = 100_000,
    ) -> None:
        check_positive(
            finite=True,
            lease=lease,
            retention=retention,
            max_bytes=max_bytes,
            max_approvals=max_approvals,
        )
        self.lease = lease
        self._retention = retention
        self._max_bytes = max_bytes
        self._max_marks = max_approvals
        self._size = 0
        self._next_sweep = 0.0
        self._listeners = Listeners()
        self._entries = Expiring[Entry](max_entries=max_approvals, max_bytes=max_bytes)
        self._holders: dict[str, str] = {}
        # Each in the order in which its entries expire.
        self._live: OrderedDict[tuple[str, str], _Log] = OrderedDict()
        self._ended: OrderedDict[tuple[str, str], _Log] = OrderedDict()
        self._marks: OrderedDict[tuple[str, str], tuple[int, float]] = OrderedDict()

    async def begin(self, chat_id: str, run_id: str) -> bool:
        if (holder := await self.running(chat_id)) is not None:
            return holder == run_id
        self._make_room(_BYTES_PER_LOG)
        self._live[chat_id, run_id] = _Log(monotonic() + self.lease)
        self._holders[chat_id] = run_id
        return True

    async def append(
        self, chat_id: str, run_id: str, index: int, chunk: bytes, *, last: bool = False
    ) -> Lease:
        self._expire()
        log = self._live.get(key := (chat_id, run_id))
        if log is None or index > len(log.chunks):
            return "lost"
        log.lease_end = monotonic() + self.lease
        self._live.move_to_end(key)
        try:
            if chunk and index == len(log.chunks):
                self._make_room(len(chunk))
                log.chunks.append(chunk)
                log.size += len(chunk)
                self._listeners.wake(f"log:{chat_id}")
        finally:
            if last:
                log.lease_end = monotonic()
                self._end(key)
        return "stopping" if log.stopping else "held"

    async def running(self, chat_id: str) -> str | None:
        self._expire()
        return self._holders.get(chat_id)

    async def read(self, chat_id: str, run_id: str, index: int) -> Page:
        self._expire()
        log = self._live.get(key := (chat_id, run_id)) or self._ended.get(key)
        chunks, end, size = log.chunks if log else [], index, 0
        while end < min(len(chunks), index + PAGE_CHUNKS) and size < PAGE_BYTES:
            size += len(chunks[end])
            end += 1
        return Page(chunks[index:end], more=key in self._live or end < len(chunks))

    async def stop(self, chat_id: str) -> str | None:
        if (run_id := await self.running(chat_id)) is not None:
            self._live[chat_id, run_id].stopping = True
            self._listeners.wake(f"stop:{chat_id}")
        return run_id

    async def mark(self, chat_id: str, name: str, level: int, ttl: float) -> int:
        marks, now = self._marks, monotonic()
        while marks and next(iter(marks.values()))[1] <= now:
            marks.popitem(last=False)
        before, end = marks.get(key := (chat_id, name), (0, 0.0))
        before *= end > now
        if level > before:
            if key not in marks and len(marks) >= self._max_marks and not self._sweep(now):
                raise StoreError("MemoryStore is full (max_approvals)")
            marks[key] = level, now + ttl
            marks.move_to_end(key)
        return before

    async def load(self, chat_id: str, name: str) -> Entry | None:
        return self._entries.peek(repr((chat_id, name)))

    async def save(
        self, chat_id: str, name: str, entry: Entry, expected: str | None, ttl: float
    ) -> bool:
        before = self._entries.peek(key := repr((chat_id, name)))
        if (before.revision if before else None) not in (expected, entry.revision):
            return False
        if len(entry.data) > self._max_bytes:
            raise StoreError("MemoryStore is too small for this entry (max_bytes)")
        self._entries.put(key, entry, len(entry.data), ttl)
        return True

    @contextmanager
    def listen(self, chat_id: str, topic: Topic, wake: Wake) -> Iterator[Callable[[], bool]]:
        with self._listeners.added(f"{topic}:{chat_id}", wake):
            yield lambda: True

    async def forget(self, chat_id: str) -> None:
        for key in [key for key in self._ended if key[0] == chat_id]:
            self._size -= self._ended.pop(key).size

    def _sweep(self, now: float) -> bool:
        """Short-lived marks wait behind long-lived ones. True if that has made room."""
        if now >= self._next_sweep:
            self._next_sweep = now + len(self._marks) * _SECONDS_PER_MARK_BETWEEN_SWEEPS
            for key in [key for key, (_, end) in self._marks.items() if end <= now]:
                del self._marks[key]
        return len(self._marks) < self._max_marks

    def _expire(self) -> None:
        now = monotonic()
        while self._live and next(iter(self._live.values())).lease_end <= now:
            self._end(next(iter(self._live)))
        while self._ended and next(iter(self._ended.values())).lease_end + self._retention <= now:
            self._drop_oldest()

    def _end(self, key: tuple[str, str]) -> None:
        self._ended[key] = self._live.pop(key)
        del self._holders[key[0]]
        self._listeners.wake(f"log:{key[0]}")

    def _make_room(self, size: int) -> None:
        while self._size + size > self._max_bytes:
            if not self._ended:
                raise StoreError("MemoryStore is full (max_bytes)")
            self._drop_oldest()
        self._size += size

    def _drop_oldest(self) -> None:
        self._size -= self._ended.popitem(last=False)[1].size
