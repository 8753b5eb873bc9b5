"""Drives the translator from a source. Every async entry point is a thin layer over this."""

from collections.abc import AsyncGenerator
from typing import Any

from orjson import dumps

from ._errors import EventError
from ._iterate import AnyIterable, Source
from ._parts import Part
from ._sse import DONE, delta_template, encode_frames
from ._tasks import is_failure
from ._translator import Translator


class Turn:
    """Iterate `parts()` or `frames()`, then call `close()` from the same task."""

    def __init__(self, events: AnyIterable[Any], translator: Translator) -> None:
        self.translator = translator
        self._source = Source(events)
        self._malformed: EventError | None = None

    async def parts(self) -> AsyncGenerator[Part, None]:
        translator = self.translator
        try:
            for part in translator.start():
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

    async def frames(self) -> AsyncGenerator[bytes, None]:
        """The frames of each event as one chunk, which is empty if the event has none."""
        translator = self.translator
        extension, template = translator.extension, b""
        yield encode_frames(translator.start())
        try:
            async for item in self._source:
                if delta := extension(item):
                    yield template % dumps(delta)
                    continue
                yield encode_frames(translator.feed(item))
                if translator.ended:
                    break
                if empty_delta := translator.delta_part(""):
                    template = delta_template(empty_delta)
            parts = translator.finish()
        except BaseException as error:
            parts = self._fail(error)
        yield encode_frames(parts) + DONE

    async def close(self) -> None:
        """With `strict`, this raises the malformed event's error, now that the stream is whole."""
        self.translator.cancel()
        await self._source.aclose()
        malformed, self._malformed = self._malformed, None
        if malformed is not None:
            raise malformed

    def _fail(self, error: BaseException) -> list[Part]:
        if not is_failure(error):
            raise error
        if isinstance(error, EventError):
            self._malformed = error
        return self.translator.fail(error)
