"""The tables, format 2. Times are microseconds since 1970, which both databases keep exactly."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

FORMAT = 2

metadata = MetaData()
"""The tables of `SqlHistory`, as SQLAlchemy's `MetaData`, for Alembic."""

formats = Table(
    "agentstream_format",
    metadata,
    Column("version", Integer, primary_key=True, autoincrement=False),
)
chats = Table(
    "agentstream_chats",
    metadata,
    Column("id", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("title", Text, nullable=False),
    Column("updated_at", BigInteger, nullable=False),
    Column("revision", Text, nullable=False),
    Column("turn_id", Text, nullable=False),
    Column("holder", Text),
    Column("lease_end", BigInteger, nullable=False),
    Column("is_stopping", Boolean, nullable=False),
    Column("state", Text, nullable=False),
    Index("agentstream_chats_by_owner", "owner", "updated_at", "id"),
    Index("agentstream_chats_by_owner_and_id", "owner", "id"),
)
messages = Table(
    "agentstream_messages",
    metadata,
    Column("id", Text, primary_key=True),
    Column("chat_id", Text, nullable=False),
    Column("parent_id", Text),
    Column("position", Integer, nullable=False),
    Column("is_current", Boolean, nullable=False),
    Column("message_id", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("file_ids", Text, nullable=False),
    # Last, so that SQLite reads the other columns without passing through it.
    Column("body", Text, nullable=False),
    Index("agentstream_messages_by_chat", "chat_id", "is_current", "position"),
    Index("agentstream_messages_by_message_id", "chat_id", "message_id"),
)
files = Table(
    "agentstream_files",
    metadata,
    Column("chat_id", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("url", LargeBinary, nullable=False),
)
chunks = Table(
    "agentstream_chunks",
    metadata,
    Column("turn_id", Text, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("chat_id", Text, nullable=False, index=True),
    Column("written_at", BigInteger, nullable=False),
    Column("data", LargeBinary, nullable=False),
)
cards = Table(
    "agentstream_cards",
    metadata,
    Column("chat_id", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("agent", Text, nullable=False),
    Column("asked_at", BigInteger, nullable=False),
    Column("expires_at", BigInteger, nullable=False, index=True),
    Column("body", Text, nullable=False),
    Index("agentstream_cards_by_agent", "agent", "asked_at", "chat_id", "key"),
    Index("agentstream_cards_by_owner", "agent", "owner", "asked_at", "chat_id", "key"),
)
paused_runs = Table(
    "agentstream_paused_runs",
    metadata,
    Column("key", Text, primary_key=True),
    Column("chat_id", Text, index=True),
    Column("expires_at", BigInteger, nullable=False, index=True),
    Column("run", LargeBinary, nullable=False),
)
