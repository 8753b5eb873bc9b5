"""Keeps a `session` in step with the chat, across a Stop, an edit and a change of version.

A session's items have no ids, so its turns are matched with the chat's by their questions. A page
can only ask questions and take turns out. Only the server's own copy of the chat can add answers.
"""

import copy
import inspect
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import accumulate
from pathlib import Path
from typing import Any

from agents import RunContextWrapper, Session, SQLiteSession

from ..._base.expiring import Expiring
from ..._base.json import dumps
from ..._wire.request import ChatRequest, context_of
from .._shared.conversation import GO_ON, NO_REPLY
from .._shared.fields import Json, mappings, string
from .._shared.identity import is_named_after_chat
from .._shared.refused import first_turn_to_rewrite

_starts = Expiring[int](max_entries=100_000)
"""How many turns a session had before a chat's first. It may be a user's, and outlast a chat."""


@dataclass(slots=True)
class _Turn:
    start: int
    """The index of its question among all the items."""
    items: list[Json]

    @property
    def question(self) -> str:
        return _text(self.items[0])

    @property
    def texts(self) -> list[str]:
        texts = (_text(item) for item in self.items if item.get("role") == "assistant")
        return ["".join(text.split()) for text in texts if text != NO_REPLY.text]

    @property
    def results(self) -> int:
        return sum(item.get("type") == "function_call_output" for item in self.items)

    def has_answer_of(self, shown: "_Turn") -> bool:
        """The application may have added items of its own after the answer."""
        said = "".join(shown.texts)
        has_text = said in accumulate(self.texts) if said else not self.texts
        return has_text and self.results >= shown.results


class ChatSession:
    def __init__(self, session: Session, request: ChatRequest, context: Any) -> None:
        self._session, self._request = session, request
        self._is_trusted = context_of(request).is_trusted
        self._is_regenerate = request.trigger == "regenerate-message"
        is_again = self._is_regenerate or bool(request.message_id)
        self._goes_back = is_again and request.continued is None
        takes_context = "wrapper" in inspect.signature(session.get_items).parameters
        self._scope: Any = {"wrapper": RunContextWrapper(context)} if takes_context else {}

    async def begin_turn(self, chat: list[Json], question: list[Json]) -> list[Json]:
        """The run's input. `chat` has the whole chat's items, and ends with any new `question`."""
        items, past = await self._items(), _turns(chat)
        self._note_for_deletion()
        if question:
            past.pop()
        held = _turns(items)
        start = self._start(held, is_first=not past)
        good = self._before_refused(past, is_asking=bool(question))
        goes_back = self._goes_back or len(good) < len(past)
        kept, known = self._agreed(held, good, start, question, goes_back=goes_back)
        if past and not good and start is None:
            kept = min(kept, max(len(held) - len(past), 0))
        end = held[kept].start if kept < len(held) else len(items)
        if any(map(_is_compaction, items[end:])):  # The answers before it would be lost with it.
            end, known = 0, 0
        if self._is_trusted:
            missing = [item for turn in past[known:] for item in turn.items]
        else:
            missing = _as_texts(past[len(good) :], held[kept:])
        if missing and _is_filler(missing[-1]):
            missing.pop()
        for _ in items[end:]:
            await self._session.pop_item(**self._scope)
        await self._add(missing)
        ends_on_text = any(i.get("role") == "assistant" for i in [*items[:end], *missing][-1:])
        if not question and ends_on_text:
            return [{"role": "user", "content": GO_ON.text}]
        return question

    async def finish_turn(self, step: list[Json]) -> None:
        """The SDK saves a step only at its end. Add what it lacks of one that was cut short."""
        turns = _turns(await self._items())
        saved = {_identity(item) for turn in turns[-1:] for item in turn.items}
        known = saved | set(map(_identity, step))
        # The result of a hosted call that was approved has another type, and is the provider's.
        paired = (i for i in step if "output" not in i or ("function_call", i["call_id"]) in known)
        await self._add([item for item in paired if _identity(item) not in saved])

    def _before_refused(self, past: list[_Turn], *, is_asking: bool) -> list[_Turn]:
        """The turns before the first that the session must get anew."""
        messages = self._request.messages[: -1 if is_asking else None]
        first = first_turn_to_rewrite(messages)
        if first is None:
            return past
        rewritten = sum(message["role"] == "user" for message in messages[first:])
        return past[: max(len(past) - rewritten, 0)]

    def _agreed(
        self,
        held: list[_Turn],
        past: list[_Turn],
        start: int | None,
        question: list[Json],
        *,
        goes_back: bool,
    ) -> tuple[int, int]:
        """How many of the session's turns stay, and how many of the chat's it then has."""
        if not (self._is_trusted or goes_back):
            return len(held), len(past)
        pairs = _pairs(held[:-1] if goes_back and start is None else held, past, start)
        compacted = max(
            (n for n, turn in enumerate(held) if any(map(_is_compaction, turn.items))), default=-1
        )
        kept, known = start, 0
        for at, index in pairs:
            if self._is_trusted and known and index > known:
                break
            if self._is_trusted and at > compacted and not held[at].has_answer_of(past[index]):
                return at, index
            kept, known = at + 1, index + 1
        if known and known == len(past) and not goes_back:
            return len(held), known
        if kept is not None and (self._is_trusted or known == len(past)):
            return kept, known
        return self._asked_again(held, question, is_first=not past), known

    def _asked_again(self, held: list[_Turn], question: list[Json], *, is_first: bool) -> int:
        """Where nothing says how far back the chat goes, as little as possible is taken out."""
        if self._is_regenerate and question:
            same = (n for n, turn in enumerate(held) if turn.question == _text(question[-1]))
            return max(same, default=len(held))
        return max(len(held) - 1, 0) if self._goes_back and is_first else len(held)

    def _start(self, held: list[_Turn], *, is_first: bool) -> int | None:
        """The session's turn at which this chat begins, if that is known."""
        home, messages = context_of(self._request).home, self._request.messages
        chat = home.key if home and self._is_trusted else [m.get("id") for m in messages[:1]]
        key = dumps([self._session.session_id, self._request.chat_id, chat]).decode()
        is_alone, latest = self._is_trusted and self._is_own, len(held)
        if is_alone:
            # What an application puts in to begin with has no answer. A deleted chat's turns have.
            latest = next((n for n, turn in enumerate(held) if turn.items[1:]), latest)
        if is_first and not self._goes_back:
            _starts.put(key, latest, len(key))
        return min(_starts.peek(key) or 0, latest) if is_alone else _starts.peek(key)

    @property
    def _is_own(self) -> bool:
        return is_named_after_chat(self._session.session_id, self._request)

    def _note_for_deletion(self) -> None:
        if (home := context_of(self._request).home) and self._is_own:
            home.note("thread", self._session.session_id, self._session, _clear)

    async def _items(self) -> list[Any]:
        settings = getattr(self._session, "session_settings", None)
        if settings is not None and settings.limit is not None:
            return await self._session.get_items(sys.maxsize, **self._scope)
        return await self._session.get_items(**self._scope)

    async def _add(self, items: list[Any]) -> None:
        if items:
            await self._session.add_items(items, **self._scope)


