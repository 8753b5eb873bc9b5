"""Server-sent events, cut anywhere, to each event's data, by the WHATWG rules. No I/O."""

from codecs import BOM_UTF8
from collections.abc import Iterable

from .limits import DEFAULT_LIMITS, Limits
from .lines import InputError, Line, LineDecoder, too_long


class SSEDecoder:
    """Reads an event stream as a browser does: always as UTF-8, with bad bytes replaced.

    Comments and the fields `event`, `id` and `retry` are skipped. A line or an event longer than
    `limits.event_bytes` is a `ValueError`. Events that precede it in the same chunk are returned
    first, and the next call raises.
    """

    def __init__(self, *, limits: Limits = DEFAULT_LIMITS) -> None:
        self._max_bytes = limits.event_bytes
        self._lines = LineDecoder(limits)
        self._data = bytearray()
        self._error: InputError | None = None

    def feed(self, chunk: bytes) -> list[str]:
        """The data of each event that this chunk completes."""
        return self._read(self._lines.feed(chunk))

    def close(self) -> str | None:
        """The data of a last event that no blank line ended, if any. A browser drops it unread."""
        self._read(self._lines.close())
        return self._take() if self._data else None

    def _read(self, lines: Iterable[Line]) -> list[str]:
        if self._error:
            raise self._error
        events = []
        try:
            for number, text in lines:
                if text:
                    self._field(number, text.removeprefix(BOM_UTF8) if number == 1 else text)
                elif self._data:
                    events.append(self._take())
        except InputError as error:
            self._error = error
            if not events:
                raise
        return events

    def _field(self, number: int, line: bytes) -> None:
        name, _, value = line.partition(b":")
        if name == b"data":
            self._data += value.removeprefix(b" ")
            if len(self._data) > self._max_bytes:
                raise too_long(number, self._max_bytes)
            self._data += b"\n"

    def _take(self) -> str:
        data = self._data[:-1].decode(errors="replace")
        self._data.clear()
        return data
