"""The one record of a chat's open turn, and what a worker can do with it.

With a history the record is in the chat's rows, and so are the earlier messages. Without one it is
in the store, and the earlier messages come from the request. Nothing above `Records` and `Hold`
knows which.
"""

import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from .. import events
from .._approvals.desk import Desk
from .._base.errors import RequestError
from .._translator import Translator
from .._wire.parts import Part, UIMessage
from .._wire.request import ChatRequest
from .._wire.restate import restated
from .._wire.sse import encode_frames
from .running.log import Log
from .settings import Settings


@dataclass(frozen=True, slots=True)
class Asker:
    """Who asks something of a chat, once they have been let in."""

    chat_id: str
    user: str | None
    context: Any
    chat_owner: str | None = None
    decided_by: str | None = None
    """Who answers a card from Python, for `user`."""
    arrived: float = field(default_factory=time.monotonic)


class Found(Protocol):
    """A chat as one read found it."""

    @property
    def owner(self) -> str | None:
        """None for a chat that is new, and without a history."""

    @property
    def holder(self) -> str | None:
        """The run that has the open turn, or that had it and is lost."""


class Holder(Protocol):
    """A running turn, as the `Hold` on its lease sees it."""

    log: Log
    translator: Translator

    def stop(self) -> None: ...

    def lose(self) -> None:
        """Someone else has taken the chat."""


Report = Callable[[], Awaitable[bool]]
"""Calls `on_finish`, and says whether that went well."""


class Hold(Protocol):
    """The lease of a turn that this worker runs, and the way to its record."""

    id: str
    has_ended: bool
    """The record has the turn's end. Until then, its followers may yet be led on elsewhere."""
    is_taken: bool
    """Someone else has the chat now."""
    is_free: bool
    """Its end frees the chat, so that `release` need not be waited for."""

    async def keep(self, holder: Holder) -> None:
        """Renew the lease, and copy the log for other workers, until the turn is released."""

    def must_save(self, parts: Sequence[Any]) -> bool:
        """Whether the agent may go on only once these parts are stored."""

    async def save(self) -> bool:
        """Store all so far. False after a whole lease of failures."""

    async def finish(self, ending: bytes, report: Report) -> bool:
        """Save the turn's end, and report it once. False if the sender must not see success."""

    async def hand_over(self) -> None:
        """Store all so far, and leave the turn open for another worker."""

    async def release(self, ending: bytes | None) -> None:
        """Free the chat, and give readers elsewhere this ending. None if there is no time to."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Claim:
    """A turn whose lease is taken, and that has yet to start."""

    asker: Asker
    request: ChatRequest
    desk: Desk
    hold: Hold
    replay: bytes
    """What a reader who has nothing of the answer needs before this run's own frames."""
    size: int
    """About how many bytes its messages take."""
    for_sender: Sequence[Part] = ()
    first_events: Sequence[events.Event] = ()
    starts_agent: bool = True
    is_stopped: bool = False
    """A Stop that names its question came first."""
    spent: dict[str, Any] | None = None
    """For a turn that is taken over, its usage so far."""


class Repeat(RequestError):
    """The same question was sent before. With `turn_id`, that turn can still be replayed."""

    def __init__(self, turn_id: str | None) -> None:
        line = "That message was sent already. Reload the chat to see its answer."
        super().__init__(line, status_code=409)
        self.turn_id = turn_id


class Host(Protocol):
    """What a reader needs of the worker that serves it."""

    def log_of(self, chat_id: str, holder: str) -> Log | None:
        """If that run is on this worker."""

    async def take(self, claiming: Callable[[], Awaitable[Claim | None]]) -> object:
        """Run the turn that this claims, for at least as long as the reader's request lasts."""


F = TypeVar("F", bound=Found)
Frames = AsyncGenerator[bytes, None]


class Records(Protocol[F]):
    """Each method raises `StoreError` if the record cannot be reached."""

    def read(self, fields: dict[str, Any]) -> ChatRequest:
        """As much of a posted body as counts."""

    async def look(self, chat_id: str, posted: ChatRequest | None = None) -> F: ...

    async def is_awaited(self, posted: ChatRequest) -> bool:
        """Whether the calls that a request says it answers may really have waited."""

    def is_running(self, found: F) -> bool:
        """Whether a resume would replay an answer."""

    async def claim(self, found: F, asker: Asker, posted: ChatRequest, size: int) -> Claim | None:
        """Take the lease and the answered cards. None if the chat has changed since it was found.

        Raises `RequestError`, and then nothing has changed. `Busy` is raised only for a request
        that could be taken once the chat is free.
        """

    async def follow(
        self, found: F, asker: Asker, host: Host, turn_id: str | None
    ) -> Frames | None:
        """The open turn's stream, or that of an ended one with this id. None if there is none."""

    async def stop(self, found: F, asker: Asker) -> None:
        """Ask the holder to stop, wherever it is."""

    async def stop_early(self, asker: Asker, message_id: str, *, is_met: bool) -> None:
        """Leave a Stop for a question that has yet to arrive, or withdraw one that has met it."""

    def is_idle(self) -> bool:
        """Nothing is still being saved in the background."""


def replay_of(settings: Settings, answer_id: str, continued: UIMessage | None) -> bytes:
    """The start of a log. A resuming client begins from nothing, so it restates the message."""
    limits = settings.config.limits
    start: Part = {"type": "start", "messageId": answer_id}
    replay = encode_frames([start, *restated(continued, settings.sdk_version, limits)])
    if len(replay) > limits.stream_bytes:
        limit = f"{limits.stream_bytes} bytes (stream_bytes)"
        raise RequestError(f"The message is over the limit of {limit}.", status_code=413)
    return replay
