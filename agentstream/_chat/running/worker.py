"""The turns of one worker: starting, stopping and draining them. It knows nothing of HTTP."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import anyio
from anyio.abc import TaskGroup

from ..._base.detached import Background
from ..._base.errors import RequestError, StoreError
from ..._base.expiring import Expiring
from ..._base.tasks import off_loop_if_large
from ..._wire.request import ChatRequest
from ..record import Asker, Claim, Found, Records
from ..settings import Settings
from ..turn import Busy
from .log import Log
from .producer import Producer, prepare
from .stops import SECONDS_A_STOP_WAITS, is_meant

T = TypeVar("T")

_SECONDS_TO_END = 5.0
_SECONDS_BETWEEN_LOOKS = 0.05
_SECONDS_FOR_DRAIN_TO_BEGIN = 0.2
"""uvicorn cancels its requests just before it runs the lifespan's shutdown."""
_SECONDS_FOR_LAST_BYTES = 0.5
_MOST_RACES = 8


class Worker:
    def __init__(self, settings: Settings, records: Records[Any], lease: float) -> None:
        self.records = records
        self.producers: dict[str, Producer] = {}
        """By chat id. These can be stopped and followed while the record is out of reach."""
        self._settings, self._lease = settings, lease
        self._agents = Background()
        self._unnamed_stops = Expiring[float](SECONDS_A_STOP_WAITS, max_entries=100_000)
        self._is_draining = self._is_out_of_time = False
        self._busy = 0

    async def host(self, work: Callable[["Visit"], Awaitable[T]]) -> T:
        """Run `work`, and the turns that it starts, to the end of them all.

        A turn lives in the ASGI call that began it, so that a server which shuts down waits for it.
        If this task is cancelled, the turns are cut short, unless `drain` has them in hand.
        """
        producers: list[Producer] = []
        done, shield = anyio.Event(), anyio.CancelScope(shield=True)
        results: list[T] = []
        errors: list[Exception] = []

        async def shielded() -> None:
            try:
                with shield:
                    async with anyio.create_task_group() as group:
                        try:
                            results.append(await work(Visit(self, group, producers)))
                        except Exception as error:  # Raised here, it would come inside a group.
                            errors.append(error)
            finally:
                done.set()
                for producer in producers:  # A closing loop can cancel one before its first step.
                    producer.ended.set()

        async with anyio.create_task_group() as outer:
            outer.start_soon(shielded)
            try:
                await done.wait()
            except anyio.get_cancelled_exc_class():
                try:
                    with anyio.CancelScope(shield=True):
                        await self._wind_down(producers, done)
                finally:
                    shield.cancel()
                raise
        if errors:
            raise errors[0]
        return results[0]

    async def start(
        self, visit: "Visit", found: Found, asker: Asker, posted: ChatRequest, size: int
    ) -> Producer:
        """Raises `RequestError` or `StoreError`, and then nothing has changed."""
        interrupts = self._settings.interrupts and posted.continued is None
        # A dead worker's lease has to run out.
        deadline, races = anyio.current_time() + self._lease + 2 * _SECONDS_TO_END, 0
        while races < _MOST_RACES:
            try:
                if producer := await visit.take(
                    partial(self.records.claim, found, asker, posted, size)
                ):
                    return producer
                races += 1
            except Busy:
                if not interrupts or anyio.current_time() > deadline:
                    raise
                await self.stop(found, asker, None)
            found = await self.records.look(asker.chat_id, posted)
        raise Busy

    async def stop_here(self, asker: Asker, message_id: str | None) -> bool:
        """True if this worker had that run, and has ended it."""
        if message_id is None:  # It also means a send that this worker has begun to receive.
            self._unnamed_stops.put(_key(asker), asker.arrived)
        producer = self.producers.get(asker.chat_id)
        if producer is None or not is_meant(producer.id, message_id):
            return False
        is_running = not producer.translator.ended
        producer.stop()
        with anyio.move_on_after(_SECONDS_TO_END):
            await producer.ended.wait()
        return is_running and not producer.is_superseded

    async def stop(self, found: Found, asker: Asker, message_id: str | None) -> None:
        """It waits for the turn's end, so that the page may send again at once."""
        if not is_meant(holder := found.holder, message_id):
            return
        if (producer := self.producers.get(asker.chat_id)) and producer.id == holder:
            producer.stop()
            with anyio.move_on_after(_SECONDS_TO_END):
                await producer.ended.wait()
            return
        await self.records.stop(found, asker)
        with anyio.move_on_after(_SECONDS_TO_END), suppress(StoreError):
            while (found := await self.records.look(asker.chat_id)).holder == holder:
                if not self.records.is_running(found):  # Its lease has run out meanwhile.
                    await self.records.stop(found, asker)
                await anyio.sleep(2 * _SECONDS_BETWEEN_LOOKS)

    async def drain(self, timeout: float) -> None:
        self._is_draining = True
        try:
            await self._until_idle(timeout)
        finally:
            self._is_out_of_time = True
            for producer in self.producers.values():
                producer.cut_short()
        await self.settle()

    async def settle(self) -> None:
        """A server cancels its requests and exits, which leaves their turns no time to be saved."""
        if self._busy or not self.records.is_idle() or self._is_draining:
            await self._until_idle(2 * _SECONDS_TO_END)

    async def _take(
        self, visit: "Visit", claiming: Callable[[], Awaitable[Claim | None]]
    ) -> Producer | None:
        if self._is_draining:
            raise RequestError("The server is restarting. Try again in a moment.", status_code=503)
        self._busy += 1
        claim = producer = None
        try:
            if (claim := await claiming()) is None:
                return None
            run, turn = await off_loop_if_large(claim.size, partial(prepare, self._settings, claim))
            producer = self.producers[claim.asker.chat_id] = Producer(
                self._settings, claim, run, turn
            )
        finally:
            if producer is None:
                self._busy -= 1
                if claim is not None:
                    await claim.hold.release(None)
        asker = claim.asker
        if claim.is_stopped or (self._unnamed_stops.take(_key(asker)) or 0) > asker.arrived:
            producer.stop()
        elif self._is_out_of_time:
            producer.cut_short()
        visit.producers.append(producer)
        visit.group.start_soon(producer.produce, self._agents, partial(self._forget, producer))
        return producer

    async def _until_idle(self, timeout: float) -> None:
        with anyio.move_on_after(timeout):
            while self._busy or not self.records.is_idle():
                await anyio.sleep(_SECONDS_BETWEEN_LOOKS)
            await anyio.sleep(_SECONDS_BETWEEN_LOOKS)  # For the senders' last bytes.

    async def _wind_down(self, producers: list[Producer], done: anyio.Event) -> None:
        if all(producer.ended.is_set() for producer in producers):
            return
        await anyio.sleep(_SECONDS_FOR_DRAIN_TO_BEGIN)
        for producer in producers:
            if not self._is_draining:
                producer.cut_short(cancelled=True)
            await producer.ended.wait()
        with anyio.move_on_after(_SECONDS_FOR_LAST_BYTES):
            await done.wait()

    def _forget(self, producer: Producer) -> None:
        self._busy -= 1
        if self.producers.get(producer.asker.chat_id) is producer:
            del self.producers[producer.asker.chat_id]


@dataclass(frozen=True, slots=True)
class Visit:
    """One request or job, as the `Host` of the turns that it starts."""

    worker: Worker
    group: TaskGroup
    producers: list[Producer]

    def log_of(self, chat_id: str, holder: str) -> Log | None:
        producer = self.worker.producers.get(chat_id)
        return producer.log if producer is not None and producer.id == holder else None

    async def take(self, claiming: Callable[[], Awaitable[Claim | None]]) -> Producer | None:
        return await self.worker._take(self, claiming)


def _key(asker: Asker) -> str:
    return repr((asker.user, asker.chat_id))
