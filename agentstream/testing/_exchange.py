"""One request as `fetch` makes it: redirects, a status, and then server-sent events."""

from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import urljoin

import anyio
from anyio.abc import TaskGroup

from .._base.sse_decoder import SSEDecoder
from ._checker.wire import LIMITS
from ._transport import Connection, Head, Request, Transport

_MOST_REDIRECTS = 20
_SHOWN_CHARACTERS = 2000
_GRACE_SECONDS = 1


class HTTPError(AssertionError):
    """The backend answered with a status outside 200 to 299."""

    def __init__(self, request: Request, head: Head, body: bytes) -> None:
        self.status = head.status
        self.headers = head.headers
        self.body = body.decode(errors="replace")
        location = head.headers.get("location", "").partition("?")[0]
        detail = f"a redirect to {location!r}" if location else repr(self.body[:_SHOWN_CHARACTERS])
        super().__init__(f"{request} answered {self.status}: {detail}")


class Exchange:
    def __init__(
        self, transport: Transport, request: Request, tasks: TaskGroup, timeout: float | None
    ) -> None:
        self.request = request
        self.head: Head | None = None
        self.body = bytearray()
        """As much as has arrived."""
        self.complete = False
        self.closed = False
        self._transport = transport
        self._tasks = tasks
        self._timeout = timeout
        self._connection: Connection | None = None
        self._waiting = anyio.CancelScope()
        self._decoder = SSEDecoder(limits=LIMITS)
        self._events: deque[str] = deque()

    async def open(self) -> None:
        await self._wait(self._open, "no response")

    async def next_event(self) -> str | None:
        """Its data; None at the body's end, or once closed. Comments do not put off the timeout."""
        if not self._events:
            await self._wait(self._read_event, "no frame")
        return self._events.popleft() if self._events and not self.closed else None

    async def read_body(self) -> None:
        async def read() -> None:
            while self._connection and (chunk := await self._connection.read()) is not None:
                self.body += chunk

        await self._wait(read, "no whole body")

    async def aclose(self) -> None:
        """May be called from another task than the reader's, and wakes it."""
        self.closed = True
        self._waiting.cancel()
        connection, self._connection = self._connection, None
        if connection:
            await connection.aclose()

    async def abandon(self) -> None:
        """Close while an exception is on its way, which nothing here should delay or replace."""
        with anyio.move_on_after(_GRACE_SECONDS, shield=True), suppress(Exception):
            await self.aclose()

    async def _wait(self, step: Callable[[], Awaitable[None]], missing: str) -> None:
        if self.closed:
            return
        with anyio.move_on_after(self._timeout) as self._waiting:
            await step()
        if self._waiting.cancelled_caught and not self.closed:
            raise TimeoutError(f"{self.request} sent {missing} for {self._timeout} s (timeout)")

    async def _open(self) -> None:
        for redirects_left in reversed(range(_MOST_REDIRECTS + 1)):
            connection = self._connection = self._transport.connect(self.request, self._tasks)
            head = self.head = await connection.head()
            if 200 <= head.status < 300:
                return
            body = bytearray()
            while (chunk := await connection.read()) is not None:
                body += chunk
            await connection.aclose()  # The app's own exception says more than its status 500.
            target = self._redirect(head)
            if target is None or not redirects_left:
                raise HTTPError(self.request, head, bytes(body))
            self.request = self.request._replace(target=target)

    def _redirect(self, head: Head) -> str | None:
        """Only a redirect that keeps the method and the origin is followed."""
        if head.status not in (307, 308) or "location" not in head.headers:
            return None
        origin = self._transport.origin
        url = urljoin(origin + self.request.target, head.headers["location"])
        return url.removeprefix(origin) if url.startswith(f"{origin}/") else None

    async def _read_event(self) -> None:
        while self._connection and not (self._events or self.complete):
            chunk = await self._connection.read()
            if chunk is None:
                self.complete = True
            else:
                self.body += chunk
                self._events += self._decoder.feed(chunk)
