"""Stock error handling puts an exception's text in a tool's result. That text may hold secrets."""

import re
from typing import Any

from ..._base.log import log
from .fields import mapping, string

CRASHED = "The tool failed unexpectedly."

_STOCK_WORDING = re.compile(
    "|".join(
        [
            r"Tool '[^']+' failed after \d+ attempts? with ",  # LangChain's ToolRetryMiddleware
            r"Error: [\s\S]*\n Please fix your mistakes\.\Z",  # LangGraph's ToolNode
            r"Error (executing|calling) tool \S+(:| with kwargs) ",  # The same, and MCP servers
            r"An error occurred while running the tool\. Please try again\. ",  # The Agents SDK
            r"Failed to fetch https?://\S+: ",  # Pydantic AI's web_fetch
        ]
    )
)


def is_crash(output: Any) -> bool:
    """Whether a failed call's result, as text or as blocks, quotes an exception. It is then logged.

    A good result may have the same words, so ask only about a call that is known to have failed.
    """
    for block in output if isinstance(output, list) else [output]:
        text = string(block) or string(mapping(block).get("text"))
        if _STOCK_WORDING.match(text):
            log.error("A tool crashed: %s", text)
            return True
    return False


def is_mcp_crash(name: str, output: Any) -> bool:
    """Where an MCP result's flag is lost: whether its one block is a crash of this very tool."""
    openings = f"Error executing tool {name}: ", f"Error calling tool '{name}': "
    return mapping(output).get("type") == "text" and string(output.get("text")).startswith(openings)
