"""A tool's arguments as a JSON Schema describes them, checked by jsonschema."""

import copy
import inspect
import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, get_type_hints

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012, specification_with

from .._base.json_schema import rewritten
from .arguments import Arguments
from .patterns import with_python_patterns

_LONGEST_PROBLEM = 300


class SchemaArguments(Arguments):
    def __init__(
        self,
        tool_name: str,
        function: Callable[..., Any],
        schema: Mapping[str, Any],
        note: bool | str,
    ) -> None:
        schema = {"type": "object", "properties": {}} | copy.deepcopy(dict(schema))
        kind = validator_for(schema, default=Draft202012Validator)
        checked = rewritten(copy.deepcopy(schema), with_python_patterns)
        try:
            kind.check_schema(checked)
        except SchemaError as error:
            raise ValueError(
                f"{tool_name}: input_schema is not a JSON Schema ({error.message})"
            ) from None
        if schema["type"] != "object":
            raise ValueError(f"{tool_name}: input_schema must describe an object")
        root = specification_with(str(schema.get("$schema")), DRAFT202012).create_resource(schema)
        if dangling := next(_dangling(root, Registry().resolver_with_root(root)), None):
            raise ValueError(f"{tool_name}: input_schema refers to {dangling}, which it lacks")
        # With an empty registry, a `$ref` to a URL is never fetched.
        self._validator = kind(checked, registry=Registry())
        super().__init__(tool_name, schema, _hints(function), note)

    def _checked(self, input: dict[str, Any]) -> dict[str, Any]:
        if not self._validator.is_valid(input):
            errors = self._validator.iter_errors(input)
            # A message quotes the value, which may be long.
            raise self._invalid(
                (e.absolute_path, textwrap.shorten(e.message, _LONGEST_PROBLEM)) for e in errors
            )
        return copy.deepcopy(input)


def _dangling(schema: Resource[Any], resolver: Any) -> Iterator[str]:
    reference = schema.contents.get("$ref", "") if isinstance(schema.contents, dict) else ""
    if reference.startswith("#"):
        try:
            resolver.lookup(reference)
        except Unresolvable:
            yield reference
    for inner in schema.subresources():
        yield from _dangling(inner, resolver.in_subresource(inner))


def _hints(function: Callable[..., Any]) -> dict[str, Any]:
    with suppress(NameError, TypeError):  # Its annotations need not make sense to us.
        hints = get_type_hints(getattr(function, "func", function))
        return {name: hints.get(name) for name in inspect.signature(function).parameters}
    return {}
