"""What `ChatApp` asks of a history. The rules are `ChatApp`'s, so a history only keeps rows."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol

from .._base.errors import StoreError


class NotWritten(StoreError):
    """The transaction failed before its commit, so it is sure to have had no effect."""


@dataclass(frozen=True, slots=True)
class Chat:
    """A chat's row, with the lease of its open turn."""

    id: str
    owner: str
    title: str
    updated_at: datetime
    """In UTC, to the microsecond."""
    revision: str
    """New with each `save`."""
    state: str
    """`ChatApp`'s own record of the chat. Keep it as it is."""
    turn_id: str = ""
    """The latest turn."""
    holder: str | None = None
    """The run that took that turn's lease. None once the turn has ended."""
    is_held: bool = False
    """The lease has not run out, by the database's clock. In a write: take it anew, or end it."""
    lease_end: int = 0
    """Any number that changes whenever the lease is renewed. A write does not give it."""
    is_stopping: bool = False
    """`stop` was called for this turn. A write does not give it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredMessage:
    """One version of a message. A chat is a tree of these, and one path through it is current."""

    id: str
    parent_id: str | None
    position: int
    """How many messages come before this one."""
    message_id: str
    """The id that the page knows. An edit keeps it."""
    role: str
    created_at: datetime
    size: int
    file_ids: Sequence[str] = ()
    is_current: bool = True
    body: str = ""
    """The `UIMessage` as JSON. Keep it as text: a JSON column may reorder keys or round numbers."""


@dataclass(frozen=True, slots=True)
class Chunk:
    """A piece of a turn's stream. Keep it while its turn is open, and for some minutes after."""

    turn_id: str
    number: int
    data: bytes


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredCard:
    """A card that waits, in the index behind `ChatApp.pending`."""

    chat_id: str
    key: str
    owner: str
    agent: str
    """Empty if any agent may answer it."""
    asked_at: datetime
    expires_at: datetime
    body: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Write:
    """One change to a chat. All of it is made, or none."""

    chat: Chat
    """A chat that exists keeps its owner and title."""
    expected: Chat | None
    """The chat must still have this revision, or with None not exist. It may also have the new
    revision already, since a write whose reply was lost is made again."""
    takes_over: bool = False
    """With the expected revision, the chat must also have the expected `lease_end`."""
    cut_at: int | None = None
    """First, the messages from this position on leave the current path."""
    restored: Collection[str] = ()
    """Then these versions join it again."""
    messages: Sequence[StoredMessage] = ()
    """Then these are stored, each in place of any with its id."""
    files: Mapping[str, bytes] = field(default_factory=dict)
    chunks: Sequence[Chunk] = ()
    """A file or a chunk that is stored already stays as it is."""
    cards: Sequence[StoredCard] | None = None
    """Unless None, they replace the chat's cards."""
    loads_before: int = 0
    """Also read the current messages before this position, and their files."""
    looks_for: str = ""
    """Also see whether `put` has stored something under this key."""


@dataclass(frozen=True, slots=True)
class Saved:
    """What a `Write` asked to read."""

    bodies: Sequence[str | bytes] = ()
    """As text, or in UTF-8."""
    files: Mapping[str, bytes] = field(default_factory=dict)
    was_found: bool = False


class History(Protocol):
    """What `ChatApp` asks of a database. Implement it only if `SqlHistory` does not fit.

    Each method is atomic. Any exception counts as the database being unavailable.
    """

    lease: float
    """Seconds after which a turn whose lease was not renewed counts as lost."""

    async def look(
        self, chat_id: str, message_ids: Collection[str]
    ) -> tuple[Chat | None, list[StoredMessage]]:
        """The chat, each version of these messages, and its last message, which needs no body."""

    async def find(self, chat_ids: Collection[str]) -> list[Chat]:
        """The chats with these ids, leaving out any that do not exist."""

    async def chats(
        self, owner: str, limit: int, before: tuple[datetime, str] | None
    ) -> list[Chat]:
        """A user's chats, by falling `(updated_at, id)`, from just after `before`."""

    async def scan(
        self, owner: str | None, updated_before: datetime | None, limit: int, after: str
    ) -> list[Chat]:
        """The chats that pass the given filters, by rising id, from just after `after`."""

    async def outline(self, chat_id: str) -> tuple[Chat | None, list[StoredMessage]]:
        """The chat and all its versions, as they were at one moment. Bodies may be left out."""

    async def bodies(self, chat_id: str, ids: Collection[str]) -> dict[str, str]:
        """The `body` of each of these versions, by its id."""

    async def files(self, chat_id: str, ids: Collection[str]) -> dict[str, bytes]:
        """The content of each of these files, by its id."""

    async def chunks(self, turn_id: str, start: int, limit: int) -> list[Chunk]:
        """A turn's chunks in order, from the number `start` on."""

    async def cards(
        self, agent: str, owner: str | None, limit: int, after: tuple[datetime, str, str] | None
    ) -> list[StoredCard]:
        """The unexpired cards for this agent or for any, by rising `(asked_at, chat_id, key)`."""

    async def save(self, write: Write) -> Saved | None:
        """Make the write. If the chat is not as it expects, change nothing and return None."""

    async def renew(
        self, holders: Mapping[str, str], chunks: Mapping[str, Chunk]
    ) -> dict[str, bool | None]:
        """Renew the lease of each chat that still has this holder, and add that chat's chunk.

        Returns `is_stopping` for those chats, or None for one that was locked and is left for the
        next time. All three mappings are by chat id.
        """

    async def stop(self, chat_id: str, turn_id: str) -> None:
        """Set `is_stopping` if this is the chat's turn. The revision stays."""

    async def rename(self, chat_id: str, title: str) -> None:
        """Set the chat's title. The revision stays."""

    async def delete(self, chats: Sequence[Chat]) -> list[str]:
        """Remove each chat that still has this revision, with all its data. Returns their ids."""

    async def put(self, chat_id: str | None, key: str, value: bytes, seconds: float) -> None:
        """Keep a value for this long, or until its chat is deleted."""

    async def take(self, key: str) -> bytes | None:
        """Remove and return the value that `put` kept, or None."""
