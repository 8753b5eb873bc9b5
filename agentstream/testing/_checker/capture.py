"""A response as someone saved it, put back as the server sent it. No I/O."""

import re
from codecs import BOM_UTF8
from typing import Any

from ..._base.ndjson import DocumentReader
from ..._base.sse_decoder import SSEDecoder
from ..._wire.reducer.strict_json import parse_json
from .wire import LIMITS, OLD_PROTOCOL, runs_together

_LINE_ENDING = re.compile(rb"\r\r?\n|\r")  # Windows doubles the CR of a CRLF saved as text.
_HEAD = re.compile(rb"\s*+HTTP/[0-9.]++ (?P<status>[0-9]{3}).*+(?:\n[\w-]++:.*+)*+")
_DATA_LINE = re.compile(rb"^data:", re.MULTILINE)
_NOT_A_PART = re.compile(rb"^[ \t]*+(?:#|//|:|```|\[DONE\]).*", re.MULTILINE)
_GZIP = b"\x1f\x8b"


def read_capture(saved: bytes) -> bytes | list[Any]:
    """An SSE body, or a list of parts. Raises `ValueError` if it holds neither."""
    if saved.startswith(_GZIP):
        raise ValueError("it is compressed with gzip: unpack it first")
    text = _LINE_ENDING.sub(b"\n", saved)
    body = _without_heads(text).replace(b"\n" + BOM_UTF8, b"\n")
    if _DATA_LINE.search(body):
        return _with_last_blank_line(body)
    if OLD_PROTOCOL.search(body):
        return body
    document = _NOT_A_PART.sub(b"", body)
    if not document.strip():
        raise ValueError("it holds no frames")
    if not document.lstrip().startswith((b"{", b"[")):
        raise ValueError("it is neither SSE (lines that start with `data:`) nor JSON parts")
    reader = DocumentReader(LIMITS)
    values = [value for _, value in (*reader.feed(document), *reader.close())]
    if not any(isinstance(value, dict) and "type" in value for value in values):
        raise ValueError("it is JSON, but holds no part (an object with a `type`)")
    return values


def _without_heads(text: bytes) -> bytes:
    """`curl -i` writes a head for each redirect and each `100 Continue`, then the real one."""
    start, status = 0, b"200"
    while head := _HEAD.match(text, start):
        start, status = head.end(), head["status"]
    if not status.startswith(b"2"):
        raise ValueError(f"it is a response with the status {status.decode()}, not a stream")
    # Blank lines take the place of the heads, so that line numbers stay true.
    return b"\n" * text.count(b"\n", 0, start) + text[start:]


def _with_last_blank_line(body: bytes) -> bytes:
    """Editors and shells trim the end of a file, which says nothing about the server."""
    decoder = SSEDecoder(limits=LIMITS)
    decoder.feed(body[max(body.rfind(b"\n\n"), 0) :])
    unended = decoder.close()
    if unended is None or runs_together(unended):
        return body
    try:
        parse_json(unended)
    except (ValueError, RecursionError):
        return body
    return body + b"\n\n"
