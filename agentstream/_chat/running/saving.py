"""Keeps a history up to date with the turns that this worker holds.

About once a second, one transaction renews all their leases, appends what each has written, and
brings back any Stop. A turn that reaches a call asks for that at once, and waits for it. So an open
answer grows by appended chunks, and is written whole only once, at its end.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import anyio

from ..._approvals.desk import Desk
from ..._base.detached import Background
from ..._base.errors import StoreError
from ..._base.limits import MIB
from ..._base.log import log
from ..._base.tasks import off_loop_if_large
from ..._base.wakeup import Wakeup
from ..._wire.messages import NO_RESULT_TEXT, UNKNOWN_OUTCOME_TEXT
from ...history import Chunk, History, Write
from ..homes import ChatHome
from ..record import Holder, Report
from ..stored_chat import Note, StoredChat, asking, packed
from .mirror import Mirror

_SECONDS_BETWEEN_SAVES = 1.0
_SECONDS_BETWEEN_RETRIES = 0.25
_SECONDS_TO_HAND_OVER = 3.0
_BYTES_PER_CHUNK = MIB
_BYTES_PER_ROUND = 8 * MIB
_MOST_BYTES_UNSAVED = 256 * MIB
_RESULTS = ("tool-output-available", "tool-output-error", "tool-output-denied")


class Leases:
    """Its task lives for as long as this worker holds any."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.holds: dict[str, StoredHold] = {}
        self.background = Background()
        self.unsaved_bytes = 0
        self._hurried: dict[StoredHold, None] = {}
        self._news: Wakeup | None = None

    def add(self, hold: "StoredHold") -> None:
        self.holds[hold.chat_id] = hold
        if self._news is None:
            self._news = Wakeup()
            self.background.start(partial(self._keep_up, self._news), is_for_all=True)

    def remove(self, hold: "StoredHold") -> None:
        self._hurried.pop(hold, None)
        if self.holds.get(hold.chat_id) is hold:
            del self.holds[hold.chat_id]
        if self._news is not None and not self.holds:
            self._news.set()

    def hurry(self, hold: "StoredHold") -> None:
        if self._news is not None and self.holds.get(hold.chat_id) is hold:
            self._hurried[hold] = None
            self._news.set()

    async def _keep_up(self, news: Wakeup) -> None:
        period = min(_SECONDS_BETWEEN_SAVES, self.history.lease / 4)
        due, is_failing = anyio.current_time() + period, False
        try:
            while self.holds:
                if (now := anyio.current_time()) >= due:
                    due = now + period
                    stale = (h for h in self.holds.values() if now - h.renewed_at >= period / 2)
                    self._hurried |= dict.fromkeys(stale)
                if not self._hurried:
                    await news.wait(due - now)
                    continue
                try:
                    await self._renew()
                    is_failing = False
                except StoreError as error:
                    if not is_failing:
                        log.error("Running answers cannot be saved right now: %s", error)
                    is_failing = True
                    await anyio.sleep(_SECONDS_BETWEEN_RETRIES)
        finally:
            self._news = None

    async def _renew(self) -> None:
        holds, self._hurried = list(self._hurried), {}
        chunks, room = {}, _BYTES_PER_ROUND
        for hold in holds:
            if room > 0 and (chunk := hold.next_chunk()):
                chunks[hold.chat_id], room = chunk, room - len(chunk.data)
        try:
            held = await asking(self.history.renew({h.chat_id: h.id for h in holds}, chunks))
        except StoreError:
            for hold in holds:
                hold.failing_since = min(hold.failing_since, anyio.current_time())
                self.hurry(hold)
            raise
        for hold in holds:
            is_stopping = held.get(hold.chat_id)
            if is_stopping is not None or hold.chat_id not in held:  # Or else its row was locked.
                hold.renewed(is_stopping, chunks.get(hold.chat_id), had_room=room > 0)


