"""A history in SQLite or PostgreSQL. SQLAlchemy is imported only when one is made."""

from collections.abc import Collection, Sequence
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING

from .._base.extras import needs_extra
from .._base.limits import DEFAULT_APPROVAL_TTL, check_positive
from ._history import Chat, StoredMessage

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncEngine


class SqlHistory:
    """Takes a URL, or an engine from `create_async_engine`. It makes its own tables.

    It needs asyncio, and the extra `sql` for SQLite or `postgres` for PostgreSQL. A transaction may
    take `timeout` seconds. A run waits in `paused` for `approval_ttl` seconds.
    """

    def __init__(
        self,
        url_or_engine: "str | AsyncEngine",
        *,
        timeout: float = 10.0,
        approval_ttl: float = DEFAULT_APPROVAL_TTL,
    ) -> None:
        with needs_extra("postgres" if str(url_or_engine).startswith("postgres") else "sql"):
            from ._database import Database
            from ._queries import Queries, SqlPausedRuns

        check_positive(finite=True, timeout=timeout, approval_ttl=approval_ttl)
        self._database = Database(url_or_engine, timeout)
        self._queries = Queries(self._database)
        self.paused = SqlPausedRuns(self._database, approval_ttl)
        """For the `paused=` option of a framework's source."""

    async def chat(self, chat_id: str) -> Chat | None:
        return await self._database.transact(partial(self._queries.chat, chat_id))

    async def chats(
        self, owner: str, limit: int, before: tuple[datetime, str] | None
    ) -> list[Chat]:
        return await self._database.transact(partial(self._queries.chats, owner, limit, before))

    async def messages(self, chat_id: str) -> list[StoredMessage]:
        return await self._database.transact(partial(self._queries.messages, chat_id))

    async def save(
        self, chat: Chat, messages: Sequence[StoredMessage], expected: Collection[str | None]
    ) -> bool:
        return await self._database.transact(partial(self._queries.save, chat, messages, expected))

    async def rename(self, chat_id: str, title: str) -> None:
        await self._database.transact(partial(self._queries.rename, chat_id, title))

    async def delete(self, chat_id: str) -> None:
        await self._database.transact(partial(self._queries.delete, chat_id))

    async def aclose(self) -> None:
        """Close the engine that it made from a URL. One of your own stays open."""
        await self._database.aclose()
