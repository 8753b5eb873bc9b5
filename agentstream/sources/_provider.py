"""What the providers' mappers share: their driver, lenient reading, and a model call's ending."""

import inspect
from collections.abc import AsyncGenerator, Awaitable, Iterator, Mapping
from typing import Any, Protocol

from .. import events
from .._iterate import AnyIterable, Closing, Source
from .._json import loads
from ..events import Event

Json = Mapping[str, Any]
ProviderStream = AnyIterable[Any] | Awaitable[AnyIterable[Any]]

DONE = object()
"""Stands for a recording's `data: [DONE]`, which the SDKs keep to themselves."""

_FILTERED = ("refusal", "content_filter")
_CUT_OFF = "The call was cut off before it was complete, and did not run."


class Mapper(Protocol):
    """One or more model calls, chunk by chunk. No I/O."""

    recognised: bool
    """Some chunk was of this provider's format."""

    def feed(self, chunk: Any) -> list[Event]: ...

    def finish(self) -> list[Event]:
        """The stream has ended."""


def map_stream(stream: ProviderStream, mapper: Mapper) -> AsyncGenerator[Event, None]:
    chunks = _Chunks(stream)
    return Closing(_mapped(chunks, mapper), chunks.aclose)


class _Chunks:
    """A stream, or the request that will open one."""

    def __init__(self, stream: ProviderStream) -> None:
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


def plain(chunk: Any) -> Json:
    """An SDK's object as the JSON that the server sent, with fields that the SDK does not know."""
    if hasattr(chunk, "model_dump"):
        chunk = chunk.model_dump(by_alias=True, exclude_unset=True, warnings=False)
    return mapping(chunk)


# Compatible servers bend every field, so one of the wrong type reads as absent.


def mapping(value: Any) -> Json:
    return value if isinstance(value, dict | Mapping) else {}


def mappings(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, Mapping)] if isinstance(value, list) else []


def string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def integer(value: Any) -> int | None:
    return value if type(value) is int else None


def only(fields: Json, *names: str) -> dict[str, Any]:
    return {name: fields[name] for name in names if fields.get(name) is not None}


def parse_arguments(text: str) -> Any:
    """A call's input. Text that is not JSON is kept: they are the model's words."""
    try:
        input = loads(text) if text.strip() else None
    except ValueError:
        return text
    return {} if input is None else input


class Citations:
    """Held until the text ends, since a source part would cut its Markdown in two."""

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._held: list[Event] = []

    def page(self, url: Any, title: Any = None) -> None:
        if string(url).lower().startswith(("https://", "http://")):
            self._hold(url, events.source(url, title=string(title) or None))
        else:  # A page would make a link of it, `javascript:` and all.
            self.document(string(title) or url, "text/plain")

    def document(self, title: Any, media_type: str, filename: str | None = None) -> None:
        if string(title):
            self._hold(title, events.source(title=title, media_type=media_type, filename=filename))

    def release(self) -> list[Event]:
        held, self._held = self._held, []
        return held

    def _hold(self, key: str, source: Event) -> None:
        if key not in self._seen:
            self._seen.add(key)
            self._held.append(source)


def usage(input: Any, output: Any, total: Any = None, **more: Any) -> Iterator[Event]:
    """One model call's figures, if it gave any."""
    if integer(total) is None and integer(input) is not None and integer(output) is not None:
        total = input + output
    figures = {"input": input, "output": output, "total": total, **more}
    if given := {name: n for name, n in figures.items() if type(n) in (int, float)}:
        yield events.usage(**given, incremental=True)


def stopped(reason: str, *, answered: bool) -> Event:
    if reason in _FILTERED and not answered:
        return failed("content_filtered")
    return events.done(reason or None)


def cut_off(call_id: str, name: str) -> Event:
    """Settles a call that the model did not finish, so that no tool loop runs it."""
    return {**events.tool_result(call_id, _CUT_OFF, is_error=True), "name": name}


def failed(code: str) -> Event:
    """Without a message, so that the line is the error policy's."""
    return {"type": "error", "code": code}


def refused(error: Any) -> Event:
    """In its envelope, which tells the classifier that a model's API is speaking."""
    return {"type": "error", "message": {"error": error}}
