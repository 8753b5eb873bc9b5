"""The server's record of one chat's cards. It is a value: each change gives a new one.

A card's input and manifest travel in the message. The record keeps their digest, which tells
whether a page has posted them back unchanged, and the repairs that make the input exact again.

    waiting ──┬─▶ approved    a turn took the approval, so the call may have run
    doubted ──┼─▶ denied
    answered ─┴─▶ dropped     the call never ran: the chat moved on, or the turn ended first

A waiting card becomes `doubted` when an edit of it is refused: the person did not approve what it
shows. It becomes `answered` when `ChatApp.decide` answers it while other cards still wait.
"""

import hashlib
import json
import secrets
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self

from .._wire.answers import Card
from .._wire.browser import canonical

Status = Literal["waiting", "doubted", "answered", "approved", "denied", "dropped"]

OPEN: tuple[Status, ...] = ("waiting", "doubted", "answered")
_MOST_ENDED = 64
"""An answer to a card that is forgotten grants nothing either. It only gets a vaguer line."""


@dataclass(frozen=True, slots=True, kw_only=True)
class IssuedCard:
    message_id: str
    status: Status = "waiting"
    agent: str | None = None
    """Who asked: a `ChatApp`'s agent, or the path of an endpoint. None if that is not known."""
    digest: str = ""
    repairs: list[Any] = field(default_factory=list)
    editable: list[str] = field(default_factory=list)
    edits: dict[str, Any] = field(default_factory=dict)
    asked_at: float = 0.0
    expires_at: float = 0.0

    @property
    def awaits_answer(self) -> bool:
        return self.status in ("waiting", "doubted")

    @property
    def has_expired(self) -> bool:
        return time.time() > self.expires_at

    def is_for(self, agent: str | None) -> bool:
        return agent is None or self.agent in (None, agent)


@dataclass(frozen=True, slots=True, kw_only=True)
class CardRecord:
    cards: Mapping[str, IssuedCard] = field(default_factory=dict)
    """By approval id on the wire, oldest first."""
    turn_id: str = ""
    """This field and the rest are about the chat's latest turn."""
    answer_id: str = ""
    outcome: str | None = "success"
    """None until the turn has ended."""
    receipt: str | None = None

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Self:
        cards = {id: IssuedCard(**card) for id, card in data["cards"].items()}
        return cls(**{**data, "cards": cards})

    def to_data(self) -> dict[str, Any]:
        return {
            "cards": {id: asdict(card) for id, card in self.cards.items()},
            "turn_id": self.turn_id,
            "answer_id": self.answer_id,
            "outcome": self.outcome,
            "receipt": self.receipt,
        }

    @property
    def has_failed(self) -> bool:
        """Whether the latest turn ended early, so that the page may retry it."""
        return self.outcome not in (None, "success", "paused")

    @property
    def is_worth_keeping(self) -> bool:
        """Most chats never pause, and need no record."""
        return bool(self.cards or self.receipt or self.outcome == "paused")

    def card(self, approval_id: str | None, message_id: object) -> IssuedCard | None:
        card = self.cards.get(approval_id or "")
        return card if card is not None and card.message_id == message_id else None

    def with_cards(self, changed: Mapping[str, IssuedCard]) -> Self:
        return replace(self, cards={**self.cards, **changed}) if changed else self

    def with_status(self, ids: Collection[str], status: Status) -> Self:
        known = (id for id in ids if id in self.cards)
        return self.with_cards({id: replace(self.cards[id], status=status) for id in known})

    def dropping(self, is_left: Callable[[str, IssuedCard], bool]) -> Self:
        """The open cards that the chat has left behind can no longer be answered."""
        left = [id for id, card in self.cards.items() if card.status in OPEN and is_left(id, card)]
        return self.with_status(left, "dropped")

    def trimmed(self) -> Self:
        """Of a card that has ended, only the ending is worth keeping."""
        ended = [id for id, card in self.cards.items() if card.status not in OPEN]
        cards = dict(self.cards)
        for id in ended:
            card = cards[id]
            cards[id] = IssuedCard(
                message_id=card.message_id, status=card.status, digest=card.digest
            )
        for id in ended[:-_MOST_ENDED]:
            del cards[id]
        return replace(self, cards=cards)


def digest_of(card: Card) -> str:
    """The same before and after a trip through the browser."""
    shown = list(card)
    # The two halves of a surrogate pair are encoded as their character is, yet are another string.
    is_whole = json.loads(json.dumps(shown)) == shown
    return hashlib.sha256(canonical([is_whole, *shown])).hexdigest()[:32]


def new_approval_id() -> str:
    """Random, so that an answer to an earlier card cannot pass for the answer to this one."""
    return f"approval-{secrets.token_hex(12)}"
