"""Who may do what. A request must pass three checks, and none can stand in for another.

1. `owner` names the user, or else the answer is 401.
2. `authorize`, if the app has one, may refuse.
3. A chat that exists is for the user who began it, and for those whom `share` lets in.
"""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, Literal, Protocol

from starlette.requests import Request

from .._base.errors import RequestError
from .._base.tasks import call
from .http import checked_chat_id, checked_text
from .record import Asker
from .settings import Callback

ChatAction = Literal["send", "answer", "read", "stop", "rename", "delete"]

_ONLY_FOR_OWNERS = ("rename", "delete")
_FORBIDDEN = "You may not use this chat."
_NOT_SHARED = " It is another user's, and only ChatApp(share=...) lets others in."


class _CheckWithAction(Protocol):
    def __call__(
        self, request: Request, chat_id: str, /, *, action: Any
    ) -> Awaitable[bool] | bool: ...


Authorize = Callable[[Request, str], Awaitable[bool] | bool] | _CheckWithAction
"""A function of `(request, chat_id)`, sync or async: may this HTTP request use this chat?

If it has a parameter `action`, it is told what is asked: `send`, `answer`, `read`, `stop`, `rename`
or `delete`. To refuse with your own status and line, raise `RequestError`.
"""

Owner = Callable[[Request], Awaitable[str | None] | str | None]
"""A function of the HTTP request, sync or async: the user's id, or None if not signed in."""


async def allow_all(request: Request, chat_id: str) -> bool:
    """Refuses nothing. Without a history, anyone may then send to, read and stop any chat."""
    return True


def forbidden() -> RequestError:
    return RequestError(_FORBIDDEN, status_code=403)


class Access:
    def __init__(
        self, owner: Owner | None, authorize: Authorize | None, share: Authorize | None
    ) -> None:
        self._owner = owner
        self._authorize = Callback.of("authorize", authorize, "request, chat_id")
        self._share = Callback.of("share", share, "request, chat_id")

    async def user(self, http: Request) -> str | None:
        """None if the app has no users."""
        if self._owner is None:
            return None
        user = await call(self._owner, http)
        if user is None or user == "":
            raise RequestError("Sign in to use this chat.", status_code=401)
        if not isinstance(user, str):
            raise TypeError(f"owner must return a string or None, not {type(user).__name__}")
        return checked_text("The user's id", user)

    async def admit(self, http: Request, chat_id: object, action: ChatAction) -> Asker:
        """The checks that need nothing of the chat. `admit_to` must follow."""
        asker = Asker(user=await self.user(http), chat_id=checked_chat_id(chat_id), context=http)
        if self._authorize and not await self._authorize(http, asker.chat_id, action=action):
            raise forbidden()
        return asker

    async def admit_to(self, chat_owner: str | None, asker: Asker, action: ChatAction) -> Asker:
        if chat_owner is None or chat_owner == asker.user or self._owner is None:
            return replace(asker, chat_owner=asker.user)
        if self._share is None:
            # In earlier releases `authorize` could share a chat, so say what has taken its place.
            hint = _NOT_SHARED if self._authorize else ""
            raise RequestError(_FORBIDDEN + hint, status_code=403)
        if action in _ONLY_FOR_OWNERS or not await self._share(
            asker.context, asker.chat_id, action=action
        ):
            raise forbidden()
        return replace(asker, chat_owner=chat_owner)
