"""Undoes what the browser does to a card's input, so that a tool gets it as the agent gave it.

A repair names its value by how many values lie between it and the one before, so the list grows
at most as the input does. A bare count means a float that came back as an integer. `[count, x]`
gives an exact number, or the original names of an object's renamed keys.
"""

import math
from typing import Any

from .._base.values import WithRenamedKeys
from .._wire.browser import is_large, slots


def repairs_for(input: Any) -> list[Any]:
    repairs: list[Any] = []
    last = 0
    for position, (holder, key) in enumerate(slots([input])):
        value = holder[key]
        if isinstance(value, WithRenamedKeys):
            repairs.append([position - last, value.original_keys])
        elif is_large(value) or (value == 0 and math.copysign(1, value) < 0):
            repairs.append([position - last, value])
        elif isinstance(value, float) and value.is_integer():
            repairs.append(position - last)
        else:
            continue
        last = position
    return repairs


def repaired(input: Any, repairs: list[Any]) -> Any:
    root = [_with_integers(input)]
    places, position = list(slots(root)), 0
    renamed = []
    for repair in repairs:
        count, original = repair if isinstance(repair, list) else (repair, None)
        position += count
        holder, key = places[position]
        if isinstance(original, dict):
            renamed.append((holder[key], original))
        else:
            holder[key] = float(holder[key]) if original is None else original
    for fields, names in renamed:
        fields.update({original: fields.pop(name) for name, original in names.items()})
    return root[0]


def repaired_by_path(input: Any, repairs: list[Any]) -> Any:
    """Format 1: each repair is a path, and the number or the key's name that belongs there."""
    root = [_with_integers(input)]
    for path, original in repairs:
        steps: list[Any] = [0, *path]
        *parents, last = steps
        holder: Any = root
        for key in parents:
            holder = holder[key]
        if isinstance(original, str):
            holder[original] = holder.pop(last)
        else:
            holder[last] = original
    return root[0]


def _with_integers(value: Any) -> Any:
    """`1` and `1.0` have one signature, so the sender's choice between them must not count."""
    if isinstance(value, dict):
        return {key: _with_integers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_integers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
