"""The SSE decoder gives what the standard says, however it is fed, or names its limit."""

import re
from functools import partial

from agentstream import Limits
from agentstream._base.lines import InputError
from agentstream._base.sse_decoder import SSEDecoder

from .chunking import whatever_the_chunking

SEEDS = [
    b'data: {"type":"start"}\n\n: keepalive\n\ndata: [DONE]\n\n',
    "\ufeffevent: x\r\ndata:é\r\ndata\r\nid: 1\r\n\r\ndata:  😀\r\rdata: cut".encode(),
]
WORDS = [b"data", b"data:", b"data: ", b"\n\n", b"\r\n", b"\r", b"\xef\xbb\xbf", b"\xff\xfe"]
TIGHT = Limits(event_bytes=24)


def check(data):
    expected = by_the_standard(data)
    assert whatever_the_chunking(partial(read, Limits()), data) == (expected, None)

    events, error = whatever_the_chunking(partial(read, TIGHT), data)
    if error is None:
        assert events == expected
        assert all(len(event) <= TIGHT.event_bytes for event in events if event)
    else:
        assert "event_bytes" in error and len(data) > TIGHT.event_bytes
        assert events == expected[: len(events)]


def read(limits, chunks):
    decoder, events = SSEDecoder(limits=limits), []
    try:
        for chunk in chunks:
            events += decoder.feed(chunk)
        return [*events, decoder.close()], None
    except InputError as error:
        return events, str(error)


def by_the_standard(data):
    """Each event's data, and then that of an unfinished event, or None."""
    *lines, last = re.split(r"\r\n|\r|\n", data.decode(errors="replace").removeprefix("\ufeff"))
    events, values = [], []
    for line in [*lines, last] if last else lines:
        if match := re.fullmatch(r"data(?:: ?(.*))?", line):
            values.append(match[1] or "")
        elif not line and values:
            events.append("\n".join(values))
            values = []
    return [*events, "\n".join(values) if values else None]
