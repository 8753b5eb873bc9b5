"""A run's frames, in the memory of the process that runs it."""

from collections.abc import AsyncGenerator

import anyio

from ..._base.wakeup import Wakeup

_BYTES_PER_BATCH = 256 * 1024
_SECONDS_BETWEEN_BATCHES = 0.04


class Log:
    """The run only ever appends, so no reader and no copy can slow it.

    Every copy of a log has the same bytes, so a reader can change from one to another.
    """

    def __init__(self, replay: bytes) -> None:
        self.size = len(replay)
        self.chunks = [replay]
        self.on_growth: list[Wakeup] = []
        """Each is set once, by the next append."""
        self._for_sender = Wakeup()
        self._endings: tuple[bytes, bytes] | None = None

    def append(self, chunk: bytes) -> bool:
        """False if the sender has yet to take what came before."""
        self.chunks.append(chunk)
        self.size += len(chunk)
        if self.on_growth:
            self._wake_followers()
        return self._for_sender.set()

    def close(self, for_sender: bytes, for_followers: bytes) -> None:
        """A follower that gets no ending looks for the rest of the turn elsewhere."""
        self._endings = self._endings or (for_sender, for_followers)
        self._wake_followers()
        self._for_sender.set()

    def batch(self, start: int, most_bytes: int = _BYTES_PER_BATCH) -> tuple[bytes, int]:
        """Whole chunks from `start` on, joined, and where the next batch starts."""
        end = self.end_of_batch(start, most_bytes)
        return b"".join(self.chunks[start:end]), end

    def end_of_batch(self, start: int, most_bytes: int) -> int:
        end, size = start, 0
        while end < len(self.chunks) and size < most_bytes:
            size += len(self.chunks[end])
            end += 1
        return end

    async def read(self, first_chunk: bytes) -> AsyncGenerator[bytes, None]:
        """For the one reader that sent the request. It has the message, and needs no replay."""
        yield first_chunk
        chunks, position, wait = self.chunks, 1, self._for_sender.next
        while True:
            behind = len(chunks) - position
            if behind == 1:
                position += 1
                yield chunks[-1]
            elif behind:
                batch, position = self.batch(position)
                yield batch
            elif self._endings is None:
                await wait()
            else:
                break
        yield self._endings[0]

    async def follow(self) -> AsyncGenerator[bytes, None]:
        """For any other reader on this worker, from the start and in batches."""
        position, news = 0, Wakeup()
        while position < len(self.chunks) or self._endings is None:
            if position == len(self.chunks):
                self.on_growth.append(news)
                await news.wait()
                continue
            batch, position = self.batch(position)
            yield batch
            is_behind = len(batch) >= _BYTES_PER_BATCH
            del batch
            await anyio.sleep(0 if is_behind or self._endings else _SECONDS_BETWEEN_BATCHES)
        yield self._endings[1]

    def _wake_followers(self) -> None:
        for news in self.on_growth:
            news.set()
        self.on_growth.clear()
