"""What `ChatApp` asks of a store. No method waits for anything but its own reply."""

from typing import Literal, NamedTuple, Protocol

Lease = Literal["held", "stopping", "lost"]

# A page ends near either, or each reader would hold a whole log at once.
PAGE_CHUNKS, PAGE_BYTES = 256, 1024 * 1024


class StoreError(Exception):
    """The store cannot be reached, or is full. The call may or may not have taken effect."""


class Page(NamedTuple):
    chunks: list[bytes]
    more: bool
    """The log has further chunks, or its run still holds the lease."""


class Store(Protocol):
    """A chat has one lease. The run that holds it writes a log of chunks."""

    shared: bool
    """Several processes use it, so they need one `secret`."""
    lease: float
    """Seconds after its last append at which a run counts as dead."""

    async def begin(self, chat_id: str, run_id: str) -> bool:
        """Take the chat's lease. False if another run holds it."""

    async def append(
        self, chat_id: str, run_id: str, index: int, chunk: bytes, *, last: bool = False
    ) -> Lease:
        """Write the log's chunk number `index`, and renew the lease, or with `last` give it up.

        An empty chunk is not written. Repeating a call writes nothing twice.
        """

    async def running(self, chat_id: str) -> str | None:
        """The run that holds the chat's lease."""

    async def read(self, chat_id: str, run_id: str, index: int) -> Page:
        """Some of the log, from chunk number `index` on."""

    async def stop(self, chat_id: str) -> str | None:
        """Make the running run's appends answer `stopping`. Returns that run."""

    async def mark(self, chat_id: str, name: str, level: int, ttl: float) -> int:
        """Raise a mark to at least `level`, for `ttl` seconds. Returns its level before, or 0."""
