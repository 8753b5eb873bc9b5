"""One chat of a history as a read found it, and the writes that lead on from there."""

import itertools
import json
import secrets
import zlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, TypedDict, TypeVar

import anyio

from .._approvals.record import OPEN, CardRecord
from .._approvals.released import signed_card
from .._base.errors import RequestError, StoreError
from .._base.json import dumps, loads
from .._base.log import log
from .._base.tasks import off_loop_if_large
from .._wire.context import RELEASED
from .._wire.messages import shown_calls
from .._wire.parts import UIMessage
from ..history import Chat, Chunk, History, NotWritten, Saved, StoredCard, StoredMessage, Write
from ..history._rows import MICROSECOND, card_row, decoded, filled, storable, with_files
from .homes import Left
from .http import no_such_chat
from .turn import ABANDONED, ENDED, LOST, RUNNING, STOPPING, WAITING, State

T = TypeVar("T")

_FORMAT = 2
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.1, 1.0
_WRITES_REMEMBERED = 8
_MOST_EXTRA_BYTES = 64 * 1024


class Note(TypedDict, total=False):
    """What a chunk says beside its frames. Each field holds until a later chunk gives it again."""

    usage: dict[str, Any]
    left: list[Left]
    has_new_result: bool
    knows_starts: bool
    """The run notes each of its own tools in `started` before that tool starts."""
    started: list[str]
    """These add up over the chunks."""
    ends_log_of: str
    """That run lost the turn. Whatever it wrote after this chunk does not count."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ChatRecord:
    """What `Chat.state` holds, as JSON."""

    key: str = field(default_factory=lambda: secrets.token_hex(12))
    """Names this chat, and not a later one with its id."""
    size: int = 0
    file_bytes: int = 0
    cards: CardRecord = field(default_factory=CardRecord)
    left: Sequence[Left] = ()
    writes: Sequence[str] = ()
    """The latest revisions, by which a writer whose reply was lost can tell that it wrote."""
    agent: str = ""
    """This field and the rest are about the latest turn."""
    asked_by: str = ""
    question_id: str = ""
    """Of the question that began it, if a new one did."""
    attempts: int = 0
    """How often it was taken over since its last new result."""
    extra: Mapping[str, Any] = field(default_factory=dict)
    """The request's own fields, while a takeover or a decision from Python may need them."""
    released: Note | None = None
    """For a record in format 1, which has no cards and whose turn has no chunks."""

    @classmethod
    def of(cls, chat: Chat | None) -> "ChatRecord":
        if chat is None:
            return cls()
        state = json.loads(chat.state)
        if state.pop("format", 1) == 1:
            return _from_format_1(chat, state)
        left = [tuple(each) for each in state["left"]]
        return cls(**state | {"cards": CardRecord.from_data(state["cards"]), "left": left})

    def encoded(self) -> str:
        state = {name: getattr(self, name) for name in _RECORD_FIELDS}
        return json.dumps({"format": _FORMAT, **state, "cards": self.cards.to_data()})

    @property
    def has_open_cards(self) -> bool:
        return any(card.status in OPEN for card in self.cards.cards.values())


_RECORD_FIELDS = [each.name for each in fields(ChatRecord) if each.name != "released"]


def _from_format_1(chat: Chat, state: dict[str, Any]) -> ChatRecord:
    started = state["started"]
    return ChatRecord(
        key=chat.revision,
        size=state["size"],
        file_bytes=state.get("file_bytes", 0),
        cards=CardRecord(turn_id=chat.turn_id, outcome=state["outcome"]),
        left=[(RELEASED, chat.id)],
        asked_by=state["asked_by"],
        attempts=state["attempts"],
        extra=state["extra"],
        released={
            "usage": state["usage"],
            "knows_starts": started is not None,
            "started": started or [],
        },
    )


