"""Each limit at its default, in a process with little memory and little CPU time to spend.

It prints, as JSON, what each case was told. A `MemoryError` or the CPU limit ends it early.
"""

import asyncio
import itertools
import json
import logging
import resource

from agentstream import (
    ChatApp,
    UIMessageStreamResponse,
    allow_all,
    classify_error,
    events as e,
    parse_request,
)
from agentstream._base.ndjson import DocumentReader
from agentstream._base.sse_decoder import SSEDecoder

MIB = 2**20
ADDRESS_SPACE, CPU_SECONDS = 384 * MIB, 30
CHAT = b'{"id":"chat","messages":[],"x":['
PIECE = 2**16


def nearly_32_mib(unit):
    return CHAT + unit * ((32 * MIB - 100) // len(unit)) + b"0]}"


def raised(function, *arguments):
    try:
        function(*arguments)
    except ValueError as error:
        return str(error)


def endless(reader, head, piece):
    for chunk in itertools.chain([head], itertools.repeat(piece)):
        list(reader.feed(chunk))


def answer(app, pieces=()):
    """The end of the response."""
    pieces, sent = iter(pieces), [b"", b""]

    async def receive():
        if (piece := next(pieces, None)) is None:
            await asyncio.Future()
        return {"type": "http.request", "body": piece, "more_body": not piece.endswith(b"}")}

    async def send(message):
        if message.get("body"):
            sent[:] = sent[1], message["body"][-1000:]

    scope = {
        "type": "http",
        "method": "POST",
        "path": "/",
        "headers": [(b"content-type", b"application/json")],
        "query_string": b"",
    }
    asyncio.run(app(scope, receive, send))
    return b"".join(sent).decode()


def chat(pieces, events=("Hi",)):
    async def agent(run):
        for event in events:
            yield event

    return answer(ChatApp(agent, authorize=allow_all), pieces)


def respond(*events):
    return answer(UIMessageStreamResponse(events))


def doubled(times):
    value = "x" * 1000
    for _ in range(times):
        value = [value, value]
    return value


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def error_past_the_limit():
    """The same words are classified at the start of a text, and not looked for further on."""
    words, filler = "context_length_exceeded", "a " * 16 * MIB
    codes = [
        classify_error(text).code for text in (f"{words} {filler}", f"{filler}{words} {filler}")
    ]
    return " then ".join(codes)


CASES = {
    "large body": lambda: raised(parse_request, b" " * (32 * MIB + 1)),
    "endless upload": lambda: chat(itertools.repeat(b" " * PIECE)),
    "body of empty objects": lambda: chat([nearly_32_mib(b"{},")]),
    "body of short strings": lambda: raised(parse_request, nearly_32_mib(b'"ab",')),
    "deep body": lambda: chat([nearly_32_mib(b"[")]),
    "body of closing brackets": lambda: raised(parse_request, nearly_32_mib(b"]")),
    "deep line": lambda: raised(endless, DocumentReader(), b"[" * 15 * MIB, b"\n"),
    "deep document": lambda: raised(endless, DocumentReader(), b"", b"[\n" * PIECE),
    "deep event": lambda: respond(e.data("x", nested(100_000))),
    "endless line": lambda: raised(endless, DocumentReader(), b"", b"1" * PIECE),
    "endless document": lambda: raised(
        endless, DocumentReader(), b"{", b'"a":"%b",\n' % (b"1" * 1000)
    ),
    "endless SSE line": lambda: raised(endless, SSEDecoder(), b"data: ", b"1" * PIECE),
    "endless SSE event": lambda: raised(
        endless, SSEDecoder(), b"", b"data:" + b"1" * PIECE + b"\n"
    ),
    "large delta": lambda: respond("a", "x" * (16 * MIB + 1)),
    "event of shared references": lambda: respond(e.data("x", doubled(60))),
    "long error text": error_past_the_limit,
    "endless answer": lambda: chat([CHAT + b"]}"], itertools.repeat("x" * PIECE)),
}

if __name__ == "__main__":
    logging.disable()
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    for name, case in CASES.items():
        print(json.dumps([name, case()]), flush=True)
