"""The record of the open turn in the chat's rows. The database is the authority.

The write that stores a question also takes the lease, and only then are the earlier messages read.
A shared store only carries tokens to readers on other workers, and nothing waits for it.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import anyio

from .. import events
from .._approvals.answers import RefusedEdit, as_it_ended
from .._approvals.desk import Desk
from .._base.errors import RequestError, StoreError
from .._base.limits import Limits
from .._base.log import log
from .._base.tasks import off_loop_if_large
from .._base.values import mend
from .._wire.answers import wire_id_of
from .._wire.left_out import LEFT_OUT, handed_on
from .._wire.messages import as_object, new_message_id, text_of
from .._wire.parts import Part, UIMessage
from .._wire.request import ChatRequest, question_id, read_last_message
from ..history import Chat, History, StoredMessage, Write
from ..history._rows import file_ids_in, new_row, storable, with_files
from ..history._sql import PausedInHistory
from ..stores import RedisStore
from .access import forbidden
from .changes import Change, named_in, propose
from .homes import ChatHome, Keepers, Left
from .record import Asker, Claim, Frames, Host, replay_of
from .resuming.follower import stored_turn, with_ending
from .resuming.lost_turn import LostTurn
from .resuming.watcher import Watcher
from .running.mirror import Mirror
from .running.saving import Leases, StoredHold
from .running.stops import SECONDS_A_STOP_WAITS, early_stop, new_holder, successor_of
from .settings import Settings
from .stored_chat import ChatRecord, StoredChat, asking, kept_extra, loaded
from .turn import BEGIN, CLOSE, TAKE_OVER, Busy, allows, check

_TITLE_CHARACTERS = 80
_SECONDS_TO_CLOSE = 2.0
"""How long a reader waits for the write that closes a lost turn."""
_CHAT_CHANGED: Part = {"type": "data-chat-changed", "data": {}, "transient": True}


class InHistory:
    def __init__(self, settings: Settings, history: History) -> None:
        self.history, self.settings = history, settings
        self.watcher, self.keepers = Watcher(history), Keepers()
        self._leases = Leases(history)
        # A source may be given either of these as its `paused=`.
        self.keepers.add("paused", PausedInHistory(history, None, 0), PausedInHistory.take)
        if isinstance(store := settings.store, RedisStore):
            self.keepers.add("paused", store.paused, type(store.paused).take)

    def read(self, fields: dict[str, Any]) -> ChatRequest:
        return read_last_message(fields)

    async def look(self, chat_id: str, posted: ChatRequest | None = None) -> StoredChat:
        named = dict.fromkeys(map(storable, named_in(posted) if posted else ()))
        return self.chat(chat_id, *await asking(self.history.look(chat_id, list(named))))

    def chat(self, id: str, header: Chat | None, rows: Sequence[StoredMessage] = ()) -> StoredChat:
        hold = self._hold_on(header)
        is_here = hold is not None and not hold.is_unsaved
        if hold is not None and hold.is_unsaved and header is not None:
            header = replace(header, is_held=False)
        return StoredChat(
            self.history, self.watcher.wake, id, header, rows, ChatRecord.of(header), is_here
        )

    async def is_awaited(self, posted: ChatRequest) -> bool:
        return True  # `changes.py` refuses any other answer.

    def is_running(self, found: StoredChat) -> bool:
        is_lost = allows(found.state, CLOSE)
        return found.holder is not None and (not is_lost or self._can_take_over(found))

    async def claim(
        self, found: StoredChat, asker: Asker, posted: ChatRequest, size: int
    ) -> Claim | None:
        if found.owner not in (None, asker.chat_owner):
            raise forbidden()
        lost = await LostTurn.of(self.settings, found) if allows(found.state, CLOSE) else None
        change, chat = await self.proposal(found, asker, posted, lost, size)
        if lost is not None:  # Only now, since a refused request must leave it as it is.
            await self.close(lost, asker)
            return None
        check(chat.state, BEGIN)
        passed = (
            await self.passed_over(chat, change.position) if not change.request.continued else []
        )
        replaced = await _failed_answer(chat, change)
        write, replay, answer = await off_loop_if_large(
            size + (chat.last.size if chat.last and change.request.continued else 0),
            partial(self._beginning, chat, change, asker, passed),
        )
        tail = [answer]
        if change.request.continued is None:
            tail, write = await self._with_stored_files(chat, change, write)
            self._check_room(ChatRecord.of(write.chat), has_files=bool(write.files))
        if (saved := await chat.write(write)) is None:
            return None
        desk, chat = change.desk, chat.after(write)
        hold = self._hold(chat, desk, change.request.extra, chat.record.left)
        try:
            messages = [*await loaded(saved), *tail]
        except BaseException:
            await hold.release(None)
            raise
        metadata = {}
        if desk.answers and (approvals := as_object(answer.get("metadata")).get("approvals")):
            metadata["approvals"] = approvals
        if replaced and messages and (marks := handed_on(replaced, messages[-1])):
            # Or the provider would be sent the very parts for which it refused that answer.
            metadata[LEFT_OUT], own = marks, as_object(messages[-1].get("metadata"))
            messages[-1] = {**messages[-1], "metadata": own | metadata}
        return Claim(
            asker=asker,
            request=replace(change.request, messages=messages),
            desk=desk,
            hold=hold,
            replay=replay,
            size=chat.record.size,
            for_sender=[_CHAT_CHANGED] * change.is_behind,
            first_events=[events.metadata(metadata)] if metadata else (),
            is_stopped=saved.was_found,
        )

    async def proposal(
        self, chat: StoredChat, asker: Asker, posted: ChatRequest, lost: LostTurn | None, size: int
    ) -> tuple[Change, StoredChat]:
        """Raises `RequestError`. A lost turn counts as it will be once it is closed."""
        last = None
        if lost is not None:
            chat, last = lost.as_closed()
        elif posted.continued is not None and chat.last is not None:
            check(chat.state, BEGIN)
            if chat.last.message_id == storable(posted.continued["id"]):
                chat = chat.with_signed_cards(last := await chat.message(chat.last))
        try:
            change = await off_loop_if_large(
                size, partial(propose, self.settings, posted, chat, last)
            )
        except RefusedEdit as refusal:
            # Only a page can send the approval again without its edits.
            if lost is None and asker.decided_by is None:
                await self._spend(chat, refusal, last)
            raise
        if change.request.continued is None and chat.record.size >= self._limits.chat_bytes:
            raise _full(self._limits.chat_bytes, "chat_bytes")
        return change, chat

    async def passed_over(
        self, chat: StoredChat, kept: int
    ) -> list[tuple[StoredMessage, UIMessage]]:
        """A card that `decide` answered while others waited has not run, and now never will."""
        cards = chat.record.cards
        if chat.last is None or not any(card.status == "answered" for card in cards.cards.values()):
            return []
        message = as_it_ended(await chat.message(chat.last), cards)
        return [(replace(chat.last, is_current=chat.last.position < kept), message)]

    async def follow(
        self, found: StoredChat, asker: Asker, host: Host, turn_id: str | None
    ) -> Frames | None:
        if found.header is None or not (turn_id or self.is_running(found)):
            if allows(found.state, CLOSE):
                await self.closed(found, asker)
            return None
        revive = partial(self._revive, asker, host, found.record.key)
        if allows(found.state, CLOSE):  # Now, so that a refusal is still a status.
            await revive()
        batches = stored_turn(self.settings, found, turn_id or found.header.turn_id, host, revive)
        return with_ending(self.settings, batches)

    async def stop(self, found: StoredChat, asker: Asker) -> None:
        assert found.header is not None
        await asking(self.history.stop(found.id, found.header.turn_id))
        if allows(found.state, CLOSE):
            await self.closed(await self.look(found.id), asker)
        elif self.settings.store.shared:  # The holder then hears it at once.
            with suppress(StoreError), anyio.move_on_after(1):
                if await self.settings.store.running(found.record.key) == found.holder:
                    await self.settings.store.stop(found.record.key)

    async def stop_early(self, asker: Asker, message_id: str, *, is_met: bool) -> None:
        if not is_met:  # The same question is never asked twice, so none needs withdrawing.
            key = early_stop(asker.chat_id, asker.user, message_id)
            await asking(self.history.put(asker.chat_id, key, b"", SECONDS_A_STOP_WAITS))

    def is_idle(self) -> bool:
        return not self._leases.background.is_busy

    async def close(self, lost: LostTurn, asker: Asker | None) -> None:
        """End a turn for its holder, unless someone else does. Raises `StoreError`."""
        if hold := self._hold_on(lost.chat.header):  # This worker has the finished answer.
            await hold.retry_now()
            return
        done, errors = anyio.Event(), list[StoreError]()

        async def close() -> None:
            try:
                await lost.close(asker.context if asker else None)
            except StoreError as error:
                errors.append(error)
            finally:
                done.set()

        self._leases.background.start(close)
        await done.wait()
        if errors:
            raise errors[0]

    async def closed(self, chat: StoredChat, asker: Asker | None) -> UIMessage | None:
        """For a reader, who needs no write to succeed. None if the chat should be read again."""
        if not allows(chat.state, CLOSE):
            return None
        lost = await LostTurn.of(self.settings, chat)
        try:
            with anyio.move_on_after(_SECONDS_TO_CLOSE):
                await self.close(lost, asker)
                return None
        except StoreError as error:
            log.error("A lost turn could not be closed: %s", error)
        return lost.as_closed()[1]

    @property
    def _limits(self) -> Limits:
        return self.settings.config.limits

    def _hold_on(self, header: Chat | None) -> StoredHold | None:
        hold = self._leases.holds.get(header.id) if header else None
        return hold if hold and header and hold.id == header.holder else None

    def _can_take_over(self, chat: StoredChat) -> bool:
        is_ours = chat.record.agent in ("", self.settings.agent) and not self._hold_on(chat.header)
        return self.settings.recover and is_ours and allows(chat.state, TAKE_OVER)

    async def _revive(self, reader: Asker, host: Host, key: str) -> StoredChat:
        """The chat, once a turn that was lost has been closed or taken over."""
        chat = await self.look(reader.chat_id)
        if chat.record.key != key or not allows(chat.state, CLOSE):
            return chat
        if self._can_take_over(chat):
            await host.take(partial(self._take_over, chat, reader))
        else:
            await self.close(await LostTurn.of(self.settings, chat), reader)
        return await self.look(reader.chat_id)

    async def _take_over(self, chat: StoredChat, reader: Asker) -> Claim | None:
        lost = await LostTurn.of(self.settings, chat)
        write = lost.taking(successor_of(chat.holder or ""))
        if (saved := await chat.write(write)) is None:
            return None
        chat = lost.chat.after(write)
        asker = replace(reader, user=chat.record.asked_by, chat_owner=chat.owner)
        request, desk, first_events, starts_agent = lost.continuation(await loaded(saved))
        return Claim(
            asker=asker,
            request=request,
            desk=desk,
            hold=self._hold(chat, desk, request.extra, lost.left, lost.next_number + 2),
            replay=lost.log,
            size=chat.record.size,
            first_events=[*first_events],
            starts_agent=starts_agent,
            spent=lost.usage,
        )

    def _hold(
        self,
        chat: StoredChat,
        desk: Desk,
        extra: dict[str, Any],
        left: Sequence[Left],
        next_number: int = 0,
    ) -> StoredHold:
        settings, key = self.settings, chat.record.key
        paused = PausedInHistory(self.history, chat.id, settings.approval_ttl)
        desk.context.home = home = ChatHome(key, paused, self.keepers, list(left), chat.owner)
        mirror = Mirror(settings.store, key, chat.holder or "") if settings.store.shared else None
        return StoredHold(
            self._leases, chat, desk, home, mirror, extra=extra, next_number=next_number
        )

    def _beginning(
        self,
        chat: StoredChat,
        change: Change,
        asker: Asker,
        passed: list[tuple[StoredMessage, UIMessage]],
    ) -> tuple[Write, bytes, UIMessage]:
        """The write that stores the question or the answers, and takes the lease."""
        request, desk, rows = change.request, change.desk, list(passed)
        parent_id, position = change.parent_id, change.position
        answer = request.continued or {"id": new_message_id(), "role": "assistant", "parts": []}
        if request.continued is not None:
            assert chat.last is not None
            rows.append((chat.last, answer := stamped(answer, desk, asker, chat)))
        else:
            for message in (*request.messages, answer):
                rows.append((row := new_row(message, parent_id, position, chat.now), message))
                parent_id, position = row.id, position + 1
        desk.begin(answer["id"])
        asked = question_id(request)
        record = replace(
            chat.record,
            cards=desk.opened(chat.record.cards),
            agent=self.settings.agent,
            asked_by=asker.user or "",
            question_id=asked,
            attempts=0,
            extra=kept_extra(request.extra) if self.settings.recover else {},
        )
        is_cut = (
            request.continued is None
            and chat.last is not None
            and chat.last.position >= change.position
        )
        title = _title(request.messages[0]) if chat.header is None else ""
        write = chat.change(
            record,
            rows,
            new=Chat(chat.id, asker.user or "", title, chat.now, "", ""),
            holder=new_holder(asked or chat.record.question_id, answer["id"]),
            cut_at=change.position if is_cut else None,
            loads_before=change.position,
            looks_for=early_stop(chat.id, asker.user, asked)
            if asked and not request.message_id
            else "",
        )
        return write, replay_of(self.settings, answer["id"], request.continued and answer), answer

    def _check_room(self, record: ChatRecord, *, has_files: bool) -> None:
        if record.size > self._limits.chat_bytes:
            raise _full(self._limits.chat_bytes, "chat_bytes")
        if has_files and record.file_bytes > self._limits.chat_file_bytes:
            raise _full(self._limits.chat_file_bytes, "chat_file_bytes")

    async def _with_stored_files(
        self, chat: StoredChat, change: Change, write: Write
    ) -> tuple[list[UIMessage], Write]:
        """The question with the stored files that it refers to, and the write without those."""
        messages = change.request.messages
        named = {id for message in messages for id in file_ids_in(message)}
        ids = named | write.files.keys() if chat.record.file_bytes else named
        stored = await asking(self.history.files(chat.id, ids)) if ids else {}
        if named - stored.keys() - write.files.keys():
            raise RequestError("The message refers to a file that this chat does not have.")
        if twice := sum(len(stored[id]) for id in stored.keys() & write.files.keys()):
            record = ChatRecord.of(write.chat)
            state = replace(record, file_bytes=record.file_bytes - twice).encoded()
            new = {id: file for id, file in write.files.items() if id not in stored}
            write = replace(write, chat=replace(write.chat, state=state), files=new)
        return [with_files(message, {**write.files, **stored}) for message in messages], write

    async def _spend(self, chat: StoredChat, refusal: RefusedEdit, last: UIMessage | None) -> None:
        assert last is not None
        cards = refusal.spend(chat.record.cards)
        write = chat.change(replace(chat.record, cards=cards), cards=chat.waiting(last, cards))
        if await chat.write(write) is None:
            raise Busy


def stamped(answer: UIMessage, desk: Desk, asker: Asker, chat: StoredChat) -> UIMessage:
    """With who has answered each of these cards, and when."""
    when = {"by": asker.decided_by or asker.user, "at": chat.now.isoformat()}
    new = {
        wire_id_of(decision): {"approved": decision.approved, **when}
        for id, decision in desk.answers.items()
        if desk.record.cards[id].status != "answered"
    }
    metadata = as_object(answer.get("metadata"))
    approvals = as_object(metadata.get("approvals")) | new
    return {**answer, "metadata": metadata | {"approvals": approvals}} if new else answer


async def _failed_answer(chat: StoredChat, change: Change) -> UIMessage | None:
    """The one that this change regenerates, if it does."""
    last, is_regenerate = chat.last, not change.request.messages
    if is_regenerate and last and last.position == change.position and chat.record.cards.has_failed:
        return await chat.message(last)
    return None


def _full(limit: int, name: str) -> RequestError:
    line = f"This chat is at its limit of {limit} bytes ({name}). Start a new one."
    return RequestError(line, status_code=413)


def _title(question: UIMessage) -> str:
    start = text_of(question).lstrip()[: 10 * _TITLE_CHARACTERS]
    return " ".join(mend(start).replace("\0", " ").split())[:_TITLE_CHARACTERS]