@dataclass(frozen=True)
class StoredChat:
    history: History
    on_change: Callable[[str], object]
    id: str
    header: Chat | None
    rows: Sequence[StoredMessage]
    """Some of its versions, among them its last message."""
    record: ChatRecord
    is_held_here: bool = False
    """This worker runs its turn, whatever the lease says."""

    @property
    def owner(self) -> str | None:
        return self.header.owner if self.header else None

    @property
    def holder(self) -> str | None:
        return self.header.holder if self.header else None

    @property
    def state(self) -> State:
        if self.header is None or self.holder is None:
            is_paused = self.record.cards.outcome == "paused"
            return WAITING if is_paused or self.record.has_open_cards else ENDED
        if self.header.is_held or self.is_held_here:
            return STOPPING if self.header.is_stopping else RUNNING
        return ABANDONED if self.header.is_stopping else LOST

    @cached_property
    def path(self) -> list[StoredMessage]:
        """Those of `rows` that are part of the conversation, in order."""
        return sorted((row for row in self.rows if row.is_current), key=lambda row: row.position)

    @property
    def last(self) -> StoredMessage | None:
        return self.path[-1] if self.path else None

    @cached_property
    def now(self) -> datetime:
        """Later than the chat's last write, whatever that worker's clock said."""
        now = datetime.now(UTC)
        return max(now, self.header.updated_at + MICROSECOND) if self.header else now

    def versions(self, message_id: object) -> list[StoredMessage]:
        wanted = storable(message_id)
        return [row for row in self.rows if message_id is not None and row.message_id == wanted]

    def current(self, message_id: object) -> StoredMessage | None:
        return next((row for row in self.versions(message_id) if row.is_current), None)

    async def message(self, row: StoredMessage) -> UIMessage:
        """With its files."""
        body = row.body or (await asking(self.history.bodies(self.id, [row.id]))).get(row.id)
        if body is None:
            raise no_such_chat()
        files = await asking(self.history.files(self.id, row.file_ids)) if row.file_ids else {}
        return with_files(await off_loop_if_large(len(body), lambda: decoded(body)), files)

    def with_signed_cards(self, last: UIMessage) -> "StoredChat":
        """Format 1 kept what it knew of a card in the card's id, in the last message."""
        if self.record.released is None:
            return self
        cards = {
            call.approval_id or "": card
            if call.status == "asking"
            else replace(card, status="approved" if call.approved else "denied")
            for call in shown_calls(last)
            if call.is_card and (card := signed_card(call, last["id"]))
        }
        record = replace(self.record.cards.with_cards(cards), answer_id=last["id"])
        return replace(self, record=replace(self.record, cards=record))

    def change(
        self,
        record: ChatRecord,
        messages: Sequence[tuple[StoredMessage, UIMessage]] = (),
        *,
        new: Chat | None = None,
        holder: str | None = None,
        **more: Any,
    ) -> Write:
        """The write that gives the chat this record, and these rows these messages.

        With `holder`, it takes the lease. `new` is for a chat that does not exist yet.
        """
        files: dict[str, bytes] = {}
        rows, size = [], record.size
        for row, message in messages:
            written, found = filled(row, message)
            rows.append(written)
            files |= found
            size += written.size - row.size
        for known in (id for row in self.rows for id in row.file_ids):
            files.pop(known, None)
        revision = secrets.token_hex(8)
        record = replace(
            record,
            size=size,
            file_bytes=record.file_bytes + sum(map(len, files.values())),
            writes=[*record.writes, revision][-_WRITES_REMEMBERED:],
        )
        header = self.header or new
        assert header is not None
        header = replace(
            header,
            updated_at=self.now,
            revision=revision,
            state=record.encoded(),
            turn_id=record.cards.turn_id,
            holder=holder,
            is_held=holder is not None,
        )
        if self.record.has_open_cards or self.record.released is not None:
            more.setdefault("cards", ())
        return Write(chat=header, expected=self.header, messages=rows, files=files, **more)

    def ended(
        self,
        answer: UIMessage,
        cards: CardRecord,
        left: Sequence[Left],
        chunks: Sequence[Chunk],
        extra: Mapping[str, Any],
    ) -> Write:
        """The write that ends the open turn."""
        assert self.last is not None
        waiting = self.waiting(answer, cards)
        extra = kept_extra(extra) if waiting else {}
        record = replace(self.record, cards=cards, left=left, extra=extra, attempts=0)
        index: dict[str, Any] = {"cards": waiting} if waiting else {}
        return self.change(record, [(self.last, answer)], chunks=chunks, **index)

    def given_up(self, chunks: Sequence[Chunk]) -> Write:
        """The write that ends the lease, and leaves the turn open."""
        write = self.change(self.record, holder=self.holder, chunks=chunks)
        return replace(write, chat=replace(write.chat, is_held=False))

    def waiting(self, answer: UIMessage, cards: CardRecord) -> list[StoredCard]:
        """The rows of the index for this answer's cards."""
        assert self.header is not None
        return [
            card_row(self.header, call, card)
            for call in (shown_calls(answer) if cards.cards else ())
            if (card := cards.card(call.approval_id, answer["id"])) and card.awaits_answer
        ]

    def after(self, write: Write) -> "StoredChat":
        """As the write has left it. Of its messages it keeps the last, without the body."""
        last = max(
            (row for row in write.messages if row.is_current),
            key=lambda row: row.position,
            default=self.last,
        )
        rows = [replace(last, body="")] if last else []
        return replace(self, header=write.chat, rows=rows, record=ChatRecord.of(write.chat))

    async def write(self, write: Write) -> Saved | None:
        """None if someone else wrote first. A write whose outcome is unknown is made again,
        for as long as a lease."""
        deadline = anyio.current_time() + self.history.lease
        for attempt in itertools.count():
            try:
                saved = await asking(self.history.save(write))
                break
            except StoreError as error:
                is_sure = isinstance(error, NotWritten) and not attempt
                if is_sure or anyio.current_time() > deadline:
                    raise
            await anyio.sleep(min(_FIRST_RETRY_SECONDS * 2**attempt, _LONGEST_RETRY_SECONDS))
        if saved is None and attempt and not write.chat.holder and await self.has_written(write):
            saved = Saved()
        self.on_change(self.id)
        return saved

    async def has_written(self, write: Write) -> bool:
        """For a write that was refused after an attempt whose reply was lost."""
        found = await asking(self.history.find([self.id]))
        return any(write.chat.revision in ChatRecord.of(chat).writes for chat in found)


