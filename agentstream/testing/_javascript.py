"""JSON data as JavaScript holds it: one number type, and its own order of keys."""

import math
import re
from decimal import Decimal
from typing import Any

_ARRAY_INDEX = re.compile(r"0|[1-9][0-9]{0,9}")
_INDEX_LIMIT = 2**32 - 1
_EXPONENT_FROM = 1e21


def through_javascript(value: Any) -> Any:
    """A copy of JSON data, as `JSON.stringify` would hand it back."""
    if isinstance(value, dict):
        items = sorted(value.items(), key=lambda item: _key_rank(str(item[0])))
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


def _key_rank(key: str) -> int:
    """Keys that look like array indices come first, in order."""
    return min(int(key), _INDEX_LIMIT) if _ARRAY_INDEX.fullmatch(key) else _INDEX_LIMIT