class StoredHold:
    """A `Hold` on a turn in a history. `chat` is as the write that took the lease left it."""

    is_free = True

    def __init__(
        self,
        leases: Leases,
        chat: StoredChat,
        desk: Desk,
        home: ChatHome,
        mirror: Mirror | None,
        *,
        extra: dict[str, Any],
        next_number: int = 0,
    ) -> None:
        self.id, self.chat_id = chat.holder or "", chat.id
        self.has_ended = self.is_taken = False
        self.renewed_at, self.failing_since = anyio.current_time(), math.inf
        self.is_unsaved = False
        """Its sender was told that the save failed, and it is still being tried."""
        self._leases, self._chat, self._desk, self._home = leases, chat, desk, home
        self._mirror, self._extra = mirror, extra
        self._holder: Holder | None = None
        self._number = next_number
        self._position = min(next_number, 1)  # A turn that is taken over has its replay stored.
        self._noted: Note = {}
        self._noted_starts: set[str] = set()
        self._has_new_result = self._is_finishing = False
        self._unconfirmed: Chunk | None = None
        """It stays the same until a write of it is known to have succeeded."""
        self._asked = self._covered = self._stored = 0
        """How many saves were asked for, how many that chunk covers, and how many are done."""
        self._progress, self._retry = anyio.Event(), Wakeup()
        leases.add(self)

    async def keep(self, holder: Holder) -> None:
        self._holder = holder
        if self.is_taken:
            holder.lose()
        if self._mirror is not None:
            await self._mirror.relay(holder.log, holder.stop)

    def must_save(self, parts: Sequence[Any]) -> bool:
        """A call is stored before it runs, and its result before the agent goes on."""
        must = False
        for part in parts:
            if part["type"] in _RESULTS and not part.get("preliminary"):
                is_lost = part.get("errorText") in (NO_RESULT_TEXT, UNKNOWN_OUTCOME_TEXT)
                must, self._has_new_result = True, self._has_new_result or not is_lost
            elif part["type"] == "tool-input-available":
                # A call of one of our own tools is stored when that tool is about to start.
                must |= part["toolName"] not in self._desk.context.own_tools
        return must

    async def save(self) -> bool:
        self._asked = asked = self._asked + 1
        self._leases.hurry(self)
        while self._stored < asked and not self.is_taken:
            if not await self._progresses():
                return False
        return not self.is_taken

    def next_chunk(self) -> Chunk | None:
        if self._unconfirmed is None and not self._is_finishing:
            self._unconfirmed = self._cut_chunk()
            self._covered = self._covered if self._is_behind() else self._asked
        return self._unconfirmed

    def renewed(self, is_stopping: bool | None, chunk: Chunk | None, *, had_room: bool) -> None:
        """`is_stopping` is None if the lease is someone else's."""
        self.renewed_at, holder = anyio.current_time(), self._holder
        if self._is_finishing:  # Its own last write may be what ended the lease.
            return
        self.failing_since = math.inf
        if is_stopping is None:
            self.is_taken = True
            self._leases.remove(self)
            if holder is not None:
                holder.lose()
        elif chunk is self._unconfirmed:
            self._unconfirmed, self._stored = None, self._covered
            if (
                self._stored < self._asked
                or (chunk is None and not had_room)
                or self._is_far_behind()
            ):
                self._leases.hurry(self)
        if is_stopping and holder is not None:
            holder.stop()
        self._announce_progress()

    async def finish(self, ending: bytes, report: Report) -> bool:
        assert self._holder is not None
        self._is_finishing, size = True, self._holder.log.size
        write = await off_loop_if_large(size, partial(self._last_write, self._holder, ending))
        try:
            return await self._end_with(write, report, may_be_written=False)
        except StoreError as error:
            log.error("An answer could not be saved, and is tried again: %s", error)
            self.failing_since = min(self.failing_since, anyio.current_time())
        done = anyio.Event()
        self._leases.background.start(partial(self._insist, write, report, size, done))
        with anyio.move_on_after(self.failing_since + self._lease - anyio.current_time()):
            await done.wait()
        self.is_unsaved = not self.has_ended
        return self.has_ended

    async def retry_now(self) -> None:
        """For a request that finds this turn unsaved. Raises `StoreError` if it stays so."""
        self._retry.set()
        with anyio.move_on_after(1):
            await self._progress.wait()
        if self._leases.holds.get(self.chat_id) is self:
            raise StoreError("The chat's last answer has not been saved yet")

    async def hand_over(self) -> None:
        self._is_finishing = True
        with suppress(StoreError), anyio.move_on_after(_SECONDS_TO_HAND_OVER):
            await self._chat.write(self._chat.given_up(self._remaining_chunks()))

    async def release(self, ending: bytes | None) -> None:
        self._holder = None
        if not self.is_unsaved:
            self._leases.remove(self)
        if self._mirror is not None:
            await self._mirror.finish(ending)

    @property
    def _lease(self) -> float:
        return self._leases.history.lease

    async def _progresses(self) -> bool:
        patience = min(self.failing_since - anyio.current_time(), 0) + self._lease
        with anyio.move_on_after(patience):
            await self._progress.wait()
            return True
        self.failing_since = min(self.failing_since, anyio.current_time() - self._lease)
        return False

    def _announce_progress(self) -> None:
        self._progress.set()
        self._progress = anyio.Event()

    async def _end_with(self, write: Write, report: Report, *, may_be_written: bool) -> bool:
        """Whoever saves a turn's end reports it. That is what makes it happen once."""
        is_saved = await asking(self._leases.history.save(write)) is not None
        self.has_ended = is_saved or (may_be_written and await self._chat.has_written(write))
        self._leases.remove(self)
        self._announce_progress()
        if self.has_ended:
            self._chat.on_change(self.chat_id)
            await report()
        else:
            self.is_taken = True
            log.error("An answer was not saved, since someone else has taken the chat.")
        return self.has_ended

    async def _insist(self, write: Write, report: Report, size: int, done: anyio.Event) -> None:
        leases, size = self._leases, size + self._chat.record.size
        leases.unsaved_bytes += size
        try:
            while not (self.is_unsaved and leases.unsaved_bytes > _MOST_BYTES_UNSAVED):
                await self._retry.wait(_SECONDS_BETWEEN_RETRIES)
                with suppress(StoreError):
                    await self._end_with(write, report, may_be_written=True)
                    return
                self._announce_progress()
            log.error("An answer was given up, since too many wait to be saved.")
        finally:
            leases.unsaved_bytes -= size
            leases.remove(self)
            done.set()

    def _last_write(self, holder: Holder, ending: bytes) -> Write:
        translator = holder.translator
        waiting = translator.pauses.waiting_ids()
        cards = self._desk.closed(self._chat.record.cards, translator.outcome or "", waiting)
        chunks = self._remaining_chunks(ending)
        return self._chat.ended(
            translator.record().message, cards, self._home.left, chunks, self._extra
        )

    def _remaining_chunks(self, ending: bytes = b"") -> list[Chunk]:
        chunks = [self._unconfirmed] if self._unconfirmed else []
        while chunk := self._cut_chunk(b"" if self._is_far_behind() else ending):
            chunks.append(chunk)
            if not self._is_behind():
                break
        return chunks

    def _cut_chunk(self, ending: bytes = b"") -> Chunk | None:
        """The next piece of the log, with what else a lost turn needs. None if nothing is new."""
        if self._holder is None:
            return None
        frames, self._position = self._holder.log.batch(self._position, _BYTES_PER_CHUNK)
        note = {} if ending else self._news_to_note(self._holder)
        if not (frames or note or ending):
            return None
        self._number += 1
        return packed(self._desk.turn_id, self._number - 1, note, frames + ending)

    def _news_to_note(self, holder: Holder) -> Note:
        context = self._desk.context
        now: Note = {
            "usage": holder.translator.usage,
            "knows_starts": bool(context.own_tools),
            "left": list(self._home.left),
            "has_new_result": self._has_new_result,
        }
        note: Any = {name: value for name, value in now.items() if self._noted.get(name) != value}
        if started := [id for id in context.started if id not in self._noted_starts]:
            note["started"] = started
        self._noted = now
        self._noted_starts.update(started)
        return note  # type: ignore[no-any-return]

    def _is_behind(self) -> bool:
        return self._holder is not None and self._position < len(self._holder.log.chunks)

    def _is_far_behind(self) -> bool:
        """Whether one more chunk would not reach the end of the log."""
        if self._holder is None:
            return False
        return self._holder.log.end_of_batch(self._position, _BYTES_PER_CHUNK) < len(
            self._holder.log.chunks
        )