async def asking(call: Awaitable[T]) -> T:
    """A user's own history may raise anything."""
    try:
        return await call
    except (StoreError, RequestError):
        raise
    except Exception as error:
        raise StoreError(f"The history failed: {error!r}") from error


async def loaded(saved: Saved) -> list[UIMessage]:
    """The messages that a write has read, with their files."""

    def decode() -> list[UIMessage]:
        messages = list(map(decoded, saved.bodies))
        return [with_files(each, saved.files) for each in messages] if saved.files else messages

    size = sum(map(len, saved.bodies)) + sum(map(len, saved.files.values()))
    return await off_loop_if_large(size, decode)


def kept_extra(extra: Mapping[str, Any]) -> dict[str, Any]:
    """The smallest fields, as many as fit."""
    sizes = {name: len(dumps({name: extra[name]})) for name in extra.keys() - {"edits", "after"}}
    while sum(sizes.values()) > _MOST_EXTRA_BYTES:
        del sizes[largest := max(sizes, key=sizes.__getitem__)]
        log.warning("The request's field %.80r is too large to keep for a later turn.", largest)
    return {name: value for name, value in extra.items() if name in sizes}


def packed(turn_id: str, number: int, note: Note, frames: bytes) -> Chunk:
    """The frame of a token is ten times the token's size, and much the same as the one before."""
    return Chunk(turn_id, number, zlib.compress(dumps(note) + b"\n" + frames, 1))


def unpacked(chunk: Chunk) -> tuple[Note, bytes]:
    note, _, frames = zlib.decompress(chunk.data).partition(b"\n")
    return loads(note), frames
