"""How the client folds new message metadata into the old."""

import struct
from typing import Any

_NEVER_MERGED = ("__proto__", "constructor", "prototype")


class Metadata:
    """A deep merge that copies each object once, however often it is merged into."""

    def __init__(self, value: Any, *, reads_every_key: bool) -> None:
        self._value = value
        self._unread = () if reads_every_key else _NEVER_MERGED

    def accepts(self, update: Any) -> bool:
        """The client throws when it looks for a key in a string, a number or a boolean."""
        if isinstance(self._value, str | int | float):
            return all(key in self._unread for key in _spread(update))
        return True

    def merge(self, update: Any) -> None:
        self._value = update if self._value is None else _merge(self._value, update)

    def read(self) -> Any:
        return _unowned(self._value)


class _Owned(dict[str, Any]):
    """A copy that is ours to change."""


def _merge(base: Any, update: Any) -> _Owned:
    merged = base if isinstance(base, _Owned) else _Owned(_spread(base))
    for key, value in _spread(update).items():
        if key not in _NEVER_MERGED:
            both = isinstance(value, dict) and isinstance(merged.get(key), dict)
            merged[key] = _merge(merged[key], value) if both else value
    return merged


def _spread(value: Any) -> dict[str, Any]:
    """JavaScript's `{...value}`."""
    if isinstance(value, str):
        units = value.encode("utf-16-le", "surrogatepass")
        value = [chr(unit) for (unit,) in struct.iter_unpack("<H", units)]
    if isinstance(value, list):
        return {str(index): item for index, item in enumerate(value)}
    return value if isinstance(value, dict) else {}


def _unowned(value: Any) -> Any:
    if isinstance(value, _Owned):
        return {key: _unowned(item) for key, item in value.items()}
    return value
