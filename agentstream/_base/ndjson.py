"""Bytes, cut anywhere, to JSON values with their line numbers. No I/O, and linear in time."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from json import JSONDecodeError
from typing import Any, NamedTuple

from .json import loads
from .limits import DEFAULT_LIMITS, Limits
from .lines import InputError, Line, LineDecoder, too_long

_TOKEN = re.compile(
    rb"""
      (?P<string> " (?: [^"\\]++ | \\. )*+ " ) | (?P<cut_string> " )
    | (?P<open> [\[{] ) | (?P<close> [\]}] ) | (?P<comma> , )
    """,
    re.VERBOSE,
)


class Value(NamedTuple):
    line: int
    """Where it starts, from 1."""
    value: Any


class DocumentReader:
    """NDJSON, and also what people save: values over several lines, or an array of them.

    An array that opens the input gives its items one by one, each under the limits on its own.
    `feed` and `close` are generators, so that the values before an `InputError` come out first.
    Exhaust each before the next call, and make none after an error.
    """

    def __init__(self, limits: Limits = DEFAULT_LIMITS) -> None:
        self._limits = limits
        self._lines = LineDecoder(limits)
        self._started = False
        self._array_line: int | None = None
        self._items = 0
        self._pending = bytearray()
        self._pending_line = 0
        self._depth = 0
        self._awaits_value = False

    def feed(self, chunk: bytes) -> Iterator[Value]:
        yield from self._values(self._lines.feed(chunk))

    def close(self) -> Iterator[Value]:
        yield from self._values(self._lines.close())
        if self._pending:
            yield self._take()
        if self._array_line is not None:
            raise InputError(self._array_line, "the array that opens here is never closed")

    def _values(self, lines: Iterator[Line]) -> Iterator[Value]:
        for number, text in lines:
            # Files joined end to end have a BOM at each seam.
            yield from self._read(number, text.removeprefix(BOM_UTF8))

    def _read(self, number: int, text: bytes) -> Iterator[Value]:
        content = text.strip()
        if not content:
            self._keep(number, b"\n")
            return
        first, self._started = not self._started, True
        if first and content.startswith(b"["):
            self._array_line, text = number, content[1:]
        elif self._pending:
            self._keep(number, b"\n")
            if content.startswith(b"{") and not self._awaits_value:
                # The line before was cut short. Say so now, not when a live source ends.
                self._keep(number, text)
                yield self._take()
        elif self._array_line is None:
            try:
                yield self._parse(number, text)
                return
            except InputError:
                if not content.startswith((b"{", b"[")):
                    raise
        self._awaits_value = content.endswith((b"[", b":", b","))
        yield from self._scan(number, text)

    def _scan(self, number: int, text: bytes) -> Iterator[Value]:
        """Find where values end. Whether they are valid is for the parser to say."""
        start, broken = 0, False
        for token in _TOKEN.finditer(text):
            if token.lastgroup == "open":
                self._depth += 1
            elif token.lastgroup == "close" and self._depth:
                self._depth -= 1
            elif self._array_line is not None and not self._depth and token[0] in (b",", b"]"):
                self._keep(number, text[start : token.start()])
                start = token.end()
                if self._pending:
                    yield self._take()
                elif self._items or token[0] == b",":
                    raise InputError(number, "the array has a comma too many")
                if token[0] == b"]":
                    self._array_line = None
            if broken := token.lastgroup == "cut_string" or self._depth > self._limits.json_depth:
                break
        self._keep(number, text[start:])
        if self._pending and (broken or (self._array_line is None and not self._depth)):
            yield self._take()

    def _keep(self, number: int, text: bytes) -> None:
        if not self._pending:
            if not text.strip():
                return
            self._pending_line = number
        self._pending += text
        if len(self._pending) > self._limits.event_bytes:
            raise too_long(self._pending_line, self._limits.event_bytes)

    def _take(self) -> Value:
        text = bytes(self._pending)
        self._pending.clear()
        if self._array_line is None:
            return self._parse(self._pending_line, text)
        self._items += 1
        return self._parse(self._pending_line, text, f"item {self._items} of the array")

    def _parse(self, number: int, text: bytes, subject: str = "it") -> Value:
        try:
            return Value(number, loads(text, max_depth=self._limits.json_depth))
        except UnicodeDecodeError:
            problem = f"{subject} is not valid UTF-8"
        except JSONDecodeError as error:
            line = f"line {number + error.lineno - 1}, " if error.lineno > 1 else ""
            cause = error.msg.removesuffix(" at")
            problem = f"{subject} is not valid JSON ({cause} at {line}character {error.colno})"
        except ValueError as error:
            problem = str(error)
        raise InputError(number, problem)
