"""Feeds a package's stream to its mapper, and closes that stream."""

import inspect
from collections.abc import AsyncGenerator, Awaitable
from contextlib import aclosing
from typing import Any, Protocol

from ..._base.iterate import AnyIterable, Closing, Source
from ...events import Event
from .endings import cut_off

Stream = AnyIterable[Any] | Awaitable[AnyIterable[Any]]

DONE = object()
"""Stands for a recording's `data: [DONE]`, which the SDKs keep to themselves."""


class Mapper(Protocol):
    """A stream, chunk by chunk. No I/O."""

    def feed(self, chunk: Any) -> list[Event]: ...

    def finish(self) -> list[Event]:
        """The stream has ended."""


class ProviderMapper(Mapper, Protocol):
    recognised: bool
    """Some chunk was of this provider's format."""


def map_stream(stream: Stream, mapper: Mapper) -> AsyncGenerator[Event, None]:
    chunks = _Chunks(stream)
    return Closing(_mapped(chunks, mapper), chunks.aclose)


def map_replies(stream: Stream, mapper: ProviderMapper) -> AsyncGenerator[Event, None]:
    """As `map_stream`, and a failure closes each half-streamed call, which a retry would run."""
    chunks = _Chunks(stream)
    return Closing(_closing_calls(_mapped(chunks, mapper)), chunks.aclose)


async def _closing_calls(mapped: AsyncGenerator[Event, None]) -> AsyncGenerator[Event, None]:
    streaming: dict[str, str] = {}
    async with aclosing(mapped):
        try:
            async for event in mapped:
                if event["type"] == "tool_input_delta" and "name" in event:
                    streaming[str(event["id"])] = event["name"]
                elif event["type"] == "tool_call" or event["type"] == "tool_result":
                    streaming.pop(str(event["id"]), None)
                elif event["type"] == "error":
                    for call in streaming.items():
                        yield cut_off(*call)
                yield event
        except Exception:
            for call in streaming.items():
                yield cut_off(*call)
            raise


class _Chunks:
    """A stream, or the request that will open one."""

    def __init__(self, stream: Stream) -> None:
        self._stream: Any = stream
        self._source = None if inspect.isawaitable(stream) else _source(stream)

    async def open(self) -> Source[Any]:
        if self._source is None:
            self._source = _source(await self._stream)
        return self._source

    async def aclose(self) -> None:
        if self._source is not None:
            await self._source.aclose()
        elif inspect.iscoroutine(self._stream):
            self._stream.close()


def _source(stream: Any) -> Source[Any]:
    # Without `stream=True` an SDK returns one whole reply, which would iterate over its fields.
    return Source([stream] if hasattr(stream, "model_dump") else stream)


async def _mapped(chunks: _Chunks, mapper: Mapper) -> AsyncGenerator[Event, None]:
    try:
        async for chunk in await chunks.open():
            for event in mapper.feed(chunk):
                yield event
                if event["type"] == "error":
                    return
        for event in mapper.finish():
            yield event
    finally:
        await chunks.aclose()
