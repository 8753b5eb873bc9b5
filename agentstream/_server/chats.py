"""The chats of a history, with their latest turns set right if those have lost their worker."""

from contextlib import suppress
from dataclasses import dataclass, replace

import anyio

from .._base.errors import RequestError
from .._wire.request import ChatRequest
from ..history import History
from ..stores import StoreError
from ..stores._store import forget
from .access import forbidden
from .changes import propose
from .conversation import Requester
from .follower import Sequel
from .lost_turns import LostTurn
from .producer import Producer
from .runs import Adopt, Runs
from .settings import Settings
from .stops import is_meant
from .stored_chat import StoredChat, TurnRecord, asking
from .stored_conversation import StoredConversation

_SECONDS_BETWEEN_LOOKS = 0.05
_MOST_READS = 5


@dataclass(frozen=True, slots=True)
class Chats:
    history: History
    _settings: Settings
    _runs: Runs

    async def load(self, chat_id: str, *, closes_lost: bool = False) -> tuple[StoredChat, bool]:
        """The chat, and whether a resume would replay its last message.

        A lost turn is closed, unless it can be taken over and `closes_lost` is false.
        """
        for attempt in range(_MOST_READS):
            chat = await StoredChat.load(self.history, chat_id)
            if chat.header is None:
                return chat, False
            run_id, state = await self._runs.running(chat_id), chat.state
            if run_id is not None and run_id not in state.runs and not attempt:
                continue  # That run may have written between the two reads.
            if run_id is not None or state.outcome is not None:
                return chat, state.outcome is None or run_id in state.runs
            stopped = await self._was_stopped(chat)
            if self._settings.recover and not (stopped or closes_lost):
                return chat, True
            # If the run had just ended, this write is refused, and the next read finds its end.
            if await (await LostTurn.of(self._settings, chat)).close(stopped=stopped):
                return chat, False
        raise StoreError("The chat kept changing while it was read")

    async def conversation(
        self, requester: Requester, posted: ChatRequest
    ) -> StoredConversation | None:
        """None if the chat is busy. A question that could never be taken is refused even then."""
        settings, limits = self._settings, self._settings.config.limits
        chat, _ = await self.load(requester.chat_id, closes_lost=True)
        if chat.header and chat.header.owner != requester.chat_owner:
            raise forbidden()
        is_busy = chat.state.outcome is None
        if is_busy and posted.continued:
            return None
        await chat.decode(limits)
        change = propose(settings.trusted(posted), chat.messages, chat.state.outcome)
        conversation = StoredConversation.of(
            chat, change, requester.owner or "", limits, recover=settings.recover
        )
        return None if is_busy else conversation

    async def take_over(self, reader: Requester) -> Producer | None:
        """None if the chat has no lost turn that can go on, or if another worker takes it."""
        if (await self._record(reader.chat_id)).outcome is not None:
            return None
        chat, _ = await self.load(reader.chat_id)
        if chat.state.outcome is not None or await self._runs.running(reader.chat_id):
            return None
        lost = await LostTurn.of(self._settings, chat)
        try:
            if not lost.has_ended:
                return await self._runs.begin(
                    replace(reader, owner=chat.state.asked_by), lost.take_over()
                )
        except RequestError as refusal:
            if refusal.status_code != 413:
                raise
        await lost.close(stopped=False)
        return None

    async def find_sequel(
        self, requester: Requester, adopt: Adopt, run_id: str | None, size: int
    ) -> Sequel:
        """For a reader whose log has ended without an ending. It may take the turn over."""
        deadline = anyio.current_time() + self._settings.store.lease
        with suppress(StoreError, RequestError):
            while anyio.current_time() < deadline:
                state = await self._record(requester.chat_id)
                if run_id in state.runs[:-1]:
                    return Sequel(state.runs[state.runs.index(run_id) + 1])
                if run_id is not None and run_id not in state.runs:
                    break
                if state.outcome is not None:
                    is_level = run_id is not None and size == state.logged_bytes
                    return Sequel(ending=state.ending.encode() if is_level else b"")
                if not self._settings.recover:
                    break
                if running := await self._runs.running(requester.chat_id):
                    if run_id is None:
                        return Sequel(running)
                    await anyio.sleep(_SECONDS_BETWEEN_LOOKS)
                elif producer := await self.take_over(requester):
                    adopt(producer)
                    if run_id is None:
                        return Sequel(producer.run_id)
        return Sequel()

    async def stop_lost(self, chat_id: str, message_id: str | None) -> None:
        """A Stop for a turn that nobody runs keeps it from being taken over."""
        record = await self._record(chat_id)
        is_open = record.outcome is None and is_meant(record.runs[-1], message_id)
        if is_open and not await self._runs.running(chat_id):
            chat = await StoredChat.load(self.history, chat_id)
            if chat.state == record:
                await (await LostTurn.of(self._settings, chat)).close(stopped=True)

    async def delete(self, chat_id: str) -> None:
        await self._runs.stop(chat_id)
        record = await self._record(chat_id)
        await asking(self.history.delete(chat_id))
        with suppress(StoreError):  # What it holds expires anyway.
            await forget(self._settings.store, chat_id, record.runs)

    async def _record(self, chat_id: str) -> TurnRecord:
        return TurnRecord.of(await asking(self.history.chat(chat_id)))

    async def _was_stopped(self, chat: StoredChat) -> bool:
        return chat.state.is_stopping or await self._runs.was_stopped(chat.id, chat.state.runs[-1])
