"""Write the JSON Schemas in this folder from the types. Run it with `make schemas`.

In each schema, `$defs` has one self-contained entry per `type`, so that a checker can pick it.
"""

import ast
import inspect
import json
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

from agentstream import events, manifest
from agentstream._wire import parts as _parts

Schema = dict[str, Any]

DIALECT = "https://json-schema.org/draft/2020-12/schema"
SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}
ANY_DATA_PART = "data-*"
DATA_PREFIX = {"pattern": "^data-"}
LINE_WIDTH = 100


def value_schema(hint: Any) -> Schema:
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is Any:
        return {}
    if hint in SCALARS:
        return {"type": SCALARS[hint]}
    if is_typeddict(hint):
        return object_schema(hint)
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin in (Union, UnionType):
        return either(*map(value_schema, arguments))
    if origin is list:
        return {"type": "array", "items": value_schema(arguments[0])}
    if origin in (dict, Mapping):
        values = value_schema(arguments[1])
        return {"type": "object", "additionalProperties": values} if values else {"type": "object"}
    raise TypeError(f"No JSON Schema is known for {hint!r}")


def either(*options: Schema) -> Schema:
    """A list of types where that says the same, as its error messages are clearer than `anyOf`."""
    if {} in options:
        return {}
    detailed = [option for option in options if option.keys() != {"type"}]
    if len(detailed) > 1 or any("type" not in option for option in options):
        return {"anyOf": list(options)}
    names: list[str] = []
    for option in options:
        names += [option["type"]] if isinstance(option["type"], str) else option["type"]
    return {**(detailed[0] if detailed else {}), "type": list(dict.fromkeys(names))}


def object_schema(shape: Any, major: int | None = None) -> Schema:
    """The schema of a `TypedDict`, without the fields that `major` does not know."""
    docs = field_docs(shape)
    type_first = sorted(get_type_hints(shape).items(), key=lambda field: field[0] != "type")
    properties = {
        name: described(docs.get(name), value_schema(hint))
        for name, hint in type_first
        if major is None or known_to(major, shape.__annotations__[name])
    }
    required = [name for name in properties if name in shape.__required_keys__]
    schema = {"type": "object", "required": required, "properties": properties}
    return described(shape.__doc__, schema)


def known_to(major: int, hint: Any) -> bool:
    """Whether every release of `major` accepts it."""
    if isinstance(hint, _parts.Since):
        return major >= hint.major
    return all(known_to(major, argument) for argument in get_args(hint))


def field_docs(shape: Any) -> dict[str, str]:
    """The strings written under fields, which Python does not keep."""
    match ast.parse(inspect.getsource(shape)).body:
        case [ast.ClassDef(body=statements)]:
            return {
                ast.unparse(field.target): ast.literal_eval(below.value)
                for field, below in pairwise(statements)
                if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr)
            }
    return {}


def described(text: str | None, schema: Schema) -> Schema:
    return {"description": " ".join(text.split()), **schema} if text else schema


def type_names(shape: Any) -> tuple[str, ...]:
    return get_args(get_type_hints(shape)["type"]) or (ANY_DATA_PART,)


def type_rule(name: str) -> Schema:
    return {"type": "string", **DATA_PREFIX} if name == ANY_DATA_PART else {"const": name}


