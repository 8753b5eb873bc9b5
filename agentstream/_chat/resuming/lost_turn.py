"""A stored turn that is open, though no worker runs it: how to close it, and how to take it over.

The history has the answer as it was when the turn began, and the turn's log up to its last call or
second. Either way the log goes on from there, so that its readers see one stream.
"""

import time
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import anyio

from ... import events
from ..._agent.names import is_tools_card
from ..._agent.run import Run
from ..._approvals.answers import confirmed
from ..._approvals.desk import Desk
from ..._approvals.record import CardRecord, IssuedCard, digest_of
from ..._approvals.repairs import repairs_for
from ..._base.errors import StoreError
from ..._base.log import current_run
from ..._base.tasks import off_loop_if_large
from ..._translator import Translator
from ..._wire.answers import Decision, card_of, wire_id_of
from ..._wire.messages import (
    NO_RESULT_TEXT,
    UNKNOWN_OUTCOME_TEXT,
    MessagePart,
    ShownCall,
    is_tool,
    shown_calls,
)
from ..._wire.parts import UIMessage
from ..._wire.recorder import Recorder
from ..._wire.repair import with_calls_failed
from ..._wire.request import ChatRequest, context_of, server_request
from ..._wire.sse import DONE, encode_frames
from ...history import Chunk, Write
from ..homes import Left
from ..record import replay_of
from ..settings import Settings
from ..stored_chat import Note, StoredChat, loaded, packed
from .follower import stored_chunks
from .outline import Outline, parts_in

MOST_ATTEMPTS = 3
_SECONDS_FOR_STORE = 0.5


