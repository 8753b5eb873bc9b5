"""What the server knows of a turn, beside what the page posted. It travels with the request."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from .answers import Card, Decision
from .parts import UIMessage


class PausedRuns(Protocol):
    """Where a source keeps a paused run. Only the server may read or write there.

    Old entries should expire.
    """

    async def put(self, key: str, run: bytes, /) -> None:
        """Keep a paused run under this key."""

    async def take(self, key: str, /) -> bytes | None:
        """Remove and return a run in one step, so that an answer posted twice resumes it once."""


Forget = Callable[[Any, str], Awaitable[object]]
"""Removes what a keeper holds under a key.

For a thread: True if it is gone, None if this keeper had none, and False if it cannot look.
"""

RELEASED = "released"
"""In `Home.left`: an earlier release began the chat, and may have left a thread under its id."""


class Home(Protocol):
    """Under `ChatApp`, where a source keeps things for this chat."""

    @property
    def key(self) -> str:
        """Names this chat of this app. The page chooses a chat's id, and can use it again."""

    @property
    def owner(self) -> str | None: ...

    @property
    def paused(self) -> PausedRuns: ...

    @property
    def left(self) -> Sequence[tuple[str, str]]:
        """The kinds and keys noted so far."""

    def note(self, kind: str, key: str, keeper: object, forget: Forget) -> None:
        """`keeper` holds something of the chat under `key`, which must go when the chat does."""


class CardDesk(Protocol):
    """A turn's dealings with the record of cards. `_approvals/desk.py` explains each step."""

    turn_id: str

    async def open(self, answer_id: str, endpoint: str | None = None) -> None: ...

    def issue(
        self, id: str, card: Card, editable: Sequence[str], shown: Collection[str]
    ) -> str: ...

    def give_back(self) -> None: ...

    async def close(self, outcome: str, waiting: Collection[str]) -> None: ...


class Question(NamedTuple):
    """A card that is shown once more, as the record has it."""

    input: Any
    editable: list[str]


@dataclass(slots=True, kw_only=True)
class TurnContext:
    is_trusted: bool = False
    """The request's messages come from the server, so none of them is forged."""
    later: Sequence[UIMessage] = ()
    """What the page holds after the continued message."""
    follows: str | None = None
    """Where only the last posted message is read: the id of the one before it, if the page said."""
    desk: CardDesk | None = None
    home: Home | None = None
    unconfirmed: Sequence[Decision] = ()
    """Answers to cards that the record does not know. Only a source that has a record of its own,
    such as a checkpointer, may act on them."""
    missed: Collection[str] = ()
    """The calls, by their ids on the wire, whose ending the page has not seen."""
    asks_again: Mapping[str, Question] = field(default_factory=dict)
    """If there are any, the turn only shows these cards again, and the agent does not start."""
    receipt: str | None = None
    """A digest of the results that the server produced before the message's latest pause."""

    # The rest is filled in as the turn goes on.

    answer_id: str | None = None
    """The id of the message that the page is being sent."""
    acted_on: set[str] = field(default_factory=set)
    """The approval ids that the agent's own tools have taken, and no source may see."""
    own_tools: Collection[str] = ()
    """The tools that only `Run` starts, so that it is known whether one of their calls began."""
    started: dict[str, None] = field(default_factory=dict)
    """The ids of the calls that may have begun."""
    before_call: Callable[[], Awaitable[None]] | None = None
    """Awaited just before one of those tools starts, once its call is in `started`."""
    is_stopped: bool = False

    def never_began(self, name: str, call_id: str) -> bool:
        return name in self.own_tools and call_id not in self.started
