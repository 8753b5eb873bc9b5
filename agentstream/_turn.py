"""Drives the translator from a source. Every async entry point is a thin layer over this."""

from collections.abc import AsyncGenerator, Callable
from functools import partial
from typing import Any

import anyio.lowlevel
from orjson import dumps

from ._errors import EventError, Failure
from ._iterate import AnyIterable, Source
from ._parts import Part, UIMessage
from ._recorder import Recorder
from ._sse import DONE, delta_template, encode_frames
from ._tasks import call, is_failure, logged, run_shielded
from ._translator import Outcome, Translator

OnFinish = Callable[[UIMessage, Outcome], object]


class Turn:
    """Iterate `parts()` or `frames()`, then call `close()` from the same task."""

    def __init__(
        self, events: AnyIterable[Any], translator: Translator, on_finish: OnFinish | None = None
    ) -> None:
        if not (on_finish is None or callable(on_finish)):
            raise TypeError("on_finish must be a function of (message, outcome)")
        self.translator = translator
        self._source = Source(events)
        self._malformed: EventError | None = None
        self._on_finish = on_finish
        self._recorder = None
        if on_finish is not None:
            self._recorder = Recorder(translator.continued, translator.sdk_version)
        self.opening = self._record(translator.start())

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
                for part in self._record(parts):
                    yield part
        finally:
            await self.close()

    async def frames(self) -> AsyncGenerator[bytes, None]:
        """The frames of each event as one chunk, which is empty if the event has none."""
        translator = self.translator
        extension, template = translator.extension, b""
        record = self._recorder.extend if self._recorder else None
        yield encode_frames(self.opening)
        try:
            async for item in self._source:
                if delta := extension(item):
                    if record:
                        record(delta)
                    yield template % dumps(delta)
                    continue
                yield encode_frames(self._record(translator.feed(item)))
                if translator.outcome:
                    break
                if empty_delta := translator.delta_part(""):
                    template = delta_template(empty_delta)
            parts = translator.finish()
        except BaseException as error:
            parts = self._fail(error)
        yield encode_frames(self._record(parts)) + DONE

    def interrupt(self, failure: Failure | None = None) -> list[Part]:
        """End the turn where it stands, if it has not ended."""
        return self._record(self.translator.interrupt(failure))

    async def rescue(self) -> bytes:
        """The last frames, after a cancellation that came while the source was held at a `yield`.

        Its own timeout or task group cancels whatever its task awaits, which then is our `send`.
        """
        await self._source.aclose()
        await anyio.lowlevel.checkpoint()  # A cancellation from outside is raised again here.
        if self.translator.ended:
            return b""
        stray = RuntimeError("Its own timeout or task group cancelled it at a `yield`")
        return encode_frames(self._record(self.translator.fail(stray))) + DONE

    async def close(self) -> None:
        """With `strict`, this raises the malformed event's error, now that the stream is whole."""
        self.interrupt()
        try:
            await self._source.aclose()
        finally:
            on_finish, self._on_finish = self._on_finish, None
            if on_finish is not None:
                await run_shielded(partial(self._report, on_finish))
        malformed, self._malformed = self._malformed, None
        if malformed is not None:
            raise malformed

    def _record(self, parts: list[Part]) -> list[Part]:
        if self._recorder is not None:
            self._recorder.record(parts)
        return parts

    async def _report(self, on_finish: OnFinish) -> None:
        assert self._recorder is not None
        with logged("on_finish"):
            await call(on_finish, self._recorder.message, self.translator.outcome)

    def _fail(self, error: BaseException) -> list[Part]:
        if not is_failure(error):
            raise error
        if isinstance(error, EventError):
            self._malformed = error
        return self.translator.fail(error)
