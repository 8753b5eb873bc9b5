"""`ChatApp.chats`: the stored chats, for Python and for the routes. It checks no user."""

from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

import anyio

from .._base.errors import RequestError, StoreError
from .._base.log import log
from .._wire.context import RELEASED
from ..history import Chat, StoredMessage
from .http import checked_chat_id, checked_text, no_such_chat
from .in_history import InHistory
from .paging import checked_limit, cursor_of, read_cursor
from .record import Asker
from .resuming.lost_turn import LostTurn
from .running.worker import Worker
from .settings import Callback
from .stored_chat import StoredChat, asking
from .turn import CLOSE, SELECT, Busy, allows, check
from .view import Json, messages_in, view_of

_MOST_RACES = 5
_CHATS_PER_BATCH = 200
_OUT_OF_REACH = (
    "A chat has a thread in a checkpointer or a session that this process has not used. "
    "Remove it in ChatApp(on_delete=...), which can take `threads`."
)


class Chats:
    """The stored chats, as `ChatApp.chats`. No method checks a user, so check before you call.

    Each raises `RequestError` for bad input, and `StoreError` if the database is down.
    """

    def __init__(self, records: InHistory, worker: Worker, on_delete: Callback | None) -> None:
        self._records, self._history = records, records.history
        self._worker, self._on_delete = worker, on_delete

    async def list(self, owner: str, *, limit: int = 50, cursor: str | None = None) -> Json:
        """A user's chats, latest first, as `{"chats": [{"id", "title", "updatedAt"}], "next"}`.

        For the next page, give `next` as `cursor`. A page has at most 200 chats.
        """
        limit, before = checked_limit(limit), None if cursor is None else read_cursor(cursor, 1)
        found = await asking(self._history.chats(checked_text("owner", owner), limit + 1, before))
        last = found[limit - 1] if found[limit:] else None
        return {
            "chats": [_summary(chat) for chat in found[:limit]],
            "next": last and cursor_of(last.updated_at, last.id),
        }

    async def load(self, chat_id: str) -> Json | None:
        """A chat as `{"id", "title", "running", "details", "messages"}`, or None if unknown.

        Its files are inline, as `data:` URLs.
        """
        view = await view_of(self._records, checked_chat_id(chat_id), None)
        if view is None:
            return None
        return view.head | {"messages": await messages_in(view.chat, view.rows)}

    async def export(self, owner: str) -> AsyncIterator[Json]:
        """All that is stored of a user, as plain JSON data: one item for each chat.

        An item is what `load` gives, with `updatedAt`, and with `versions`: every version of
        every message, as `{"version", "parent", "createdAt", "message"}`.
        """
        async for batch in self._batches(checked_text("owner", owner), None):
            for header in batch:
                if item := await self._exported(header.id, owner):
                    yield item

    async def delete(self, chat_id: str) -> None:
        """Stop the chat's turn, and remove the chat with all that is kept for it."""
        chat = await self._records.look(checked_chat_id(chat_id))
        if chat.header is None:
            raise no_such_chat()
        _raise_first((await self._delete([chat], None))[1])

    async def delete_all(self, *, owner: str | None = None, before: datetime | None = None) -> int:
        """Delete the chats of `owner` that were last updated before `before`. Returns how many.

        Either filter may be left out, but not both. `before` needs a time zone.
        """
        if owner is None and before is None:
            raise RequestError("delete_all needs owner or before, or both.")
        if before is not None and not (
            isinstance(before, datetime) and before.utcoffset() is not None
        ):
            raise RequestError("before must be a datetime with a time zone.")
        owner = None if owner is None else checked_text("owner", owner)
        failures: Sequence[Exception] = ()
        count = 0
        async for batch in self._batches(owner, before):
            chats = [self._records.chat(each.id, each) for each in batch]
            deleted, failed = await self._delete(chats, before)
            count, failures = count + deleted, failures or failed
        _raise_first(failures)
        return count

    async def _exported(self, chat_id: str, owner: str) -> Json | None:
        """None for a chat that was deleted meanwhile."""
        try:
            view = await view_of(self._records, chat_id, None)
            if view is None or view.chat.header is None or view.chat.owner != owner:
                return None
            rows = sorted(view.chat.rows, key=lambda row: (row.position, row.created_at))
            messages = await messages_in(view.chat, rows)
        except RequestError:
            return None
        by_id = {row.id: message for row, message in zip(rows, messages, strict=True)}
        versions = [
            {
                "version": row.id,
                "parent": row.parent_id,
                "createdAt": row.created_at.isoformat(),
                "message": by_id[row.id],
            }
            for row in rows
        ]
        current = [by_id[row.id] for row in view.rows]
        return _summary(view.chat.header) | view.head | {"messages": current, "versions": versions}

    async def _batches(
        self, owner: str | None, before: datetime | None
    ) -> AsyncIterator[Sequence[Chat]]:
        after = ""
        while batch := await asking(self._history.scan(owner, before, _CHATS_PER_BATCH, after)):
            yield batch
            after = batch[-1].id

    async def _delete(
        self, chats: Sequence[StoredChat], before: datetime | None, *, insists: bool = True
    ) -> tuple[int, Sequence[Exception]]:
        """How many went, and why the others stay.

        A chat that gets a new turn meanwhile is taken up again, unless that makes it recent.
        """
        failures: list[Exception] = []
        count, keys = 0, {chat.id: chat.record.key for chat in chats}
        for _ in range(_MOST_RACES):
            ready: list[Chat] = []
            for chat in chats:
                try:
                    if header := await self._let_go(chat, insists):
                        ready.append(header)
                except Exception as error:  # That chat stays, and the others still go.
                    failures.append(error)
                    del keys[chat.id]
            deleted = set(await asking(self._history.delete(ready)) if ready else ())
            for id in deleted:
                self._records.watcher.wake(id)
            count += len(deleted)
            rest = [chat.id for chat in chats if chat.id in keys and chat.id not in deleted]
            found = await asking(self._history.find(rest)) if rest else []
            again = (
                self._records.chat(each.id, each)
                for each in found
                if before is None or each.updated_at < before
            )
            if not (chats := [chat for chat in again if chat.record.key == keys[chat.id]]):
                return count, failures
        raise Busy

    async def _let_go(self, chat: StoredChat, insists: bool) -> Chat | None:
        """End its turn, and remove what is kept elsewhere. None if it has to be read again."""
        records, key = self._records, chat.record.key
        if chat.holder is not None:
            await self._worker.stop(chat, Asker(chat.id, None, None), None)
            chat = await records.look(chat.id)
        if chat.holder is not None and chat.record.key == key:
            # Its worker does not answer. What it has cost so far must still be reported.
            await records.close(await LostTurn.of(records.settings, chat), None)
            chat = await records.look(chat.id)
        if chat.holder is not None or chat.record.key != key:
            return None
        await self._erase_elsewhere(chat, insists)
        if (store := records.settings.store).shared:
            with suppress(StoreError), anyio.move_on_after(1):  # What it holds expires anyway.
                await store.forget(key)
        return chat.header

    async def _erase_elsewhere(self, chat: StoredChat, insists: bool) -> None:
        """The chat's row is the only record of its threads, so an erasure must not lose it."""
        keepers, left = self._records.keepers, chat.record.left
        if self._on_delete is not None:
            threads = dict.fromkeys(key for kind, key in left if kind in ("thread", RELEASED))
            await self._on_delete(chat.id, threads=list(threads))
            with suppress(StoreError):  # It is logged, and the app has seen to the threads.
                await keepers.forget(left)
        elif await keepers.forget(left):
            if insists:
                raise StoreError(_OUT_OF_REACH)
            log.warning(_OUT_OF_REACH)


