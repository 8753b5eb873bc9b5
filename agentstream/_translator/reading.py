"""Checks an event against its type in `events.py`, and copies its fields as plain data."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, get_args, get_type_hints

from .. import events
from .._base.errors import EventError
from .._base.limits import Limits
from .._base.log import log
from .._base.values import Copier, as_number, mend

Fields = dict[str, Any]
"""A checked event. An optional field that was null is absent."""

_MOST_KINDS_LOGGED = 100
_SHORT = 64
"""Ids and names of this length are not worth measuring."""


class _WrongType(Exception):
    """Its argument says what was expected."""


def _string(copier: Copier, value: Any) -> Any:
    if type(value) is str and len(value) < _SHORT and value.isascii():
        return value
    if not isinstance(value, str):
        raise _WrongType("a string")
    return copier.copy(value)


def _piece(copier: Copier, value: Any) -> str:
    if not isinstance(value, str):
        raise _WrongType("a string")
    return copier.measured(str.__str__(value))


def _id(copier: Copier, value: Any) -> str:
    if type(value) is str and value:
        return value if len(value) < _SHORT and value.isascii() else mend(copier.measured(value))
    plain = copier.copy(value)
    if type(plain) is float and plain.is_integer():
        plain = int(plain)
    if plain == "" or type(plain) not in (str, int, float):
        raise _WrongType("a non-empty string or a number")
    return str(plain)


def _flag(copier: Copier, value: Any) -> bool:
    if not isinstance(value, int):
        raise _WrongType("true or false")
    return bool(value)


def _number(copier: Copier, value: Any) -> Any:
    number = as_number(copier.copy(value))
    if number is None:
        raise _WrongType("a number")
    return number


def _strings(copier: Copier, value: Any) -> list[str]:
    plain = copier.copy(value)
    if not (isinstance(plain, list) and all(isinstance(item, str) for item in plain)):
        raise _WrongType("a list of strings")
    return plain


def _as_it_is(copier: Copier, value: Any) -> Any:
    return value


def _object(copier: Copier, value: Any) -> dict[str, Any]:
    plain = copier.copy(value)
    if not isinstance(plain, dict):
        raise _WrongType("an object")
    return plain


def _objects_by_provider(copier: Copier, value: Any) -> dict[str, Any]:
    plain = _object(copier, value)
    if not all(isinstance(fields, dict) for fields in plain.values()):
        raise _WrongType("an object of objects")
    return plain


_FieldReader = Callable[[Copier, Any], Any]
_READERS: dict[Any, _FieldReader] = {
    str: _string,
    events.Id: _id,
    bool: _flag,
    float: _number,
    list[str]: _strings,
    Mapping[str, Any]: _object,
    events.ProviderMetadata: _objects_by_provider,
    Any: Copier.copy,
}

_READERS_BY_NAME: dict[str, _FieldReader] = {
    "delta": _piece,  # A surrogate pair may be cut between two, so whoever joins them mends them.
    "event": _as_it_is,  # A sub-agent's own translator reads it.
}


class _Shape(NamedTuple):
    readers: dict[str, _FieldReader]
    required: list[str]
    other_fields: _FieldReader | None


def _shapes() -> dict[str, _Shape]:
    shapes = {}
    for event in get_args(events.Event):
        hints = get_type_hints(event)
        types = get_args(hints.pop("type"))
        readers = {name: _READERS_BY_NAME.get(name, _READERS[hint]) for name, hint in hints.items()}
        others = Copier.copy if event is events.Usage else None
        shape = _Shape(readers, sorted(event.__required_keys__ - {"type"}), others)
        shapes.update(dict.fromkeys(types, shape))
    return shapes


_SHAPES = _shapes()
_DATA_KEYS = events.Data.__annotations__.keys()


def flatten(item: Any) -> Any:
    """A bare string or an enveloped event, spelled flat. Anything else as it is."""
    if isinstance(item, str):
        return {"type": "message_delta", "delta": item}
    is_pair = isinstance(item, Mapping) and len(item) == 2 and "type" in item
    if is_pair and isinstance(fields := item.get("data"), Mapping):
        # A flat `data` event that lacks its name looks like an envelope, but holds other keys.
        is_payload = item["type"] == "data" and "data" not in fields and fields.keys() - _DATA_KEYS
        return item if is_payload else {**fields, "type": item["type"]}
    return item


class EventReader:
    def __init__(self, limits: Limits, strict: bool, silent: bool) -> None:
        self.copier = Copier(limits)
        self._event_bytes = limits.event_bytes
        self._strict = strict
        self._most_logged = 0 if silent else _MOST_KINDS_LOGGED
        self._logged: set[str] = set()

    def read(self, type: str, event: Mapping[Any, Any]) -> Fields:
        """Raises `EventError`, or `TooLarge`. A malformed optional field costs only itself."""
        shape = _SHAPES.get(type)
        if shape is None:
            raise EventError("its type is unknown")
        readers, required, other_fields = shape
        copier = self.copier
        copier.room = self._event_bytes
        fields: Fields = {}
        for name, value in event.items():
            reader = readers.get(name, other_fields)
            if reader is None or value is None or name == "type":
                continue
            try:
                fields[name] = reader(copier, value)
            except _WrongType as expected:
                problem = f"`{name}` must be {expected}"
                if name in required or self._strict:
                    raise EventError(problem) from None
                self.complain(type, problem, skipped="field")
        for name in required:
            if name not in fields:
                raise EventError(f"`{name}` is missing")
        # Keys that no type names are the agent's own, and need the same care as values.
        return copier.copy(fields) if other_fields else fields

    def complain(self, type: str, problem: object, skipped: str = "event") -> None:
        """Raise in strict mode. Otherwise log, once for each kind of event."""
        type = type[:80]
        if self._strict:
            raise EventError(f"Malformed {type!r} event: {problem}.") from None
        if type not in self._logged and len(self._logged) < self._most_logged:
            self._logged.add(type)
            log.warning("Skipped a malformed %s (type %r): %s.", skipped, type, problem)