async def _clear(session: Session, session_id: str) -> bool:
    """A session reaches only its own items, but its database can be opened for any other's."""
    if type(session) is SQLiteSession and Path(session.db_path).is_file():
        tables = session.sessions_table, session.messages_table
        reopened = SQLiteSession(session_id, session.db_path, *tables)
        try:
            await reopened.clear_session()
        finally:
            reopened.close()
    elif session.session_id == session_id:
        await session.clear_session()
    elif type(session).__name__ == "SQLAlchemySession":  # Importing it needs SQLAlchemy.
        sibling = copy.copy(session)
        sibling.session_id = session_id
        await sibling.clear_session()
    else:
        return False
    return True


def _turns(items: Iterable[Json]) -> list[_Turn]:
    turns: list[_Turn] = []
    for index, item in enumerate(items):
        if item.get("role") == "user" and not (turns and _is_filler(item)):
            turns.append(_Turn(index, [item]))
        elif turns:
            turns[-1].items.append(item)
    return turns


def _as_texts(shown: list[_Turn], held: list[_Turn]) -> list[Json]:
    """The page's questions, each with the text of the answer that the session had."""
    items: list[Json] = []
    for number, turn in enumerate(shown):
        own = held[number].items if number < len(held) else []
        said = "\n\n".join(_text(item) for item in own if item.get("role") == "assistant")
        items += [turn.items[0], {"role": "assistant", "content": said or NO_REPLY.text}]
    return items


def _pairs(held: list[_Turn], past: list[_Turn], start: int | None) -> list[tuple[int, int]]:
    """The places of the turns with the same question: the first from `start`, or else the last."""
    ours, theirs = list(range(start or 0, len(held))), list(range(len(past)))
    if start is None:
        ours, theirs = ours[::-1], theirs[::-1]
    questions = [held[n].question for n in ours], [past[n].question for n in theirs]
    blocks = SequenceMatcher(None, *questions, autojunk=False).get_matching_blocks()
    return sorted((ours[a + n], theirs[b + n]) for a, b, size in blocks for n in range(size))


def _text(item: Json) -> str:
    content = item.get("content")
    blocks = (block.get("text") or block.get("refusal") for block in mappings(content))
    return string(content) or "".join(map(string, blocks))


def _identity(item: Json) -> tuple[Any, Any]:
    if "call_id" in item:
        return item.get("type"), item["call_id"]
    return item.get("role"), _text(item)


def _is_filler(item: Json) -> bool:
    return item.get("role") == "user" and _text(item) == GO_ON.text


def _is_compaction(item: Json) -> bool:
    return item.get("type") == "compaction"
