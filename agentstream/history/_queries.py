"""The statements behind `SqlHistory`. Each method is the work of one transaction.

The statements of every turn are built once, since building one costs more than running it.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any, TypeVar

from sqlalchemy import (
    BigInteger,
    Boolean,
    Connection,
    Select,
    and_,
    bindparam,
    case,
    exists,
    func,
    literal,
    literal_column,
    or_,
    select,
    true,
    tuple_,
    union_all,
)
from sqlalchemy.dialects import postgresql, sqlite

from ._history import Chat, Chunk, Saved, StoredCard, StoredMessage, Write
from ._rows import micros, time_of
from ._tables import cards, chats, chunks, files, messages, paused_runs

T = TypeVar("T")

_NOW_IN_SQLITE = "CAST((julianday('now') - 2440587.5) * 86400000000 AS INTEGER)"
_NOW_IN_POSTGRES = "CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS BIGINT)"
# To decode a body as text, and encode it again for the parser, costs half as much as the parsing.
_BODY_IN_SQLITE = "iif((SELECT * FROM pragma_encoding) = 'UTF-8', CAST(body AS BLOB), body)"
_MOST_IN_A_LIST = 5000
_MICROS_A_CHUNK_IS_KEPT = 300_000_000
_MOST_READS = 5
_OUTLINE = [column for column in messages.c if column.name not in ("chat_id", "body")]


class Queries:
    def __init__(self, *, is_sqlite: bool, lease: float) -> None:
        insert: Any = (sqlite if is_sqlite else postgresql).insert
        now = literal_column(_NOW_IN_SQLITE if is_sqlite else _NOW_IN_POSTGRES, BigInteger)
        lease_end = now + literal_column(str(round(lease * 1e6)), BigInteger)
        # A worker that freezes inside a transaction must not keep the chat's row locked.
        unlock = (
            literal(1)
            if is_sqlite
            else func.set_config(
                "idle_in_transaction_session_timeout", str(round(max(lease / 3, 1) * 1000)), True
            )
        )
        c, m = chats.c, messages.c
        self._now, self._unlock, self._locks_rows = now, unlock, not is_sqlite
        self._chats: Select[Any] = select(*c, (c.lease_end > now).label("is_held"))
        self._chat = self._chats.where(c.id == bindparam("chat_id"))

        of_chat = m.chat_id == bindparam("chat_id")
        current = and_(of_chat, m.is_current == true())
        named = select(*_OUTLINE, m.body).where(
            of_chat, m.message_id.in_([bindparam(f"id{n}") for n in range(3)])
        )
        last = select(*_OUTLINE, literal("")).where(current).order_by(m.position.desc()).limit(1)
        self._named_and_last = union_all(named, select(last.subquery()))
        self._outline = select(*_OUTLINE).where(of_chat)
        self._path = (
            select(literal_column(_BODY_IN_SQLITE) if is_sqlite else m.body, m.file_ids)
            .where(current, m.position < bindparam("end"))
            .order_by(m.position)
        )
        self._cut = (
            messages.update()
            .where(
                m.chat_id == bindparam("chat"),
                m.is_current == true(),
                m.position >= bindparam("start"),
            )
            .values(is_current=False)
        )
        new = insert(messages)
        changed = {name: new.excluded[name] for name in ("body", "size", "file_ids", "is_current")}
        self._put_message = new.on_conflict_do_update(index_elements=[m.id], set_=changed)
        self._put_file = insert(files).on_conflict_do_nothing()
        self._put_chunk = insert(chunks).values(written_at=now).on_conflict_do_nothing()
        new = insert(paused_runs).values(expires_at=now + bindparam("micros", type_=BigInteger))
        changed = {name: new.excluded[name] for name in ("run", "expires_at", "chat_id")}
        self._put_value = new.on_conflict_do_update(
            index_elements=[paused_runs.c.key], set_=changed
        )

        held_until = case((bindparam("holds", type_=Boolean), lease_end), else_=0)
        is_found = exists().where(
            paused_runs.c.key == bindparam("looks_for"), paused_runs.c.expires_at > now
        )
        self._create = (
            insert(chats)
            .values(lease_end=held_until, is_stopping=False)
            .on_conflict_do_nothing()
            .returning(is_found, unlock)
        )
        is_unrenewed = or_(
            ~bindparam("takes_over", type_=Boolean), c.lease_end == bindparam("seen_lease_end")
        )
        is_expected = and_(c.revision == bindparam("expected"), is_unrenewed)
        self._update = (
            chats.update()
            .where(c.id == bindparam("chat"), or_(is_expected, c.revision == bindparam("written")))
            .values(
                lease_end=held_until,
                is_stopping=and_(c.is_stopping, c.turn_id == bindparam("turn")),
            )
            .returning(is_found, unlock)
        )
        self._still_held = select(c.id).where(
            c.id.in_(bindparam("ids", expanding=True)),
            c.holder.in_(bindparam("holders", expanding=True)),
            c.lease_end > 0,  # A renewal that comes late must not take back a lease given up.
        )
        # One row that someone else has locked must not cost all the other turns their leases.
        unlocked = self._still_held.with_for_update(skip_locked=True).correlate(None)
        self._renew = (
            chats.update()
            .where(c.id.in_(unlocked))
            .values(lease_end=case((lease_end > c.lease_end, lease_end), else_=c.lease_end + 1))
            .returning(c.id, c.is_stopping, unlock)
        )

    def look(
        self, chat_id: str, message_ids: Collection[str], db: Connection
    ) -> tuple[Chat | None, list[StoredMessage]]:
        if (chat := self._one(chat_id, db)) is None:
            return None, []
        rows: dict[str, StoredMessage] = {}
        for ids in _batches(list(message_ids) or [""], 3):
            named = {f"id{n}": ids[n % len(ids)] for n in range(3)}
            for row in db.execute(self._named_and_last, {"chat_id": chat_id, **named}):
                if row.body or row.id not in rows:
                    rows[row.id] = _message(row, row.body)
        return chat, list(rows.values())

    def find(self, chat_ids: Collection[str], db: Connection) -> list[Chat]:
        queries = (self._chats.where(chats.c.id.in_(ids)) for ids in _batches(list(chat_ids)))
        return [_chat(row) for query in queries for row in db.execute(query)]

    def chats(
        self, owner: str, limit: int, before: tuple[datetime, str] | None, db: Connection
    ) -> list[Chat]:
        c = chats.c
        query = self._chats.where(c.owner == owner).order_by(c.updated_at.desc(), c.id.desc())
        if before is not None:
            query = query.where(tuple_(c.updated_at, c.id) < (micros(before[0]), before[1]))
        return list(map(_chat, db.execute(query.limit(limit))))

    def scan(
        self, owner: str | None, before: datetime | None, limit: int, after: str, db: Connection
    ) -> list[Chat]:
        query = self._chats.where(chats.c.id > after).order_by(chats.c.id).limit(limit)
        if owner is not None:
            query = query.where(chats.c.owner == owner)
        if before is not None:
            query = query.where(chats.c.updated_at < micros(before))
        return list(map(_chat, db.execute(query)))

    def outline(self, chat_id: str, db: Connection) -> tuple[Chat | None, list[StoredMessage]]:
        """Read again if a write came between, which needs neither a lock nor a snapshot."""
        chat = self._one(chat_id, db)
        for _ in range(_MOST_READS):
            if chat is None:
                return None, []
            rows = [_message(row) for row in db.execute(self._outline, {"chat_id": chat_id})]
            earlier, chat = chat, self._one(chat_id, db)
            if chat is not None and chat.revision == earlier.revision:
                return chat, rows
        raise RuntimeError("The chat kept changing while it was read")

    def bodies(self, chat_id: str, ids: Collection[str], db: Connection) -> dict[str, str]:
        m = messages.c
        queries = (
            select(m.id, m.chat_id, m.body).where(m.id.in_(each)) for each in _batches(list(ids))
        )
        return {id: body for q in queries for id, chat, body in db.execute(q) if chat == chat_id}

    def files(self, chat_id: str, ids: Collection[str], db: Connection) -> dict[str, bytes]:
        of_chat = select(files.c.id, files.c.url).where(files.c.chat_id == chat_id)
        queries = (of_chat.where(files.c.id.in_(each)) for each in _batches(list(ids)))
        return {id: url for query in queries for id, url in db.execute(query)}

    def chunks(self, turn_id: str, start: int, limit: int, db: Connection) -> list[Chunk]:
        c = chunks.c
        query = select(c.number, c.data).where(c.turn_id == turn_id, c.number >= start)
        return [Chunk(turn_id, *row) for row in db.execute(query.order_by(c.number).limit(limit))]

    def cards(
        self,
        agent: str,
        owner: str | None,
        limit: int,
        after: tuple[datetime, str, str] | None,
        db: Connection,
    ) -> list[StoredCard]:
        c = cards.c
        query = select(cards).where(c.expires_at + 0 > self._now)  # + 0 keeps it off that index.
        if owner is not None:
            query = query.where(c.owner == owner)
        if after is not None:
            query = query.where(
                tuple_(c.asked_at, c.chat_id, c.key) > (micros(after[0]), *after[1:])
            )
        query = query.order_by(c.asked_at, c.chat_id, c.key).limit(limit)
        # Each of the two is one range of an index, already in order.
        both = union_all(
            *(select(query.where(c.agent == a).subquery()) for a in {agent, ""})
        ).subquery()
        rows = db.execute(
            select(both).order_by(both.c.asked_at, both.c.chat_id, both.c.key).limit(limit)
        )
        times = ("asked_at", "expires_at")
        return [
            StoredCard(**{**row, **{name: time_of(row[name]) for name in times}})
            for row in rows.mappings()
        ]

    def save(self, write: Write, db: Connection) -> Saved | None:
        # A worker that froze while it read a large chat would keep the row's lock, beyond the reach
        # of any timeout. So read first: the check of the revision then vouches for what was read.
        reads_first = self._locks_rows and all(
            m.position >= write.loads_before for m in write.messages
        )
        loaded = self._loaded(write, db) if reads_first else None
        # The chat's row is written first, and its lock keeps other writers out until the commit.
        if (written := self._write_chat(write, db)) is None:
            return None
        id = write.chat.id
        if write.cut_at is not None:
            db.execute(self._cut, {"chat": id, "start": write.cut_at})
        for ids in _batches(list(write.restored)):
            db.execute(messages.update().where(messages.c.id.in_(ids)).values(is_current=True))
        if write.cards is not None:
            db.execute(cards.delete().where(cards.c.chat_id == id))
        for statement, rows in (
            (self._put_message, [message_values(id, row) for row in write.messages]),
            (self._put_file, [{"chat_id": id, "id": k, "url": v} for k, v in write.files.items()]),
            (self._put_chunk, [_chunk_values(id, chunk) for chunk in write.chunks]),
            (_PUT_CARD, list(map(card_values, write.cards or ()))),
        ):
            if rows:
                db.execute(statement, rows)
        return Saved(*(loaded or self._loaded(write, db)), was_found=bool(written[0]))

    def renew(
        self, holders: Mapping[str, str], new: Mapping[str, Chunk], db: Connection
    ) -> dict[str, bool | None]:
        held: dict[str, bool | None] = {}
        for ids in _batches(list(holders)):
            named = {"ids": ids, "holders": [holders[id] for id in ids]}
            renewed = {
                id: bool(is_stopping) for id, is_stopping, _ in db.execute(self._renew, named)
            }
            if len(renewed) < len(ids):
                held |= dict.fromkeys(db.scalars(self._still_held, named))
            held |= renewed
        if values := [_chunk_values(id, c) for id, c in new.items() if held.get(id) is not None]:
            db.execute(self._put_chunk, values)
        return held

    def stop(self, chat_id: str, turn_id: str, db: Connection) -> None:
        turn = chats.update().where(chats.c.id == chat_id, chats.c.turn_id == turn_id)
        db.execute(turn.values(is_stopping=True).returning(self._unlock)).all()

    def rename(self, chat_id: str, title: str, db: Connection) -> None:
        chat = chats.update().where(chats.c.id == chat_id)
        db.execute(chat.values(title=title).returning(self._unlock)).all()

    def delete(self, doomed: Sequence[Chat], db: Connection) -> list[str]:
        unchanged = chats.delete().where(
            chats.c.id.in_([chat.id for chat in doomed]),
            chats.c.revision.in_([chat.revision for chat in doomed]),
        )
        ids = [id for id, _ in db.execute(unchanged.returning(chats.c.id, self._unlock))]
        for table in (messages, files, chunks, cards, paused_runs) if ids else ():
            db.execute(table.delete().where(table.c.chat_id.in_(ids)))
        return ids

    def put(
        self, chat_id: str | None, key: str, value: bytes, seconds: float, db: Connection
    ) -> None:
        row = {"key": key, "chat_id": chat_id, "run": value, "micros": round(seconds * 1e6)}
        db.execute(self._put_value, row)

    def take(self, key: str, db: Connection) -> bytes | None:
        c = paused_runs.c
        taken = paused_runs.delete().where(c.key == key).returning(c.run, c.expires_at > self._now)
        return next((value for value, is_live in db.execute(taken).all() if is_live), None)

    def sweep(self, db: Connection) -> None:
        """Remove what has expired, and the chunks that no reader can still be following."""
        long_ago = self._now - _MICROS_A_CHUNK_IS_KEPT
        is_needed = exists().where(
            chats.c.id == chunks.c.chat_id,
            chats.c.turn_id == chunks.c.turn_id,
            or_(chats.c.holder.is_not(None), chats.c.updated_at > long_ago),
        )
        db.execute(chunks.delete().where(chunks.c.written_at < long_ago, ~is_needed))
        for table in (cards, paused_runs):
            db.execute(table.delete().where(table.c.expires_at < db.scalar(select(self._now))))

    def _one(self, chat_id: str, db: Connection) -> Chat | None:
        row = db.execute(self._chat, {"chat_id": chat_id}).first()
        return None if row is None else _chat(row)

    def _loaded(self, write: Write, db: Connection) -> tuple[list[str], dict[str, bytes]]:
        if not write.loads_before:
            return [], {}
        path = db.execute(self._path, {"chat_id": write.chat.id, "end": write.loads_before}).all()
        file_ids = {each for _, ids in path if ids for each in ids.split()}
        return [body for body, _ in path], self.files(
            write.chat.id, file_ids, db
        ) if file_ids else {}

    def _write_chat(self, write: Write, db: Connection) -> Any:
        chat, expected = write.chat, write.expected
        values = {
            "updated_at": micros(chat.updated_at),
            "revision": chat.revision,
            "state": chat.state,
            "turn_id": chat.turn_id,
            "holder": chat.holder,
            "holds": chat.is_held,
            "looks_for": write.looks_for,
        }
        if expected is None:
            new = values | {"id": chat.id, "owner": chat.owner, "title": chat.title}
            if (created := db.execute(self._create, new).first()) is not None:
                return created
        conditions = {
            "chat": chat.id,
            "turn": chat.turn_id,
            "written": chat.revision,
            "expected": (expected or chat).revision,
            "takes_over": write.takes_over,
            "seen_lease_end": (expected or chat).lease_end,
        }
        return db.execute(self._update, values | conditions).first()


_PUT_CARD = cards.insert()


def message_values(chat_id: str, row: StoredMessage) -> dict[str, Any]:
    return {
        "id": row.id,
        "chat_id": chat_id,
        "parent_id": row.parent_id,
        "position": row.position,
        "is_current": row.is_current,
        "message_id": row.message_id,
        "role": row.role,
        "created_at": micros(row.created_at),
        "size": row.size,
        "file_ids": " ".join(row.file_ids),
        "body": row.body,
    }


def card_values(card: StoredCard) -> dict[str, Any]:
    return asdict(card) | {"asked_at": micros(card.asked_at), "expires_at": micros(card.expires_at)}


def _chunk_values(chat_id: str, chunk: Chunk) -> dict[str, Any]:
    return {
        "chat_id": chat_id,
        "turn_id": chunk.turn_id,
        "number": chunk.number,
        "data": chunk.data,
    }


def _chat(row: Any) -> Chat:
    (
        id,
        owner,
        title,
        updated_at,
        revision,
        turn_id,
        holder,
        lease_end,
        is_stopping,
        state,
        is_held,
    ) = row
    return Chat(
        id,
        owner,
        title,
        time_of(updated_at),
        revision,
        state,
        turn_id,
        holder,
        bool(is_held),
        lease_end,
        is_stopping,
    )


def _message(row: Any, body: str = "") -> StoredMessage:
    id, parent_id, position, is_current, message_id, role, created_at, size, file_ids = row[:9]
    return StoredMessage(
        id=id,
        parent_id=parent_id,
        position=position,
        is_current=is_current,
        message_id=message_id,
        role=role,
        created_at=time_of(created_at),
        size=size,
        file_ids=file_ids.split(),
        body=body,
    )


def _batches(items: list[T], size: int = _MOST_IN_A_LIST) -> Iterator[list[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))
