"""Any Python value, as a copy in plain JSON data that the client's parser accepts."""

import base64
import dataclasses
import io
import math
import os
import re
from collections.abc import AsyncIterable, Awaitable, Collection, Iterable, Mapping, Set
from contextlib import suppress
from datetime import date, time, timedelta
from enum import Enum
from numbers import Number
from typing import Any
from uuid import UUID

from .json import dumps
from .limits import Limits

# A value comes back inside a request, below `messages`, `parts` and so on.
_ENVELOPE_DEPTH = 8
# The browser reads a larger number as Infinity.
_LARGEST_NUMBER = 10**308
LARGEST_EXACT_INTEGER = 2**53
# More than a small item's JSON takes, so that an endless iterator meets the limit quickly.
_BYTES_PER_LAZY_ITEM = 16


class TooLarge(Exception):
    """The values of one event passed `Limits.event_bytes`."""


class _Unusual(Exception):
    """The value is not ordinary JSON data within the limits."""


class _IteratorFailed(Exception):
    """Carries an iterator's own exception past the code that forgives a broken object."""


class WithRenamedKeys(dict[str, Any]):
    """An object that held a key which the client's parser refuses."""

    original_keys: dict[str, str]


def deepest_value(limits: Limits) -> int:
    return max(limits.json_depth - _ENVELOPE_DEPTH, 1)


def mend(text: str) -> str:
    """Join surrogate pairs, and replace each lone surrogate with U+FFFD."""
    if text.isascii() or text.isprintable():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


class Copier:
    """Copies the values of one event at a time, within the limits."""

    __slots__ = ("_ancestors", "_max_depth", "limits", "room", "saw_large_number")

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._max_depth = deepest_value(limits)
        self._ancestors: set[int] = set()
        self.room = limits.event_bytes
        """About how many bytes this event may still take."""
        self.saw_large_number = False
        """Some value so far held a number that a browser may round."""

    def measured(self, text: str) -> str:
        self.room -= len(text) if text.isascii() else len(text.encode(errors="replace"))
        if self.room < 0:
            raise TooLarge
        return text

    def copy(self, value: Any) -> Any:
        if type(value) is dict or type(value) is list:
            room = self.room
            try:
                return self._copy_ordinary(value, self._max_depth)
            except (_Unusual, TypeError, UnicodeEncodeError):
                self.room = room
        try:
            return self._copy(value)
        except _IteratorFailed as failed:
            error = failed.args[0]
        raise error

    def _copy_ordinary(self, value: Any, depth: int) -> Any:
        """Nearly all data needs no change, and this is twice as fast as being ready for any."""
        size = 2 * len(value) + 2
        if type(value) is dict:
            keys = "".join(value)
            if not keys.isascii() or "__proto__" in value or "constructor" in value:
                raise _Unusual
            size += len(keys)
            entries: Any = value.items()
        else:
            entries = enumerate(value)
        room = self.room
        if size > room or not depth:
            raise _Unusual
        copy = value.copy()
        for key, item in entries:
            kind = type(item)
            if kind is str:
                size += len(item)
                if size > room:
                    raise _Unusual
                if not item.isascii():
                    size += len(item.encode()) - len(item)
            elif kind is dict or kind is list:
                copy[key] = self._copy_ordinary(item, depth - 1)
            elif kind is int or kind is float:
                if not -9e15 < item < 9e15:
                    raise _Unusual
            elif item is not None and kind is not bool:
                raise _Unusual
        self.room -= size
        if self.room < 0:
            raise _Unusual
        return copy

    def _copy(self, value: Any) -> Any:
        kind = type(value)
        if kind is str and value.isascii():
            self.room -= len(value) + 2
            if self.room < 0:
                raise TooLarge
            return value
        # Even an empty value costs something, or shared references could multiply without end.
        self.room -= 2
        if self.room < 0:
            raise TooLarge
        if kind is not dict and kind is not list:
            if kind is str:
                return mend(self.measured(value))
            if value is None or kind is bool:
                return value
            if kind in (int, float) and abs(value) >= LARGEST_EXACT_INTEGER:
                self.saw_large_number = True
            if kind is int:
                return value if abs(value) < _LARGEST_NUMBER else self._copy(_digits(value))
            if kind is float:
                return value if math.isfinite(value) else None

        ancestors, identity = self._ancestors, id(value)
        if identity in ancestors:
            return "<cycle>"
        if len(ancestors) >= self._max_depth:
            return f"<nested deeper than the limit of {self.limits.json_depth} (json_depth)>"
        ancestors.add(identity)
        try:
            if kind is dict:
                return self._copy_dict(value)
            if kind is list:
                return [self._copy(item) for item in value]
            return self._copy_object(value)
        finally:
            ancestors.discard(identity)

    def _copy_dict(self, value: Mapping[Any, Any]) -> dict[str, Any]:
        copy: dict[str, Any] = {}
        for key, item in value.items():
            if type(key) is str and key.isascii():
                self.room -= len(key)
                copy[key] = self._copy(item)
            else:
                copy[self._spell_key(key, copy, value)] = self._copy(item)
        if "__proto__" in copy or "constructor" in copy:
            return _without_refused_keys(copy)
        return copy

    def _spell_key(self, key: Any, copy: dict[str, Any], original: Mapping[Any, Any]) -> str:
        copied = self._copy(key)
        name: str = copied if isinstance(copied, str) else dumps(copied).decode()
        if name != key and (name in copy or name in original):
            return _unused(f"{name}_{len(copy)}", copy, original)
        return name

    def _copy_object(self, value: Any) -> Any:
        try:
            if isinstance(value, WithRenamedKeys):
                return _remembering(self._copy_dict(value), value.original_keys)
            simpler = _simplify(value)
            if isinstance(simpler, Mapping):
                return self._copy_dict(simpler)
            if isinstance(simpler, Collection) and not isinstance(simpler, str):
                return [self._copy(item) for item in simpler]
            if isinstance(simpler, Iterable) and not isinstance(simpler, str):
                return self._copy_lazy(simpler)
            if isinstance(simpler, AsyncIterable | Awaitable):
                return self._copy_async(simpler)
            return self._copy(simpler)
        except (TooLarge, _IteratorFailed):
            raise
        except Exception:
            return _placeholder(value)

    def _copy_lazy(self, lazy: Iterable[Any]) -> list[Any]:
        """This may use it up. Some of its items, or its type's name, would pass for the result."""
        items: list[Any] = []
        try:
            for item in lazy:
                self.room -= _BYTES_PER_LAZY_ITEM
                items.append(self._copy(item))
        except (TooLarge, _IteratorFailed):
            raise
        except Exception as error:
            raise _IteratorFailed(error) from None
        return items

    def _copy_async(self, value: Any) -> str:
        return _placeholder(value)


