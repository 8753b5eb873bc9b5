"""Makes the tables, or brings those of an earlier format up to date, in one transaction."""

import json
from contextlib import suppress
from dataclasses import replace

from sqlalchemy import Connection, func, inspect, select, text
from sqlalchemy.exc import OperationalError

from .._approvals.released import signed_card
from .._base.errors import StoreError
from .._wire.messages import shown_calls
from ._history import Chat, StoredMessage
from ._queries import card_values, message_values
from ._rows import MICROSECOND, card_row, filled, storable, time_of
from ._tables import FORMAT, cards, chats, files, formats, messages, metadata

_LOCK_FOR_TABLES = int.from_bytes(b"agentstr")
_CHATS_AT_ONCE = 500


def prepare(db: Connection, *, creates_tables: bool) -> None:
    """Raises `StoreError` for tables that this release must not use."""
    is_sqlite = db.dialect.name == "sqlite"
    with db.begin():
        if is_sqlite:
            # In WAL mode, a reader such as a backup blocks no turn. Some file systems lack it.
            with suppress(OperationalError):
                db.exec_driver_sql("PRAGMA journal_mode = WAL")
        if _format(db) == FORMAT:
            return
    with db.begin():
        # Several workers may start at once, so one does the work and the rest wait.
        if is_sqlite:
            db.execute(select(1))
            if not db.connection.driver_connection.in_transaction:  # type: ignore[union-attr]
                db.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            db.execute(select(func.pg_advisory_xact_lock(_LOCK_FOR_TABLES)))
        found = _format(db)
        if found is not None and found > FORMAT:
            raise StoreError(
                f"The history's tables are in format {found}, and this release of agentstream "
                f"reads format {FORMAT}. Upgrade agentstream."
            )
        if not creates_tables and found in (None, 1):
            raise StoreError(
                "The history's tables are missing or in format 1, and create_tables is False. "
                "Make them from agentstream.history.metadata, or start once without that option."
            )
        if found is None:
            metadata.create_all(db)
        elif found == 1:
            _from_format_1(db)
        db.execute(formats.delete())
        db.execute(formats.insert().values(version=FORMAT))


def _format(db: Connection) -> int | None:
    """None if there are no tables, and 0 if Alembic has made them and they are not yet marked."""
    if not inspect(db).has_table(formats.name):
        return None
    return db.scalar(select(func.max(formats.c.version))) or 0


def _from_format_1(db: Connection) -> None:
    """A chat's `state` is read as format 1 until the chat's next turn."""
    for table in (chats, messages):
        db.execute(text(f"CREATE TABLE {table.name}_1 AS SELECT * FROM {table.name}"))
        db.execute(text(f"DROP TABLE {table.name}"))
    db.execute(text("CREATE INDEX agentstream_chats_1_by_id ON agentstream_chats_1 (id)"))
    db.execute(
        text("CREATE INDEX agentstream_messages_1_by_chat ON agentstream_messages_1 (chat_id)")
    )
    metadata.create_all(db)
    following = text("SELECT * FROM agentstream_chats_1 WHERE id > :after ORDER BY id LIMIT :limit")
    after = ""
    while rows := db.execute(following, {"after": after, "limit": _CHATS_AT_ONCE}).all():
        for row in rows:
            # A turn that was open has lost its worker, since no lease was stored.
            state = json.loads(row.state)
            holder = None if state["outcome"] else state["runs"][-1]
            lease = {
                "turn_id": row.revision,
                "holder": holder,
                "lease_end": 0,
                "is_stopping": state["is_stopping"],
            }
            chat = Chat(row.id, row.owner, "", time_of(row.updated_at), "", "")
            sizes = _move_messages(db, chat, is_open=holder is not None)
            db.execute(
                chats.insert(), {**row._mapping, **lease, "state": json.dumps(state | sizes)}
            )
        after = rows[-1].id
    for table in (chats, messages):
        db.execute(text(f"DROP TABLE {table.name}_1"))


def _move_messages(db: Connection, chat: Chat, *, is_open: bool) -> dict[str, int]:
    query = text("SELECT * FROM agentstream_messages_1 WHERE chat_id = :id ORDER BY position")
    contents: dict[str, bytes] = {}
    rows, last = [], None
    for old in db.execute(query, {"id": chat.id}).all():
        message = json.loads(old.body)
        row = StoredMessage(
            id=old.id,
            parent_id=old.parent_id,
            position=old.position,
            message_id=storable(message.get("id")),
            role=message["role"],
            # Format 1 has no times, but its current version is always the latest.
            created_at=chat.updated_at - MICROSECOND * (not old.is_current),
            size=0,
        )
        row, found = filled(row, message)
        rows.append(replace(row, is_current=bool(old.is_current)))
        contents |= found
        last = message if old.is_current else last
    waiting = [
        card_row(chat, call, card)
        for call in (shown_calls(last) if last and not is_open else ())
        if last and call.status == "asking" and (card := signed_card(call, last["id"]))
    ]
    for table, values in (
        (messages, [message_values(chat.id, row) for row in rows]),
        (files, [{"chat_id": chat.id, "id": id, "url": url} for id, url in contents.items()]),
        (cards, list(map(card_values, waiting))),
    ):
        if values:
            db.execute(table.insert(), values)
    return {"size": sum(row.size for row in rows), "file_bytes": sum(map(len, contents.values()))}
