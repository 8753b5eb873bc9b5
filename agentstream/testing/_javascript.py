"""JSON data as JavaScript holds it: one number type, and its own order of keys."""

import math
from decimal import Decimal
from typing import Any

from .._wire.browser import key_rank

_EXPONENT_FROM = 1e21


def through_javascript(value: Any) -> Any:
    """A copy of JSON data, as `JSON.stringify` would hand it back."""
    if isinstance(value, dict):
        items = sorted(value.items(), key=lambda item: key_rank(str(item[0])))
        return {str(key): through_javascript(item) for key, item in items}
    if isinstance(value, list | tuple):
        return [through_javascript(item) for item in value]
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, int | float):
        return _number(float(Decimal(value)))  # Unlike an int, a Decimal overflows to infinity.
    raise TypeError(f"A browser can send only JSON data, not a {type(value).__name__}")


def _number(double: float) -> int | float | None:
    if not math.isfinite(double):
        return None
    if double.is_integer() and abs(double) < _EXPONENT_FROM:
        return int(Decimal(repr(double)))  # The shortest digits, then zeros.
    return double
