"""AG-UI's events as plain JSON, from dicts, from any release's models, or from SSE."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from ..._base.json import loads
from ..._base.limits import Limits
from ..._base.lines import InputError
from ..._base.sse_decoder import SSEDecoder
from .._shared.errors import invalid_output, unreadable
from .._shared.fields import Json, mapping, mappings
from ._dialects import CUSTOM_INTERRUPT


class Reader:
    """Raises `AgentError` for SSE that cannot be read."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._sse = SSEDecoder(limits=limits)

    def feed(self, item: Any) -> Iterator[Json]:
        if isinstance(item, str | bytes):
            chunk = item.encode(errors="replace") if isinstance(item, str) else item
            try:
                frames = self._sse.feed(chunk)
            except InputError as error:
                raise unreadable(error) from None
            yield from (self._parse(data) for data in frames if data not in ("", "[DONE]"))
        elif hasattr(item, "model_dump"):
            # A raw event can be large. Only that of LangGraph's interrupt is of use, for its id.
            unused = None if getattr(item, "name", None) == CUSTOM_INTERRUPT else {"raw_event"}
            yield fields(item.model_dump(by_alias=True, exclude=unused, warnings=False))
        else:
            yield fields(item)

    def close(self) -> Iterator[Json]:
        """A last event that no blank line ended, unless it was cut short."""
        try:
            data = self._sse.close()
            yield fields(loads(data or "", max_depth=self._limits.json_depth))
        except ValueError:
            return

    def _parse(self, data: str) -> Json:
        try:
            return fields(loads(data, max_depth=self._limits.json_depth))
        except ValueError:
            raise invalid_output("The agent sent an event that cannot be read as JSON.") from None


def fields(value: Any) -> Json:
    """One of the protocol's objects under its wire names, which `model_dump()` does not use."""
    return {_wire_name(name): field for name, field in mapping(value).items()}


def each(values: Any) -> list[Json]:
    return [fields(value) for value in mappings(values)]


@lru_cache(maxsize=256)
def _wire_name(name: object) -> str:
    first, *rest = str(name).split("_")
    return first + "".join(map(str.capitalize, rest))
