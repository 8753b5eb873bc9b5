"""The server's side of ASGI, in process. Each chunk reaches the reader as the app sends it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import unquote

import anyio
from anyio.abc import TaskGroup
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Scope

from ._transport import Head, Request, task_group

_HOST = "testserver"
_SHUTDOWN_GRACE_SECONDS = 1


class AppTransport:
    origin = f"http://{_HOST}"

    def __init__(self, app: ASGIApp, timeout: float | None) -> None:
        self._app = app
        self._timeout = timeout
        self._state: dict[str, Any] = {}
        self._server: TaskGroup | None = None
        self._served: list[_Call] = []

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Run the app's lifespan. Meanwhile a request may outlive its reader, as on a server."""
        async with self._lifespan(), task_group() as self._server:
            try:
                yield
            finally:
                self._server, served, self._served = None, self._served, []
                with anyio.move_on_after(_SHUTDOWN_GRACE_SECONDS):
                    for call in served:
                        await call.join()
                for call in served:
                    call.raise_error()

    def connect(self, request: Request, tasks: TaskGroup) -> "_Connection":
        call = _Call({"type": "http.request", "body": request.body, "more_body": False})
        (self._server or tasks).start_soon(call.run, self._app, self._scope(request))
        if self._server:
            self._served.append(call)
        return _Connection(request, call, self._timeout, may_outlive=bool(self._server))

    @asynccontextmanager
    async def _lifespan(self) -> AsyncIterator[None]:
        call = _Call({"type": "lifespan.startup"})
        scope = {"type": "lifespan", "asgi": {"version": "3.0"}, "state": self._state}

        async def complete(phase: str) -> bool:
            with anyio.move_on_after(self._timeout):
                message = await call.next_message() or {"type": None}
                if message["type"] == f"lifespan.{phase}.failed":
                    raise RuntimeError(f"The app's {phase} failed: {message.get('message', '')}")
                return bool(message["type"] == f"lifespan.{phase}.complete")
            raise TimeoutError(f"The app's {phase} took over {self._timeout} s (timeout)")

        async with task_group() as tasks:
            tasks.start_soon(call.run, self._app, scope)
            try:
                supported = await complete("startup")
                try:
                    yield
                finally:
                    if supported:
                        call.finish_with({"type": "lifespan.shutdown"})
                        await complete("shutdown")
            finally:
                call.hang_up()

    def _scope(self, request: Request) -> Scope:
        path, _, query = request.target.partition("?")
        headers = {"host": _HOST, **request.headers}
        if request.body:
            headers["content-length"] = str(len(request.body))
        return {
            "type": "http",
            "asgi": {"version": "3.0", "spec_version": "2.3"},
            "http_version": "1.1",
            "method": request.method,
            "scheme": "http",
            "path": unquote(path),
            "raw_path": path.encode(),
            "root_path": "",
            "query_string": query.encode(),
            "headers": Headers(headers).raw,
            "client": ("127.0.0.1", 50000),
            "server": (_HOST, 80),
            "state": dict(self._state),
        }


class _Call:
    """One call of the app. It receives a first message, and later a last one."""

    def __init__(self, first: Message) -> None:
        self._first: Message | None = first
        self._last: Message = {}
        self._error: BaseException | None = None
        self._finishing = anyio.Event()
        self._returned = anyio.Event()
        self._writer, self._reader = anyio.create_memory_object_stream[Message]()

    async def run(self, app: ASGIApp, scope: Scope) -> None:
        try:
            with self._writer:
                await app(scope, self._receive, self._send)
        except Exception as error:
            self._error = error
        finally:
            self._returned.set()

    async def next_message(self) -> Message | None:
        """What the app sends next, or None once it has returned."""
        return await anext(self._reader, None)

    def finish_with(self, last: Message) -> None:
        self._last = last
        self._finishing.set()

    def hang_up(self) -> None:
        self.finish_with({"type": "http.disconnect"})
        self._reader.close()

    async def join(self) -> None:
        await self._returned.wait()

    def raise_error(self) -> None:
        error, self._error = self._error, None
        if error:
            raise error

    async def _receive(self) -> Message:
        first, self._first = self._first, None
        if first:
            return first
        await self._finishing.wait()
        return self._last

    async def _send(self, message: Message) -> None:
        with suppress(anyio.BrokenResourceError):  # ASGI 2.3 drops what nobody reads.
            await self._writer.send(message)


class _Connection:
    def __init__(
        self, request: Request, call: _Call, timeout: float | None, *, may_outlive: bool
    ) -> None:
        self._request = request
        self._call = call
        self._timeout = timeout
        self._may_outlive = may_outlive
        self._complete = False

    async def head(self) -> Head:
        start = await self._expect("http.response.start", "it sent a response")
        headers = [(name.lower(), value) for name, value in start.get("headers", ())]
        return Head(start["status"], Headers(raw=headers))

    async def read(self) -> bytes | None:
        if self._complete:
            return None
        message = await self._expect("http.response.body", "its body ended")
        self._complete = not message.get("more_body", False)
        return bytes(message.get("body", b""))

    async def aclose(self) -> None:
        self._call.hang_up()
        if self._may_outlive and not self._complete:
            return None
        with anyio.move_on_after(self._timeout):
            await self._call.join()
            return self._call.raise_error()
        raise TimeoutError(
            f"{self._request} was still running {self._timeout} s after its connection closed "
            "(timeout). If it should, test it inside `async with ChatClient(app)`"
        )

    async def _expect(self, type: str, event: str) -> Message:
        message = await self._call.next_message()
        if message is None:
            self._call.raise_error()
            raise ConnectionError(f"{self._request}: the app returned before {event}")
        if message["type"] != type:
            raise ConnectionError(f"{self._request}: the app sent {message['type']!r}, not {type}")
        return message
