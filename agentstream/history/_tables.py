"""The tables, format 1. Times are microseconds since 1970, which both databases keep exactly."""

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

FORMAT = 1

metadata = MetaData()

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
    Column("state", Text, nullable=False),
    Index("agentstream_chats_by_owner", "owner", "updated_at", "id"),
)
messages = Table(
    "agentstream_messages",
    metadata,
    Column("id", Text, primary_key=True),
    Column("chat_id", Text, nullable=False),
    Column("parent_id", Text),
    Column("position", Integer, nullable=False),
    Column("is_current", Boolean, nullable=False),
    Column("body", Text, nullable=False),
    Index("agentstream_messages_by_chat", "chat_id", "is_current", "position"),
)
paused_runs = Table(
    "agentstream_paused_runs",
    metadata,
    Column("key", Text, primary_key=True),
    Column("chat_id", Text, index=True),
    Column("expires_at", BigInteger, nullable=False, index=True),
    Column("run", LargeBinary, nullable=False),
)
