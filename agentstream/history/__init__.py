"""Where `ChatApp` keeps conversations, when the server owns them.

`_history.py` says what `ChatApp` asks of a history, and `SqlHistory` does that in SQLite or
PostgreSQL. `metadata` is its tables, as SQLAlchemy's `MetaData`, for Alembic.
"""

from typing import TYPE_CHECKING, Any

from .._base.extras import needs_extra
from ._history import Chat, Chunk, History, NotWritten, Saved, StoredCard, StoredMessage, Write
from ._sql import SqlHistory

if TYPE_CHECKING:
    from ._tables import metadata

__all__ = [
    "Chat",
    "Chunk",
    "History",
    "NotWritten",
    "Saved",
    "SqlHistory",
    "StoredCard",
    "StoredMessage",
    "Write",
    "metadata",
]


def __getattr__(name: str) -> Any:
    if name != "metadata":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with needs_extra("sql"):
        from ._tables import metadata
    return metadata
