"""The source and the `send` that every contender gets, with no server in between."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import Any

App = Callable[[Any, Any, Any], Awaitable[None]]

# The version that uvicorn announces. Starlette's responses choose their code path by it.
_SCOPE = {"type": "http", "asgi": {"version": "3.0", "spec_version": "2.3"}}


async def source(events: Iterable[Any]) -> AsyncIterator[Any]:
    for event in events:
        yield event


async def read_into(chunks: list[bytes], app: App) -> bytes:
    """The whole body. `chunks` grows as it is sent."""

    async def send(message: dict[str, Any]) -> None:
        chunks.append(message.get("body", b""))

    await app(_SCOPE, _never_disconnect, send)
    return b"".join(chunks)


async def drain(app: App) -> int:
    """The size of the body. Keeping it would add the same cost to all, and flatten the ratios."""
    size = 0

    async def send(message: dict[str, Any]) -> None:
        nonlocal size
        size += len(message.get("body", b""))

    await app(_SCOPE, _never_disconnect, send)
    return size


def requesting(app: App, body: bytes = b"", line: str = "POST /") -> App:
    """An app as it answers this one request."""
    method, target = line.split()
    path, _, query = target.partition("?")
    request = {
        "method": method,
        "path": path,
        "query_string": query.encode(),
        "headers": [(b"content-type", b"application/json")],
    }

    async def respond(scope: Any, receive: Any, send: Any) -> None:
        unread = [{"type": "http.request", "body": body}]

        async def receive_body() -> Any:
            return unread.pop() if unread else await receive()

        await app(scope | request, receive_body, send)

    return respond


async def _never_disconnect() -> None:
    await asyncio.Event().wait()
