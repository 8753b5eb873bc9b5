import random

import pytest

from agentstream import Limits
from agentstream._base.sse_decoder import SSEDecoder

STREAMS = {
    "LF": (b"data: a\n\ndata:b\n\n", ["a", "b"], None),
    "CR": (b"data: a\r\rdata: b\r\r", ["a", "b"], None),
    "CRLF": (b"data: a\r\ndata: b\r\n\r\n", ["a\nb"], None),
    "one space is dropped": (b"data:  a: b \n\n", [" a: b "], None),
    "empty data": (b"data\n\ndata:\ndata:\n\n", ["", "\n"], None),
    "no data": (b": ping\n\nevent: x\nid: 1\nretry: 5\n\ndata : a\nData: a\n\n", [], None),
    "comment inside": (b"data: a\n: ping\ndata: b\n\n", ["a\nb"], None),
    "BOM": ("\ufeffdata: \ufeffa\n\n\ufeffdata: b\n\n".encode(), ["\ufeffa"], None),
    "other line breaks": ("data: é\u2028\x85\v\f😀\n\n".encode(), ["é\u2028\x85\v\f😀"], None),
    "bad UTF-8": (b"data: a\xff\n\n", ["a\ufffd"], None),
    "UTF-16": ("data: a\n\n".encode("utf-16"), [], None),
    "no blank line": (b"data: a\n\ndata: b\n", ["a"], "b"),
    "no line ending": (b"data: a\ndata: b", [], "a\nb"),
    "nothing": (b"", [], None),
}


@pytest.mark.parametrize(("stream", "events", "dropped"), STREAMS.values(), ids=STREAMS)
def test_cut_anywhere(stream, events, dropped):
    halves = [[stream[:cut], b"", stream[cut:]] for cut in range(len(stream) + 1)]
    for chunks in [*halves, [bytes([byte]) for byte in stream]]:
        decoder = SSEDecoder()
        assert [event for chunk in chunks for event in decoder.feed(chunk)] == events
        assert decoder.close() == dropped


@pytest.mark.parametrize("excess", [b"data: " + b"x" * 99, b"data: x\n" * 99, b"data\n" * 99])
def test_the_limit_is_named_and_earlier_events_are_kept(excess):
    decoder = SSEDecoder(limits=Limits(event_bytes=32))
    assert decoder.feed(b"data: a\n\n" * 99 + excess) == ["a"] * 99
    with pytest.raises(ValueError, match=r"32 bytes \(event_bytes\)"):
        decoder.close()
    with pytest.raises(ValueError, match="event_bytes"):
        SSEDecoder(limits=Limits(event_bytes=32)).feed(excess)


def test_it_finds_the_events_that_the_real_client_finds(client):
    rng = random.Random(1)

    def line(number):
        event = b'{"type":"data-n","data":%d}' % number
        text = rng.choice([b"data: " + event, b"data:" + event, b": " + event, b"id: 1", b""])
        return text + rng.choice([b"\n\n", b"\r\r", b"\r\n\r\n", b"\n\r\n"])

    ends = [b"", b'data: {"type":"data-n","data":9}', b'data: {"type":"data-n","data":9}\n']
    streams = [b"".join(map(line, range(8))) + b":\n" + rng.choice(ends) for _ in range(60)]
    for stream, result in zip(streams, client.read("7-last", streams), strict=True):
        found = [int(event[-2]) for event in SSEDecoder().feed(stream)]
        assert found == [part["data"] for part in result.data]