async def delete_found(chats: Chats, chat: StoredChat) -> None:
    """For the route, which has checked the owner of this very chat.

    A person can do nothing about a thread that is out of reach, so that does not stop them.
    """
    _raise_first((await chats._delete([chat], None, insists=False))[1])


async def rename(records: InHistory, chat_id: str, title: object) -> None:
    await asking(records.history.rename(chat_id, checked_text("title", title)))
    records.watcher.wake(chat_id)


async def select(records: InHistory, asker: Asker, version: object) -> None:
    """That version, its ancestors and its latest descendants become the conversation."""
    version = checked_text("version", version)
    for _ in range(_MOST_RACES):
        chat = records.chat(asker.chat_id, *await asking(records.history.outline(asker.chat_id)))
        if chat.owner != asker.chat_owner:
            raise no_such_chat()
        path = _path_through(chat.rows, version)
        if not records.is_running(chat) and allows(chat.state, CLOSE):
            await records.close(await LostTurn.of(records.settings, chat), asker)
            continue
        check(chat.state, SELECT)
        if not (restored := [row for row in path if not row.is_current]):
            return
        cut_at, cards = restored[0].position, chat.record.cards.dropping(lambda *_: True).trimmed()
        record = replace(
            chat.record,
            cards=replace(cards, answer_id="", outcome="success"),
            question_id="",
            extra={},
        )
        passed = await records.passed_over(chat, cut_at)
        write = chat.change(record, passed, cut_at=cut_at, restored=[row.id for row in restored])
        if await chat.write(write) is not None:
            return
    raise Busy


def _raise_first(failures: Sequence[Exception]) -> None:
    if failures:
        raise failures[0]


def _path_through(rows: Sequence[StoredMessage], version: str) -> list[StoredMessage]:
    by_id = {row.id: row for row in rows}
    if version not in by_id:
        raise RequestError("This chat has no such version.", status_code=404)
    latest_child = {
        row.parent_id: row for row in sorted(rows, key=lambda row: (row.created_at, row.id))
    }
    path = [by_id[version]]
    while (parent_id := path[-1].parent_id) is not None:
        path.append(by_id[parent_id])
    path.reverse()
    while child := latest_child.get(path[-1].id):
        path.append(child)
    return path


def _summary(chat: Chat) -> Json:
    return {"id": chat.id, "title": chat.title, "updatedAt": chat.updated_at.isoformat()}
