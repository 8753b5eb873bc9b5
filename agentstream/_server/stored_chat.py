"""One chat of a history, as loaded, and the writes that change it."""

import json
import secrets
from collections.abc import Awaitable, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Self, TypeVar

import anyio

from .._base.errors import RequestError
from .._base.json import dumps, loads
from .._base.limits import Limits
from .._base.tasks import off_loop_if_large
from .._base.values import mend
from .._wire.messages import text_of
from .._wire.parts import UIMessage
from ..history import Chat, History, StoredMessage
from ..stores import StoreError

T = TypeVar("T")

_SECONDS_BEFORE_RETRIES = (0.1, 0.5)
_TITLE_CHARACTERS = 80
# Once parsed, even `{}` takes 70 bytes, so bytes alone do not bound what a chat costs to load.
_BYTES_PER_CONTAINER = 32
# One emoji makes Python hold a whole text at four bytes a character, unless it is escaped.
_ESCAPED_FROM_BYTES = 8 * 2**20


@dataclass(frozen=True, slots=True)
class TurnRecord:
    """What `Chat.state` holds as JSON, in format 1. All but `size` is about the latest turn."""

    size: int = 0
    outcome: str | None = "success"
    """None while the turn is open: it is running, or it has lost its worker."""
    asked_by: str = ""
    runs: Sequence[str] = ()
    """The turn's runs whose logs join without a gap. Each took over from the one before."""
    logged_bytes: int = 0
    ending: str = ""
    usage: dict[str, Any] = field(default_factory=dict)
    started: Sequence[str] | None = None
    """None if the run keeps no record of when its tools start."""
    is_stopping: bool = False
    attempts: int = 0
    """How often it was taken over since its last new result."""
    extra: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, chat: Chat | None) -> Self:
        return cls(**json.loads(chat.state)) if chat else cls()


async def asking(call: Awaitable[T]) -> T:
    """A user's own history may raise anything."""
    try:
        return await call
    except (StoreError, RequestError):
        raise
    except Exception as error:
        raise StoreError(f"The history failed: {error!r}") from error


class StoredChat:
    def __init__(
        self, history: History, id: str, header: Chat | None, rows: list[StoredMessage]
    ) -> None:
        self.id = id
        self.header = header
        self.rows = rows
        self.state = TurnRecord.of(header)
        self.messages: list[UIMessage] = []
        """As they were when `decode` was called."""
        self._history = history
        # A write whose reply was lost may have taken effect, so its revision counts as ours too.
        self._revisions = [header.revision if header else None]

    @classmethod
    async def load(cls, history: History, id: str) -> Self:
        """A write between its two reads changes the revision, so that `write` is then refused."""
        header = await asking(history.chat(id))
        return cls(history, id, header, await asking(history.messages(id)) if header else [])

    async def decode(self, limits: Limits) -> None:
        text = f"[{','.join(row.body for row in self.rows)}]"
        depth = 2 * limits.json_depth
        self.messages = await off_loop_if_large(len(text), lambda: loads(text, max_depth=depth))

    def check_room(self, new: Sequence[UIMessage], limits: Limits) -> None:
        if self.state.size + sum(_size(_body(message)) for message in new) > limits.chat_bytes:
            limit = f"{limits.chat_bytes} bytes (chat_bytes)"
            raise RequestError(
                f"This chat is at its limit of {limit}. Start a new one.", status_code=413
            )

    async def write(
        self,
        position: int,
        messages: Sequence[UIMessage],
        state: TurnRecord,
        *,
        in_place: bool,
        owner: str = "",
    ) -> bool:
        """End the current path with these messages. False if someone else has written meanwhile.

        With `in_place`, the first is a later version of the one at that position. `owner` is for
        a chat that does not exist yet.
        """
        rows, size = self.rows[:position], self.state.size
        for message in messages:
            id, body = secrets.token_hex(12), _body(message)
            if in_place and len(rows) == position:
                id, size = self.rows[position].id, size - _size(self.rows[position].body)
            rows.append(StoredMessage(id, rows[-1].id if rows else None, len(rows), body))
            size += _size(body)
        state, now = replace(state, size=size), datetime.now(UTC)
        header = self.header or Chat(self.id, owner, _title(messages[0]), now, "", "")
        header = replace(
            header, updated_at=now, revision=secrets.token_hex(8), state=json.dumps(asdict(state))
        )
        self._revisions.append(header.revision)
        if not await self._save(header, rows[position:]):
            return False
        self.header, self.rows, self.state, self._revisions = header, rows, state, [header.revision]
        return True

    async def _save(self, header: Chat, rows: list[StoredMessage]) -> bool:
        for seconds in _SECONDS_BEFORE_RETRIES:
            try:
                return await asking(self._history.save(header, rows, self._revisions))
            except StoreError:
                await anyio.sleep(seconds)
        return await asking(self._history.save(header, rows, self._revisions))


def _body(message: UIMessage) -> str:
    body = dumps(message)
    if len(body) < _ESCAPED_FROM_BYTES or body.isascii():
        return body.decode()
    return json.dumps(message, separators=(",", ":"))


def _size(body: str) -> int:
    size = len(body) if body.isascii() else len(body.encode())
    return max(size, _BYTES_PER_CONTAINER * (body.count("{") + body.count("[")))


def _title(question: UIMessage) -> str:
    start = text_of(question).lstrip()[: 10 * _TITLE_CHARACTERS]
    return " ".join(mend(start).replace("\0", " ").split())[:_TITLE_CHARACTERS]
