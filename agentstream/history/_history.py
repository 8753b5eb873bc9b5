"""What `ChatApp` asks of a history. The rules are `ChatApp`'s, so a history only keeps rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol


@dataclass(frozen=True, slots=True)
class Chat:
    id: str
    owner: str
    title: str
    updated_at: datetime
    """In UTC, to the microsecond."""
    revision: str
    """New with each `save`."""
    state: str
    """`ChatApp`'s own record of the latest turn. Keep it as it is."""


@dataclass(frozen=True, slots=True)
class StoredMessage:
    id: str
    """Of this version of the message. An edit keeps the page's id, and gets a new one here."""
    parent_id: str | None
    position: int
    """How many messages come before it."""
    body: str
    """The `UIMessage` as JSON. Keep it as text: a JSON column may reorder keys or round numbers."""


class History(Protocol):
    """A chat is a tree of messages, and one path through it is current.

    Each method is atomic. Any exception counts as the database being unavailable.
    """

    async def chat(self, chat_id: str) -> Chat | None: ...

    async def chats(
        self, owner: str, limit: int, before: tuple[datetime, str] | None
    ) -> list[Chat]:
        """By falling `(updated_at, id)`, from just after `before`."""

    async def messages(self, chat_id: str) -> list[StoredMessage]:
        """The current path, in order."""

    async def save(
        self, chat: Chat, messages: Sequence[StoredMessage], expected: Collection[str | None]
    ) -> bool:
        """Write the chat, if its stored revision is among `expected`. None stands for no chat.

        `messages` become the end of the current path, each replacing a stored one with its id. The
        others from that position on stay stored. A chat that exists keeps its owner and title.
        """

    async def rename(self, chat_id: str, title: str) -> None: ...

    async def delete(self, chat_id: str) -> None:
        """The chat, and all its messages."""
