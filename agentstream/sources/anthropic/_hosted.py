"""The calls that Anthropic runs, as they go back."""

from typing import Any

from ..._base.json import loads
from .._shared.conversation import PastCall
from .._shared.endings import DEFERRED
from .._shared.fields import Json, mapping, only
from .._shared.tool_media import names_a_location
from .._shared.tools import object_input


class HostedCalls:
    """Holds each result back until its place: calls side by side, or made by code, come first."""

    def __init__(self) -> None:
        self._results: list[Json] = []

    def add(self, call: PastCall, id: str, metadata: Json) -> list[Json]:
        """Only with its result: Anthropic runs a call that has none, and a browser wrote this."""
        result = _result(call, metadata)
        if result is None or names_a_location(result):
            return []
        caller = mapping(metadata.get("caller"))
        during = metadata.get("during")
        due = self.results(but=during if isinstance(during, list) else [caller.get("tool_id")])
        by_code = any(held["tool_use_id"] == caller.get("tool_id") for held in self._results)
        called = {"caller": caller} if by_code else {}
        self._results.append({**result, "tool_use_id": id, **called})
        use = {"id": id, "name": call.name, "input": object_input(call)}
        return [*due, {**only(metadata, "type", "server_name"), **use, **called}]

    def results(self, but: list[Any] | None = None) -> list[Json]:
        due = [result for result in self._results if result["tool_use_id"] not in (but or ())]
        self._results = [result for result in self._results if result not in due]
        return sorted(due, key=lambda result: "caller" not in result)


def _result(call: PastCall, metadata: Json) -> Json | None:
    content = _decoded(call.output) if call.status == "failed" else call.output
    if metadata["type"] == "mcp_tool_use":
        result = {"type": "mcp_tool_result", "content": content}
        usable = isinstance(content, str | list)
        return {**result, "is_error": call.status != "succeeded"} if usable else None
    tool = "tool_search" if call.name.startswith("tool_search_") else call.name
    usable = isinstance(content, dict | list) and content != DEFERRED
    return {"type": f"{tool}_tool_result", "content": content} if usable else None


def _decoded(error: str) -> Any:
    """The page holds an error's object as JSON text."""
    try:
        content = loads(error)
    except ValueError:
        return error
    return content if isinstance(content, dict | list) else error
