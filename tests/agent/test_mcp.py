"""`Tool.from_schema` on a real MCP server."""

import sys

from mcp import ClientSession, StdioServerParameters, stdio_client

from agentstream import RunInput, Tool, run_agent
from tests.support import of_type

from .test_progress import calling

MCP_SERVER = """
from mcp.server import MCPServer

server = MCPServer("sums")

@server.tool()
def add(a: int, b: int = 1) -> int:
    "Add two numbers."
    return a + b

server.run()
"""


async def test_the_tools_of_an_mcp_server():
    command = StdioServerParameters(command=sys.executable, args=["-c", MCP_SERVER])
    async with (
        stdio_client(command, errlog=sys.__stderr__) as streams,
        ClientSession(*streams) as session,
    ):
        await session.initialize()
        [listed] = (await session.list_tools()).tools

        async def call(**arguments):
            return (await session.call_tool(listed.name, arguments)).structured_content

        add = Tool.from_schema(
            listed.name,
            call,
            input_schema=listed.input_schema,
            description=listed.description,
            needs_approval=lambda a: a > 100,
        )
        result = await run_agent(
            calling([add], ("add", {"a": 2}), ("add", {"a": "2"}), ("add", {"a": 101})),
            RunInput("Go"),
        )
    right, wrong, _ = of_type(result.message["parts"], "tool-add")
    assert (right["output"], add.description) == ({"result": 3}, "Add two numbers.")
    assert '"path": "a"' in wrong["errorText"]
    assert [card.input for card in result.pending_approvals] == [{"a": 101}]
