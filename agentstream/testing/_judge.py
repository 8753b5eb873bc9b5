"""The checker's verdict on one frame as it arrives, and on a response once it is closed."""

import json

from .._wire.request import ChatRequest
from ._checker import Violation, check_stream, shape
from ._checker.report import describe, tally
from ._draft import Draft, Frame
from ._exchange import Exchange
from ._javascript import through_javascript


def read_frame(data: str, sdk_version: int) -> Frame:
    """Raises `ValueError` if it is refused. Late releases skip unknown keys."""
    try:
        for fault in shape.read_frame(data, 0, sdk_version)[1]:
            if fault.rule != "unknown-key":
                raise ValueError(fault.problem)
        frame: Frame = through_javascript(json.loads(data, parse_int=float))
    except RecursionError:
        raise ValueError("It nests deeper than Python can read.") from None
    return frame


def find_violations(exchange: Exchange, draft: Draft, sdk_version: int) -> list[Violation]:
    # The checker takes the last message for the continued one only if it is the assistant's.
    messages = [*draft.others, draft.continued or {"role": "user"}]
    found = check_stream(
        bytes(exchange.body),
        sdk_version=sdk_version,
        request=ChatRequest(chat_id=None, messages=messages),
        headers=exchange.head.headers if exchange.head else None,
    )
    # A response that the person stopped is bound to leave things open.
    return found if exchange.complete else [violation for violation in found if violation.refused]


def require_sound(exchange: Exchange, found: list[Violation], sdk_version: int) -> None:
    __tracebackhide__ = True
    if errors := [violation for violation in found if violation.severity == "error"]:
        heading = f"The response to {exchange.request} is not sound for AI SDK {sdk_version}"
        warnings = "\n".join(str(other) for other in found if other.severity != "error")
        report = f"{heading}: {tally(found)}.\n\n{describe(errors)}\n\n{warnings}"
        raise AssertionError(report.rstrip())
