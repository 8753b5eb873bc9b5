"""The tokens of an ACP turn, wherever its agent reports them."""

import sys

import pytest

from agentstream.sources import acp
from agentstream.testing import ChatClient
from tests.sources.chats import mount

# It speaks the wire format itself, since no one release of the package has both ways to report.
AGENT = """
import json, sys

def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

def update(kind, session="main", **fields):
    params = {"sessionId": session, "update": {"sessionUpdate": kind, **fields}}
    send(method="session/update", params=params)

def tokens(n):
    return {"inputTokens": 10 * n, "outputTokens": n, "totalTokens": 11 * n, "cachedReadTokens": n}

for request in map(json.loads, sys.stdin):
    result = {"protocolVersion": 1, "sessionId": "main"}
    if request["method"] == "initialize":
        asked = "tokenUsage" in request["params"]["clientCapabilities"].get("session", {})
    elif request["method"] == "session/prompt":
        if asked and "updates" in sys.argv:
            update("token_usage", usage=tokens(1))
            update("token_usage", "subagent", usage=tokens(2))
        update("token_usage", usage="unreadable")
        update("usage_update", used=500, size=8000, cumulativeUsage=tokens(90))
        update("agent_message_chunk", content={"type": "text", "text": "Hello"})
        if "dies" in sys.argv:
            break
        result = {"stopReason": "end_turn", "usage": tokens(3) if "response" in sys.argv else None}
    send(id=request["id"], result=result)
"""


@pytest.mark.parametrize("how", ["updates", "response", "updates response", "updates dies"])
async def test_each_token_of_the_turn_counts_once(how):
    command = [sys.executable, "-IS", "-c", AGENT, *how.split()]
    reply = await ChatClient(mount(lambda turn: acp.stream(command, turn))).send("Hi")
    metadata = reply.message["metadata"]
    assert metadata["usage"] == {"input": 30, "output": 3, "total": 33, "cacheRead": 3}
    assert metadata["context"] == {"used": 500, "size": 8000}
