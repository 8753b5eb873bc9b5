"""Where a source keeps things for a chat, and how they are removed when the chat is deleted."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field

from .._base.log import log
from .._wire.context import Forget, PausedRuns
from ..stores import Entry, Store

_MOST_KEEPERS = 32
_MOST_LEFT = 256

Left = tuple[str, str]
"""The kind of thing that a source has left behind, and its key."""


class Keepers:
    """The checkpointers, stores and sessions that this process has seen an app's sources use."""

    def __init__(self) -> None:
        self._by_kind: dict[str, dict[int, tuple[object, Forget]]] = {}

    def add(self, kind: str, keeper: object, forget: Forget) -> None:
        # An agent that is built for each request may bring a new one each time.
        keepers = self._by_kind.setdefault(kind, {})
        keepers.pop(id(keeper), None)
        keepers[id(keeper)] = keeper, forget
        if len(keepers) > _MOST_KEEPERS:
            del keepers[next(iter(keepers))]

    async def forget(self, left: Iterable[Left], *, warns: bool) -> bool:
        """False if something may have stayed."""
        is_gone = True
        for kind, key in left:
            keepers = list(self._by_kind.get(kind, {}).values())
            if warns and kind == "thread" and not keepers:
                log.warning(
                    "A deleted chat may have left a thread in a checkpointer that this process has "
                    "not used yet. Remove it in ChatApp(on_delete=...), which can take `threads`."
                )
            for keeper, forget in keepers:
                try:
                    await forget(keeper, key)
                except Exception:
                    log.exception("What a source keeps for a chat could not be removed.")
                    is_gone = False
        return is_gone


@dataclass(slots=True)
class ChatHome:
    key: str
    paused: PausedRuns
    keepers: Keepers | None = None
    """None without a history, where no chat is ever deleted."""
    left: list[Left] = field(default_factory=list)

    def note(self, kind: str, key: str, keeper: object, forget: Forget) -> None:
        if self.keepers is not None:
            self.keepers.add(kind, keeper, forget)
            others = (each for each in self.left if each != (kind, key))
            self.left = [*others, (kind, key)][-_MOST_LEFT:]


@dataclass(frozen=True, slots=True)
class PausedInStore:
    store: Store
    chat_key: str
    seconds: float

    async def put(self, key: str, run: bytes, /) -> None:
        await self._replace(key, await self.store.load(self.chat_key, key), run, self.seconds)

    async def take(self, key: str, /) -> bytes | None:
        kept = await self.store.load(self.chat_key, key)
        if kept is not None and kept.data and await self._replace(key, kept, b"", 1.0):
            return kept.data
        return None

    async def _replace(self, key: str, before: Entry | None, run: bytes, seconds: float) -> bool:
        entry, expected = Entry(secrets.token_hex(8), run), before.revision if before else None
        return await self.store.save(self.chat_key, key, entry, expected, seconds)
