"""HTTP over a socket."""

from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from urllib.parse import SplitResult

import anyio
import httpx
from anyio.abc import TaskGroup

from .._base.tls import ssl_context
from ._transport import Head, Request


class NetworkTransport:
    def __init__(self, url: SplitResult) -> None:
        if url.scheme not in ("http", "https") or not url.hostname:
            raise ValueError("A backend's URL must start with http:// or https:// and a host")
        if url.username is not None:
            raise ValueError("A browser refuses a URL with credentials: pass them in headers=")
        self.origin = f"{url.scheme}://{url.netloc}"

    def running(self) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    def connect(self, request: Request, tasks: TaskGroup) -> "_Socket":
        return _Socket(self.origin, request)


class _Socket:
    def __init__(self, origin: str, request: Request) -> None:
        self._url = origin + request.target
        self._request = request
        self._http = httpx.AsyncHTTPTransport(verify=ssl_context())
        self._chunks: AsyncIterator[bytes]

    async def head(self) -> Head:
        method, _, headers, body = self._request
        with self._as_connection_error():
            sent = httpx.Request(method, self._url, headers=headers, content=body)
            response = await self._http.handle_async_request(sent)
        self._chunks = response.aiter_bytes()
        return Head(response.status_code, response.headers)

    async def read(self) -> bytes | None:
        with self._as_connection_error():
            return await anext(self._chunks, None)

    async def aclose(self) -> None:
        with anyio.CancelScope(shield=True):
            await self._http.aclose()

    @contextmanager
    def _as_connection_error(self) -> Iterator[None]:
        try:
            yield
        except httpx.TransportError as error:
            raise ConnectionError(f"{self._request} failed: {error!r}") from error
