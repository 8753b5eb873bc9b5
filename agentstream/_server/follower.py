"""A resumed reader: the stored log from its start, then live, and an ending whatever happens."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from typing import NamedTuple

import anyio
import anyio.lowlevel

from .._base.wakeup import Wakeup
from .._classifier import failure_for
from .._wire.parts import Part, UIMessage
from .._wire.request import ChatRequest
from .._wire.sse import DONE, encode_frames
from ..stores import Store, StoreError
from ..stores._store import is_full, listen
from .outline import Outline
from .settings import Settings

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.04, 0.2
# No news comes when a worker dies, so even a reader that listens has to look now and then.
_LOOKS_PER_LEASE = 2


class Sequel(NamedTuple):
    """What follows a log that has no ending: another run's log, or the ending that was saved."""

    run_id: str | None = None
    ending: bytes = b""


FindSequel = Callable[[str | None, int], Awaitable[Sequel]]
"""It gets the run that the reader has followed so far, if any, and the size of that run's log."""


async def follow(
    settings: Settings, chat_id: str, run_id: str, find_sequel: FindSequel | None
) -> AsyncGenerator[bytes, None]:
    outline, sequel = Outline(), Sequel(run_id)
    while sequel.run_id is not None:
        # A log's first chunk restates the message, which a reader of the log before it has.
        skips_first, size = outline.size > 0, 0
        if bridge := outline.end_block():
            yield encode_frames(bridge)
        async with aclosing(_pages(settings.store, chat_id, sequel.run_id)) as pages:
            async for chunks in pages:
                is_skipped = skips_first and not size
                size += sum(map(len, chunks))
                yield (batch := b"".join(chunks[is_skipped:]))
                if batch.endswith(DONE):
                    return
                outline.follow(batch)
                del batch, chunks[:]  # An idle reader keeps nothing of the log.
        followed = sequel.run_id if outline.size else None
        sequel = await find_sequel(followed, size) if find_sequel else Sequel()
    yield (sequel.ending or encode_frames(ending_of_lost_run(settings, outline))) + DONE


async def _pages(store: Store, chat_id: str, run_id: str) -> AsyncGenerator[list[bytes], None]:
    index, pause, more, news = 0, 0.0, True, Wakeup()
    down_since: float | None = None
    with listen(store, chat_id, "log", news.set) as hears_news:
        while more:
            try:
                chunks, more = await store.read(chat_id, run_id, index)
                down_since = None
            except StoreError:
                down_since = down_since or anyio.current_time()
                chunks, more = [], anyio.current_time() - down_since < store.lease
            index += len(chunks)
            may_have_more = is_full(chunks)
            pause = (
                _SHORTEST_PAUSE if chunks else min(pause * 1.5 or _SHORTEST_PAUSE, _LONGEST_PAUSE)
            )
            if chunks:
                yield chunks
            if may_have_more:
                await anyio.lowlevel.checkpoint()
            elif more:
                listens = hears_news() and down_since is None
                await news.wait(store.lease / _LOOKS_PER_LEASE if listens else pause)


def ending_of_lost_run(settings: Settings, outline: Outline) -> list[Part]:
    """A translator ends the message, as it would a continued one whose turn fails at once."""
    message: UIMessage | None = outline.message
    request = ChatRequest(chat_id=None, messages=[message] if message else [])
    translator = settings.translator(request, silent=True)
    start = translator.start()
    ending = translator.interrupt(failure_for("producer_lost", settings.config.errors))
    return [*(outline.end_block() if message else start), *ending]
