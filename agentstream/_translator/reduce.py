"""The message that a log of events adds up to."""

from collections.abc import Iterable
from typing import Any

from .._base.limits import DEFAULT_LIMITS, Limits
from .._classifier import DEFAULT_POLICY, ErrorPolicy
from .._wire.parts import SdkVersion, UIMessage
from .._wire.reducer import reduce_parts
from .._wire.request import ChatRequest
from .translator import Translator


def reduce_events(
    events: Iterable[Any],
    *,
    request: ChatRequest | None = None,
    sdk_version: SdkVersion = 6,
    message_id: str | None = None,
    session_id: str | None = None,
    trace_id: str | None = None,
    errors: ErrorPolicy = DEFAULT_POLICY,
    limits: Limits = DEFAULT_LIMITS,
) -> UIMessage:
    """The message that a page holds after these events, with the options of `ui_message_stream`."""
    translator = Translator(
        request=request,
        sdk_version=sdk_version,
        message_id=message_id,
        session_id=session_id,
        trace_id=trace_id,
        errors=errors,
        limits=limits,
        issues_cards=False,
    )
    parts = translator.start()
    for event in events:
        parts += translator.feed(event)
    return reduce_parts(parts + translator.finish(), translator.continued, sdk_version=sdk_version)
