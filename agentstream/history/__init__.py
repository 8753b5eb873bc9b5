"""Where `ChatApp` keeps conversations, when the server owns them."""

from ._history import Chat, History, StoredMessage
from ._sql import SqlHistory

__all__ = ["Chat", "History", "SqlHistory", "StoredMessage"]
