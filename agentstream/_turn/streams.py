"""The two async generators: events to parts, and parts to bytes."""

from collections.abc import AsyncGenerator
from typing import Any

from .._base.iterate import AnyIterable, Closing, Source
from .._base.limits import DEFAULT_LIMITS, Limits, check_periods
from .._classifier import DEFAULT_POLICY, ErrorPolicy
from .._translator import Translator
from .._wire.parts import Part, SdkVersion
from .._wire.request import ChatRequest
from .._wire.sse import DONE, encode_frames
from .keepalive import with_keepalive
from .turn import OnFinish, Turn, request_for


def ui_message_stream(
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
) -> AsyncGenerator[Part, None]:
    """Turn an agent's events into the parts of a UI message stream.

    Pass `request`, so that an answered pause continues its message. The parts are right for every
    release of the major `sdk_version`; 6 also serves 7. A malformed event is logged and skipped, or
    with `strict` raises `EventError`. Closing the stream closes `events`.

    `message_id` is a new message's id, by default a random one. `session_id` and `trace_id` go into
    its metadata. `on_finish(message, outcome)` is called once, however the turn ends, with the
    message that the page holds.
    """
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
    turn = Turn(events, translator, on_finish)
    return Closing(turn.parts(), turn.close)


def sse_stream(
    parts: AnyIterable[Part], *, keepalive: float | None = None
) -> AsyncGenerator[bytes, None]:
    """Encode parts as server-sent events, ending in `data: [DONE]`. Send with `SSE_HEADERS`.

    With `keepalive`, on asyncio, a comment goes out after that many idle seconds.
    """
    check_periods(keepalive=keepalive)
    source = Source(parts)
    frames = _frames(source)
    return Closing(with_keepalive(frames, keepalive) if keepalive else frames, source.aclose)


async def _frames(parts: Source[Part]) -> AsyncGenerator[bytes, None]:
    try:
        async for part in parts:
            yield encode_frames([part])
        yield DONE
    finally:
        await parts.aclose()
