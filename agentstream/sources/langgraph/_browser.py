"""A tool that the page answers. The graph waits for it in an interrupt."""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.types import interrupt

from ..._wire.messages import NO_RESULT_TEXT
from .._shared.fields import Json, mapping, only

BROWSER_CALL = "agentstream_browser_call"
"""The key under which it interrupts, and under which it is answered."""


def browser_tool(
    name: str, *, input_schema: Mapping[str, Any], description: str | None = None
) -> BaseTool:
    """A tool that the page answers with `addToolOutput`. The graph must be run by `stream`."""
    return _BrowserTool(name=name, description=description or "", args_schema=dict(input_schema))


def resume_value(call: Json, outputs: Mapping[str, tuple[str, bool]]) -> Json:
    text, succeeded = outputs.get(call["id"], (NO_RESULT_TEXT, False))
    return {BROWSER_CALL: call["id"], "text": text, "status": "success" if succeeded else "error"}


class _BrowserTool(BaseTool):
    def invoke(self, input: Any, config: Any = None, **options: Any) -> ToolMessage:
        if mapping(input).get("type") != "tool_call":
            return self._run()
        while True:  # The calls of one `ToolNode` share their answers, so this may be another's.
            answer = interrupt({BROWSER_CALL: only(input, "id", "name", "args")})
            if BROWSER_CALL not in mapping(answer):
                raise RuntimeError("browser_tool needs the answer to come by langgraph.stream")
            if answer[BROWSER_CALL] == input["id"]:
                return ToolMessage(
                    answer["text"],
                    tool_call_id=input["id"],
                    name=self.name,
                    status=answer["status"],
                )

    async def ainvoke(self, input: Any, config: Any = None, **options: Any) -> ToolMessage:
        return self.invoke(input)

    def _run(self) -> ToolMessage:
        raise TypeError("A browser_tool is invoked with a whole tool call, as ToolNode does it")
