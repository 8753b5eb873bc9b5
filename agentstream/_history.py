"""Stored history: a message from an event log, and the repair of messages that were cut off."""

from collections.abc import Iterable
from typing import Any

from ._classifier import DEFAULT_POLICY, ErrorPolicy
from ._limits import DEFAULT_LIMITS, Limits
from ._messages import DENIED_TEXT, NO_RESULT_TEXT, MessagePart, ShownCall, shown_calls
from ._parts import SdkVersion, UIMessage
from ._reducer import reduce_parts
from ._request import ChatRequest
from ._translator import Translator

_FINISHED = ("output-available", "output-error", "output-denied")
_OF_A_RUNNING_CALL = ("output", "preliminary", "providerExecuted", "rawInput", "approval")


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
    )
    parts = translator.start()
    for event in events:
        parts += translator.feed(event)
    return reduce_parts(parts + translator.finish(), translator.continued, sdk_version=sdk_version)


def repair_history(messages: Iterable[UIMessage]) -> list[UIMessage]:
    """A copy in which every call has a result, since providers refuse a call without one.

    The cards of the last message are left alone: they can still be answered or acted on.
    """
    messages = list(messages)
    return [
        _repaired(message, keep_cards=index == len(messages) - 1)
        for index, message in enumerate(messages)
    ]


def _repaired(message: UIMessage, *, keep_cards: bool) -> UIMessage:
    closed = {
        id(call.part): _closed(call)
        for call in shown_calls(message)
        if not (keep_cards and call.is_card and call.in_last_step)
    }
    parts = [closed.get(id(part)) or _ended(part) for part in message["parts"]]
    return {**message, "parts": parts}


def _ended(part: MessagePart) -> MessagePart:
    return {**part, "state": "done"} if part.get("state") == "streaming" else dict(part)


def _closed(call: ShownCall) -> MessagePart:
    part = call.part
    if part["state"] in _FINISHED and not part.get("preliminary") and not call.is_card:
        return dict(part)
    closed = {name: value for name, value in part.items() if name not in _OF_A_RUNNING_CALL}
    if closed.get("input") is None:
        closed["input"] = {}
    approval = part.get("approval")
    if isinstance(approval, dict) and "approved" in approval:
        closed["approval"] = approval
        if call.approved is False:
            return closed | {"state": "output-denied"}
    error = DENIED_TEXT if call.approved is False else NO_RESULT_TEXT
    return closed | {"state": "output-error", "errorText": error}
