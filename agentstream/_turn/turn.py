"""Drives a source through the translator: iterates it, always ends the turn, and closes it."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from functools import partial
from typing import Any, Protocol

import anyio.lowlevel

from .._base.errors import (
    AgentError,
    EventError,
    Failure,
    RequestError,
    StoreError,
    store_unavailable,
)
from .._base.iterate import AnyIterable, Source, arguments_of
from .._base.tasks import Job, call, is_failure, logged, run_shielded
from .._translator import Outcome, Translator
from .._wire.parts import Part, UIMessage
from .._wire.request import ChatRequest, context_of

OnFinish = Callable[[UIMessage, Outcome], object]
"""A sync or async function of the message that the page holds, and of how the turn ended."""

TextWriter = Callable[[str], Awaitable[None]]

# Neither a source nor a sink need ever suspend, so other tasks get to run this often.
_EVENTS_PER_CHECKPOINT = 256


def request_for(events: object, given: ChatRequest | None) -> ChatRequest | None:
    """By default, the one that the source got. Without it, an answered pause is a new message."""
    if given is not None:
        return given
    found = [each for each in arguments_of(events) if isinstance(each, ChatRequest)]
    return found[0] if len({id(context_of(each)) for each in found}) == 1 else None


async def take_answers(request: ChatRequest | None) -> None:
    """Take the request's cards from the record, unless this turn has. Raises `AgentError`."""
    context = context_of(request) if request else None
    if request is None or context is None or context.desk is None:
        return
    try:
        await context.desk.open(
            request.continued["id"] if request.continued else context.answer_id or ""
        )
    except RequestError as refusal:
        raise AgentError(str(refusal), code="approval_expired") from None
    except StoreError as error:
        raise AgentError(str(store_unavailable(error)), code="save_failed") from None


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
        self._context = translator.context
        self._context.answer_id, self._context.is_stopped = translator.message_id, False
        self.translator = translator
        self.opening = translator.start()
        self.undelivered: list[Part] = []
        """The parts that ended a stopped turn, which no sink was given."""
        self.write_frames: Callable[[bytes], Awaitable[None]] | None = None
        """For a sink that only encodes its parts: where a plain call's frames may go directly."""
        self._source = Source(events)
        self._on_finish = on_finish
        self._held_back: list[Part] = []
        """`finish`, until `on_finish` has saved the message."""
        self._job = Job()
        self._stopped_by: Failure | None = None
        self._malformed: EventError | None = None

    def stop(self, failure: Failure | None = None) -> None:
        """Cancel a turn that is being `run`. Without a failure, its outcome is `cancelled`."""
        if not self._job.cancelled:
            self._stopped_by = failure
        self._context.is_stopped = True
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
        if self._held_back and not self.stopped:
            self._job = Job()
            await self._job.run(partial(sink.write, self._held_back), *watchers)

    async def parts(self) -> AsyncGenerator[Part, None]:
        translator = self.translator
        try:
            for part in self.opening:
                yield part
            for part in await self._begin():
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
                if translator.outcome:
                    parts = await self._recorded(parts)
                for part in parts:
                    yield part
        finally:
            await self.close()
        for part in self._held_back:
            yield part

    async def discard(self) -> None:
        """The turn is refused before it begins, so there is nothing to report."""
        await self._source.aclose()

    async def end(self) -> None:
        """End the turn, unless it has ended, whatever its source is doing."""
        self.undelivered += self.translator.interrupt(self._stopped_by)
        self._context.is_stopped = True
        await self._record_cards()

    async def close(self) -> None:
        """With `strict`, this raises the malformed event's error, now that the stream is whole."""
        try:
            await self.end()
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
        write_frames: Any = None if record else self.write_frames
        shortcut = translator.shortcut() if write_frames else None
        until_checkpoint = _EVENTS_PER_CHECKPOINT
        await sink.write(self.opening)
        if not job.cancelled and (ending := await self._begin()):
            await sink.write(ending)
        if job.cancelled or translator.outcome:
            return
        try:
            async for item in self._source:
                if job.cancelled:  # The source swallowed its cancellation.
                    return
                if delta := extension(item):
                    if record:
                        record(delta)
                    await write_text(delta)
                elif shortcut and (frames := shortcut(item)):
                    await write_frames(frames)
                else:
                    parts = translator.feed(item)
                    if translator.outcome:
                        ending = parts
                        break
                    if parts:
                        await sink.write(parts)
                    if empty_delta := translator.delta_part(""):
                        write_text = sink.text_writer(empty_delta)
                if job.cancelled:
                    return
                until_checkpoint -= 1
                if not until_checkpoint:
                    until_checkpoint = _EVENTS_PER_CHECKPOINT
                    await anyio.lowlevel.checkpoint()
            else:
                ending = [] if job.cancelled else translator.finish()
        except BaseException as error:
            ending = self._fail(error)
        if ending:
            await sink.write(await self._recorded(ending))

    async def _begin(self) -> list[Part]:
        """The turn's ending, if its source must not start."""
        translator = self.translator
        try:
            await take_answers(translator.request)
        except AgentError as refusal:
            return translator.fail(refusal)
        if not self._context.asks_again:
            return []
        return await self._recorded([*translator.ask_again(), *translator.finish()])

    async def _recorded(self, ending: list[Part]) -> list[Part]:
        """What may go out now. The page must not show success for a message that is not saved."""
        await self._record_cards()
        if self._on_finish is not None and self.translator.failure is None:
            ending, self._held_back = ending[:-1], ending[-1:]
        return ending

    async def _record_cards(self) -> None:
        translator, desk = self.translator, self._context.desk
        if desk is not None and translator.outcome:
            await desk.close(translator.outcome, translator.pauses.waiting_ids())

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
            return
        if self._held_back:
            self._held_back = self.translator.in_place_of_finish()

    def _fail(self, error: BaseException) -> list[Part]:
        if not is_failure(error):
            raise error
        if isinstance(error, EventError):
            self._malformed = error
        return self.translator.fail(error)
