"""Lazy values, such as `map(...)`. Each can be read only once, and a result has several readers."""

from typing import Any

from .._base.errors import ToolError
from .._base.limits import Limits
from .._base.tasks import call_slow
from .._base.values import LazyParts, TooLarge, plain


async def read_lazy_result(output: Any, limits: Limits) -> Any:
    """A tool's output as it is, or as plain data if it holds an iterator."""
    lazy = LazyParts(output, limits)
    if lazy.has_async:
        raise ToolError("The tool ran, but its result holds an async value that it did not await.")
    if not lazy.has_iterable:
        return output
    try:
        # In a thread, since reading does the work that the tool has put off.
        return await call_slow(plain, output, limits)
    except TooLarge:
        raise ToolError("The tool's result is larger than the event_bytes limit.") from None


def read_lazy_event(event: Any, limits: Limits) -> Any:
    """For an event that two translators will read."""
    if not LazyParts(event, limits).has_iterable:
        return event
    try:
        return plain(event, limits)
    except TooLarge:
        return {"type": "error", "code": "event_too_large"}
