"""A request's body and chat id coming in, and a stream going out."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass

import anyio
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message, Receive, Scope, Send

from .._connection import Connection
from .._errors import RequestError
from .._limits import Limits
from .._request import check_size
from .._sse import SSE_HEADERS

NO_STORE = {"cache-control": "no-store"}
_LONGEST_CHAT_ID = 256


def checked_chat_id(chat_id: object) -> str:
    if isinstance(chat_id, str) and 0 < len(chat_id) <= _LONGEST_CHAT_ID:
        return chat_id
    raise RequestError(f"id must be a string of 1 to {_LONGEST_CHAT_ID} characters.")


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
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def receive() -> Message:
        # A disconnect is the reader's business, not the agent's.
        if not unread:
            await anyio.sleep_forever()
        return unread.pop()

    return body, Request(http.scope, receive)


@dataclass(frozen=True, slots=True)
class Reader:
    """An ASGI app that sends these chunks for as long as someone reads them."""

    chunks: AsyncGenerator[bytes, None]
    keepalive: float | None
    send_timeout: float | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = [(name.encode(), value.encode()) for name, value in SSE_HEADERS.items()]
        start = {"type": "http.response.start", "status": 200, "headers": headers}
        connection = Connection(receive, send, self.keepalive, self.send_timeout)
        await connection.serve(start, self.chunks, self.chunks.aclose)
