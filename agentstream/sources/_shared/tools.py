"""Tools and calls, in a form that a provider will accept."""

import re
import secrets
from typing import Any, Protocol

from ..._base.json import dumps
from .conversation import PastCall, Step

_NOT_IN_NAME = re.compile(r"[^a-zA-Z0-9_-]")
_LONGEST_NAME = 64


class Tool(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def description(self) -> str | None: ...
    @property
    def input_schema(self) -> Any: ...


def describe(tool: Tool, schema_field: str) -> dict[str, Any]:
    description = {"description": tool.description} if tool.description else {}
    return {"name": tool.name, **description, schema_field: tool.input_schema}


def arguments_of(call: PastCall) -> str:
    return dumps(object_input(call)).decode()


def object_input(call: PastCall) -> dict[str, Any]:
    """Providers refuse a whole history over one input that is not an object, such as cut JSON."""
    return call.input if isinstance(call.input, dict) else {"input": call.input}


def legal_name(name: str) -> str:
    """Another provider, or an MCP server, may have allowed what this one does not."""
    return _NOT_IN_NAME.sub("_", name)[:_LONGEST_NAME] or "_"


def new_call_id() -> str:
    return f"call_{secrets.token_hex(8)}"


class CallIds:
    """Legal ids that are unique in a history. A pending call keeps the id that its decision has."""

    def __init__(self, steps: list[Step]) -> None:
        calls = (call for step in steps for call in step.calls)
        self._taken = {call.id for call in calls if call.status == "pending"}
        self._renamed = 0

    def take(self, call: PastCall) -> str:
        if call.status == "pending":
            return call.id
        id = stem = legal_name(call.id)
        while id in self._taken:
            self._renamed += 1
            suffix = f"_{self._renamed}"
            id = stem[: _LONGEST_NAME - len(suffix)] + suffix
        self._taken.add(id)
        return id
