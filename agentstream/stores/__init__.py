"""Where `ChatApp` keeps each running answer, so that any reader can follow it."""

from ._memory import MemoryStore
from ._redis import RedisStore
from ._store import Lease, Page, Store, StoreError

__all__ = ["Lease", "MemoryStore", "Page", "RedisStore", "Store", "StoreError"]
