"""What `ChatApp` asks of a store. No method waits for anything but its own reply."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Literal, NamedTuple, Protocol

from .._approvals.keepers import Entry

Lease = Literal["held", "stopping", "lost"]
"""What `Store.append` tells a run: it holds the lease, is asked to stop, or has lost the lease."""
Topic = Literal["log", "stop"]
Listening = AbstractContextManager[Callable[[], bool]]

# A page ends near either, or each reader would hold a whole log at once.
PAGE_CHUNKS, PAGE_BYTES = 256, 1024 * 1024


class Page(NamedTuple):
    """What one `Store.read` gives."""

    chunks: list[bytes]
    """The log's chunks, in order."""
    more: bool
    """The log has further chunks, or its run still holds the lease."""


class Store(Protocol):
    """Where `ChatApp` keeps running answers. Implement it only if neither built-in store fits.

    A chat has one lease, and the run that holds it writes a log of chunks. Each method is atomic,
    and raises `StoreError` when it cannot answer. A `chat_id` here is any string, and names a chat
    of one app.
    """

    shared: bool
    """Whether several processes use this store."""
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

    async def load(self, chat_id: str, name: str) -> Entry | None:
        """The entry that `save` kept under this name, or None."""

    async def save(
        self, chat_id: str, name: str, entry: Entry, expected: str | None, ttl: float
    ) -> bool:
        """Keep an entry for `ttl` seconds, if the stored one has the expected revision.

        None expects no entry. A repeated call finds its own revision, and that is success too.
        """

    def listen(self, chat_id: str, topic: Topic, wake: Callable[[], object]) -> Listening:
        """A context manager in which `wake` is called when the log changes, or at a Stop.

        It gives a function that says whether listening works now. While it does not, the caller
        polls. So `nullcontext(lambda: False)` will do.
        """

    async def forget(self, chat_id: str) -> None:
        """Drop a deleted chat's logs."""


def is_full(page: list[bytes]) -> bool:
    """Whether more of the log may be there already."""
    return len(page) >= PAGE_CHUNKS or sum(map(len, page)) >= PAGE_BYTES
