"""One turn's dealings with the record: it takes the answered cards, and enters the new ones.

Reading a request changes nothing. Two requests may both find a card waiting, and only the turn
that takes it from the record may act on it. That is the one way in which an approval is used up.
"""

import secrets
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from .._base.errors import StoreError
from .._base.log import log
from .._base.tasks import run_shielded
from .._wire.answers import Card, Decision
from .._wire.context import TurnContext
from .._wire.messages import agent_id, use_of, wire_id
from .errors import already_answered, of_another_agent, passed_over
from .keepers import Keeper
from .record import OPEN, CardRecord, IssuedCard, digest_of
from .repairs import repairs_for


@dataclass(kw_only=True)
class Desk:
    context: TurnContext
    record: CardRecord
    """As the request was read against it."""
    answers: Mapping[str, Decision]
    """The request's new answers, by approval id on the wire."""
    approval_ttl: float
    continues: bool = False
    earlier_ids: Collection[object] = ()
    """The ids of the posted messages."""
    adopted: Mapping[str, IssuedCard] = field(default_factory=dict)
    """Cards of an earlier release, which the kept record does not have yet."""
    keeper: Keeper | None = None
    """None where the record is written with the messages, through `opened` and `closed`."""
    agent: str | None = None
    turn_id: str = field(default_factory=lambda: secrets.token_hex(12))
    answer_id: str = ""

    def __post_init__(self) -> None:
        self._issued: dict[str, IssuedCard] = {}
        self._latest: dict[str, str] = {}
        """The latest id on the wire that this turn has given each call's card."""
        self._is_open = self._is_given_back = False

    async def open(self, answer_id: str, endpoint: str | None = None) -> None:
        """Before the source is touched. Raises `RequestError` if another turn was first."""
        if not self._is_open:
            self.answer_id, self.agent = answer_id, self.agent or endpoint
            if self.keeper is not None:
                await self.keeper.update(self.opened)
            self._is_open = True

    def begin(self, answer_id: str) -> None:
        """In place of `open`, where the caller writes `opened` itself."""
        self.answer_id, self._is_open = answer_id, True

    def issue(self, id: str, card: Card, editable: Sequence[str], shown: Collection[str]) -> str:
        """Enter a card. Returns its id on the wire: `id`, with a suffix if the chat has used it."""
        digest, now = digest_of(card), time.time()
        on_wire = self._latest.get(card.call_id)
        # A posted card proves which wording it answers. With a history, only its id is read.
        is_update = on_wire is not None and agent_id(on_wire) == id
        if not (on_wire and is_update and self._may_keep(on_wire, digest)):
            on_wire = self._latest[card.call_id] = self._unused(id, digest, shown)
        self._issued[on_wire] = IssuedCard(
            message_id=self.answer_id,
            agent=self.agent,
            digest=digest,
            repairs=repairs_for(card.input),
            editable=list(editable),
            asked_at=now,
            expires_at=now + self.approval_ttl,
        )
        return on_wire

    def give_back(self) -> None:
        """The answers were meant for another agent, and nothing was done with them."""
        self._is_given_back = True

    async def close(self, outcome: str, waiting: Collection[str]) -> None:
        """Before the page is sent the turn's end. `waiting` are the cards that it will show."""
        keeper, self.keeper = self.keeper, None
        has_news = (
            self.record.is_worth_keeping or self.answers or self._issued or self.context.receipt
        )
        if keeper is None or not (self._is_open and (has_news or outcome == "paused")):
            return

        async def write() -> None:
            try:
                await keeper.update(lambda record: self.closed(record, outcome, waiting))
            except StoreError as error:
                log.error("The turn's cards could not be recorded, so none can run: %s", error)

        await run_shielded(write)

    def opened(self, record: CardRecord) -> CardRecord:
        record = replace(record, cards={**self.adopted, **record.cards})
        taken = {id: self._taken(record, id, answer) for id, answer in self.answers.items()}
        record = record.with_cards(taken).dropping(self._is_passed_over)
        receipt = self.context.receipt
        return replace(
            record, turn_id=self.turn_id, answer_id=self.answer_id, outcome=None, receipt=receipt
        )

    def closed(self, record: CardRecord, outcome: str, waiting: Collection[str]) -> CardRecord:
        if record.turn_id not in ("", self.turn_id):  # A later turn has begun meanwhile.
            return record.with_cards(self._issued).with_status(self._issued, "dropped").trimmed()
        record = replace(
            record.with_cards(self._issued),
            turn_id=self.turn_id,
            answer_id=self.answer_id,
            outcome=outcome,
            receipt=self.context.receipt,
        )
        if self._is_given_back and not self.context.is_trusted:
            unused = {id for id, answer in self.answers.items() if self._is_unused(answer)}
            cards = {id: card for id, card in record.cards.items() if id not in unused}
            return replace(record, cards={**self.record.cards, **cards})
        never_ran = [id for id, answer in self.answers.items() if self._never_ran(answer)]
        return (
            record.with_status(never_ran, "dropped")
            .dropping(lambda id, card: card.message_id == self.answer_id and id not in waiting)
            .trimmed()
        )

    def _taken(self, record: CardRecord, id: str, answer: Decision) -> IssuedCard:
        card = record.card(id, self.answer_id)
        if card is None and not answer.verified:
            card = IssuedCard(message_id=self.answer_id)
        if card is None or card.status == "dropped":
            raise passed_over()
        if card.status not in OPEN:
            raise already_answered()
        if not card.is_for(self.agent):
            raise of_another_agent()
        status = "approved" if answer.approved else "denied"
        return replace(card, status=status, edits=dict(answer.edits))  # type: ignore[arg-type]

    def _is_passed_over(self, id: str, card: IssuedCard) -> bool:
        if self.continues and card.message_id == self.answer_id:
            return False
        # Two endpoints of one process may each have a chat with this id.
        is_ours = card.is_for(self.agent) or card.message_id in self.earlier_ids
        return self.context.is_trusted or is_ours

    def _is_unused(self, answer: Decision) -> bool:
        return self._is_given_back and answer.approval_id not in self.context.acted_on

    def _never_ran(self, answer: Decision) -> bool:
        never_began = self.context.never_began(answer.name, answer.call_id)
        return answer.approved and answer.verified and (never_began or self._is_unused(answer))

    def _may_keep(self, on_wire: str, digest: str) -> bool:
        return not self.context.is_trusted or self._issued[on_wire].digest == digest

    def _unused(self, id: str, digest: str, shown: Collection[str]) -> str:
        def is_this_card(card: IssuedCard) -> bool:
            """The same request made again, as a test with fixed ids makes it."""
            is_same = (card.message_id, card.digest) == (self.answer_id, digest)
            return is_same and card.status in ("waiting", "dropped")

        recorded = (each for each, card in self.record.cards.items() if not is_this_card(card))
        used = (each for each in (*shown, *recorded, *self._issued) if agent_id(each) == id)
        return wire_id(id, 1 + max(map(use_of, used), default=0))
