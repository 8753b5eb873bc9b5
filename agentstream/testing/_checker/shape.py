"""One frame on its own: its JSON, and the schema of its type."""

import json
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

from jsonschema import Draft202012Validator, ValidationError

from ..._wire.reducer.strict_json import forbidden_key, parse_json
from ..._wire.schemas import load_schema
from .rules import Violation, quote, violation
from .wire import runs_together

Schema = dict[str, Any]

_MAJORS = (5, 6, 7)
_KINDS = {"string": "a string", "boolean": "true or false", "object": "an object"}
# 5.0.0 and 6.0.0 search a frame for forbidden keys only if its text spells one out.
_WAKES_EARLY_GUARD = re.compile(r'"(?:__proto__|constructor)"\s*:')


def read_frame(data: str, frame: int, major: int) -> tuple[dict[str, Any] | None, list[Violation]]:
    """The part, mended where it can be so that one fault causes no others, and its faults."""
    try:
        part = parse_json(data)
    except ValueError as error:
        fault = violation("not-json", frame, _why_not_json(data, error))
        return _mend(_parse_with_nan(data), major), [fault]

    faults = list(_schema_faults(part, major))
    mended = _mend(part, major) if faults else part
    early_guard = major < 7 and _WAKES_EARLY_GUARD.search(data) is not None
    if key := forbidden_key(part, null_constructor=early_guard):
        faults.append(("forbidden-key", f"The frame holds {key}."))
    return mended, [violation(rule, frame, problem) for rule, problem in faults]


def _parse_with_nan(data: str) -> Any:
    try:
        return json.loads(data)
    except ValueError:
        return None


def _why_not_json(data: str, error: ValueError) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return f"{error}."
    if runs_together(data):
        return "Several data lines have no blank line between them, so they are one frame."
    return f"{quote(data)} is not JSON, at character {error.pos + 1}."


def _schema_faults(part: Any, major: int) -> Iterator[tuple[str, str]]:
    if not isinstance(part, dict):
        yield "bad-value", f"A part must be an object, not {quote(part)}."
    elif "type" not in part:
        yield "missing-key", 'The part has no "type".'
    elif (name := _schema_name(part)) not in _schemas(major):
        since = next((later for later in _MAJORS if name in _schemas(later)), None)
        yield "unknown-type", f"The type {quote(part['type'])} {_unknown(major, since)}."
    elif not _plainly_valid(part, name, major):
        for error in _validator(name, major).iter_errors(part):
            yield from _explain(error, part, name, major)


def _explain(
    error: ValidationError, part: dict[str, Any], name: str, major: int
) -> Iterator[tuple[str, str]]:
    schema = _schemas(major)[name]
    if error.validator == "additionalProperties":
        for key in (key for key in part if key not in schema["properties"]):
            since = next((m for m in _MAJORS if key in _properties(name, m)), None)
            yield "unknown-key", f"The key {quote(key)} of {name} {_unknown(major, since)}."
    elif error.validator == "required":
        key = next(key for key in schema["required"] if error.message.startswith(repr(key)))
        yield "missing-key", f"{name} has no {quote(key)}."
    else:
        wanted: Any = error.validator_value
        kind = f"one of {', '.join(wanted)}" if error.validator == "enum" else _KINDS[wanted]
        path = quote(".".join(map(str, error.path)))
        yield "bad-value", f"{path} of {name} must be {kind}, not {quote(error.instance)}."


def _unknown(major: int, since: int | None) -> str:
    return f"is unknown to {major}.0.0" + (f" (it is safe from {since} on)" if since else "")


def _plainly_valid(part: dict[str, Any], name: str, major: int) -> bool:
    """Deltas differ only in their strings, so jsonschema need see each set of keys just once."""
    if not all(isinstance(value, str) for value in part.values()):
        return False
    return _takes_any_strings(tuple(part), name, major)


@lru_cache(maxsize=256)
def _takes_any_strings(keys: tuple[str, ...], name: str, major: int) -> bool:
    # No enum holds the empty string, so a key that takes it takes any.
    return _validator(name, major).is_valid(dict.fromkeys(keys, "") | {"type": name})


def _mend(part: Any, major: int) -> dict[str, Any] | None:
    if not isinstance(part, dict) or "type" not in part:
        return None
    name = _schema_name(part)
    major = major if name in _schemas(major) else _MAJORS[-1]
    if name not in _schemas(major):
        return None
    schema = _schemas(major)[name]
    wrong = {error.path[0] for error in _validator(name, major).iter_errors(part) if error.path}
    kept = {key: part[key] for key in schema["properties"] if key in part and key not in wrong}
    return {key: str(part.get(key, "")) for key in schema["required"]} | kept


def _schema_name(part: dict[str, Any]) -> str:
    kind = part["type"]
    if not isinstance(kind, str):
        return ""
    return "data-*" if kind.startswith("data-") else kind


def _properties(name: str, major: int) -> Schema:
    properties: Schema = _schemas(major)[name]["properties"] if name in _schemas(major) else {}
    return properties


@cache
def _schemas(major: int) -> dict[str, Schema]:
    definitions: dict[str, Schema] = load_schema(f"parts-{major}")["$defs"]
    return definitions


@cache
def _validator(name: str, major: int) -> Draft202012Validator:
    return Draft202012Validator(_schemas(major)[name])
