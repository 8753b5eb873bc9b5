"""A run's frames, in the memory of the process that runs it."""

from collections.abc import AsyncGenerator

from .._base.wakeup import Wakeup

_BYTES_PER_BATCH = 256 * 1024


class Log:
    """The run only ever appends, so neither a reader nor the store can slow it."""

    def __init__(self) -> None:
        self.size = 0
        self.chunks: list[bytes] = []
        self.on_growth: Wakeup | None = None
        """Set once by the next append."""
        self._for_sender = Wakeup()
        self._last_chunk: bytes | None = None

    def append(self, chunk: bytes) -> bool:
        """False if the sender has yet to take what came before."""
        self.chunks.append(chunk)
        self.size += len(chunk)
        if self.on_growth is not None:
            self.on_growth.set()
            self.on_growth = None
        return self._for_sender.set()

    def close(self, last_chunk: bytes) -> None:
        self._last_chunk = last_chunk
        self._for_sender.set()

    def batch(self, start: int, most_bytes: int = _BYTES_PER_BATCH) -> tuple[bytes, int]:
        """Whole chunks from `start` on, joined, and where the next batch starts."""
        end, size = start, 0
        while end < len(self.chunks) and size < most_bytes:
            size += len(self.chunks[end])
            end += 1
        return b"".join(self.chunks[start:end]), end

    async def read(self, first_chunk: bytes) -> AsyncGenerator[bytes, None]:
        """For the one reader that sent the request."""
        yield first_chunk
        chunks, position, wait = self.chunks, 0, self._for_sender.wait
        while True:
            behind = len(chunks) - position
            if behind == 1:
                position += 1
                yield chunks[-1]
            elif behind:
                batch, position = self.batch(position)
                yield batch
            elif self._last_chunk is None:
                await wait()
            else:
                break
        yield self._last_chunk
