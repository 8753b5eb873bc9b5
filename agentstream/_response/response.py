"""The stream as a Starlette response."""

from collections.abc import Mapping
from typing import Any

from starlette.background import BackgroundTask
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from .._base.errors import RequestError, StoreError, store_unavailable
from .._base.iterate import AnyIterable
from .._base.limits import DEFAULT_LIMITS, Limits, check_periods
from .._classifier import DEFAULT_POLICY, ErrorPolicy
from .._translator import Translator
from .._turn.turn import OnFinish, TextWriter, Turn, request_for
from .._wire.parts import Part, SdkVersion
from .._wire.request import ChatRequest, check_media_type
from .._wire.sse import DONE, SSE_HEADERS, delta_template, encode_frames
from .connection import Connection


class UIMessageStreamResponse(Response):
    """An agent's events as a streaming response, with the options of `ui_message_stream`.

    A comment goes out after `keepalive` idle seconds. A disconnect cancels `events`, and so does
    a reader that takes nothing for `send_timeout` seconds. `None` turns either period off.
    """

    media_type = "text/event-stream"
    """The response's content type."""

    def __init__(
        self,
        events: AnyIterable[Any],
        *,
        request: ChatRequest | None = None,
        sdk_version: SdkVersion = 6,
        message_id: str | None = None,
        session_id: str | None = None,
        trace_id: str | None = None,
        errors: ErrorPolicy = DEFAULT_POLICY,
        on_finish: OnFinish | None = None,
        limits: Limits = DEFAULT_LIMITS,
        strict: bool = False,
        keepalive: float | None = 15.0,
        send_timeout: float | None = 30.0,
        status_code: int = 200,
        headers: Mapping[str, str] | None = None,
        background: BackgroundTask | None = None,
    ) -> None:
        check_periods(keepalive=keepalive, send_timeout=send_timeout)
        translator = Translator(
            request=request_for(events, request),
            sdk_version=sdk_version,
            message_id=message_id,
            session_id=session_id,
            trace_id=trace_id,
            errors=errors,
            limits=limits,
            strict=strict,
        )
        self._turn = Turn(events, translator, on_finish)
        self._keepalive = keepalive
        self._send_timeout = send_timeout
        self.status_code = status_code
        self.background = background
        self.init_headers({**SSE_HEADERS, **{k.lower(): v for k, v in (headers or {}).items()}})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if refusal := await self._refusal(scope):
            await self._turn.discard()
            await PlainTextResponse(str(refusal), refusal.status_code)(scope, receive, send)
            return
        start = {
            "type": "http.response.start",
            "status": self.status_code,
            "headers": self.raw_headers,
        }
        turn, periods = self._turn, (self._keepalive, self._send_timeout)
        connection = Connection(start, receive, send, *periods, on_lost=turn.stop)
        turn.write_frames = connection.write
        async with connection.held_open(lambda: turn.stopped):
            await turn.run(_Frames(connection), *connection.watchers)
        if self.background is not None:
            await self.background()

    async def _refusal(self, scope: Scope) -> RequestError | None:
        """Takes the request's cards, unless another site sent it or another turn was first."""
        translator, headers = self._turn.translator, Headers(raw=scope.get("headers", []))
        if (desk := translator.context.desk) is None:
            return None
        try:
            if "origin" in headers and headers.get("sec-fetch-site") != "same-origin":
                check_media_type(headers.get("content-type", ""))
            await desk.open(translator.message_id, scope.get("path", "").rstrip("/") or "/")
        except RequestError as refusal:
            return refusal
        except StoreError as error:
            return store_unavailable(error)
        return None


class _Frames:
    """Sends a turn's parts as server-sent events, those of each event as one chunk."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def write(self, parts: list[Part]) -> None:
        connection = self._connection
        if not connection.has_begun:
            await connection.begin()
        chunk, connection.unsent = connection.unsent + encode_frames(parts), b""
        if parts and parts[-1]["type"] == "finish":
            chunk += DONE
        if chunk:
            await connection.write(chunk)
        connection.body_ended = chunk.endswith(DONE)

    def text_writer(self, empty_delta: Part) -> TextWriter:
        return self._connection.writer(delta_template(empty_delta))
