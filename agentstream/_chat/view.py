"""A stored chat as a page loads it."""

import hashlib
from collections.abc import AsyncGenerator, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .._base.errors import StoreError
from .._base.json import dumps
from .._wire.parts import UIMessage
from ..history import Saved, StoredMessage
from ..history._rows import body_of, decoded
from .files import with_addresses
from .http import no_such_chat
from .in_history import InHistory
from .record import Asker
from .stored_chat import StoredChat, asking, loaded

_MOST_RACES = 5
BYTES_PER_BATCH = 256 * 1024

Json = dict[str, Any]


@dataclass(frozen=True, slots=True)
class View:
    """A chat as a page loads it. While it is running, a resume replays its last answer."""

    chat: StoredChat
    is_running: bool

    @property
    def rows(self) -> list[StoredMessage]:
        return self.chat.path[: len(self.chat.path) - self.is_running]

    @property
    def head(self) -> Json:
        assert self.chat.header is not None
        siblings: dict[str | None, list[str]] = {}
        for row in sorted(self.chat.rows, key=lambda row: (row.created_at, row.id)):
            siblings.setdefault(row.parent_id, []).append(row.id)
        details = {
            row.message_id: {
                "createdAt": row.created_at.isoformat(),
                "version": row.id,
                "versions": siblings[row.parent_id],
            }
            for row in self.rows
        }
        title = self.chat.header.title
        return {"id": self.chat.id, "title": title, "running": self.is_running, "details": details}


async def view_of(records: InHistory, chat_id: str, asker: Asker | None) -> View | None:
    """A lost turn that cannot be taken over is closed, or else shown as it will be."""
    for _ in range(_MOST_RACES):
        chat = records.chat(chat_id, *await asking(records.history.outline(chat_id)))
        if chat.last is None:
            return None
        if records.is_running(chat) or chat.holder is None:
            return View(chat, chat.holder is not None)
        if (answer := await records.closed(chat, asker)) is not None:
            shown = replace(chat.last, body=body_of(answer), file_ids=())
            return View(
                replace(chat, rows=[shown if row is chat.last else row for row in chat.rows]), False
            )
    raise StoreError("The chat kept changing while it was read")


def etag_of(records: InHistory, chat: StoredChat) -> str:
    assert chat.header is not None
    state = repr((chat.header.revision, chat.header.title, records.is_running(chat)))
    return f'"{hashlib.sha256(state.encode()).hexdigest()[:24]}"'


async def encoded(view: View, chat_path: str | None) -> AsyncGenerator[bytes, None]:
    """The load as JSON, a few messages at a time. With `chat_path`, files are addresses."""
    chat, batches = replace(view.chat, rows=()), list(_in_batches(view.rows, chat_path is None))
    opening = dumps(view.head)[:-1] + b',"messages":['
    del view

    async def piece(rows: list[StoredMessage]) -> bytes:
        bodies = await _bodies(chat, rows)
        for index, row in enumerate(rows):
            if row.file_ids and chat_path is not None:
                bodies[index] = dumps(with_addresses(decoded(bodies[index]), chat_path)).decode()
            elif row.file_ids:
                bodies[index] = dumps(await chat.message(replace(row, body=bodies[index]))).decode()
        return ",".join(bodies).encode()

    for number, rows in enumerate(batches or [[]], 1):
        yield b"%b%b%b" % (opening, await piece(rows), b"]}" * (number >= len(batches)))
        opening = b","


def _in_batches(
    rows: Sequence[StoredMessage], has_files_inline: bool
) -> Iterator[list[StoredMessage]]:
    batch: list[StoredMessage] = []
    size = 0
    for row in rows:
        if batch and size + row.size > BYTES_PER_BATCH:
            yield batch
            batch, size = [], 0
        batch.append(row)
        size += BYTES_PER_BATCH if has_files_inline and row.file_ids else row.size
    if batch:
        yield batch


async def _bodies(chat: StoredChat, rows: Sequence[StoredMessage]) -> list[str]:
    ids = [row.id for row in rows if not row.body]
    found = await asking(chat.history.bodies(chat.id, ids)) if ids else {}
    if len(found) < len(ids):  # It was deleted meanwhile.
        raise no_such_chat()
    return [row.body or found[row.id] for row in rows]


async def messages_in(chat: StoredChat, rows: Sequence[StoredMessage]) -> list[UIMessage]:
    ids = {id for row in rows for id in row.file_ids}
    files = await asking(chat.history.files(chat.id, ids)) if ids else {}
    return await loaded(Saved(await _bodies(chat, rows), files))
