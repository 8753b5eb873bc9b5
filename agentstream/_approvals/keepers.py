"""Where a chat's record of cards is kept without a history: in this process, or in a store."""

import json
import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from .._base.errors import StoreError
from .._base.expiring import Expiring
from .._base.limits import DEFAULT_APPROVAL_TTL, MIB
from .record import CardRecord

Change = Callable[[CardRecord], CardRecord]

_FORMAT = 1
_NAME = "cards"
_MOST_ATTEMPTS = 8


class Keeper(Protocol):
    async def update(self, change: Change) -> None:
        """Atomic. `change` may raise, and may be called again if another writer was first."""


class Entry(NamedTuple):
    """A value in a store."""

    revision: str
    """Changes with each save, so that `Store.save` can tell a stale write."""
    data: bytes
    """The value itself."""


class Entries(Protocol):
    """The part of a `Store` that keeps records."""

    shared: bool

    async def load(self, chat_id: str, name: str) -> Entry | None: ...

    async def save(
        self, chat_id: str, name: str, entry: Entry, expected: str | None, ttl: float
    ) -> bool: ...

    async def mark(self, chat_id: str, name: str, level: int, ttl: float) -> int: ...


def seconds_kept(approval_ttl: float) -> float:
    """A record outlasts its cards, so that the model can be told that an expired one never ran."""
    return approval_ttl + DEFAULT_APPROVAL_TTL


# To forget a record is safe: its cards are then unknown, and grant nothing.
in_process = Expiring[CardRecord](max_entries=100_000, max_bytes=64 * MIB)
_changing = threading.Lock()


@dataclass(frozen=True, slots=True)
class InProcess:
    key: str
    approval_ttl: float

    def read(self) -> CardRecord:
        return in_process.peek(self.key) or CardRecord()

    def update_now(self, change: Change) -> None:
        with _changing:
            before = in_process.peek(self.key)
            if (record := change(before or CardRecord())).cards or record.receipt or before:
                size = len(self.key) + len(_encoded(record))
                in_process.put(self.key, record, size, seconds_kept(self.approval_ttl))

    async def update(self, change: Change) -> None:
        self.update_now(change)


@dataclass(frozen=True, slots=True)
class InStore:
    store: Entries
    key: str
    approval_ttl: float

    async def read(self) -> CardRecord:
        return _decoded(await self.store.load(self.key, _NAME))

    async def update(self, change: Change) -> None:
        for _ in range(_MOST_ATTEMPTS):
            before = await self.store.load(self.key, _NAME)
            record = change(_decoded(before))
            if not (record.cards or record.receipt or before):  # Most chats never show a card.
                return
            entry, ttl = (
                Entry(secrets.token_hex(8), _encoded(record)),
                seconds_kept(self.approval_ttl),
            )
            if await self.store.save(
                self.key, _NAME, entry, before.revision if before else None, ttl
            ):
                return
        raise StoreError("The chat's record kept changing while it was written")


def _encoded(record: CardRecord) -> bytes:
    return json.dumps([_FORMAT, record.to_data()]).encode()


def _decoded(entry: Entry | None) -> CardRecord:
    if entry is None:
        return CardRecord()
    format, data = json.loads(entry.data)
    if format != _FORMAT:
        raise StoreError(f"A chat's record is in format {format}. Upgrade agentstream.")
    return CardRecord.from_data(data)
