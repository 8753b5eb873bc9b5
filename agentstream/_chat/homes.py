"""Where a source keeps things for a chat, and how they are removed when the chat is deleted."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field

from .._base.errors import StoreError
from .._base.log import log
from .._wire.context import RELEASED, Forget, PausedRuns
from ..stores import Entry, Store

_MOST_KEEPERS = 32
_MOST_LEFT = 256

Left = tuple[str, str]
"""The kind of thing that a source has left behind, and its key."""


class Keepers:
    """The checkpointers, stores and sessions that this process has seen an app's sources use."""

    def __init__(self) -> None:
        self._by_kind: dict[str, dict[int, tuple[object, Forget]]] = {}
        self._overflowed: set[str] = set()

    def add(self, kind: str, keeper: object, forget: Forget) -> None:
        # An agent that is built for each request may bring a new one each time.
        keepers = self._by_kind.setdefault(kind, {})
        keepers.pop(id(keeper), None)
        keepers[id(keeper)] = keeper, forget
        if len(keepers) > _MOST_KEEPERS:
            del keepers[next(iter(keepers))]
            self._overflowed.add(kind)

    async def forget(self, left: Iterable[Left]) -> list[str]:
        """Returns the threads that no keeper here could reach. Raises `StoreError` if one fails."""
        unreached = []
        for kind, key in left:
            keepers = list(self._by_kind.get("thread" if kind == RELEASED else kind, {}).values())
            try:
                found = [await forget(keeper, key) for keeper, forget in keepers]
            except Exception as error:
                log.exception("What a source keeps for a chat could not be removed.")
                raise StoreError("A source's data could not be removed. See on_delete.") from error
            is_gone = True in found or (None in found and kind not in self._overflowed)
            if kind == "thread" and not is_gone:
                unreached.append(key)
        return unreached


@dataclass(slots=True)
class ChatHome:
    key: str
    paused: PausedRuns
    keepers: Keepers | None = None
    """None without a history, where no chat is ever deleted."""
    left: list[Left] = field(default_factory=list)
    owner: str | None = None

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
