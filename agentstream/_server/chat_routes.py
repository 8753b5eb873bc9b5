"""The routes that come with a history: list, load, rename and delete."""

import base64
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime

from starlette.requests import Request
from starlette.responses import Response

from .._base.errors import RequestError
from .._base.json import dumps
from .._base.limits import Limits
from .._wire.request import decode_body
from ..history import Chat
from .access import ChatAction
from .chats import Chats
from .conversation import Requester
from .http import NO_STORE, checked_text, read_body
from .stored_chat import asking

_DEFAULT_PAGE, _LONGEST_PAGE = 50, 200
_LONGEST_CURSOR = 8192
_SMALL_BODY = Limits(request_bytes=16 * 1024)


@dataclass(frozen=True, slots=True)
class ChatRoutes:
    _chats: Chats
    _owner_of: Callable[[Request], Awaitable[str | None]]
    _admit: Callable[[Request, object, ChatAction], Awaitable[tuple[Requester, bool]]]

    async def list(self, http: Request) -> Response:
        owner = await self._owner_of(http)
        limit, cursor = _limit(http.query_params.get("limit")), http.query_params.get("cursor")
        before = _read_cursor(cursor) if cursor else None
        found = await asking(self._chats.history.chats(owner or "", limit + 1, before))
        chats = [
            {"id": chat.id, "title": chat.title, "updatedAt": chat.updated_at.isoformat()}
            for chat in found[:limit]
        ]
        return _json(
            dumps({"chats": chats, "next": _cursor(found[limit - 1]) if found[limit:] else None})
        )

    async def load(self, http: Request) -> Response:
        if not http.path_params["chat_id"]:
            return await self.list(http)
        chat, is_running = await self._chats.load(await self._known_chat(http, "read"))
        if chat.header is None:
            raise _unknown()
        head = dumps({"id": chat.id, "title": chat.header.title, "running": is_running})
        messages = ",".join(row.body for row in chat.rows[: len(chat.rows) - is_running])
        return _json(b'%b,"messages":[%b]}' % (head[:-1], messages.encode()))

    async def rename(self, http: Request) -> Response:
        body, http = await read_body(http, _SMALL_BODY)
        chat_id = await self._known_chat(http, "rename")
        title = checked_text("title", decode_body(body, _SMALL_BODY).get("title"))
        await asking(self._chats.history.rename(chat_id, title))
        return Response(status_code=204)

    async def delete(self, http: Request) -> Response:
        await self._chats.delete(await self._known_chat(http, "delete"))
        return Response(status_code=204)

    async def _known_chat(self, http: Request, action: ChatAction) -> str:
        requester, exists = await self._admit(http, http.path_params["chat_id"], action)
        if not exists:
            raise _unknown()
        return requester.chat_id


def _unknown() -> RequestError:
    return RequestError("There is no such chat.", status_code=404)


def _json(body: bytes) -> Response:
    return Response(body, headers=NO_STORE, media_type="application/json")


def _limit(text: str | None) -> int:
    if not text:
        return _DEFAULT_PAGE
    if text.isdecimal() and len(text) < 20 and int(text) > 0:
        return min(int(text), _LONGEST_PAGE)
    raise RequestError("limit must be a positive whole number.")


def _cursor(chat: Chat) -> str:
    return (
        base64.urlsafe_b64encode(dumps([chat.updated_at.isoformat(), chat.id])).decode().rstrip("=")
    )


def _read_cursor(cursor: str) -> tuple[datetime, str]:
    try:
        time, id = json.loads(base64.urlsafe_b64decode(cursor[:_LONGEST_CURSOR] + "=="))
        if (before := datetime.fromisoformat(time)).tzinfo is not None:
            return before, checked_text("id", id)
    except (ValueError, TypeError, RecursionError):
        pass
    raise RequestError("cursor must be the `next` of an earlier page.")
