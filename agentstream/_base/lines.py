"""Bytes, cut anywhere, to numbered lines of UTF-8. No I/O."""

from collections.abc import Iterator
from typing import NamedTuple

from .limits import DEFAULT_LIMITS, Limits


class InputError(ValueError):
    """Input that cannot be read. Its text names the line, and never quotes it."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")
        self.line = line


class Line(NamedTuple):
    number: int
    text: bytes
    """UTF-8, not yet validated, without its line ending."""


class LineDecoder:
    """Splits on LF, CRLF and CR, and on nothing else. Blank lines are kept.

    `feed` and `close` are generators, so that the lines before an `InputError` come out first.
    Exhaust each before the next call, and make none after an error.
    """

    def __init__(self, limits: Limits = DEFAULT_LIMITS) -> None:
        self._max_bytes = limits.event_bytes
        self._partial = bytearray()
        self._number = 1
        self._after_cr = False

    def feed(self, chunk: bytes) -> Iterator[Line]:
        if not chunk:
            return
        rest = chunk.removeprefix(b"\n") if self._after_cr else chunk
        self._after_cr = chunk.endswith(b"\r")
        for piece in rest.splitlines(keepends=True):
            content = piece.rstrip(b"\r\n")
            if len(self._partial) + len(content) > self._max_bytes:
                raise too_long(self._number, self._max_bytes)
            self._partial += content
            if len(content) < len(piece):
                yield self._take()

    def close(self) -> Iterator[Line]:
        """The last line, if it had no line ending."""
        if self._partial:
            yield self._take()

    def _take(self) -> Line:
        line = Line(self._number, bytes(self._partial))
        self._partial.clear()
        self._number += 1
        return line


def too_long(line: int, max_bytes: int) -> InputError:
    return InputError(line, f"it is longer than the limit of {max_bytes} bytes (event_bytes)")
