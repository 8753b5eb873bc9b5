"""A request's body and chat id coming in, and a stream going out."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field

import anyio
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message, Receive, Scope, Send

from .._base.errors import RequestError
from .._base.limits import Limits
from .._base.tasks import Job
from .._base.values import mend
from .._response.connection import Connection
from .._wire.request import check_media_type, check_size
from .._wire.sse import SSE_HEADERS

NO_STORE = {"cache-control": "no-store"}
_LONGEST_TEXT = 256


def checked_chat_id(chat_id: object) -> str:
    if (id := checked_text("id", chat_id)).endswith("/stream") or "\n" in id:
        raise RequestError("id must fit a route: no line break, and no /stream at its end.")
    return id


def no_such_chat() -> RequestError:
    return RequestError("There is no such chat.", status_code=404)


def checked_text(name: str, value: object) -> str:
    """Short, and of characters that any database can hold."""
    if not (isinstance(value, str) and 0 < len(value) <= _LONGEST_TEXT):
        raise RequestError(f"{name} must be a string of 1 to {_LONGEST_TEXT} characters.")
    if "\0" in value or mend(value) != value:
        raise RequestError(f"{name} must not hold U+0000 or half of a surrogate pair.")
    return value


async def read_body(http: Request, limits: Limits) -> tuple[bytes, Request]:
    """The body, and a request from which the user's code can read it again."""
    declared = http.headers.get("content-length", "")
    if declared.isdecimal():
        check_size(int(declared[:20]), limits)
    received = bytearray()
    try:
        async for piece in http.stream():
            check_size(len(received) + len(piece), limits)
            received += piece
    except ClientDisconnect:
        raise RequestError("The request body was cut off.") from None
    body = bytes(received)
    if body:
        check_media_type(http.headers.get("content-type", ""))
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def receive() -> Message:
        # A disconnect is the reader's business, not the agent's.
        if not unread:
            await anyio.sleep_forever()
        return unread.pop()

    return body, Request(http.scope, receive)


@dataclass(frozen=True, slots=True)
class ChunkStream:
    """An ASGI app that sends these chunks for as long as someone reads them."""

    chunks: AsyncGenerator[bytes, None]
    keepalive: float | None
    send_timeout: float | None
    headers: Mapping[str, str] = field(default_factory=lambda: SSE_HEADERS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = [(name.encode(), value.encode()) for name, value in self.headers.items()]
        start = {"type": "http.response.start", "status": 200, "headers": headers}
        job, periods = Job(), (self.keepalive, self.send_timeout)
        connection = Connection(start, receive, send, *periods, on_lost=job.cancel)

        async def relay() -> None:
            async with aclosing(self.chunks):
                await connection.begin()
                async for chunk in self.chunks:
                    if chunk:
                        await connection.write(chunk)
                    del chunk
                    if job.cancelled:
                        return
            connection.body_ended = True

        async with connection.held_open(lambda: job.cancelled):
            await job.run(relay, *connection.watchers)
