"""What `ChatApp` asks of a store. No method waits for anything but its own reply."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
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


def is_full(page: list[bytes]) -> bool:
    """Whether more of the log may be there already."""
    return len(page) >= PAGE_CHUNKS or sum(map(len, page)) >= PAGE_BYTES


Topic = Literal["log", "stop"]
Listening = AbstractContextManager[Callable[[], bool]]


def listen(store: Store, chat_id: str, topic: Topic, wake: Callable[[], object]) -> Listening:
    """Inside it, `wake` is called when the chat's log changes, or when a Stop is asked for.

    It gives a function that says whether that works now. While it does not, the caller must poll.
    """
    method = getattr(store, "_listen", None)
    return method(chat_id, topic, wake) if method else nullcontext(lambda: False)


async def forget(store: Store, chat_id: str, run_ids: Iterable[str]) -> None:
    """Drop a deleted chat's logs and paused runs. A store that cannot lets them expire.

    It knows the runs that have ended, and `run_ids` adds those whose worker died.
    """
    if method := getattr(store, "_forget", None):
        await method(chat_id, run_ids)
