"""JSON as the client's parser reads it."""

import json
from typing import Any, NoReturn


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def _integer(digits: str) -> int | float:
    try:
        return int(digits)
    except ValueError:  # Python limits the digits of an integer; JavaScript does not.
        return float(digits)


_DECODER = json.JSONDecoder(parse_constant=_refuse_constant, parse_int=_integer)


def parse_json(text: str) -> Any:
    """Like `JSON.parse`: no NaN or Infinity. Raises `ValueError` or `RecursionError`."""
    return _DECODER.decode(text)


def forbidden_key(value: Any, *, null_constructor: bool = False) -> str | None:
    """What, at any depth, trips the client's guard against prototype pollution."""
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, list):
            pending += item
        elif isinstance(item, dict):
            if "__proto__" in item:
                return 'the key "__proto__"'
            constructor = item.get("constructor", False)
            if isinstance(constructor, dict) and "prototype" in constructor:
                return 'a "constructor" that holds "prototype"'
            if constructor is None and null_constructor:
                return '"constructor": null'
            pending += item.values()
    return None
