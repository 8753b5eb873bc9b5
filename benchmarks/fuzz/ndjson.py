"""The NDJSON reader agrees with Python's `json`, however it is fed, or raises `InputError`."""

import json
import re
from codecs import BOM_UTF8
from functools import partial

from agentstream import Limits
from agentstream._base.lines import InputError
from agentstream._base.ndjson import DocumentReader

from .chunking import whatever_the_chunking

SEEDS = [
    b'{"type":"message","text":"a\\"[\\\\"}\r\n\n{"n":[1e400,-0.0,18446744073709551616]}\n',
    b'[\n {"a": ["]", {}]},\n "\\ud83d", null\n]\n',
    b'{\n "a":\n {"b": [[[1]]]}\n}\n{"cut": \n',
    '{"é":"😀"}\n'.encode("utf-8-sig"),
]
WORDS = [b"\r\n", b'\\"', b"\\\\", b"\\ud83d", b'{"a":', b"null", b"NaN", b"9" * 19, BOM_UTF8]
TIGHT = Limits(event_bytes=48, json_depth=3)


def check(data):
    for limits in (Limits(), TIGHT):
        values, error = line_by_line(data, limits)
        items, problem = whatever_the_chunking(partial(read, DocumentReader, limits), data)
        if not (error or (values and isinstance(values[0][1], list))):
            assert repr((items, problem)) == repr((values, None))

    try:
        document = json.loads(data.decode())
    except (ValueError, RecursionError):
        return
    if depth(data) <= Limits().json_depth:
        items, problem = read(DocumentReader, Limits(), [data])
        expected = document if isinstance(document, list) else [document]
        assert repr(([value for _, value in items], problem)) == repr((expected, None))


def read(kind, limits, chunks):
    reader, values = kind(limits), []
    try:
        for chunk in [*chunks, None]:
            for value in reader.close() if chunk is None else reader.feed(chunk):
                values.append(tuple(value))
    except InputError as error:
        return values, (error.line, str(error))
    return values, None


def line_by_line(data, limits):
    """The numbered values, and the number of the first line that must be refused."""
    values = []
    for number, line in enumerate(re.split(rb"\r\n|\r|\n", data.removeprefix(BOM_UTF8)), 1):
        if len(line) > limits.event_bytes or depth(line) > limits.json_depth:
            return values, number
        if (line := line.removeprefix(BOM_UTF8)).strip():
            try:
                values.append((number, json.loads(line.decode(errors="surrogatepass"))))
            except ValueError:
                return values, number
    return values, None


def depth(text):
    deepest = level = 0
    for token in re.findall(rb'"(?:\\.|[^"\\])*"|[][{}]', text):
        level += (token in (b"[", b"{")) - (token in (b"]", b"}"))
        deepest = max(deepest, level)
    return deepest
