"""What the subcommands share: their input, their messages and their exit statuses."""

import argparse
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from io import BufferedReader
from typing import cast, get_args

from .._errors import RequestError
from .._limits import DEFAULT_LIMITS
from .._parts import SdkVersion
from .._request import ChatRequest, parse_request
from .._text import Recoder

_CHUNK_BYTES = 1 << 16


class Exit(IntEnum):
    OK = 0
    BAD_INPUT = 1
    CANNOT_RUN = 2
    INTERRUPTED = 130
    PIPE_CLOSED = 141


class CommandError(Exception):
    """The command cannot run. Its text is for the person who typed it."""


def add_input_arguments(parser: argparse.ArgumentParser, holds: str) -> None:
    parser.add_argument(
        "file", nargs="?", default="-", metavar="FILE", help=f"{holds} (default: standard input)"
    )
    parser.add_argument(
        "--sdk",
        type=int,
        choices=get_args(SdkVersion),
        default=6,
        help="the client's major version of `ai` (default: %(default)s)",
    )


@contextmanager
def open_input(path: str) -> Iterator[Iterator[bytes]]:
    """The bytes of a file, or of standard input for `-`, as soon as they arrive."""
    if path == "-":
        if sys.stdin is None:
            raise CommandError("standard input is closed")
        yield _chunks(cast(BufferedReader, sys.stdin.buffer), path)
        return
    with _reading(path):
        file = open(path, "rb")  # noqa: SIM115 (the caller's own errors are not read errors)
    with file:
        yield _chunks(file, path)


def read_request(path: str) -> tuple[bytes, ChatRequest]:
    """The file of `--request`, as UTF-8 and as parsed."""
    recoder, read = Recoder(), bytearray()
    with open_input(path) as chunks:
        for chunk in chunks:
            read += recoder.feed(chunk)
            if len(read) > DEFAULT_LIMITS.request_bytes:
                break  # Enough for `parse_request` to refuse it.
    body = bytes(read + recoder.feed(b"", final=True))
    try:
        return body, parse_request(body)
    except RequestError as error:
        raise CommandError(f"--request {path}: {error}") from None


def _chunks(file: BufferedReader, path: str) -> Iterator[bytes]:
    with _reading(path):
        while chunk := file.read1(_CHUNK_BYTES):
            yield chunk


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        name = "standard input" if path == "-" else path
        raise CommandError(f"cannot read {name}: {error.strerror}") from None


def report(message: str) -> None:
    """One line on standard error, in which nothing from the input can steer the terminal."""
    if sys.stderr is not None:
        shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in message)
        print(f"agentstream: {shown}", file=sys.stderr)


class ReportHandler(logging.Handler):
    """Shows the library's log, such as skipped events, without tracebacks."""

    def emit(self, record: logging.LogRecord) -> None:
        report(record.getMessage())
