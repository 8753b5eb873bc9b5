"""Which run a Stop means, and the Stops that have overtaken their send."""

import hashlib
import secrets
from contextlib import suppress

from .._base.expiring import Expiring
from ..stores import Store, StoreError
from .conversation import Conversation, Requester

_SECONDS_A_STOP_WAITS = 60.0
_NONE, _WAITING, _MET = range(3)


def new_run_id(conversation: Conversation) -> str:
    """It names the turn's messages, so that any worker can tell which run a Stop means."""
    tags = map(_tag, (conversation.question_id, conversation.answer_id))
    return "-".join([secrets.token_hex(12), *tags])


def is_meant(run_id: str, message_id: str | None) -> bool:
    _, *tags = run_id.split("-")  # An earlier release's runs have none.
    return message_id is None or _tag(message_id) in tags or not tags


class EarlyStops:
    """One that names a question waits in the store. Any other is for a send in progress."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._unnamed = Expiring[float](_SECONDS_A_STOP_WAITS, max_entries=100_000)

    async def add(self, stopper: Requester, message_id: str | None) -> None:
        if message_id is None:
            self._unnamed.put(_key(stopper), stopper.arrived)
            return
        with suppress(StoreError):  # A run of this worker can be stopped without the store.
            await self._mark(stopper, message_id, _WAITING)

    async def withdraw(self, stopper: Requester, message_id: str) -> None:
        """Its send was there already, so one that brings the message again is not stopped."""
        with suppress(StoreError):
            await self._mark(stopper, message_id, _MET)

    async def take_named(self, sender: Requester, question_id: str) -> bool:
        with suppress(StoreError):
            if await self._mark(sender, question_id, _NONE) == _WAITING:
                return await self._mark(sender, question_id, _MET) == _WAITING
        return False

    def take_unnamed(self, sender: Requester) -> bool:
        return (self._unnamed.take(_key(sender)) or 0) > sender.arrived

    async def _mark(self, requester: Requester, message_id: str, level: int) -> int:
        name = f"stop:{_tag(f'{requester.owner}:{message_id}')}"
        return await self._store.mark(requester.chat_id, name, level, _SECONDS_A_STOP_WAITS)


def _tag(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:12]


def _key(requester: Requester) -> str:
    return repr((requester.owner, requester.chat_id))
