"""The stream as a Starlette response."""

from collections.abc import Mapping
from typing import Any

from starlette.background import BackgroundTask
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ._classifier import DEFAULT_POLICY, ErrorPolicy
from ._connection import Connection
from ._iterate import AnyIterable
from ._limits import DEFAULT_LIMITS, Limits, check_periods
from ._parts import SdkVersion
from ._request import ChatRequest
from ._sse import SSE_HEADERS
from ._translator import Translator
from ._turn import OnFinish, Turn


class UIMessageStreamResponse(Response):
    """An agent's events as a streaming response, with the options of `ui_message_stream`.

    A comment goes out after `keepalive` idle seconds. A disconnect cancels `events`, and so does
    a reader that takes nothing for `send_timeout` seconds. `None` turns either period off.
    """

    media_type = "text/event-stream"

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
            request=request,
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
        start = {
            "type": "http.response.start",
            "status": self.status_code,
            "headers": self.raw_headers,
        }
        connection = Connection(receive, send, self._keepalive, self._send_timeout)
        await connection.serve(start, self._turn.frames(), self._turn.close, self._turn.rescue)
        if self.background is not None:
            await self.background()
