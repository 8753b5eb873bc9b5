"""A resumed reader: the turn's log from its start, then live, and an ending whatever happens."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing

import anyio
import anyio.lowlevel

from ..._base.errors import RequestError, StoreError
from ..._base.wakeup import Wakeup
from ..._wire.parts import Part, UIMessage
from ..._wire.request import ChatRequest
from ..._wire.sse import DONE, encode_frames
from ...history import History
from ...stores import Store
from ...stores._store import is_full
from ..record import Frames, Host
from ..settings import Settings
from ..stored_chat import Note, StoredChat, asking, unpacked
from .outline import Outline

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.04, 0.2
# No news comes when a worker dies, so even a reader that listens has to look now and then.
_LOOKS_PER_LEASE = 2
_SECONDS_BETWEEN_READS = 1.0
_CHUNKS_PER_READ = 16


async def with_ending(settings: Settings, batches: Frames) -> Frames:
    """If the log stops short, the page gets an error, and nothing on it is left spinning."""
    outline = Outline()
    async with aclosing(batches):
        async for batch in batches:
            yield batch
            if batch.endswith(DONE):
                return
            outline.follow(batch)
            del batch  # An idle reader keeps nothing of the log.
    yield encode_frames(ending_of_lost_run(settings, outline)) + DONE


def ending_of_lost_run(settings: Settings, outline: Outline) -> list[Part]:
    """A translator ends the message, as it would a continued one whose turn fails at once."""
    message: UIMessage | None = outline.message
    request = ChatRequest(chat_id=None, messages=[message] if message else [])
    translator = settings.translator(request, silent=True)
    start = translator.start()
    ending = translator.interrupt(settings.failure("producer_lost"))
    return [*(outline.end_block() if message else start), *ending]


async def pages(store: Store, key: str, holder: str, patience: float) -> Frames:
    """A store's copy of a run's log. It ends once the store is down for `patience` seconds."""
    index, pause, more, news = 0, 0.0, True, Wakeup()
    down_since: float | None = None
    with store.listen(key, "log", news.set) as hears_news:
        while more:
            try:
                chunks, more = await store.read(key, holder, index)
                down_since = None
            except StoreError:
                down_since = down_since or anyio.current_time()
                chunks, more = [], anyio.current_time() - down_since < patience
            index += len(chunks)
            may_have_more = is_full(chunks)
            pause = (
                _SHORTEST_PAUSE if chunks else min(pause * 1.5 or _SHORTEST_PAUSE, _LONGEST_PAUSE)
            )
            if chunks:
                yield b"".join(chunks)
                chunks = []
            if may_have_more:
                await anyio.lowlevel.checkpoint()
            elif more:
                listens = hears_news() and down_since is None
                await news.wait(store.lease / _LOOKS_PER_LEASE if listens else pause)


async def stored_chunks(
    history: History, turn_id: str, start: int
) -> AsyncGenerator[tuple[Note, bytes], None]:
    """Those that are stored by now, from this number on."""
    while page := await asking(history.chunks(turn_id, start, _CHUNKS_PER_READ)):
        for chunk in page:
            if chunk.number != start:  # The ones before it have expired.
                return
            start += 1
            yield unpacked(chunk)
        if len(page) < _CHUNKS_PER_READ:
            return


async def stored_turn(
    settings: Settings,
    chat: StoredChat,
    turn_id: str,
    host: Host,
    revive: Callable[[], Awaitable[StoredChat]],
) -> Frames:
    """A turn of a history, through any change of its holder.

    The history's copy of the log is whole, but a second behind. So whenever the holder has a live
    copy, here or in a shared store, that is read, and the history fills in where it leaves off.
    """
    reader, history, key = _Reader(), chat.history, chat.record.key
    heard_at = anyio.current_time()
    while anyio.current_time() - heard_at < 2 * history.lease:
        try:
            # The chat is read first, so its turn's chunks include all up to that moment.
            chat = await revive()
            async with aclosing(stored_chunks(history, turn_id, reader.chunks)) as chunks:
                async for note, frames in chunks:
                    if (new := reader.from_history(note, frames)) is None:
                        return
                    yield new
        except StoreError:
            await anyio.sleep(_SECONDS_BETWEEN_READS)
            continue
        except RequestError:  # This worker is shutting down, so the page must ask another.
            return
        if chat.header is None or chat.header.turn_id != turn_id or (holder := chat.holder) is None:
            return
        size = reader.size
        if holder != reader.live_holder and (live := _live(settings, host, chat.id, key, holder)):
            async with aclosing(live):
                async for frames in live:
                    yield reader.from_live(holder, frames)
                    del frames
        heard_at = anyio.current_time()
        if reader.size == size:
            await anyio.sleep(min(_SECONDS_BETWEEN_READS, history.lease / 4))


def _live(settings: Settings, host: Host, chat_id: str, key: str, holder: str) -> Frames | None:
    if log := host.log_of(chat_id, holder):
        return log.follow()
    return pages(settings.store, key, holder, 0) if settings.store.shared else None


class _Reader:
    """Joins the copies of a log, so that each byte is sent once."""

    def __init__(self) -> None:
        self.size = self.chunks = 0
        self.live_holder: str | None = None
        self._in_history = self._in_live = 0

    def from_history(self, note: Note, frames: bytes) -> bytes | None:
        """None if the reader has frames from a lost run, which the turn has gone on without."""
        start, self._in_history, self.chunks = (
            self._in_history,
            self._in_history + len(frames),
            self.chunks + 1,
        )
        is_cut = self.live_holder is not None and note.get("ends_log_of") == self.live_holder
        return None if is_cut and self.size > self._in_history else self._new(start, frames)

    def from_live(self, holder: str, frames: bytes) -> bytes:
        start = self._in_live if holder == self.live_holder else 0
        self.live_holder, self._in_live = holder, start + len(frames)
        return self._new(start, frames)

    def _new(self, start: int, frames: bytes) -> bytes:
        new = frames[self.size - start :]
        self.size += len(new)
        return new
