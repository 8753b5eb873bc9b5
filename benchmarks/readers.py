"""Many readers at once. They parse nothing until all is over, to leave the CPU to the server."""

import asyncio
import gc
import json
import math
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile

from . import work

_PATIENCE = 120
"""Seconds, after which a stream counts as it stands."""


@dataclass(frozen=True)
class Crowd:
    """Readers that arrive evenly over a tenth of a stream's length."""

    size: int
    tokens: int

    @property
    def seconds(self) -> float:
        return self.tokens / work.TOKENS_PER_SECOND

    @property
    def title(self) -> str:
        return f"{self.size:,} streams of {self.seconds:g} s"

    async def gather(self, read: Callable[["Crowd"], Awaitable["Reading"]]) -> list["Reading"]:
        async def arrive(n: int) -> Reading:
            await asyncio.sleep(n / self.size * self.seconds / 10)
            return await read(self)

        gc.disable()  # A pause here would count against the server.
        try:
            return await asyncio.gather(*map(arrive, range(self.size)))
        finally:
            gc.enable()


WARM_UP = Crowd(size=2, tokens=1)


@dataclass(frozen=True)
class Reading:
    raw: bytes
    seconds: float
    whole: bool = True
    """False for a reader that left early."""
    before_leaving: "Reading | None" = None

    @property
    def status(self) -> int | None:
        return int(self.raw[9:12]) if self.raw else None

    @property
    def body(self) -> bytes:
        """Without HTTP's chunking, as far as it got."""
        chunks, position = [], self.raw.find(b"\r\n\r\n") + 4
        while self.status == 200 and (line_end := self.raw.find(b"\r\n", position)) > 0:
            size = int(self.raw[position:line_end], 16)
            chunks.append(self.raw[line_end + 2 : line_end + 2 + size])
            position = line_end + size + 4
        return b"".join(chunks)


def lost(readings: list[Reading], tokens: int) -> int:
    """The deltas from each stream's first wrong or missing one on. Any other flaw counts as one."""
    events = list(work.text(tokens))
    emitted, count = work.deltas_of(events), 0
    for reading in [*readings, *filter(None, (each.before_leaving for each in readings))]:
        body = reading.body
        arrived = work.deltas_of(work.parts_of(body))
        right = sum(takewhile(bool, map(str.__eq__, emitted, arrived)))
        if not reading.whole:
            count += len(arrived) - right
            continue
        try:
            work.verify(body, events)
        except work.WrongOutput:
            count += max(1, tokens - right)
    return count


def p99(readings: list[Reading]) -> float:
    seconds = sorted(reading.seconds for reading in readings)
    return seconds[math.ceil(len(seconds) * 0.99) - 1]


async def send(
    port: int, path: str, crowd: Crowd, *, chat_id: str = "", leave_after: float | None = None
) -> Reading:
    """Post what `useChat` would. `leave_after` counts from the first byte."""
    message = {"id": "u", "role": "user", "parts": [{"type": "text", "text": "Hello"}]}
    body = json.dumps({"id": chat_id or uuid.uuid4().hex, "messages": [message]})
    return await fetch(port, f"POST {path}?{crowd.tokens}", body, leave_after)


async def fetch(port: int, line: str, body: str = "", leave_after: float | None = None) -> Reading:
    request = (
        f"{line} HTTP/1.1\r\nhost: 127.0.0.1\r\nconnection: close\r\n"
        f"content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n{body}"
    )
    start, reader = time.monotonic(), _Reader(leave_after)
    loop = asyncio.get_running_loop()
    transport, _ = await loop.create_connection(lambda: reader, "127.0.0.1", port)
    transport.write(request.encode())
    with suppress(TimeoutError):
        await asyncio.wait_for(reader.done.wait(), _PATIENCE)
    transport.close()
    return Reading(bytes(reader.raw), time.monotonic() - start, whole=leave_after is None)


class _Reader(asyncio.Protocol):
    def __init__(self, leave_after: float | None) -> None:
        self.raw = bytearray()
        self.done = asyncio.Event()
        self._leave_after = leave_after

    def data_received(self, data: bytes) -> None:
        if not self.raw and self._leave_after is not None:
            asyncio.get_running_loop().call_later(self._leave_after, self.done.set)
        self.raw += data

    def connection_lost(self, error: Exception | None) -> None:
        self.done.set()
