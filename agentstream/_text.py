"""Bytes, cut anywhere, to numbered lines of UTF-8. No I/O."""

import codecs
from collections.abc import Iterator
from typing import NamedTuple

from ._limits import DEFAULT_LIMITS, Limits

_BOMS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_LONGEST_BOM = max(map(len, _BOMS))
_NOT_UTF8 = b"\xff"


class InputError(ValueError):
    """Input that cannot be read. Its text names the line, and never quotes it."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")
        self.line = line


class Line(NamedTuple):
    number: int
    text: bytes
    """UTF-8, not yet validated, without its line ending."""


class Recoder:
    """UTF-8 or UTF-16, with or without a BOM, to UTF-8 without one."""

    def __init__(self) -> None:
        self._head: bytes | None = b""
        self._utf16: codecs.IncrementalDecoder | None = None

    def feed(self, chunk: bytes, *, final: bool = False) -> bytes:
        if self._head is not None:
            self._head += chunk
            if len(self._head) < _LONGEST_BOM and not final:
                return b""
            encoding, chunk = _detect(self._head)
            self._head = None
            if encoding != "utf-8":
                self._utf16 = codecs.getincrementaldecoder(encoding)("surrogatepass")
        if self._utf16 is None:
            return chunk
        recoded = self._utf16.decode(chunk).encode(errors="surrogatepass")
        if final and self._utf16.getstate()[0]:
            return recoded + _NOT_UTF8  # Cut inside a character: it fails as cut UTF-8 does.
        return recoded


def _detect(head: bytes) -> tuple[str, bytes]:
    for bom, encoding in _BOMS.items():
        if head.startswith(bom):
            return encoding, head.removeprefix(bom)
    # JSON and SSE start with an ASCII character, which in UTF-16 has one zero byte.
    return {0: "utf-16-be", 1: "utf-16-le"}.get(head.find(0, 0, 2), "utf-8"), head


class LineDecoder:
    """Splits on LF, CRLF and CR, and on nothing else. Blank lines are kept.

    `feed` and `close` are generators, so that the lines before an `InputError` come out first.
    Exhaust each before the next call, and make none after an error.
    """

    def __init__(self, limits: Limits = DEFAULT_LIMITS) -> None:
        self._max_bytes = limits.event_bytes
        self._recoder = Recoder()
        self._partial = bytearray()
        self._number = 1
        self._after_cr = False

    def feed(self, chunk: bytes) -> Iterator[Line]:
        yield from self._split(self._recoder.feed(chunk))

    def close(self) -> Iterator[Line]:
        """The last line, if it had no line ending."""
        yield from self._split(self._recoder.feed(b"", final=True))
        if self._partial:
            yield self._take()

    def _split(self, text: bytes) -> Iterator[Line]:
        if not text:
            return
        rest = text.removeprefix(b"\n") if self._after_cr else text
        self._after_cr = text.endswith(b"\r")
        for piece in rest.splitlines(keepends=True):
            content = piece.rstrip(b"\r\n")
            if len(self._partial) + len(content) > self._max_bytes:
                raise too_long(self._number, self._max_bytes)
            self._partial += content
            if len(content) < len(piece):
                yield self._take()

    def _take(self) -> Line:
        line = Line(self._number, bytes(self._partial))
        self._partial.clear()
        self._number += 1
        return line


def too_long(line: int, max_bytes: int) -> InputError:
    return InputError(line, f"it is longer than the limit of {max_bytes} bytes (event_bytes)")
