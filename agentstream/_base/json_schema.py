"""A walk over a JSON Schema that tells its keywords from property names and from data."""

from collections.abc import Callable, Mapping
from typing import Any

Schema = dict[str, Any]

_HOLD_SCHEMAS = frozenset(
    {
        *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
        *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
        *("additionalProperties", "unevaluatedProperties", "propertyNames"),
    }
)
_NAME_SCHEMAS = frozenset(
    {"properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"}
)


def rewritten(schema: Any, rewrite: Callable[[Schema], Schema]) -> Any:
    """A copy, with `rewrite` applied to each schema in it, innermost first."""
    if isinstance(schema, list):
        return [rewritten(each, rewrite) for each in schema]
    if not isinstance(schema, Mapping):
        return schema
    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in _HOLD_SCHEMAS:
            copy[keyword] = rewritten(value, rewrite)
        elif keyword in _NAME_SCHEMAS and isinstance(value, Mapping):
            copy[keyword] = {name: rewritten(each, rewrite) for name, each in value.items()}
    return rewrite(copy)
