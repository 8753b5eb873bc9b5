"""The calls that the agent has announced in this run, and that nothing has answered yet.

They come from its own events alone. The translator's ledger also holds calls that a
browser may have forged.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._translator import flatten
from .._wire.arguments import input_of, parse_arguments, unwrap


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A call that waits to be run."""

    call_id: str
    name: str
    input: Any


@dataclass(slots=True)
class _Mentions:
    name: Any = None
    input: Any = None
    pieces: list[str] = field(default_factory=list)
    hosted: bool = False

    def whole_input(self) -> Any:
        if self.input is not None:
            return self.input
        return unwrap(parse_arguments("".join(self.pieces)))


class OpenCalls:
    def __init__(self, tool_names: Sequence[str]) -> None:
        self._tool_names = tool_names
        self._calls: dict[str, _Mentions] = {}

    def see(self, item: Any) -> Any:
        """The item, under an id of its own if an open call of another tool has taken its id."""
        if isinstance(item, str) or (
            isinstance(item, dict) and item.get("type") == "message_delta"
        ):
            return item
        event = flatten(item)
        if not isinstance(event, Mapping):
            return item
        type = event.get("type")
        if type in ("tool_call", "tool_input_delta") and event.get("id") is not None:
            id = self._mention(event)
            return item if id == str(event["id"]) else {**event, "id": id}
        if type == "tool_result" and not event.get("preliminary"):
            self.close(event.get("id"))
        elif type == "tool-approval-request":
            self.close(event.get("toolCallId"))
        elif type == "interaction_request" and isinstance(event.get("payload"), Mapping):
            self.close(event["payload"].get("toolCallId"))
        return item

    def close(self, id: object) -> None:
        self._calls.pop(str(id), None)

    def calls(self) -> list[ToolCall]:
        return [
            ToolCall(id, call.name, call.whole_input())
            for id, call in self._calls.items()
            if isinstance(call.name, str) and not call.hosted
        ]

    def is_from_model(self, id: str) -> bool:
        """Only a model streams its arguments."""
        return bool(self._calls[id].pieces)

    def _mention(self, event: Mapping[Any, Any]) -> str:
        id, name = str(event["id"]), event.get("name")
        call = self._calls.setdefault(id, _Mentions())
        # A runner may rename its own call, but a call of one of our tools must stay what it is.
        ours = name in self._tool_names or call.name in self._tool_names
        if ours and name and call.name not in (None, name):
            id = f"{id}-{name}"
            call = self._calls.setdefault(id, _Mentions())
        call.name = call.name or name
        call.hosted = event.get("providerExecuted", call.hosted)
        if (input := input_of(event)) not in (None, {}):
            call.input = input
        if isinstance(event.get("delta"), str):
            call.pieces.append(event["delta"])
        return id