@dataclass(frozen=True)
class LostTurn:
    settings: Settings
    chat: StoredChat
    began_as: UIMessage
    message: UIMessage
    notes: Note
    log: bytes
    """With its open block of text ended."""
    unstored: tuple[bytes, bytes]
    """The end of `log`: what only the store had, and what ends the block."""
    next_number: int

    @classmethod
    async def of(cls, settings: Settings, chat: StoredChat) -> Self:
        assert chat.header is not None and chat.last is not None
        turn_id, size, began_as = chat.header.turn_id, chat.last.size, await chat.message(chat.last)
        chat = chat.with_signed_cards(began_as)
        notes: Note = {**(chat.record.released or {})}
        started, pieces = list(notes.get("started", ())), []
        async for note, frames in stored_chunks(chat.history, turn_id, 0):
            notes |= note
            started += note.get("started", ())
            pieces.append(frames)
        notes["started"], stored = started, b"".join(pieces)
        log = max(stored, await _in_store(settings, chat), key=len)

        def catch_up() -> tuple[UIMessage, bytes, bytes]:
            whole = log or replay_of(settings, began_as["id"], with_calls_failed(began_as, {}))
            (outline := Outline()).follow(whole)
            message = _caught_up(began_as, log, settings) if log else began_as
            return with_calls_failed(message, {}), whole, encode_frames(outline.end_block())

        message, log, end = await off_loop_if_large(len(log) + size, catch_up)
        return cls(
            settings,
            chat,
            began_as,
            message,
            notes,
            log + end,
            (log[len(stored) :], end),
            len(pieces),
        )

    @property
    def usage(self) -> dict[str, Any]:
        return self.notes.get("usage", {})

    @property
    def left(self) -> list[Left]:
        return [(kind, key) for kind, key in self.notes.get("left", self.chat.record.left)]

    def as_closed(self) -> tuple[StoredChat, UIMessage]:
        """The chat and its answer, as `close` would leave them."""
        translator, _, cards = self._closing
        return replace(
            self.chat, record=replace(self.chat.record, cards=cards)
        ), translator.record().message

    async def close(self, context: Any) -> None:
        """Whoever saves a turn's end reports it, so a lost turn is billed too."""
        (translator, ending, cards), chat, settings = self._closing, self.chat, self.settings
        assert chat.last is not None and translator.request is not None and translator.outcome
        message, chunks = translator.record().message, self._chunks(ending)
        write = await off_loop_if_large(
            len(self.log), lambda: chat.ended(message, cards, self.left, chunks, chat.record.extra)
        )
        needs_history = settings.on_finish is not None and "run" in settings.on_finish.parameters
        write = replace(write, takes_over=True, loads_before=chat.last.position * needs_history)
        if (saved := await chat.write(write)) is None:
            return
        current_run.set((chat.id, cards.turn_id))
        answer = [self.began_as] if self.began_as["parts"] else []
        translator.request = replace(translator.request, messages=[*await loaded(saved), *answer])
        owners: dict[str, Any] = {"owner": chat.record.asked_by, "chat_owner": chat.owner}
        run = Run(settings.config, translator, context=context, interaction=None, **owners)
        await settings.report(message, translator.outcome, run)

    def taking(self, holder: str) -> Write:
        """The write that takes the turn over."""
        assert self.chat.last is not None
        record = replace(self.chat.record, cards=self._cards, attempts=self._attempts + 1)
        return self.chat.change(
            record,
            holder=holder,
            takes_over=True,
            chunks=self._chunks(),
            loads_before=self.chat.last.position,
        )

    def continuation(
        self, earlier: list[UIMessage]
    ) -> tuple[ChatRequest, Desk, list[events.Event], bool]:
        """The request, its desk, the events before the agent's own, and whether the agent starts.

        A call that may have begun is never run again. Any other approved one runs now.
        """
        gives_up = self._attempts >= MOST_ATTEMPTS
        to_run = (
            {}
            if gives_up
            else {id: d for id, d in self._approved.items() if self._never_began(d.call_id, d.name)}
        )
        running = {wire_id_of(decision) for decision in to_run.values()}
        errors = {}
        for call in shown_calls(self.message):
            is_open = (call.approved and call.in_pause) or (
                call.status == "running" and not call.awaits_output
            )
            if is_open and call.wire_id not in running:
                errors[call.wire_id] = (
                    NO_RESULT_TEXT if self._is_harmless(call) else UNKNOWN_OUTCOME_TEXT
                )
        message = with_calls_failed(self.message, errors)
        # With nothing to continue, the agent starts afresh.
        messages = [*earlier, message] if message["parts"] else earlier
        request, desk = self._request(messages, to_run)
        context_of(request).missed = errors.keys()
        is_pausing = any(
            call.status == "asking" or call.awaits_output for call in shown_calls(message)
        )
        failure: events.Event = {"type": "error", "code": "producer_lost"}
        first: list[events.Event] = [failure] if gives_up else [events.done("paused")] * is_pausing
        return request, desk, first, not (gives_up or is_pausing)

    @property
    def _attempts(self) -> int:
        return 0 if self.notes.get("has_new_result") else self.chat.record.attempts

    @cached_property
    def _closing(self) -> tuple[Translator, bytes, CardRecord]:
        assert self.chat.header is not None
        request, desk = self._request([self.message], self._approved)
        context, calls = context_of(request), list(shown_calls(self.message))
        context.own_tools = {call.name for call in calls}
        context.started = {call.id: None for call in calls if not self._is_harmless(call)}
        translator = self.settings.translator(request, silent=True, spent=self.usage)
        translator.record()
        failure = None if self.chat.header.is_stopping else self.settings.failure("producer_lost")
        ending = encode_frames([*translator.start()[1:], *translator.interrupt(failure)]) + DONE
        waiting = translator.pauses.waiting_ids()
        return translator, ending, desk.closed(self._cards, translator.outcome or "", waiting)

    @cached_property
    def _cards(self) -> CardRecord:
        """With those that the turn had shown, and had no time to enter."""
        record, now = self.chat.record, time.time()
        shown = {
            call.approval_id: IssuedCard(
                message_id=self.message["id"],
                agent=record.agent or None,
                digest=digest_of(card_of(call)),
                repairs=repairs_for(call.input),
                editable=call.editable or [],
                asked_at=now,
                expires_at=now + self.settings.approval_ttl,
            )
            for call in shown_calls(self.message)
            if call.status == "asking"
            and call.approval_id
            and call.approval_id not in record.cards.cards
        }
        return record.cards.with_cards(shown)

    @cached_property
    def _approved(self) -> dict[str, Decision]:
        """The approvals that the turn took, and whose calls have no result."""
        now = shown_calls(self.message)
        unfinished = {call.wire_id for call in now if call.status in ("running", "answered")}
        return {
            call.approval_id or "": confirmed(call, card, card.edits)
            for call in shown_calls(self.began_as)
            if call.approved and call.in_pause and call.wire_id in unfinished
            if (card := self._cards.card(call.approval_id, self.message["id"]))
            and card.status == "approved"
        }

    def _never_began(self, call_id: str, name: str) -> bool:
        """A tool of ours starts only once a note says so. Of any other, nothing is known."""
        is_ours = any(tool.name == name for tool in self.settings.config.tools)
        was_approved = self.chat.record.released is None and any(
            d.call_id == call_id and is_tools_card(d.approval_id) for d in self._approved.values()
        )
        is_known = was_approved or self.notes.get("knows_starts", False)
        return is_ours and is_known and call_id not in self.notes["started"]

    def _is_harmless(self, call: ShownCall) -> bool:
        is_unstated = call.part["state"] == "input-streaming" and "approval" not in call.part
        return is_unstated or (not call.parent_id and self._never_began(call.id, call.name))

    def _request(
        self, messages: list[UIMessage], answers: dict[str, Decision]
    ) -> tuple[ChatRequest, Desk]:
        extra = dict(self.chat.record.extra)
        request = server_request(
            self.chat.id, messages, decisions=list(answers.values()), extra=extra
        )
        desk = context_of(request).desk = Desk(
            context=context_of(request),
            record=self._cards,
            answers=answers,
            approval_ttl=self.settings.approval_ttl,
            agent=self.settings.agent,
            turn_id=self._cards.turn_id,
        )
        desk.begin(self.message["id"])
        return request, desk

    def _chunks(self, ending: bytes = b"") -> list[Chunk]:
        assert self.chat.header is not None
        turn_id, (unstored, end) = self.chat.header.turn_id, self.unstored
        # The notes are given once more, since a record in format 1 has them nowhere else.
        note: Note = {**self.notes, "has_new_result": False, "ends_log_of": self.chat.holder or ""}
        return [
            packed(turn_id, self.next_number, note, unstored),
            packed(turn_id, self.next_number + 1, {}, end + ending),
        ]


