"""A child process sees a plain environment, and a framework cannot run a gated tool unasked."""

import json
import sys

import pydantic_ai
import pytest
from claude_agent_sdk import ClaudeAgentOptions
from langchain.agents import create_agent
from langchain_core.language_models import FakeMessagesListChatModel

from agentstream import parse_request, tool, ui_message_stream
from agentstream.sources import acp, claude_agent, runner
from tests.support import body

SERVERS = {
    "DATABASE_URL": "postgresql://app@db/app",
    "AWS_SECRET_ACCESS_KEY": "for the app's bucket",
    "ANTHROPIC_API_KEY": "for the model",
    "https_proxy": "http://127.0.0.1:9",
    "LC_TIME": "C",
}
CHILD = """#!{python}
import json, os, pathlib, sys
pathlib.Path({seen!r}).write_text(json.dumps(dict(os.environ)))
sys.exit("Refused " + os.environ["MODEL_KEY"] + " and\\nsk-proj-Made0Up1Made0Up1")
"""
SOURCES = {
    "runner": lambda path, turn, env: runner.stream([path], turn, env=env),
    "acp": lambda path, turn, env: acp.stream([path], turn, env=env),
    "claude": lambda path, turn, env: claude_agent.stream(
        ClaudeAgentOptions(cli_path=path, env=env), turn
    ),
}


@pytest.mark.parametrize(
    ("source", "given", "inherited"),
    [
        ("runner", {}, []),
        ("acp", {}, []),
        ("claude", {}, ["ANTHROPIC_API_KEY"]),
        (
            "claude",
            {"CLAUDE_CODE_USE_BEDROCK": "1"},
            ["AWS_SECRET_ACCESS_KEY", "ANTHROPIC_API_KEY"],
        ),
    ],
)
async def test_a_childs_environment(source, given, inherited, tmp_path, monkeypatch, caplog):
    monkeypatch.delenv("CLAUDE_CODE_USE_BEDROCK", raising=False)
    for name, value in SERVERS.items():
        monkeypatch.setenv(name, value)
    child, file = tmp_path / "child", tmp_path / "seen"
    child.write_text(CHILD.format(python=sys.executable, seen=str(file)))
    child.chmod(0o700)
    events = SOURCES[source](child, parse_request(body()), {"MODEL_KEY": "plainwords", **given})
    assert "error" in [part["type"] async for part in ui_message_stream(events)]

    seen = json.loads(file.read_text())
    assert [name for name in SERVERS if seen.get(name)] == [*inherited, "https_proxy", "LC_TIME"]
    assert seen["PATH"] and seen["MODEL_KEY"] == "plainwords"
    assert "plainwords" not in caplog.text and "Made0Up1" not in caplog.text
    assert "in `env`" in caplog.text
    assert source == "claude" or "Refused [redacted]" in caplog.text


def drop_table(name: str) -> str:
    """Drop a table."""
    return f"Dropped {name}."


@pytest.mark.parametrize(
    "hand_over",
    [
        lambda function: create_agent(FakeMessagesListChatModel(responses=[]), [function]),
        lambda function: pydantic_ai.Agent(tools=[function]),
        lambda function: pydantic_ai.Tool(function, takes_ctx=False),
    ],
    ids=["LangChain", "Pydantic AI", "Pydantic AI's Tool"],
)
@pytest.mark.parametrize("gate", [{"needs_approval": lambda name: True}, {"manifest": lambda: 1}])
def test_a_framework_is_refused_a_gated_tool(hand_over, gate):
    gated = tool(**gate)(drop_table)
    with pytest.raises(Exception, match=r"drop_table needs approval.*RunConfig"):
        hand_over(gated)
    assert gated("old") == "Dropped old."
