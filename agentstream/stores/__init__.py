"""Where `ChatApp` keeps each running answer, so that any reader can follow it.

`_store.py` says what a store must do. Without a history it also has the chat's lease and the record
of its cards. With one it only carries tokens.
"""

from .._approvals.keepers import Entry
from .._base.errors import StoreError
from ._memory import MemoryStore
from ._redis import RedisStore
from ._store import Lease, Page, Store

__all__ = ["Entry", "Lease", "MemoryStore", "Page", "RedisStore", "Store", "StoreError"]
