"""One ASGI response in flight: the body, keepalives, a send timeout and the disconnect."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

import anyio
import anyio.lowlevel
from orjson import dumps
from starlette.types import Message, Receive, Send

from .._base.log import log
from .._wire.sse import KEEPALIVE

# The watchdog reads a counter instead of setting a timer for each chunk.
_LOOKS_PER_PERIOD = 4


@dataclass
class Connection:
    """`watchers` return, or `on_lost` is called, when there is no reader any more."""

    _start: Message
    _receive: Receive
    _send: Send
    _keepalive: float | None
    _send_timeout: float | None
    on_lost: Callable[[], None]

    def __post_init__(self) -> None:
        self.watchers = self._wait_for_disconnect, self._watch
        self.write: Callable[[bytes], Awaitable[None]] = self.writer()
        self.has_begun = self.body_ended = False
        self.unsent = b""
        """A chunk whose `write` was cancelled."""
        self._error: Exception | None = None
        self._sent = 0
        self._sending = True
        self._pinging: anyio.Event | None = None

    @asynccontextmanager
    async def held_open(self, is_lost: Callable[[], bool]) -> AsyncIterator[None]:
        """The body stays open to the block's end, so the next request finds the turn saved."""
        try:
            yield
        finally:
            if self.body_ended and not is_lost():
                with suppress(OSError), anyio.move_on_after(self._send_timeout):
                    await self._send(
                        {"type": "http.response.body", "more_body": False, "body": b""}
                    )
        # From ASGI 2.4 on, sending to a reader who has left raises OSError.
        if not isinstance(self._error, OSError | None):
            raise self._error

    async def begin(self) -> None:
        self.has_begun = True
        try:
            await self._send(self._start)
        except Exception as error:
            self._lose(error)
        self._sending = False

    def writer(self, template: bytes = b"") -> Callable[[Any], Awaitable[None]]:
        """What sends a chunk, or else text in this template. That saves a call for each token."""

        async def write(chunk: Any) -> None:
            if template:
                chunk = template % dumps(chunk)
            self._sending = True
            try:
                if self._pinging is not None:
                    await self._pinging.wait()
                await self._send({"type": "http.response.body", "body": chunk, "more_body": True})
            except Exception as error:
                self._lose(error)
            except BaseException:
                self.unsent = chunk
                raise
            self._sending = False
            self._sent += 1

        return write

    def _lose(self, error: Exception) -> None:
        self._error = self._error or error
        self.on_lost()

    async def _wait_for_disconnect(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            await anyio.lowlevel.checkpoint()

    async def _watch(self) -> None:
        """Send keepalives while the source is idle. Return if the reader has stalled or left."""
        keepalive, send_timeout = self._keepalive, self._send_timeout
        tick = (
            min(filter(None, (keepalive, send_timeout)), default=float("inf")) / _LOOKS_PER_PERIOD
        )
        seen, quiet = (self._sent, False), 0.0
        while True:
            await anyio.sleep(tick)
            quiet = quiet + tick if seen == (self._sent, self._sending) else 0.0
            seen = (self._sent, self._sending)
            if self._sending:
                if send_timeout is not None and quiet >= send_timeout:
                    break
            elif keepalive is not None and quiet + tick > keepalive * 0.999 and not self.body_ended:
                try:
                    await self._ping()
                except TimeoutError:
                    break
                except OSError:
                    return
                quiet = -tick
        log.warning("Dropped a reader that took nothing for %s s (send_timeout).", send_timeout)

    async def _ping(self) -> None:
        self._pinging = done = anyio.Event()
        with anyio.fail_after(self._send_timeout):
            await self._send({"type": "http.response.body", "body": KEEPALIVE, "more_body": True})
        self._pinging = None
        done.set()
