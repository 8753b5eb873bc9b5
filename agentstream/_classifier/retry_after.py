"""How long a provider asked the caller to wait."""

import math
import re
import time
from contextlib import suppress
from typing import Any

_NUMBER = r"\d{1,9}+(?:\.\d{1,12}+)?+"
_UNIT = r"(?:ms|milliseconds?|s|secs?|seconds?|m|mins?|minutes?|h|hours?)(?![a-z])"
_DURATION = (
    r"""(?:(?:try again|retry) (?:in|after)|retry_?delay["']?:) ?["']?"""
    rf"((?:{_NUMBER} ?{_UNIT} ?){{1,3}})"
)
_SECONDS_FIELD = (
    rf"""(?:retry[-_]after(?:_seconds)?|resets_in_seconds)["']? ?[:=] ?["']?({_NUMBER})"""
)


def retry_after(headers: Any, text: str) -> float | None:
    """Seconds, from the response's headers or else from the lower-cased body."""
    with suppress(Exception):
        if (wait := _from_headers({name.lower(): headers[name] for name in headers})) is not None:
            return wait
    if field := re.search(_SECONDS_FIELD, text):
        return float(field[1])
    if duration := re.search(_DURATION, text):
        amounts = re.findall(f"({_NUMBER}) ?({_UNIT})", duration[1])
        return round(sum(float(amount) * _seconds_in(unit) for amount, unit in amounts), 3)
    return None


def as_seconds(value: Any) -> float | None:
    """`value` as a wait, unless it is no number, negative or not finite."""
    try:
        seconds = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return seconds if math.isfinite(seconds) and seconds >= 0 else None


def _from_headers(headers: dict[str, str]) -> float | None:
    if (milliseconds := as_seconds(headers.get("retry-after-ms"))) is not None:
        return milliseconds / 1000
    if (value := headers.get("retry-after")) is None:
        return None
    if (seconds := as_seconds(value)) is not None:
        return seconds
    from email.utils import mktime_tz, parsedate_tz  # Slow to import, and dates are rare.

    date = parsedate_tz(value)
    return None if date is None else max(0.0, round(mktime_tz(date) - time.time(), 3))


def _seconds_in(unit: str) -> float:
    return 0.001 if unit.startswith(("ms", "milli")) else {"s": 1, "m": 60, "h": 3600}[unit[0]]
