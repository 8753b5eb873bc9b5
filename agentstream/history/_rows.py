"""A message as it is stored, and as it is read again.

A file that a message carries as a `data:` URL is stored apart, under the SHA-256 of that URL, and
the message keeps a reference in the URL's place.
"""

import hashlib
import json
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

import orjson

from .._approvals.record import IssuedCard
from .._base.json import dumps, loads
from .._base.values import mend
from .._wire.messages import ShownCall
from .._wire.parts import UIMessage
from ._history import Chat, StoredCard, StoredMessage

FILE_REFERENCE = "agentstream-file:"
LONGEST_ID = 256

_EPOCH = datetime.fromtimestamp(0, UTC)
MICROSECOND = timedelta(microseconds=1)
# Once parsed, even `{}` takes 70 bytes, so bytes alone do not bound what a chat costs to load.
_BYTES_PER_CONTAINER = 32
# One emoji makes Python hold a whole text at four bytes a character, unless it is escaped.
_ESCAPED_FROM_BYTES = 8 * 2**20
_UNCHECKED = 2**62
# orjson reads exactly what it has written. A leading space marks the rest, which saves a search.
_NOT_BY_ORJSON = " "
_MARKS = (" ", b" ")


def new_row(
    message: UIMessage, parent_id: str | None, position: int, now: datetime
) -> StoredMessage:
    """A new version's place in the tree. `filled` gives it its content."""
    return StoredMessage(
        id=secrets.token_hex(12),
        parent_id=parent_id,
        position=position,
        message_id=storable(message["id"]),
        role=message["role"],
        created_at=now,
        size=0,
    )


def filled(row: StoredMessage, message: UIMessage) -> tuple[StoredMessage, dict[str, bytes]]:
    """The row with this message as its body, and the files that were taken out of it."""
    files: dict[str, bytes] = {}

    def reference(url: str) -> str:
        if url[:5].lower() != "data:":
            return url
        content = url.encode(errors="surrogatepass")
        files[id := hashlib.sha256(content).hexdigest()] = content
        return FILE_REFERENCE + id

    message = with_urls(message, reference)
    body, ids = body_of(message), list(dict.fromkeys(file_ids_in(message)))
    size = len(body) if body.isascii() else len(body.encode())
    size = max(size, _BYTES_PER_CONTAINER * (body.count("{") + body.count("[")))
    return replace(row, body=body, size=size, file_ids=ids), files


def decoded(body: str | bytes) -> Any:
    """What was stored has passed the limits already."""
    return orjson.loads(body) if body[:1] not in _MARKS else loads(body, max_depth=_UNCHECKED)


def with_files(message: UIMessage, files: Mapping[str, bytes]) -> UIMessage:
    def inline(url: str) -> str:
        content = files.get(url.removeprefix(FILE_REFERENCE)) if _file_id(url) else None
        return url if content is None else content.decode(errors="surrogatepass")

    return with_urls(message, inline) if files else message


def with_urls(message: UIMessage, change: Callable[[str], str]) -> UIMessage:
    """With the URL of each of its files changed."""
    if not any(map(_is_file, message["parts"])):
        return message
    parts = [{**p, "url": change(p["url"])} if _is_file(p) else p for p in message["parts"]]
    return {**message, "parts": parts}


def file_ids_in(message: UIMessage) -> Iterator[str]:
    return filter(None, (_file_id(part["url"]) for part in message["parts"] if _is_file(part)))


def card_row(chat: Chat, call: ShownCall, card: IssuedCard) -> StoredCard:
    shown = {
        "approvalId": call.approval_id,
        "toolName": call.name,
        "input": call.input,
        "manifest": call.manifest,
        "editable": card.editable,
    }
    return StoredCard(
        chat_id=chat.id,
        key=hashlib.sha256(dumps(call.approval_id)).hexdigest()[:32],
        owner=chat.owner,
        agent=storable(card.agent or ""),
        asked_at=datetime.fromtimestamp(card.asked_at, UTC) if card.asked_at else chat.updated_at,
        expires_at=datetime.fromtimestamp(min(card.expires_at, 2**37), UTC),
        body=body_of(shown),
    )


def storable(text: object) -> str:
    """Short, and of characters that any database can hold."""
    return mend(str(text)[:LONGEST_ID]).replace("\0", "\ufffd")


def micros(time: datetime) -> int:
    return (time - _EPOCH) // MICROSECOND


def time_of(micros: int) -> datetime:
    return _EPOCH + timedelta(microseconds=micros)


def _is_file(part: Mapping[str, Any]) -> bool:
    return bool(part["type"] == "file" and isinstance(part.get("url"), str))


def _file_id(url: str) -> str:
    id = url[len(FILE_REFERENCE) :] if url.startswith(FILE_REFERENCE) else ""
    return id if len(id) == 64 and id.isascii() and id.isalnum() else ""


def body_of(value: Any) -> str:
    with suppress(TypeError):  # An integer past 64 bits, or a lone surrogate.
        body = orjson.dumps(value)
        if len(body) < _ESCAPED_FROM_BYTES or body.isascii():
            return body.decode()
    return _NOT_BY_ORJSON + json.dumps(value, separators=(",", ":"))
