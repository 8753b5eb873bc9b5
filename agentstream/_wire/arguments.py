"""A call's arguments, as agents and models spell them."""

from collections.abc import Collection, Mapping
from typing import Any

from .._base.json import loads


def is_placeholder(input: Any) -> bool:
    """Runners announce a call with `{}` before they know its arguments."""
    return input is None or input == {}


def unedited(input: Any, editable: Collection[str] | None) -> Any:
    """Without the fields that a person may have changed, so that a repeat of the call is known."""
    if editable and isinstance(input, dict):
        return {name: value for name, value in input.items() if name not in editable}
    return input


def parse_arguments(text: str) -> Any:
    """Text that is not JSON is kept as it is, since the model may have been cut off."""
    try:
        input = loads(text) if text.strip() else None
    except ValueError:
        return text
    return {} if input is None else input


def is_whole(arguments: object) -> bool:
    """Where a reply gives no reason for its end, only its arguments tell whether it was cut."""
    if isinstance(arguments, str) and arguments.strip():
        arguments = parse_arguments(arguments)
    return isinstance(arguments, dict)


def input_of(event: Mapping[str, Any]) -> Any:
    """`rawInput` or `input`, whichever says something, out of its MCP envelope."""
    input = event.get("rawInput")
    if input is None or input == {}:
        input = event.get("input", input)
    return unwrap(input)


def unwrap(input: Any) -> Any:
    if type(input) is dict and len(input) == 3 and input.keys() == {"server", "tool", "arguments"}:
        named = isinstance(input["server"], str) and isinstance(input["tool"], str)
        if named and isinstance(input["arguments"], dict | None):
            return input["arguments"]
    return input
