"""Approval ids that prove what a person was shown.

An id is `<the agent's id>~as2.<claims>.<signature>`, the last two in unpadded base64url. The claims
are the JSON array `[expiry, nonce, repairs, epoch, editable fields]`. The signature is an
HMAC-SHA256 over all that precedes it, and over the chat, call, name, input and manifest.

Format 1 has `~as1.`, only the first three claims, and repairs that spell out each path. It is read,
and not written.
"""

import base64
import hmac
import json
import re
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from .._base.errors import RequestError
from .._wire.browser import canonical
from .._wire.messages import agent_id
from .._wire.request import Card
from .repairs import repaired, repaired_by_path, repairs_for

Secret = str | bytes | Sequence[str | bytes]
"""One key, or several: the first signs, and any of them verifies."""

_SIGNED = re.compile(r"(?P<own>.*)~as[12]\.[^.~]*\.[^~]*", re.DOTALL)


def new_approval_id() -> str:
    """Random, so that an answer to an earlier card cannot pass for the answer to this one."""
    return f"approval-{secrets.token_hex(12)}"


def unsigned(approval_id: str) -> str:
    """The id that the agent gave."""
    signed = _SIGNED.fullmatch(approval_id)
    return signed["own"] if signed else agent_id(approval_id)


def read_keys(secret: Secret) -> tuple[bytes, ...]:
    keys = [secret] if isinstance(secret, str | bytes) else list(secret)
    if not keys or not all(key and isinstance(key, str | bytes) for key in keys):
        raise ValueError("secret must be a non-empty str or bytes, or a list of them")
    return tuple(key.encode() if isinstance(key, str) else key for key in keys)


@dataclass(frozen=True, slots=True)
class Signer:
    """Signs and verifies the approvals of one chat."""

    keys: tuple[bytes, ...] = field(repr=False)
    chat_id: str
    ttl: float
    epoch: int = field(default_factory=lambda: int(time.time()))
    """Lets `ChatApp` tell a card from those of a later turn: see `single_use`."""

    def sign(self, approval_id: str, card: Card, editable: Sequence[str] = ()) -> str:
        claims = [
            time.time() + self.ttl,
            secrets.token_hex(8),
            repairs_for(card.input),
            self.epoch,
            editable,
        ]
        head = approval_id + "~as2." + _base64(json.dumps(claims, separators=(",", ":")).encode())
        return f"{head}.{_signature(self.keys[0], self._subject(head, card))}"

    def verify(self, signed_id: str, card: Card) -> Any:
        """The input exactly as the agent gave it. Raises `RequestError`."""
        head, _, signature = signed_id.rpartition(".")
        subject = self._subject(head, card)
        signed = signature.isascii() and any(
            hmac.compare_digest(signature, _signature(key, subject)) for key in self.keys
        )
        # The two halves of a surrogate pair sign as their character does, yet are another string.
        shown = [self.chat_id, *card]
        if not signed or json.loads(json.dumps(shown)) != shown:
            raise RequestError("An approval does not match what this chat was asked to approve.")
        return exact_input(signed_id, card.input)

    def epoch_of(self, verified_id: str) -> float:
        """An id of format 1 has none, but the time of its signing serves."""
        expiry, _, _, *epoch = _claims(verified_id)
        return float(epoch[0] if epoch else expiry - self.ttl)

    def _subject(self, head: str, card: Card) -> bytes:
        return canonical(["agentstream approval", head, self.chat_id, *card])


def exact_input(verified_id: str, input: Any) -> Any:
    """Raises `RequestError` if the approval has expired."""
    expiry, _, repairs, *epoch = _claims(verified_id)
    if time.time() > expiry:
        raise RequestError("An approval has expired. Ask for the action again.")
    return (repaired if epoch else repaired_by_path)(input, repairs)


def editable_fields(verified_id: str) -> list[str]:
    return next(iter(_claims(verified_id)[4:]), [])


def _claims(verified_id: str) -> Any:
    return json.loads(base64.urlsafe_b64decode(verified_id.rsplit(".", 2)[1] + "=="))


def _signature(key: bytes, subject: bytes) -> str:
    return _base64(hmac.digest(key, subject, "sha256"))


def _base64(raw: bytes) -> str:
    return base64.urlsafe_b64encode(raw).decode().rstrip("=")
