"""The calls that the agent has announced in this run, and that nothing has answered yet.

They come from its own events alone. A call that is only in the history is the browser's word.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .._json import loads
from .._translator import flatten, input_of


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A call that `Run.call_tools` will run."""

    call_id: str
    name: str
    input: Any


class OpenCalls:
    def __init__(self) -> None:
        self._fields: dict[str, dict[str, Any]] = {}

    def see(self, item: Any) -> None:
        event = flatten(item)
        if not isinstance(event, Mapping):
            return
        type = event.get("type")
        if type in ("tool_call", "tool_input_delta") and event.get("id") is not None:
            fields = self._fields.setdefault(str(event["id"]), {"pieces": []})
            said = {name: event.get(name) for name in ("name", "providerExecuted")}
            said["input"] = input_of(dict(event))
            fields |= {name: value for name, value in said.items() if value not in (None, {})}
            if isinstance(event.get("delta"), str):
                fields["pieces"].append(event["delta"])
        elif type == "tool_result" and not event.get("preliminary"):
            self.close(event.get("id"))
        elif type == "tool-approval-request":
            self.close(event.get("toolCallId"))
        elif type == "interaction_request" and isinstance(event.get("payload"), Mapping):
            self.close(event["payload"].get("toolCallId"))

    def close(self, id: object) -> None:
        self._fields.pop(str(id), None)

    def calls(self) -> list[ToolCall]:
        return [
            ToolCall(id, fields["name"], _input(fields))
            for id, fields in self._fields.items()
            if isinstance(fields.get("name"), str) and not fields.get("providerExecuted")
        ]


def _input(fields: dict[str, Any]) -> Any:
    if "input" in fields:
        return fields["input"]
    text = "".join(fields["pieces"])
    try:
        return input_of({"input": loads(text)}) if text.strip() else {}
    except ValueError:
        return text
