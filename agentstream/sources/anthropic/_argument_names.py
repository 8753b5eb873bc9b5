"""Anthropic refuses every request that offers an argument with a name such as `ids[]`."""

import re
from typing import Any

from .._shared.fields import Json, mapping
from .._shared.tools import legal_name

_LEGAL = re.compile(r"[a-zA-Z0-9_.-]{1,64}")

_own_names: dict[str, str] = {}
"""By the name that a model was offered in its place. That holds a hash, so tools cannot clash."""


def with_legal_names(schema: Json) -> Json:
    """Only the names at the top level are checked."""
    fields = mapping(schema.get("properties"))
    offered = {name: legal_name(name) for name in fields if not _LEGAL.fullmatch(name)}
    if not offered:
        return schema
    _own_names.update({substitute: name for name, substitute in offered.items()})
    schema = {**schema, "properties": renamed(fields, offered)}
    if isinstance(required := schema.get("required"), list):
        schema["required"] = [offered.get(name, name) for name in required]
    return schema


def with_own_names(input: Any) -> tuple[Any, dict[str, str]]:
    """The input as the tool takes it, and the model's name for each argument that was renamed."""
    written = {_own_names[name]: name for name in mapping(input) if name in _own_names}
    return (renamed(input, _own_names) if written else input), written


def renamed(fields: Json, names: Json) -> dict[str, Any]:
    return {str(names.get(name, name)): value for name, value in fields.items()}
