"""HTTP over a socket, through the standard library on worker threads."""

import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from functools import cache
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import TypeVar
from urllib.parse import SplitResult

import anyio
from anyio.abc import TaskGroup
from starlette.datastructures import Headers

from ._transport import Head, Request

T = TypeVar("T")

_CHUNK_BYTES = 1 << 16
_CONNECT_SECONDS = 30


class NetworkTransport:
    def __init__(self, url: SplitResult) -> None:
        if url.scheme not in ("http", "https") or not url.hostname:
            raise ValueError("A backend's URL must start with http:// or https:// and a host")
        if url.username is not None:
            raise ValueError("A browser refuses a URL with credentials: pass them in headers=")
        self.origin = f"{url.scheme}://{url.netloc}"
        self._secure = url.scheme == "https"
        self._address = url.hostname, url.port or (443 if self._secure else 80)

    def running(self) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    def connect(self, request: Request, tasks: TaskGroup) -> "_Socket":
        if self._secure:
            secure = HTTPSConnection(*self._address, timeout=_CONNECT_SECONDS, context=_tls())
            return _Socket(secure, request)
        return _Socket(HTTPConnection(*self._address, timeout=_CONNECT_SECONDS), request)


class _Socket:
    def __init__(self, http: HTTPConnection, request: Request) -> None:
        self._http = http
        self._request = request
        self._socket: socket.socket | None = None
        self._response: HTTPResponse | None = None
        self._closed = False
        self._in_use = threading.Lock()

    async def head(self) -> Head:
        return await self._in_thread(self._send)

    async def read(self) -> bytes | None:
        return await self._in_thread(self._read)

    async def aclose(self) -> None:
        self._closed = True
        if self._socket:
            with suppress(OSError):  # Wakes a blocked thread, and leaves its TLS state alone.
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)
        self._release()

    def _send(self) -> Head:
        method, target, headers, body = self._request
        self._http.connect()
        self._socket = self._http.sock
        self._http.sock.settimeout(None)
        if self._closed:
            raise ConnectionAbortedError
        self._http.request(method, target, body or None, headers)
        self._response = self._http.getresponse()
        pairs = self._response.getheaders()
        raw = [(name.lower().encode("latin-1"), value.encode("latin-1")) for name, value in pairs]
        return Head(self._response.status, Headers(raw=raw))

    def _read(self) -> bytes | None:
        assert self._response
        chunk = self._response.read1(_CHUNK_BYTES)
        if not chunk and self._response.length:
            raise ConnectionError("the body is shorter than its content-length")
        return chunk or None

    async def _in_thread(self, step: Callable[[], T]) -> T:
        def run() -> T:
            try:
                with self._in_use:
                    return step()
            except (OSError, HTTPException) as error:
                raise ConnectionError(f"{self._request} failed: {error!r}") from error
            finally:
                self._release()

        # A limiter of its own, so that idle streams never use up the app's threads.
        limiter = anyio.CapacityLimiter(1)
        return await anyio.to_thread.run_sync(run, abandon_on_cancel=True, limiter=limiter)

    def _release(self) -> None:
        """Whichever finishes last, the reader or its abandoned thread, closes the socket."""
        if self._closed and self._in_use.acquire(blocking=False):
            try:
                if self._response:
                    self._response.close()
                self._http.close()
            finally:
                self._in_use.release()


@cache
def _tls() -> ssl.SSLContext:
    """Loading the certificates takes longer than most tests do."""
    return ssl.create_default_context()
