"""Lenient reading of what a package or a server sent."""

from collections.abc import Mapping
from typing import Any

from ..._base.values import as_number

Json = Mapping[str, Any]


def as_sent(chunk: Any) -> Json:
    """An SDK's object as the JSON that the server sent, with fields that the SDK does not know."""
    if hasattr(chunk, "model_dump"):
        chunk = chunk.model_dump(by_alias=True, exclude_unset=True, warnings=False)
    return mapping(chunk)


# Compatible servers bend every field, so one of the wrong type reads as absent.


def mapping(value: Any) -> Json:
    return value if isinstance(value, dict | Mapping) else {}


def mappings(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, Mapping)] if isinstance(value, list) else []


def string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def integer(value: Any) -> int | None:
    """Gateways write a count as `12.0` or as `"12"` too."""
    number = as_number(value)
    return int(number) if number is not None and number == int(number) else None


def only(fields: Json, *names: str) -> dict[str, Any]:
    return {name: fields[name] for name in names if fields.get(name) is not None}
