"""Drives a source through the translator: iterates it, always ends the turn, and closes it."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from functools import partial
from typing import Any, Protocol

import anyio.lowlevel

from .._base.errors import EventError, Failure
from .._base.iterate import AnyIterable, Source
from .._base.tasks import Job, call, is_failure, logged, run_shielded
from .._translator import Outcome, Translator
from .._wire.parts import Part, UIMessage

OnFinish = Callable[[UIMessage, Outcome], object]
"""Sync or async. It gets the message that the page holds, and how the turn ended."""

TextWriter = Callable[[str], Awaitable[None]]

# Neither a source nor a sink need ever suspend, so other tasks get to run this often.
_EVENTS_PER_CHECKPOINT = 256


class Sink(Protocol):
    """Where a turn's parts go. It never raises: to end the turn, it calls `Turn.stop`."""

    async def write(self, parts: list[Part]) -> None: ...

    def text_writer(self, empty_delta: Part) -> TextWriter:
        """What adds text to this block. Nearly every event does only that, so it gets no part."""


class Turn:
    """Either `run` it into a sink, or iterate its `parts`."""

    def __init__(
        self, events: AnyIterable[Any], translator: Translator, on_finish: OnFinish | None = None
    ) -> None:
        if not (on_finish is None or callable(on_finish)):
            raise TypeError("on_finish must be a function of (message, outcome)")
        if on_finish is not None:
            translator.record()
        if translator.request is not None:
            translator.request._notes.answer_id = translator.message_id
        self.translator = translator
        self.opening = translator.start()
        self.undelivered: list[Part] = []
        """The parts that ended a stopped turn, which no sink was given."""
        self._source = Source(events)
        self._on_finish = on_finish
        self._job = Job()
        self._stopped_by: Failure | None = None
        self._malformed: EventError | None = None

    def stop(self, failure: Failure | None = None) -> None:
        """Cancel a turn that is being `run`. Without a failure, its outcome is `cancelled`."""
        if not self._job.cancelled:
            self._stopped_by = failure
        self._job.cancel()

    def stop_again(self) -> None:
        """For a source that has swallowed its cancellation."""
        self._job.cancel_again()

    @property
    def stopped(self) -> bool:
        return self._job.cancelled

    async def run(self, sink: Sink, *watchers: Callable[[], Awaitable[object]]) -> None:
        """One task iterates the source and closes it. The first watcher to return stops it."""

        async def work() -> None:
            try:
                await self._deliver(sink)
            except BaseException as error:
                if not self._job.is_stray(error):
                    raise
                await self._rescue(sink)
            finally:
                self._job.protect()
                await self.close()

        await self._job.run(work, *watchers)

    async def parts(self) -> AsyncGenerator[Part, None]:
        translator = self.translator
        try:
            for part in self.opening:
                yield part
            items = None
            while not translator.ended:
                try:
                    items = items or aiter(self._source)
                    parts = translator.feed(await anext(items))
                except StopAsyncIteration:
                    parts = translator.finish()
                except BaseException as error:
                    parts = self._fail(error)
                for part in parts:
                    yield part
        finally:
            await self.close()

    async def discard(self) -> None:
        """The turn is refused before it begins, so there is nothing to report."""
        await self._source.aclose()

    async def close(self) -> None:
        """With `strict`, this raises the malformed event's error, now that the stream is whole."""
        self.undelivered += self.translator.interrupt(self._stopped_by)
        try:
            await self._source.aclose()
        finally:
            on_finish, self._on_finish = self._on_finish, None
            if on_finish is not None:
                await run_shielded(partial(self._report, on_finish))
        malformed, self._malformed = self._malformed, None
        if malformed is not None:
            raise malformed

    async def _deliver(self, sink: Sink) -> None:
        translator, job = self.translator, self._job
        extension = translator.extension
        record = translator.recorder.extend if translator.recorder else None
        write_text: Any = None
        until_checkpoint = _EVENTS_PER_CHECKPOINT
        await sink.write(self.opening)
        if job.cancelled:
            return
        try:
            async for item in self._source:
                if job.cancelled:  # The source swallowed its cancellation.
                    return
                if delta := extension(item):
                    if record:
                        record(delta)
                    await write_text(delta)
                else:
                    if parts := translator.feed(item):
                        await sink.write(parts)
                    if translator.outcome:
                        return
                    if empty_delta := translator.delta_part(""):
                        write_text = sink.text_writer(empty_delta)
                if job.cancelled:
                    return
                until_checkpoint -= 1
                if not until_checkpoint:
                    until_checkpoint = _EVENTS_PER_CHECKPOINT
                    await anyio.lowlevel.checkpoint()
            ending = [] if job.cancelled else translator.finish()
        except BaseException as error:
            ending = self._fail(error)
        if ending:
            await sink.write(ending)

    async def _rescue(self, sink: Sink) -> None:
        """End the turn after a cancellation that came while the source was held at a `yield`.

        The source's own timeout or task group cancels whatever its task awaits, which was the sink.
        """
        await self._source.aclose()
        await anyio.lowlevel.checkpoint()  # A cancellation from outside is raised again here.
        stray = RuntimeError("Its own timeout or task group cancelled it at a `yield`")
        await sink.write(self.translator.fail(stray))

    async def _report(self, on_finish: OnFinish) -> None:
        with logged("on_finish"):
            await call(on_finish, self.translator.record().message, self.translator.outcome)

    def _fail(self, error: BaseException) -> list[Part]:
        if not is_failure(error):
            raise error
        if isinstance(error, EventError):
            self._malformed = error
        return self.translator.fail(error)
