"""One run, inside the ASGI call that asked for it, beside its reader and its mirror."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio
import anyio.lowlevel
from orjson import dumps

from .._agent.config import RunConfig
from .._approvals.single_use import Approvals
from .._base.errors import RequestError
from .._base.tasks import logged
from .._classifier import failure_for
from .._turn.turn import TextWriter, Turn
from .._wire.parts import Part
from .._wire.restate import restated
from .._wire.sse import DONE, delta_template, encode_frames
from ..stores import StoreError
from .log import Log
from .mirror import Mirror

_SECONDS_FOR_STORE = 2.0
"""How long the reader's last bytes wait for a store that does not answer."""


class Producer:
    def __init__(self, turn: Turn, mirror: Mirror, approvals: Approvals, config: RunConfig) -> None:
        self.log = Log()
        self._turn = turn
        self._mirror = mirror
        self._approvals = approvals
        self._config = config
        self._ending = b""

        start, *rest = turn.opening
        translator = turn.translator
        earlier = restated(translator.continued, translator.sdk_version, config.limits)
        self._replay_opening = encode_frames([start, *earlier, *rest])
        self._room = config.limits.stream_bytes - len(self._replay_opening)
        if self._room < 0:
            limit = f"{config.limits.stream_bytes} bytes (stream_bytes)"
            raise RequestError(f"The message is over the limit of {limit}.", status_code=413)
        self.log.append(encode_frames(turn.opening))

    def stop(self) -> None:
        self._turn.stop()

    async def run(
        self, reader: Callable[[], Awaitable[None]], on_end: Callable[[], object]
    ) -> None:
        """If the server cancels this, the log has no ending, and readers get `producer_lost`."""
        async with anyio.create_task_group() as group:
            group.start_soon(_harmlessly, reader)
            group.start_soon(self._mirror.copy, self.log, self._replay_opening, self.stop)
            try:
                await self._turn.run(self)
                self._append(encode_frames(self._turn.undelivered))
                await self._hand_over()
            except BaseException:
                await self._mirror.give_up()
                raise
            finally:
                on_end()
                self.log.close()

    async def write(self, parts: list[Part]) -> None:
        if parts is not self._turn.opening:  # The log begins with it.
            await self._write(encode_frames(parts))

    def text_writer(self, empty_delta: Part) -> TextWriter:
        template = delta_template(empty_delta)
        return lambda text: self._write(template % dumps(text))

    async def _write(self, chunk: bytes) -> None:
        reader_waits = self.log.is_awaited
        self._append(chunk)
        if self.log.size > self._room:
            self._turn.stop(failure_for("stream_too_large", self._config.errors))
        if not reader_waits:  # The agent may be one that never suspends.
            await anyio.lowlevel.checkpoint()

    def _append(self, chunk: bytes) -> None:
        # The client stops reading at `error`, and may retry at once: the chat must be free by then.
        if self._turn.translator.failure is None:
            self.log.append(chunk)
        else:
            self._ending += chunk

    async def _hand_over(self) -> None:
        with anyio.move_on_after(_SECONDS_FOR_STORE), suppress(StoreError):
            translator = self._turn.translator
            completed = translator.outcome in ("success", "paused")
            await self._approvals.settle(translator.record().message, completed=completed)
        self.log.end_with(self._ending + DONE)
        with anyio.move_on_after(_SECONDS_FOR_STORE):
            await self._mirror.released.wait()


async def _harmlessly(reader: Callable[[], Awaitable[None]]) -> None:
    with logged("Sending to a reader"):
        await reader()
