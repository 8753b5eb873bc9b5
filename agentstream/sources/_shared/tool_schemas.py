"""A tool's schema as providers take it. They refuse every request that offers one they do not.

Only the offer changes. A call is still checked against the tool's own schema.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ..._base.json import dumps
from ..._base.json_schema import Schema, rewritten
from .fields import mapping, mappings, string

_NOT_AT_ROOT = ("$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const")
_MOVED = "wholeInput"
"""The name, in `$defs`, of what was taken from the root, if a `$ref` points into that."""


def offered(schema: Any) -> Any:
    if not isinstance(schema, Mapping):
        schema = {}
    root: Schema = rewritten(schema, _portable)
    if any(keyword in root for keyword in _NOT_AT_ROOT):
        root = _flattened(root)
    root.pop("$schema", None)  # What an older draft wrote differently has been rewritten.
    root["type"] = "object"
    root.setdefault("properties", {})
    return root


def _portable(schema: Schema) -> Schema:
    if isinstance(schema.get("items"), list):  # A tuple, as drafts before 2020 wrote it.
        schema["prefixItems"] = schema["items"]
        schema["items"] = schema.pop("additionalItems", None) or {}
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        is_flag = isinstance(schema.get(exclusive), bool)  # As draft 4 and OpenAPI 3.0 write it.
        if is_flag and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    types = schema.get("type")
    if types == "array" or (isinstance(types, list) and "array" in types):
        schema.setdefault("items", {})
    if not _is_portable(string(schema.get("pattern"))):
        _describe(schema, f"It must match the pattern {schema.pop('pattern')}")
    if not all(map(_is_portable, mapping(schema.get("patternProperties")))):
        schema.pop("additionalProperties", None)
        _describe(schema, f"Its keys, by pattern: {_json(schema.pop('patternProperties'))}")
    return schema


def _is_portable(pattern: str) -> bool:
    """OpenAI refuses the syntax that only JavaScript has, as Python does."""
    try:
        re.compile(pattern)
    except (re.error, OverflowError):
        return False
    return True


def _flattened(root: Schema) -> Schema:
    """One object with the fields of every form. The rule on how they combine goes into words."""
    forms: dict[str, list[Any]] = {}
    for branch in _branches(root, root, seen=set()):
        for name, field in mapping(branch.get("properties")).items():
            if field not in forms.setdefault(name, []):
                forms[name].append(field)
    required = _required(root, root, within=())
    rules = {keyword: root.pop(keyword) for keyword in _NOT_AT_ROOT if keyword in root}
    root["properties"] = {
        name: fields[0] if len(fields) == 1 else {"anyOf": fields} for name, fields in forms.items()
    }
    if required:
        root["required"] = required
    _describe(root, f"The arguments must also fit this schema: {_json(rules)}")

    pointers = tuple(f"#/{keyword}/" for keyword in rules)
    if not any(f'"$ref":"{pointer}' in _json(root) for pointer in pointers):
        return root

    def redirect(schema: Schema) -> Schema:
        if string(schema.get("$ref")).startswith(pointers):
            schema["$ref"] = f"#/$defs/{_MOVED}{schema['$ref'][1:]}"
        return schema

    root["$defs"] = {**mapping(root.get("$defs")), _MOVED: rules}
    return dict(rewritten(root, redirect))


def _branches(
    schema: Mapping[str, Any], root: Schema, seen: set[int]
) -> Iterator[Mapping[str, Any]]:
    if schema and id(schema) not in seen:
        seen.add(id(schema))
        yield schema
        inner = (
            each for name in ("allOf", "anyOf", "oneOf") for each in mappings(schema.get(name))
        )
        for branch in (_target(schema, root), *inner):
            yield from _branches(branch, root, seen)


def _required(schema: Mapping[str, Any], root: Schema, within: tuple[int, ...]) -> list[str]:
    """The fields that every form needs."""
    if not schema or id(schema) in within:
        return []
    within = (*within, id(schema))
    names = list(schema["required"]) if isinstance(schema.get("required"), list) else []
    for branch in (_target(schema, root), *mappings(schema.get("allOf"))):
        names += _required(branch, root, within)
    for keyword in ("anyOf", "oneOf"):
        if forms := [_required(each, root, within) for each in mappings(schema.get(keyword))]:
            names += [name for name in forms[0] if all(name in form for form in forms)]
    return list(dict.fromkeys(names))


def _target(schema: Mapping[str, Any], root: Schema) -> Mapping[str, Any]:
    reference = string(schema.get("$ref"))
    target: Mapping[str, Any] = root if reference.startswith("#/") else {}
    for name in reference.split("/")[1:]:
        target = mapping(target.get(name.replace("~1", "/").replace("~0", "~")))
    return target


def _describe(schema: Schema, rule: str) -> None:
    schema["description"] = f"{string(schema.get('description'))}\n{rule}".lstrip()


def _json(value: Any) -> str:
    return dumps(value).decode()