def ref(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def when(key: str, rule: Schema, then: Schema) -> Schema:
    return {"if": {"required": [key], "properties": {key: rule}}, "then": then}


def document(title: str, description: str, body: Schema, definitions: Schema) -> Schema:
    head = {"$schema": DIALECT, "title": title, "description": description}
    return {**head, **body, "$defs": definitions}


def parts_schema(major: int) -> Schema:
    parts: dict[str, Schema] = {}
    for shape in get_args(_parts.Part):
        if known_to(major, shape.__annotations__["type"]):
            for name in type_names(shape):
                part = parts[name] = object_schema(shape, major) | {"additionalProperties": False}
                part["properties"]["type"] = type_rule(name)
    fixed_names = [name for name in parts if name != ANY_DATA_PART]
    return document(
        f"A part of the UI message stream, for AI SDK {major}",
        f"What every release of `ai` {major} accepts. As in {major}.0.0, an unknown key is fatal.",
        {
            "type": "object",
            "required": ["type"],
            "properties": {
                "type": {
                    "type": "string",
                    "if": {"not": DATA_PREFIX},
                    "then": {"enum": fixed_names},
                }
            },
            "allOf": [when("type", type_rule(name), ref(name)) for name in parts],
        },
        parts,
    )


def data_parts_schema() -> Schema:
    parts = {
        f"data-{name}": {
            "type": "object",
            "required": ["data"],
            "properties": {"data": value_schema(shape)},
        }
        for name, shape in _parts.DATA_PARTS.items()
    }
    return document(
        "agentstream's data parts and message metadata",
        "Apply it to any part, beside `parts-N.json`. Parts that are not named here pass.",
        {
            "type": "object",
            "properties": {"messageMetadata": ref("messageMetadata")},
            "allOf": [when("type", type_rule(name), ref(name)) for name in parts],
        },
        {**parts, "messageMetadata": value_schema(_parts.MessageMetadata)},
    )


def manifest_schema() -> Schema:
    body = object_schema(manifest.Manifest)
    definitions = {}
    for field, name in (("files", "file"), ("diffs", "diff")):
        definitions[name] = body["properties"][field]["items"]
        body["properties"][field]["items"] = ref(name)
    return document(
        "An approval's manifest",
        "What `agentstream.manifest.build` returns. An agent may send a manifest of another shape.",
        body,
        definitions,
    )


def event_fields(shape: Any) -> Schema:
    """Without `type`, so that it serves a flat event and the `data` of an envelope."""
    schema = object_schema(shape)
    required = [name for name in schema["required"] if name != "type"]
    properties = {
        name: field if name in required else or_null(field)
        for name, field in schema["properties"].items()
        if name != "type"
    }
    return schema | {"required": required, "properties": properties}


def or_null(schema: Schema) -> Schema:
    rules = {key: value for key, value in schema.items() if key != "description"}
    return described(schema.get("description"), either(rules, {"type": "null"}))


def events_schema() -> Schema:
    fields = {
        name: event_fields(shape) for shape in get_args(events.Event) for name in type_names(shape)
    }
    own_keys = {"propertyNames": {"enum": list(events.Data.__annotations__)}}
    is_data_envelope = {"anyOf": [{"required": ["data"]}, own_keys]}
    event = {
        "description": "Flat, or enveloped: exactly `type`, and a `data` object with the fields.",
        "type": "object",
        "required": ["type"],
        "properties": {"type": {"enum": list(fields)}},
        "if": {
            "required": ["data"],
            "maxProperties": 2,
            "properties": {"data": {"type": "object"}},
        },
        "then": {
            "allOf": [
                when("type", type_rule(name), {"properties": {"data": ref(name)}})
                for name in fields
            ]
            + [when("type", type_rule("data"), {"properties": {"data": is_data_envelope}})]
        },
        "else": {"allOf": [when("type", type_rule(name), ref(name)) for name in fields]},
    }
    record = {
        "description": "A line of a runner's NDJSON: any number of events, then one result.",
        "type": "object",
        "required": ["kind"],
        "properties": {"kind": {"enum": ["event", "result"]}},
        "allOf": [
            when("kind", {"const": kind}, {"required": [kind], "properties": {kind: ref(kind)}})
            for kind in ("event", "result")
        ],
    }
    result = {
        "description": "How a run ended. It has the last word on usage and the stop reason.",
        "type": "object",
        "properties": {
            "ok": {"description": "`false` is an error.", "type": ["boolean", "null"]},
            "error": {},
            "errorDetail": {"description": "As an `error` event's `detail`."},
            "output": {},
            "events": {"type": ["array", "null"], "items": ref("event")},
            "usage": or_null(fields["usage"]),
            "stopReason": value_schema(str | None),
            "sessionId": value_schema(events.Id | None),
            "traceId": value_schema(events.Id | None),
        },
    }
    return document(
        "What an agent or a runner emits",
        "An event, a record, or a string (a text delta). Unknown keys are allowed.",
        {
            "type": ["object", "string"],
            "if": {"type": "object"},
            "then": {
                "if": {"required": ["kind"], "not": {"required": ["type"]}},
                "then": ref("record"),
                "else": ref("event"),
            },
        },
        {**fields, "event": event, "record": record, "result": result},
    )


def layout(value: Any, indent: str = "", taken: int = 0) -> str:
    """Indented JSON, with whatever fits on a line kept on one."""
    flat = json.dumps(value)
    if not isinstance(value, dict | list) or len(indent) + taken + len(flat) < LINE_WIDTH:
        return flat
    inner = indent + "  "
    if isinstance(value, list):
        lines = [inner + layout(item, inner) for item in value]
    else:
        lines = [f'{inner}"{k}": {layout(v, inner, len(k) + 4)}' for k, v in value.items()]
    return f"{flat[0]}\n" + ",\n".join(lines) + f"\n{indent}{flat[-1]}"


def generate() -> dict[str, str]:
    """The text of each file, by its name."""
    schemas = {
        "events": events_schema(),
        **{f"parts-{major}": parts_schema(major) for major in get_args(_parts.SdkVersion)},
        "data-parts": data_parts_schema(),
        "manifest": manifest_schema(),
    }
    return {f"{name}.json": layout(schema) + "\n" for name, schema in schemas.items()}


if __name__ == "__main__":
    for name, text in generate().items():
        Path(__file__).with_name(name).write_text(text, encoding="utf-8", newline="\n")
