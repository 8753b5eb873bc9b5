"""Tools and calls, in a form that a provider will accept."""

import hashlib
import re
import secrets
from collections.abc import Iterable
from typing import Any, Protocol

from ..._base.json import dumps
from ..._wire.messages import agent_id
from .conversation import PastCall, Step
from .tool_schemas import offered

_NOT_IN_NAME = re.compile(r"[^a-zA-Z0-9_-]")
_LONGEST_NAME = 64
_SHORT_ID = 9
"""Nine letters and digits are the one form of id that every provider takes, Mistral included."""

# LiteLLM carries Gemini's signature inside the id.
PORTABLE_ID = re.compile(r"[a-zA-Z0-9_-]{1,40}|.+__thought__.+")
"""The ids that are kept when the provider is unknown. Chat Completions has the lowest limit."""
LONG_ID = re.compile(r"[a-zA-Z0-9_-]{1,64}")

_own_names: dict[str, str] = {}
"""By the name that a model was offered in its place. That holds a hash, so agents cannot clash."""


class Tool(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def description(self) -> str | None: ...
    @property
    def input_schema(self) -> Any: ...


def describe(tools: Iterable[Tool], schema_field: str) -> list[dict[str, Any]]:
    described: dict[str, dict[str, Any]] = {}
    for tool in tools:
        name = legal_name(tool.name)
        if name in described:
            raise ValueError(f"Two tools are named {tool.name!r}")
        if name != tool.name:
            _own_names[name] = tool.name
        description = {"description": tool.description} if tool.description else {}
        described[name] = {"name": name, **description, schema_field: offered(tool.input_schema)}
    return list(described.values())


def legal_name(name: str) -> str:
    """Another provider, or an MCP server, may have allowed what this one does not."""
    if 0 < len(name) <= _LONGEST_NAME and not _NOT_IN_NAME.search(name):
        return name
    suffix = f"_{_digest(name)}"
    return _NOT_IN_NAME.sub("_", name)[: _LONGEST_NAME - len(suffix)] + suffix


def own_name(called: str) -> str:
    """The name of the tool that a model means, if `describe` had to change it."""
    return _own_names.get(called, called)


def arguments_of(call: PastCall) -> str:
    return dumps(object_input(call)).decode()


def object_input(call: PastCall) -> dict[str, Any]:
    """Providers refuse a whole history over one input that is not an object, such as cut JSON."""
    return call.input if isinstance(call.input, dict) else {"input": call.input}


def new_call_id() -> str:
    return secrets.token_hex(_SHORT_ID)[:_SHORT_ID]


class CallIds:
    """Legal ids that are unique in a history, and the same in every request.

    A pending call keeps the id that its decision has.
    """

    def __init__(self, steps: list[Step], legal: re.Pattern[str] = PORTABLE_ID) -> None:
        calls = (call for step in steps for call in step.calls)
        self._taken = {call.id for call in calls if call.status == "pending"}
        self._legal = legal

    def take(self, call: PastCall) -> str:
        if call.status == "pending":
            return call.id
        id = agent_id(call.id)
        if id in self._taken or not self._legal.fullmatch(id):
            id = _digest(f"{id} {len(self._taken)}")
        while id in self._taken:
            id = _digest(id)
        self._taken.add(id)
        return id


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:_SHORT_ID]
