"""The runs of one worker: starting, stopping and draining them. It knows nothing of HTTP."""

import hashlib
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import anyio
from anyio.abc import TaskGroup

from .._base.errors import RequestError
from .._base.expiring import Expiring
from .._base.tasks import off_loop_if_large
from ..stores import StoreError
from .conversation import Conversation
from .mirror import Mirror
from .producer import Opening, Producer
from .settings import Settings

_SECONDS_TO_END = 5.0
_SECONDS_BETWEEN_LOOKS = 0.02
_SECONDS_A_STOP_WAITS = 60.0
"""For a send that it has overtaken."""
_SECONDS_FOR_DRAIN_TO_BEGIN = 0.2
"""uvicorn cancels its requests just before it runs the lifespan's shutdown."""
_SECONDS_FOR_LAST_BYTES = 0.5


Adopt = Callable[[Producer], None]


@dataclass(frozen=True, slots=True)
class Requester:
    """Who asks for a turn."""

    chat_id: str
    owner: str | None
    context: Any
    arrived: float = field(default_factory=time.monotonic)


class Runs:
    def __init__(self, settings: Settings) -> None:
        self.is_draining = False
        self._settings = settings
        self._store = settings.store
        # Without the store, this worker's own runs can still be stopped and guarded.
        self._producers: dict[str, Producer] = {}
        self._starting = 0
        self._stops = Expiring[float](_SECONDS_A_STOP_WAITS, max_entries=100_000)

    async def running(self, chat_id: str) -> str | None:
        """The run that has the chat, on whichever worker."""
        if producer := self._producers.get(chat_id):
            return producer.run_id
        return await self._store.running(chat_id)

    async def start(
        self,
        requester: Requester,
        propose: Callable[[], Awaitable[Conversation | None]],
        *,
        asks: bool,
        is_new: bool,
        size: int = 0,
    ) -> Producer:
        """`asks` unless it continues an answer, and `is_new` if it posts the question too.

        Pass the result to `host` at once.
        """
        interrupts = asks and self._settings.interrupts
        deadline = anyio.current_time() + interrupts * (self._store.lease + _SECONDS_TO_END)
        while True:
            self._refuse_if_draining()
            # A read goes first. A hung store carries out a write when it wakes, long after our 503.
            if await self.running(requester.chat_id) is None:
                conversation = await propose()
                if conversation and (
                    producer := await self.begin(requester, conversation, is_new=is_new, size=size)
                ):
                    return producer
            elif interrupts:
                await self.stop(requester.chat_id)
            if anyio.current_time() >= deadline:
                raise RequestError(
                    "This chat is still answering. Wait for it, or stop it.", status_code=409
                )

    async def begin(
        self,
        requester: Requester,
        conversation: Conversation,
        *,
        is_new: bool = False,
        size: int = 0,
    ) -> Producer | None:
        """None if another run was first."""
        self._refuse_if_draining()
        # The id names the turn's messages, so that any worker can tell which run a Stop means.
        tags = map(_tag, (conversation.question_id, conversation.answer_id))
        mirror = Mirror(self._store, requester.chat_id, "-".join([secrets.token_hex(12), *tags]))
        producer = None
        self._starting += 1
        try:
            if await mirror.begin() and (plan := await conversation.claim(mirror.run_id)):
                prepare = partial(
                    Opening,
                    self._settings,
                    plan,
                    conversation.answer_id,
                    requester.context,
                    requester.owner,
                )
                opening = await off_loop_if_large(size, prepare)
                is_stopped = is_new and await self._take_stop(requester, conversation.question_id)
                producer = Producer(self._settings, conversation, mirror, opening)
                self._producers[requester.chat_id] = producer
                if is_stopped or (self._stops.take(_stop_key(requester)) or 0) > requester.arrived:
                    producer.stop()
        finally:
            self._starting -= 1
            if producer is None:
                await mirror.give_up()
        return producer

    async def host(self, work: Callable[[Adopt], Awaitable[None]]) -> None:
        """Run `work`, and the producers that it hands to its argument, to the end of them all.

        If this task is cancelled, the producers are cut short, unless `drain` has them in hand.
        """
        producers: list[Producer] = []
        done, shield = anyio.Event(), anyio.CancelScope(shield=True)

        def adopt(group: TaskGroup, producer: Producer) -> None:
            producers.append(producer)
            group.start_soon(producer.produce, partial(self._forget, producer))

        async def shielded() -> None:
            try:
                with shield:
                    async with anyio.create_task_group() as group:
                        await work(partial(adopt, group))
            finally:
                done.set()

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

    async def stop(self, chat_id: str, message_id: str | None = None) -> bool:
        """Whether there was a run. It waits for its end, so that the page may send again."""
        run_id = await self.running(chat_id)
        if run_id is None or (message_id and not _is_about(run_id, message_id)):
            return False
        if (producer := self._producers.get(chat_id)) and producer.run_id == run_id:
            producer.stop()
            with anyio.move_on_after(_SECONDS_TO_END):
                await producer.ended.wait()
            return True
        if self._settings.recover:  # Its worker may be dead.
            await self._store.mark(chat_id, f"stopped:{run_id}", 1, self._settings.approval_ttl)
        await self._store.stop(chat_id)
        with anyio.move_on_after(_SECONDS_TO_END):
            while await self._store.running(chat_id) == run_id:
                await anyio.sleep(_SECONDS_BETWEEN_LOOKS)
        return True

    async def was_stopped(self, chat_id: str, run_id: str) -> bool:
        return bool(await self._store.mark(chat_id, f"stopped:{run_id}", 0, 1))

    async def stop_when_it_comes(self, requester: Requester, message_id: str | None) -> None:
        """A Stop may overtake its send. One that names no message stops only a send in progress."""
        if message_id is None:
            self._stops.put(_stop_key(requester), time.monotonic())
        else:
            with suppress(StoreError):  # A run of this worker can be stopped without the store.
                await self._mark_stop(requester, message_id, 1)

    async def stop_has_met(self, requester: Requester, message_id: str) -> None:
        """The send was there, so one that brings the same message again is not stopped."""
        with suppress(StoreError):
            await self._mark_stop(requester, message_id, 2)

    async def drain(self, timeout: float) -> None:
        self.is_draining = True
        try:
            await self._until_idle(timeout)
        finally:
            for producer in self._producers.values():
                producer.cut_short()
        await self._until_idle(2 * _SECONDS_TO_END)

    async def _until_idle(self, timeout: float) -> None:
        with anyio.move_on_after(timeout):
            while self._producers or self._starting:
                await anyio.sleep(_SECONDS_BETWEEN_LOOKS)
            await anyio.sleep(_SECONDS_BETWEEN_LOOKS)  # For the senders' last bytes.

    async def _wind_down(self, producers: list[Producer], done: anyio.Event) -> None:
        if all(producer.ended.is_set() for producer in producers):
            return
        await anyio.sleep(_SECONDS_FOR_DRAIN_TO_BEGIN)
        for producer in producers:
            if not self.is_draining:
                producer.cut_short(cancelled=True)
            await producer.ended.wait()
        with anyio.move_on_after(_SECONDS_FOR_LAST_BYTES):
            await done.wait()

    async def _take_stop(self, requester: Requester, message_id: str) -> bool:
        if await self._mark_stop(requester, message_id, 0) != 1:
            return False
        return await self._mark_stop(requester, message_id, 2) == 1

    async def _mark_stop(self, requester: Requester, message_id: str, level: int) -> int:
        """1 is a Stop that waits for its send, and 2 one that has met it."""
        name = f"stop:{_tag(f'{requester.owner}:{message_id}')}"
        return await self._store.mark(requester.chat_id, name, level, _SECONDS_A_STOP_WAITS)

    def _forget(self, producer: Producer) -> None:
        if self._producers.get(producer.chat_id) is producer:
            del self._producers[producer.chat_id]

    def _refuse_if_draining(self) -> None:
        if self.is_draining:
            raise RequestError("The server is restarting. Try again in a moment.", status_code=503)


def _tag(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:12]


def _is_about(run_id: str, message_id: str) -> bool:
    _, *tags = run_id.split("-")
    return _tag(message_id) in tags or not tags  # An earlier release's runs have none.


def _stop_key(requester: Requester) -> str:
    return repr((requester.owner, requester.chat_id))
