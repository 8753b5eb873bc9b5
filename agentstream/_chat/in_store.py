"""The record of the open turn in a store, for a `ChatApp` without a history.

The store has the lease, the log and the cards. The messages are the request's, and it is for
`on_finish` to save them.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import anyio

from .._approvals.errors import passed_over
from .._approvals.keepers import CardsInStore
from .._approvals.parsing import accepted
from .._base.errors import RequestError, StoreError
from .._base.limits import MOST_PARTS_CONTINUED
from .._base.tasks import off_loop_if_large
from .._wire.messages import new_message_id
from .._wire.request import ChatRequest, context_of, question_id, read_fields
from .homes import ChatHome, PausedInStore
from .record import Asker, Claim, Frames, Holder, Host, Report, replay_of
from .resuming.follower import pages, with_ending
from .running.mirror import Mirror
from .running.stops import SECONDS_A_STOP_WAITS, early_stop, new_holder
from .settings import Settings
from .turn import Busy

_NO_STOP, _STOP_WAITS, _STOP_MET = range(3)
_SECONDS_FOR_A_RUN_TO_START = 0.005


@dataclass(frozen=True, slots=True)
class Leased:
    key: str
    holder: str | None
    owner: None = None


class InStore:
    def __init__(self, settings: Settings, name: str, *, has_own_store: bool) -> None:
        """With a store of its own, every reader is on this worker and needs no copy of a log."""
        self._settings, self._store, self._name = settings, settings.store, name
        self._copies_logs = not has_own_store
        self._holders: dict[str, str] = {}
        """This worker's own runs, which go on and keep their chats if the store loses a lease."""

    def read(self, fields: dict[str, Any]) -> ChatRequest:
        return read_fields(fields, needs_id=True)

    async def look(self, chat_id: str, posted: ChatRequest | None = None) -> Leased:
        # A read goes first. A hung store carries out a write when it wakes, long after our 503.
        key = self._key(chat_id)
        holder = self._holders.get(key) or await self._store.running(key)
        # An earlier release, which needed a secret here, kept its runs under the bare id.
        may_be_released = holder is None and self._settings.keys and self._store.shared
        if may_be_released and (holder := await self._store.running(chat_id)):
            return Leased(chat_id, holder)
        return Leased(key, holder)

    async def is_awaited(self, posted: ChatRequest) -> bool:
        key = self._key(posted.chat_id or "")
        record = await CardsInStore(self._store, key, self._settings.approval_ttl).read()
        is_latest = posted.continued is not None and posted.continued["id"] == record.answer_id
        return is_latest and (
            record.outcome == "paused" or bool(record.cards and record.has_failed)
        )

    def is_running(self, found: Leased) -> bool:
        return found.holder is not None

    async def claim(self, found: Leased, asker: Asker, posted: ChatRequest, size: int) -> Claim:
        continued, key, settings = posted.continued, self._key(asker.chat_id), self._settings
        if context_of(posted).later:
            raise passed_over()
        if continued and len(continued["parts"]) > MOST_PARTS_CONTINUED:
            line = f"The message is over the limit of {MOST_PARTS_CONTINUED} parts. Send a new one."
            raise RequestError(line, status_code=413)
        answer_id = continued["id"] if continued else new_message_id()
        holder = new_holder(question_id(posted), answer_id)
        mirror = Mirror(self._store, key, holder, copies=self._copies_logs)
        try:
            if found.holder is not None or not await mirror.begin():
                raise Busy
            cards = CardsInStore(self._store, key, settings.approval_ttl)
            request, desk = await accepted(posted, cards, settings.keys, settings.agent, size)
            replay = await off_loop_if_large(
                size, partial(replay_of, settings, answer_id, request.continued)
            )
            await desk.open(answer_id)
            is_new = not (continued or posted.message_id) and posted.trigger == "submit-message"
            is_stopped = is_new and await self._meets_stop(asker, question_id(posted))
        except BaseException:
            await mirror.give_up()
            raise
        desk.context.home = ChatHome(key, PausedInStore(self._store, key, settings.approval_ttl))
        hold = _Hold(holder, mirror, key, self._holders)
        return Claim(
            asker=asker,
            request=request,
            desk=desk,
            hold=hold,
            replay=replay,
            size=size,
            is_stopped=is_stopped,
        )

    async def follow(
        self, found: Leased, asker: Asker, host: Host, turn_id: str | None
    ) -> Frames | None:
        if found.holder is None:
            return None
        while (log := host.log_of(asker.chat_id, found.holder)) is None and not self._copies_logs:
            # That run is this worker's, so it is still starting, or has just ended.
            if await self._store.running(found.key) != found.holder:
                return None
            await anyio.sleep(_SECONDS_FOR_A_RUN_TO_START)
        if log is not None:
            return with_ending(self._settings, log.follow())
        return with_ending(
            self._settings, pages(self._store, found.key, found.holder, self._store.lease)
        )

    async def stop(self, found: Leased, asker: Asker) -> None:
        await self._store.stop(found.key)

    async def stop_early(self, asker: Asker, message_id: str, *, is_met: bool) -> None:
        await self._mark(asker, message_id, _STOP_MET if is_met else _STOP_WAITS)

    def is_idle(self) -> bool:
        return True

    async def _meets_stop(self, asker: Asker, question_id: str) -> bool:
        with suppress(StoreError):
            if await self._mark(asker, question_id, _NO_STOP) == _STOP_WAITS:
                return await self._mark(asker, question_id, _STOP_MET) == _STOP_WAITS
        return False

    async def _mark(self, asker: Asker, message_id: str, level: int) -> int:
        name = early_stop(asker.chat_id, asker.user, message_id)
        return await self._store.mark(self._key(asker.chat_id), name, level, SECONDS_A_STOP_WAITS)

    def _key(self, chat_id: str) -> str:
        return f"app\0{self._name}\0{chat_id}"


class _Hold:
    has_ended, is_taken, is_free = True, False, False

    def __init__(self, id: str, mirror: Mirror, key: str, holders: dict[str, str]) -> None:
        self.id, self._mirror, self._key, self._holders = id, mirror, key, holders
        holders[key] = id

    async def keep(self, holder: Holder) -> None:
        await self._mirror.copy(holder.log, holder.stop)

    def must_save(self, parts: Sequence[Any]) -> bool:
        return False

    async def save(self) -> bool:
        return True

    async def finish(self, ending: bytes, report: Report) -> bool:
        return await report()

    async def hand_over(self) -> None:
        raise NotImplementedError("Only a history can keep a turn open")

    async def release(self, ending: bytes | None) -> None:
        try:
            await self._mirror.finish(ending)
        finally:
            if self._holders.get(self._key) == self.id:
                del self._holders[self._key]
