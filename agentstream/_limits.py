"""Bounds on what one request, event or stream may cost."""

from dataclasses import dataclass, fields

MIB = 1024 * 1024


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """Past one of these comes a quick error that names it."""

    request_bytes: int = 32 * MIB
    json_depth: int = 128
    event_bytes: int = 16 * MIB
    """One event, or one line of input."""
    stream_bytes: int = 64 * MIB
    """One answer that `ChatApp` stores."""

    def __post_init__(self) -> None:
        for limit in fields(self):
            value = getattr(self, limit.name)
            if not isinstance(value, int) or value < 1:
                raise ValueError(f"Limits.{limit.name} must be a positive integer, not {value!r}")


DEFAULT_LIMITS = Limits()


def check_periods(**periods: float | None) -> None:
    for name, seconds in periods.items():
        if seconds is not None and not seconds > 0:
            raise ValueError(
                f"{name} must be a positive number of seconds or None, not {seconds!r}"
            )
