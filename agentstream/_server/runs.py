"""The runs of one worker: starting, stopping and draining them. It knows nothing of HTTP."""

from collections.abc import Awaitable, Callable
from functools import partial

import anyio
from anyio.abc import TaskGroup

from .._base.errors import RequestError
from .._base.tasks import off_loop_if_large
from .._wire.request import ChatRequest
from .conversation import Conversation, Requester
from .mirror import Mirror
from .producer import Opening, Producer
from .settings import Settings
from .stops import EarlyStops, is_meant, new_run_id

_SECONDS_TO_END = 5.0
_SECONDS_BETWEEN_LOOKS = 0.02
_SECONDS_FOR_DRAIN_TO_BEGIN = 0.2
"""uvicorn cancels its requests just before it runs the lifespan's shutdown."""
_SECONDS_FOR_LAST_BYTES = 0.5


Adopt = Callable[[Producer], None]


class Runs:
    def __init__(self, settings: Settings) -> None:
        self.early_stops = EarlyStops(settings.store)
        self._is_draining = self._is_out_of_time = False
        self._settings = settings
        self._store = settings.store
        # Without the store, this worker's own runs can still be stopped and guarded.
        self._producers: dict[str, Producer] = {}
        self._starting = 0

    async def running(self, chat_id: str) -> str | None:
        """The run that has the chat, on whichever worker."""
        if producer := self._producers.get(chat_id):
            return producer.run_id
        return await self._store.running(chat_id)

    async def start(
        self,
        requester: Requester,
        request: ChatRequest,
        propose: Callable[[], Awaitable[Conversation | None]],
    ) -> Producer:
        """Pass the result to `host` at once. `propose` gives None for a chat that is busy."""
        interrupts = self._settings.interrupts and request.continued is None
        is_new_question = (
            not (request.continued or request.message_id) and request.trigger == "submit-message"
        )
        # A dead worker's lease has to run out.
        deadline = anyio.current_time() + self._store.lease + _SECONDS_TO_END
        while True:
            self._refuse_if_draining()
            # A read goes first. A hung store carries out a write when it wakes, long after our 503.
            if await self.running(requester.chat_id) is None:
                conversation = await propose()
                if conversation and (
                    producer := await self.begin(requester, conversation, is_new_question)
                ):
                    return producer
            elif interrupts:
                await propose()  # A send that is refused must stop nothing.
                await self.stop(requester.chat_id)
            if not interrupts or anyio.current_time() > deadline:
                raise RequestError(
                    "This chat is still answering. Wait for it, or stop it.", status_code=409
                )

    async def begin(
        self, requester: Requester, conversation: Conversation, is_new_question: bool = False
    ) -> Producer | None:
        """None if another run was first."""
        self._refuse_if_draining()
        mirror, stops = (
            Mirror(self._store, requester.chat_id, new_run_id(conversation)),
            self.early_stops,
        )
        producer = None
        self._starting += 1
        try:
            if not await mirror.begin():
                return None
            prepare = partial(
                Opening,
                self._settings,
                await conversation.plan(),
                conversation.answer_id,
                requester,
            )
            opening = await off_loop_if_large(conversation.size, prepare)
            if not await conversation.claim(mirror.run_id):
                return None
            is_stopped = is_new_question and await stops.take_named(
                requester, conversation.question_id
            )
            producer = self._producers[requester.chat_id] = Producer(
                self._settings, conversation, mirror, opening
            )
        finally:
            self._starting -= 1
            if producer is None:
                await mirror.give_up()
        if is_stopped or stops.take_unnamed(requester):
            producer.stop()
        elif self._is_out_of_time:
            producer.cut_short()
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
        if run_id is None or not is_meant(run_id, message_id):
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

    async def drain(self, timeout: float) -> None:
        self._is_draining = True
        try:
            await self._until_idle(timeout)
        finally:
            self._is_out_of_time = True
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
            if not self._is_draining:
                producer.cut_short(cancelled=True)
            await producer.ended.wait()
        with anyio.move_on_after(_SECONDS_FOR_LAST_BYTES):
            await done.wait()

    def _forget(self, producer: Producer) -> None:
        if self._producers.get(producer.chat_id) is producer:
            del self._producers[producer.chat_id]

    def _refuse_if_draining(self) -> None:
        if self._is_draining:
            raise RequestError("The server is restarting. Try again in a moment.", status_code=503)
