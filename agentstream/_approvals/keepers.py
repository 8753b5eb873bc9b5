"""Where a chat's record of cards is kept without a history: in this process, or in a store."""

import json
import secrets
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from .._base.errors import StoreError
from .._base.expiring import Expiring
from .._base.limits import DEFAULT_APPROVAL_TTL, MIB
from .record import CardRecord

Change = Callable[[CardRecord], CardRecord]
Records = Mapping[str, CardRecord]

_FORMAT = 1
_NAME = "cards"
_MOST_ATTEMPTS = 8
_MOST_CONVERSATIONS = 100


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


@dataclass(frozen=True, slots=True)
class Conversation:
    """Picks one record among those under a chat's id.

    On a plain mount, every visitor's page may use the same id. Their messages tell them apart.
    """

    message_ids: Sequence[str] = ("",)

    def record_in(self, records: Records) -> CardRecord:
        return records.get(self._name_in(records), CardRecord())

    def changed(self, records: Records, change: Change) -> Records:
        name = self._name_in(records)
        record = change(records.get(name, CardRecord()))
        if not (record.is_worth_keeping or name in records):
            return records
        others = [(each, kept) for each, kept in records.items() if each != name]
        return dict([*others, (name, record)][-_MOST_CONVERSATIONS:])

    def _name_in(self, records: Records) -> str:
        """Its first message's id. A page that posts only the latest messages is known by those."""
        first, ids = self.message_ids[0], set(self.message_ids if records else ())
        known = (
            name
            for name, record in records.items()
            if record.answer_id in ids or any(c.message_id in ids for c in record.cards.values())
        )
        return first if first in records else next(known, first)


# To forget a record is safe: its cards are then unknown, and grant nothing.
in_process = Expiring[Records](max_entries=100_000, max_bytes=64 * MIB)
_changing = threading.Lock()


@dataclass(frozen=True, slots=True)
class CardsInProcess:
    key: str
    approval_ttl: float
    conversation: Conversation

    def read(self) -> CardRecord:
        return self.conversation.record_in(in_process.peek(self.key) or {})

    def update_now(self, change: Change) -> None:
        with _changing:
            before = in_process.peek(self.key) or {}
            if (records := self.conversation.changed(before, change)) is not before:
                size = len(self.key) + len(_encoded(records))
                in_process.put(self.key, records, size, seconds_kept(self.approval_ttl))

    async def update(self, change: Change) -> None:
        self.update_now(change)


@dataclass(frozen=True, slots=True)
class CardsInStore:
    store: Entries
    key: str
    approval_ttl: float
    conversation: Conversation = field(default_factory=Conversation)

    async def read(self) -> CardRecord:
        return self.conversation.record_in(_decoded(await self.store.load(self.key, _NAME)))

    async def update(self, change: Change) -> None:
        for _ in range(_MOST_ATTEMPTS):
            stored = await self.store.load(self.key, _NAME)
            before = _decoded(stored)
            if (records := self.conversation.changed(before, change)) is before:
                return
            entry = Entry(secrets.token_hex(8), _encoded(records))
            expected, ttl = stored.revision if stored else None, seconds_kept(self.approval_ttl)
            if await self.store.save(self.key, _NAME, entry, expected, ttl):
                return
        raise StoreError("The chat's record kept changing while it was written")


def _encoded(records: Records) -> bytes:
    data = {name: record.to_data() for name, record in records.items()}
    return json.dumps([_FORMAT, data]).encode()


def _decoded(entry: Entry | None) -> Records:
    if entry is None:
        return {}
    format, data = json.loads(entry.data)
    if format != _FORMAT:
        raise StoreError(f"A chat's record is in format {format}. Upgrade agentstream.")
    return {name: CardRecord.from_data(record) for name, record in data.items()}
