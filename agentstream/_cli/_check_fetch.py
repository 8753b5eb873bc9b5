"""Post a request as `useChat` does, with the standard library alone."""

import time
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection, IncompleteRead
from socket import socket
from string import punctuation
from typing import NamedTuple
from urllib.parse import quote, urlsplit, urlunsplit

from ._console import CommandError

_CHUNK_BYTES = 1 << 16
_SHOWN_BYTES = 300
# A browser accepts gzip, and a server that then compresses the stream may hold it back.
_HEADERS = {"content-type": "application/json", "accept": "*/*", "accept-encoding": "gzip"}


class Response(NamedTuple):
    headers: dict[str, str]
    chunks: Iterator[bytes]


@contextmanager
def post(url: str, body: bytes, headers: Mapping[str, str], timeout: float) -> Iterator[Response]:
    """`timeout` is for the whole response. No redirect is followed: a header may be secret."""
    deadline = time.monotonic() + timeout
    with _explained(url, timeout):
        address = urlsplit(url)
        if not address.hostname:
            raise CommandError("the URL has no host")
        if address.username is not None:
            raise CommandError("give credentials with --header, not in the URL")
        connect = HTTPSConnection if address.scheme == "https" else HTTPConnection
        port = connect.default_port if address.port is None else address.port
        target = quote(urlunsplit(("", "", address.path or "/", address.query, "")), punctuation)
        with closing(connect(address.hostname, port, timeout=timeout)) as connection:
            connection.request("POST", target, body, {**_HEADERS, **headers})
            wire = connection.sock
            with connection.getresponse() as response:
                received = {name: response.getheader(name, "") for name in response.headers}
                chunks = _decoded(response, _chunks(response, wire, deadline))
                if not 200 <= response.status < 300:
                    raise CommandError(_refusal(url, response, chunks))
                yield Response(received, chunks)


def shown(url: str) -> str:
    """Without its query, which may hold a token."""
    return url.partition("?")[0]


def _chunks(response: HTTPResponse, wire: socket, deadline: float) -> Iterator[bytes]:
    while not response.isclosed():
        if (left := deadline - time.monotonic()) <= 0:
            raise TimeoutError
        wire.settimeout(left)
        if not (chunk := response.read1(_CHUNK_BYTES)):
            break
        yield chunk
    if response.length:
        raise IncompleteRead(b"")


def _decoded(response: HTTPResponse, chunks: Iterable[bytes]) -> Iterator[bytes]:
    if response.getheader("content-encoding", "").lower() != "gzip":
        yield from chunks
        return
    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 16)
    for chunk in chunks:
        while unpacked := unpacker.decompress(chunk, _CHUNK_BYTES):
            yield unpacked
            chunk = unpacker.unconsumed_tail


def _refusal(url: str, response: HTTPResponse, chunks: Iterator[bytes]) -> str:
    answer = f"{shown(url)} answered {response.status}"
    if location := response.getheader("location"):
        return f"{answer}, a redirect to {shown(location)}: check that URL"
    text = next(chunks, b"")[:_SHOWN_BYTES].decode(errors="replace").strip()
    return f"{answer}: {text}" if text else answer


@contextmanager
def _explained(url: str, timeout: float) -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        cause = f"the response did not end in {timeout:g} s (--timeout)"
    except IncompleteRead:
        cause = "the connection broke in the middle of the response"
    except OSError as error:
        cause = error.strerror or str(error)
    except HTTPException as error:
        cause = f"it is not a valid HTTP exchange ({type(error).__name__})"
    except zlib.error:
        cause = "the response says that it is gzip, but is not"
    except ValueError as error:
        cause = f"the URL is not valid ({error})"
    else:
        return
    raise CommandError(f"cannot read {shown(url)}: {cause}")
