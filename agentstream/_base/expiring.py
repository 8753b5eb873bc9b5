"""A bounded mapping whose entries expire."""

import threading
import time
from collections import OrderedDict
from typing import Generic, NamedTuple, TypeVar

from .errors import limit_reached
from .limits import DEFAULT_APPROVAL_TTL

T = TypeVar("T")

MAX_ENTRIES = 1000
MAX_BYTES = 256 * 2**20


class _Entry(NamedTuple, Generic[T]):
    value: T
    size: int
    expiry: float


class Expiring(Generic[T]):
    def __init__(
        self,
        ttl: float = DEFAULT_APPROVAL_TTL,
        max_entries: int = MAX_ENTRIES,
        max_bytes: int = MAX_BYTES,
    ) -> None:
        self._ttl = ttl
        self._max_entries = max_entries
        self._max_bytes = max_bytes
        self._entries = OrderedDict[str, _Entry[T]]()
        self._size = 0
        self._lock = threading.Lock()  # A process may run several event loops.

    def put(self, key: str, value: T, size: int = 0, ttl: float | None = None) -> T | None:
        """Returns the value that this one replaces."""
        if size > self._max_bytes:
            raise limit_reached(f"limit of {self._max_bytes} bytes for a paused run (max_bytes)")
        with self._lock:
            self._trim()
            replaced = self._remove(key)
            self._entries[key] = _Entry(value, size, time.monotonic() + (ttl or self._ttl))
            self._size += size
            self._trim()
        return replaced

    def peek(self, key: str) -> T | None:
        with self._lock:
            self._trim()
            entry = self._entries.get(key)
            return entry.value if entry and time.monotonic() < entry.expiry else None

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self._size = 0

    def take(self, key: str) -> T | None:
        with self._lock:
            self._trim()
            return self._remove(key)

    def _remove(self, key: str) -> T | None:
        if (entry := self._entries.pop(key, None)) is None:
            return None
        self._size -= entry.size
        return entry.value

    def _trim(self) -> None:
        while self._entries:
            key, oldest = next(iter(self._entries.items()))
            fits = len(self._entries) <= self._max_entries and self._size <= self._max_bytes
            if fits and time.monotonic() < oldest.expiry:
                break
            self._remove(key)
