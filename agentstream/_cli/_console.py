"""What the subcommands share: their input, their messages and their exit statuses."""

import argparse
import codecs
import json
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from functools import partial
from io import BufferedReader
from itertools import chain
from typing import cast, get_args

from .._base.errors import RequestError
from .._base.limits import DEFAULT_LIMITS
from .._wire.parts import SdkVersion
from .._wire.request import ChatRequest, read_body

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
    """A saved file, or standard input for `-`, as UTF-8 and as soon as it arrives."""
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
    read = bytearray()
    with open_input(path) as chunks:
        for chunk in chunks:
            read += chunk
            if len(read) > DEFAULT_LIMITS.request_bytes:
                break  # Enough for `read_body` to refuse it.
    body = bytes(read)
    try:
        return body, read_body(body)
    except RequestError as error:
        raise CommandError(f"--request {path}: {error}") from None


def _chunks(file: BufferedReader, path: str) -> Iterator[bytes]:
    with _reading(path):
        head = file.read(4)
        chunks = chain([head], iter(partial(file.read1, _CHUNK_BYTES), b""))
        # Bytes that are not UTF-8 pass through, so that the error can name their line.
        for text in codecs.iterdecode(chunks, json.detect_encoding(head), "surrogateescape"):
            yield text.encode(errors="surrogateescape")


@contextmanager
def _reading(path: str) -> Iterator[None]:
    name = "standard input" if path == "-" else path
    try:
        yield
    except UnicodeDecodeError as error:
        raise CommandError(f"cannot read {name}: it is not valid {error.encoding}") from None
    except OSError as error:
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
