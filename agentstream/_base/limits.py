"""Bounds on what one request, event or stream may cost."""

from dataclasses import dataclass, fields
from math import inf

MIB = 1024 * 1024
MOST_PARTS_CONTINUED = 10_000
"""Of a posted message that `ChatApp` continues. A turn's start and its end each walk them all."""
DEFAULT_APPROVAL_TTL = 24 * 60 * 60.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """Bounds on sizes and nesting. Going past one gives an error that names it."""

    request_bytes: int = 32 * MIB
    """The body of one request."""
    json_depth: int = 128
    """How deeply JSON values may nest."""
    event_bytes: int = 16 * MIB
    """One event, or one line of input."""
    stream_bytes: int = 64 * MIB
    """One answer that `ChatApp` stores."""
    chat_bytes: int = 32 * MIB
    """All the messages that a history holds of one chat. Past it, the chat takes no question."""
    chat_file_bytes: int = 256 * MIB
    """All the files of one chat, as `data:` URLs. Past it, the chat takes no further file."""

    def __post_init__(self) -> None:
        for limit in fields(self):
            value = getattr(self, limit.name)
            if not isinstance(value, int) or value < 1:
                raise ValueError(f"Limits.{limit.name} must be a positive integer, not {value!r}")


DEFAULT_LIMITS = Limits()


def check_periods(**periods: float | None) -> None:
    """None turns a period off."""
    given = {name: seconds for name, seconds in periods.items() if seconds is not None}
    check_positive(finite=False, **given)


def check_positive(*, finite: bool = False, **limits: float) -> None:
    for name, value in limits.items():
        if not (isinstance(value, int | float) and value > 0) or (finite and value == inf):
            raise ValueError(f"{name} must be a positive number, not {value!r}")
