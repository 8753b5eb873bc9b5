"""Reads the cards that earlier releases signed, in place of keeping a record. Nothing signs now.

Such an id is `<the agent's id>~as2.<claims>.<signature>`, the last two in unpadded base64url. The
claims are the JSON array `[expiry, nonce, repairs, epoch, editable fields]`. The signature is an
HMAC-SHA256 over all that precedes it, and over the chat, call, name, input and manifest. Format 1
has `~as1.`, only the first three claims, and repairs that spell out each path.

A shared store has a mark for each such card that was used, and an epoch for each chat that outdates
the cards before it. Without those marks, nothing shows that a card is unused.
"""

import base64
import hmac
import json
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from .._base.limits import DEFAULT_LIMITS
from .._base.values import plain
from .._wire.answers import Card, card_of
from .._wire.browser import canonical
from .._wire.messages import ShownCall, as_object, is_signed, own_approval_id
from .._wire.request import ChatRequest, calls_of, context_of
from .errors import already_answered
from .keepers import Entries
from .record import CardRecord, IssuedCard, Status, digest_of
from .repairs import repaired_by_path, repairs_for

Secret = str | bytes | Sequence[str | bytes]
"""Only for an upgrade: the key, or keys, with which an earlier release signed its cards."""

_EPOCH = "epoch"
_BY_LEVEL: list[Status] = ["waiting", "approved", "approved", "dropped"]


def read_keys(secret: Secret | None) -> tuple[bytes, ...]:
    if secret is None:
        return ()
    keys = [secret] if isinstance(secret, str | bytes) else list(secret)
    if not keys or not all(key and isinstance(key, str | bytes) for key in keys):
        raise ValueError("secret must be a non-empty str or bytes, or a list of them")
    return tuple(key.encode() if isinstance(key, str) else key for key in keys)


def signed_card(call: ShownCall, message_id: str) -> IssuedCard | None:
    """What a card's id says of it. The caller must know that the id is the server's own."""
    if not is_signed(call.approval_id or ""):
        return None
    expiry, _, repairs, *later = _claims(call.approval_id or "")
    if not later:
        repairs = repairs_for(plain(repaired_by_path(call.input, repairs), DEFAULT_LIMITS))
    return IssuedCard(
        message_id=message_id,
        digest=digest_of(card_of(call)),
        repairs=repairs,
        editable=later[1] if later[1:] else [],
        expires_at=expiry,
    )


@dataclass(frozen=True, slots=True)
class Released:
    """The signed cards of one request."""

    request: ChatRequest
    keys: tuple[bytes, ...] = field(repr=False)
    approval_ttl: float

    def doubted(self, record: CardRecord) -> dict[str, IssuedCard]:
        """Those that the record does not know, to be shown again. It also reads their receipt."""
        message, cards = self.request.continued, {}
        if message is None or not self.keys:
            return {}
        context, receipt = (
            context_of(self.request),
            as_object(message.get("metadata")).get("receipt"),
        )
        for call in calls_of(self.request):
            id = call.approval_id or ""
            is_new = call.is_card and call.in_pause and id not in record.cards
            if (
                is_new
                and self._signed(id, card_of(call))
                and (card := signed_card(call, message["id"]))
            ):
                cards[id] = replace(card, status="doubted")
                context.receipt = own_approval_id(id).rpartition(".")[2]
        if not cards and record.answer_id != message["id"] and isinstance(receipt, str):
            is_valid = self._signed(receipt, Card(message["id"], "", None, "receipt"))
            context.receipt = own_approval_id(receipt) if is_valid else None
        return cards

    async def marked(self, record: CardRecord, store: Entries) -> dict[str, IssuedCard]:
        """The same, each in the status that a shared store's marks show."""
        cards = self.doubted(record)
        for id, card in cards.items() if store.shared else ():
            status = _BY_LEVEL[min(await self._mark(store, id, 0), 3)]
            expiry, _, _, *later = _claims(id)
            epoch = later[0] if later else expiry - self.approval_ttl
            if status == "waiting" and epoch < await self._mark(store, _EPOCH, 0):
                status = "dropped"
            cards[id] = replace(card, status=status)
        return cards

    async def leave_marks(self, store: Entries, taken: Sequence[str]) -> None:
        """A turn begins. Another app with the same secret has a record of its own, so tell it."""
        if self.keys and store.shared:
            for id in filter(is_signed, taken):
                if await self._mark(store, id, 1):
                    raise already_answered()
            if self.request.continued is None:
                await self._mark(store, _EPOCH, int(time.time()) + 2)

    async def _mark(self, store: Entries, name: str, level: int) -> int:
        return await store.mark(self.request.chat_id or "", name, level, self.approval_ttl)

    def _signed(self, id: str, card: Card) -> bool:
        head, _, signature = id.rpartition(".")
        shown = [self.request.chat_id, *card]
        if not (is_signed(id) and signature.isascii() and json.loads(json.dumps(shown)) == shown):
            return False
        subject = canonical(["agentstream approval", head, *shown])
        digests = (
            base64.urlsafe_b64encode(hmac.digest(key, subject, "sha256")) for key in self.keys
        )
        return any(hmac.compare_digest(signature.encode(), each.rstrip(b"=")) for each in digests)


def _claims(id: str) -> Any:
    with suppress(ValueError):
        return json.loads(base64.urlsafe_b64decode(id.rsplit(".", 2)[1] + "=="))
    return [0, "", [], 0]