class LazyParts(Copier):
    """What a value holds that has not been read yet. Looking reads none of it."""

    def __init__(self, value: Any, limits: Limits) -> None:
        super().__init__(limits)
        self.has_iterable = False
        self.has_async = False
        """An awaitable or an async iterable, which a copy cannot read."""
        with suppress(TooLarge):
            self.copy(value)

    def _copy_lazy(self, lazy: Iterable[Any]) -> list[Any]:
        self.has_iterable = True
        return []

    def _copy_async(self, value: Any) -> str:
        self.has_async = True
        return ""


def plain(value: Any, limits: Limits) -> Any:
    """One value as a page would get it. Raises `TooLarge`."""
    return Copier(limits).copy(value)


def _simplify(value: Any) -> Any:
    """One step towards JSON: a scalar, a mapping, a collection or a lazy value."""
    match value:
        case Enum():
            return _simplify(value.value) if value.value is not None else None
        case bool():
            return value
        case str():
            return str.__str__(value)
        case int():
            return int(value)
        case float():
            return float(value)
        case bytes() | bytearray() | memoryview():
            return _bytes_as_text(bytes(value))
        case date() | time():
            return value.isoformat()
        case os.PathLike():
            return os.fsdecode(value)
        case _ if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        case _ if hasattr(type(value), "model_dump"):
            with suppress(ValueError):  # A field with no JSON form costs only itself.
                return value.model_dump(mode="json")
            return value.model_dump()
        case _ if hasattr(type(value), "tolist"):
            return value.tolist()
        case Number() | UUID() | timedelta():
            return str(value)
        case Set():
            with suppress(TypeError):
                return sorted(value)
            return value
        case io.IOBase():
            pass  # An open file is an iterator too, but nobody means to publish one.
        case Iterable() | AsyncIterable() | Awaitable():
            return value
    return _placeholder(value)


def _placeholder(value: Any) -> str:
    """The type alone: a `repr` may hold a secret."""
    return f"<{type(value).__name__}>"


def _digits(number: int) -> str:
    try:
        return str(number)
    except ValueError:  # Python refuses to print more than 4,300 decimal digits.
        return hex(number)


def _bytes_as_text(raw: bytes) -> str:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return base64.b64encode(raw).decode()


def _without_refused_keys(fields: dict[str, Any]) -> dict[str, Any]:
    refused = ["__proto__"] if "__proto__" in fields else []
    constructor = fields.get("constructor", {})
    if constructor is None or (isinstance(constructor, dict) and "prototype" in constructor):
        refused.append("constructor")
    if not refused:
        return fields
    names = {key: _unused(f"{key}_", fields) for key in refused}
    renamed = {names.get(key, key): item for key, item in fields.items()}
    return _remembering(renamed, {name: key for key, name in names.items()})


def _remembering(fields: dict[str, Any], original_keys: dict[str, str]) -> WithRenamedKeys:
    result = WithRenamedKeys(fields)
    result.original_keys = original_keys
    return result


def _unused(name: str, *taken: Mapping[Any, Any]) -> str:
    while any(name in names for names in taken):
        name += "_"
    return name


def as_number(value: Any) -> int | float | None:
    """A finite number, also one that is written as a string."""
    if type(value) is str and re.fullmatch(
        r"\s*-?[0-9]{1,18}(\.[0-9]{1,30})?([eE]-?[0-9]{1,2})?\s*", value
    ):
        value = int(value) if value.strip().lstrip("-").isdigit() else float(value)
    return value if type(value) is int or (type(value) is float and math.isfinite(value)) else None
