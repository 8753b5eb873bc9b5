"""A turn's usage, and the message's total over its turns."""

import re
from typing import Any

from .._base.values import as_number
from .reading import Fields

_FIGURE = re.compile("cost|cache|reasoning|tokens", re.IGNORECASE)


def added(totals: Fields, more: Fields) -> Fields:
    """Numbers are summed, at any depth. Of anything else the later one stays."""
    summed: Fields = {}
    for name, figure in more.items():
        earlier = totals.get(name)
        if _is_number(figure) and _is_number(earlier):
            summed[name] = earlier + figure
        elif isinstance(figure, dict) and isinstance(earlier, dict):
            summed[name] = added(earlier, figure)
    return totals | more | summed


def with_numbers(usage: Fields) -> Fields:
    """A figure that is written as a string would replace the total, and not add to it."""
    figures = (name for name in usage if _FIGURE.search(name))
    return usage | {name: n for name in figures if (n := as_number(usage[name])) is not None}


def zeroed(usage: Fields) -> Fields:
    return {
        name: zeroed(figure) if isinstance(figure, dict) else 0 if _is_number(figure) else None
        for name, figure in usage.items()
    }


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)
