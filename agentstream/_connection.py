"""One ASGI response in flight: the body, keepalives, a send timeout and the disconnect."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress

import anyio
import anyio.lowlevel
from starlette.types import Message, Receive, Send

from ._log import log
from ._sse import KEEPALIVE
from ._tasks import CHUNKS_PER_CHECKPOINT, Job

# The watchdog reads a counter instead of setting a timer for each chunk.
_LOOKS_PER_PERIOD = 4


class Connection:
    def __init__(
        self, receive: Receive, send: Send, keepalive: float | None, send_timeout: float | None
    ) -> None:
        self._receive = receive
        self._send = send
        self._keepalive = keepalive
        self._send_timeout = send_timeout
        self._job = Job()
        self._sent = 0
        self._unsent = b""
        self._sending = True
        self._body_ended = False
        self._pinging: anyio.Event | None = None

    async def serve(
        self,
        start: Message,
        chunks: AsyncGenerator[bytes, None],
        clean_up: Callable[[], Awaitable[None]],
        rescue: Callable[[], Awaitable[bytes]] | None = None,
    ) -> None:
        """Send the chunks. One task iterates them and then cleans up, however that ends."""

        async def work() -> None:
            try:
                # From ASGI 2.4 on, sending to a reader who has left raises OSError.
                with suppress(OSError):
                    await self._send(start)
                    try:
                        await self._send_body(chunks)
                    except BaseException as error:
                        if rescue is None or not self._job.is_stray(error):
                            raise
                        await self._send_body(_just(self._unsent + await rescue()))
            finally:
                self._job.protect()
                await chunks.aclose()
                await clean_up()

        try:
            await self._job.run(work, self._wait_for_disconnect, self._watch)
        finally:
            # The body stays open until now, so the reader's next request finds the turn saved.
            if self._body_ended and not self._job.cancelled:
                with suppress(OSError), anyio.move_on_after(self._send_timeout):
                    await self._send(
                        {"type": "http.response.body", "more_body": False, "body": b""}
                    )

    async def _send_body(self, chunks: AsyncGenerator[bytes, None]) -> None:
        send, job, until_checkpoint = self._send, self._job, CHUNKS_PER_CHECKPOINT
        self._sending = False
        async for chunk in chunks:
            if job.cancelled:  # The source swallowed its cancellation.
                return
            if chunk:
                self._sending = True
                try:
                    if self._pinging is not None:
                        await self._pinging.wait()
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
                except BaseException:
                    self._unsent = chunk
                    raise
                self._sending = False
                self._sent += 1
            until_checkpoint -= 1
            if not until_checkpoint:
                until_checkpoint = CHUNKS_PER_CHECKPOINT
                await anyio.lowlevel.checkpoint()
        self._body_ended = True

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
            elif (
                keepalive is not None and quiet + tick > keepalive * 0.999 and not self._body_ended
            ):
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


async def _just(chunk: bytes) -> AsyncGenerator[bytes, None]:
    yield chunk
