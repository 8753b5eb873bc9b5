"""A run's frames, in the memory of the process that runs it."""

from collections.abc import AsyncGenerator

import anyio

_BYTES_PER_BATCH = 256 * 1024


class Log:
    """The run only ever appends, so neither a reader nor the store can slow it."""

    def __init__(self) -> None:
        self.size = 0
        self.last_chunk = b""
        self.ending = anyio.Event()
        """All is written. The store gets the last chunk now, and the reader once it is closed."""
        self.closed = anyio.Event()
        self._chunks: list[bytes] = []
        self._grown: anyio.Event | None = None

    def __len__(self) -> int:
        return len(self._chunks)

    @property
    def is_awaited(self) -> bool:
        return self._grown is not None

    def append(self, chunk: bytes) -> None:
        if chunk:
            self._chunks.append(chunk)
            self.size += len(chunk)
            self._wake()

    def end_with(self, last_chunk: bytes) -> None:
        self.last_chunk = last_chunk
        self.ending.set()

    def close(self) -> None:
        self.closed.set()
        self._wake()

    def batch(self, start: int) -> tuple[bytes, int]:
        """Whole chunks from `start` on, joined, and where the next batch starts."""
        end, size = start, 0
        while end < len(self._chunks) and size < _BYTES_PER_BATCH:
            size += len(self._chunks[end])
            end += 1
        return b"".join(self._chunks[start:end]), end

    async def read(self) -> AsyncGenerator[bytes, None]:
        """For the one reader that sent the request."""
        position = 0
        while position < len(self._chunks) or not self.closed.is_set():
            if position == len(self._chunks):
                self._grown = anyio.Event()
                await self._grown.wait()
            batch, position = self.batch(position)
            yield batch
        yield self.last_chunk

    def _wake(self) -> None:
        if self._grown is not None:
            self._grown.set()
            self._grown = None
