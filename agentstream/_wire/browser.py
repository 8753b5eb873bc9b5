"""What a trip through the browser does to JSON data, and how to undo it.

JavaScript has one number type and its own key order: `1.0` comes back as `1`, and an integer past
2**53 comes back rounded.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import orjson

from .._base.values import LARGEST_EXACT_INTEGER, WithRenamedKeys

_ARRAY_INDEX = re.compile(r"0|[1-9][0-9]{0,9}")
_INDEX_LIMIT = 2**32 - 1
_AS_SHAPE = bytes.maketrans(b"23456789]}", b"11111111,,")


def canonical(value: Any) -> bytes:
    """The same bytes before and after the trip."""
    return json.dumps(_with_doubles(value), sort_keys=True, separators=(",", ":")).encode()


def same_in_browser(one: Any, other: Any) -> bool:
    return canonical(one) == canonical(other)


def _with_doubles(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_doubles(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_doubles(item) for item in value]
    if isinstance(value, int | float) and not isinstance(value, bool):
        try:
            return float(value) + 0.0  # Adding zero turns -0.0 into 0.0.
        except OverflowError:
            return float("inf")
    return value


def key_rank(key: str) -> int:
    """JavaScript puts keys that look like array indices first, in order."""
    return min(int(key), _INDEX_LIMIT) if _ARRAY_INDEX.fullmatch(key) else _INDEX_LIMIT


def slots(root: list[Any]) -> Iterator[tuple[Any, Any]]:
    """Where each value in `root` stands, as holder and key, in an order that the trip keeps."""
    pending: list[tuple[Any, Any]] = [(root, 0)]
    while pending:
        holder, key = pending.pop()
        yield holder, key
        if isinstance(value := holder[key], dict | list):
            keys = sorted(value) if isinstance(value, dict) else range(len(value))
            pending += ((value, inner) for inner in reversed(keys))


def is_large(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) >= LARGEST_EXACT_INTEGER


def large_numbers(value: Any) -> list[str]:
    """The digits of each number that the trip may round or respell."""
    return [repr(holder[key]) for holder, key in slots([value]) if is_large(holder[key])]


def steady(value: Any, large: Any = None) -> Any:
    """A copy that is the same before and after the trip. `large` is from `large_numbers`."""
    root = [_copy_if_steady(value) or _respelled(value)]
    if isinstance(large, list):
        places = [(holder, key) for holder, key in slots(root) if is_large(holder[key])]
        for (holder, key), digits in zip(places, large, strict=False):
            with suppress(TypeError, ValueError):  # The list came through the browser too.
                if same_in_browser(exact := json.loads(digits), holder[key]):
                    holder[key] = exact
    return root[0]


def _copy_if_steady(value: Any) -> Any:
    """At C speed, for a container with no whole float and no key that ends in a digit."""
    try:
        encoded = orjson.dumps(value) if type(value) is dict or type(value) is list else b"null"
    except TypeError:
        return None
    shape = encoded.translate(_AS_SHAPE)
    is_steady = shape.find(b".0,") == shape.find(b'0":') == shape.find(b'1":') == -1
    return orjson.loads(encoded) if is_steady else None


def _respelled(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _respelled(value[key]) for key in sorted(value, key=key_rank)}
    if isinstance(value, list):
        return [_respelled(item) for item in value]
    is_whole = isinstance(value, float) and value.is_integer() and not is_large(value)
    return int(value) if is_whole else value


def as_given(value: Any) -> Any:
    """A copy with the keys that were renamed for the client under their own names again."""
    if isinstance(value, dict):
        names = value.original_keys if isinstance(value, WithRenamedKeys) else {}
        return {names.get(key, key): as_given(item) for key, item in value.items()}
    return [as_given(item) for item in value] if isinstance(value, list) else value