async def _in_store(settings: Settings, chat: StoredChat) -> bytes:
    """Readers may have had these last tokens from a shared store, so the answer keeps them."""
    pieces: list[bytes] = []
    if settings.store.shared:
        with anyio.move_on_after(_SECONDS_FOR_STORE), suppress(StoreError):
            while page := (
                await settings.store.read(chat.record.key, chat.holder or "", len(pieces))
            ).chunks:
                pieces += page
    log = b"".join(pieces)
    return b"" if log.endswith(DONE) else log


def _caught_up(stored: UIMessage, log: bytes, settings: Settings) -> UIMessage:
    recorder = Recorder(None, settings.sdk_version)
    recorder.record(list(parts_in(log)))
    message = recorder.message
    calls = {part["toolCallId"]: part for part in stored["parts"] if is_tool(part)}
    return message | {
        "parts": [_merged(part, calls.get(part.get("toolCallId"))) for part in message["parts"]]
    }


def _merged(logged: MessagePart, stored: MessagePart | None) -> MessagePart:
    """Before version 7 a log cannot restate an answered approval, so the history's is kept."""
    if stored is None:
        return logged
    if logged["state"] == "input-streaming" and stored["state"] != "input-streaming":
        return stored
    return {"approval": stored["approval"], **logged} if "approval" in stored else logged
