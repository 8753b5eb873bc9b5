"""Lets any number of idle pages wait for their chats to change, with one query a second."""

from collections.abc import Callable
from contextlib import suppress

import anyio

from ..._base.detached import Background
from ..._base.errors import StoreError
from ...history import Chat, History
from ..stored_chat import asking

_SECONDS_BETWEEN_LOOKS = 1.0

IsChanged = Callable[[Chat | None], bool]


class Watcher:
    """Its task lives for as long as someone waits."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._waiting: dict[str, dict[anyio.Event, IsChanged]] = {}
        self._background = Background()
        self._is_looking = False

    async def wait(self, chat_id: str, is_changed: IsChanged, seconds: float) -> bool:
        """False if nothing happened in time."""
        self._waiting.setdefault(chat_id, {})[news := anyio.Event()] = is_changed
        try:
            if not self._is_looking:
                self._is_looking = True
                self._background.start(self._look, is_for_all=True)
            with anyio.move_on_after(seconds):
                await news.wait()
            return news.is_set()
        finally:
            del self._waiting[chat_id][news]
            if not self._waiting[chat_id]:
                del self._waiting[chat_id]

    def wake(self, chat_id: str) -> None:
        """This worker has changed the chat itself."""
        for news in self._waiting.get(chat_id, ()):
            news.set()

    async def _look(self) -> None:
        try:
            await anyio.sleep(_SECONDS_BETWEEN_LOOKS)
            while waiting := {id: dict(each) for id, each in self._waiting.items()}:
                with suppress(StoreError):
                    found = {
                        chat.id: chat for chat in await asking(self._history.find(list(waiting)))
                    }
                    for id, waiters in waiting.items():
                        for news, is_changed in waiters.items():
                            if is_changed(found.get(id)):
                                news.set()
                await anyio.sleep(_SECONDS_BETWEEN_LOOKS)
        finally:
            self._is_looking = False
