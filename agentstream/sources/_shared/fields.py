"""Lenient reading of what a package or a server sent."""

from collections.abc import Mapping
from typing import Any

from ..._json import loads

Json = Mapping[str, Any]


def plain(chunk: Any) -> Json:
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
    return value if type(value) is int else None


def only(fields: Json, *names: str) -> dict[str, Any]:
    return {name: fields[name] for name in names if fields.get(name) is not None}


def parse_arguments(text: str) -> Any:
    """A call's input. Text that is not JSON is kept: they are the model's words."""
    try:
        input = loads(text) if text.strip() else None
    except ValueError:
        return text
    return {} if input is None else input
