"""A provider's stream as people save it: NDJSON, a JSON array, or raw server-sent events."""

import re
from collections.abc import Iterator

from .._base.lines import InputError, too_long
from .._base.ndjson import DocumentReader, Value
from ..sources._shared.driver import DONE

_SSE_FIELD = re.compile(rb"\s*(data|event|id|retry|):(.*)", re.DOTALL)


class RecordingReader(DocumentReader):
    """Unlike a browser, it numbers lines, and needs no blank line after an event.

    Each line is judged alone, so recordings of either form can be joined end to end.
    """

    def __init__(self) -> None:
        super().__init__()
        self._in_headers = False
        self._data = bytearray()
        self._data_line = 0

    def close(self) -> Iterator[Value]:
        yield from super().close()
        yield from self._end_event()

    def _read(self, number: int, text: bytes) -> Iterator[Value]:
        if self._in_headers or text.startswith(b"HTTP/"):  # As `curl -i` writes them.
            self._in_headers = bool(text.strip())
        elif field := _SSE_FIELD.match(text):
            if field[1] == b"data":
                yield from self._add_data(number, field[2].strip())
        else:
            yield from self._end_event()
            if text.strip() == b"[DONE]":
                yield Value(number, DONE)
            else:
                yield from super()._read(number, text)

    def _add_data(self, number: int, data: bytes) -> Iterator[Value]:
        if data == b"[DONE]":
            yield from self._end_event()
            yield Value(number, DONE)
        elif self._data:
            self._data += b"\n" + data
            if len(self._data) > self._limits.event_bytes:
                raise too_long(self._data_line, self._limits.event_bytes)
        elif data:
            try:
                yield self._parse(number, data)
            except InputError:  # It may go on in the next line.
                self._data, self._data_line = bytearray(data), number

    def _end_event(self) -> Iterator[Value]:
        if self._data:
            data, self._data = bytes(self._data), bytearray()
            yield self._parse(self._data_line, data)
