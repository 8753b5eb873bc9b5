import subprocess
import sys

import pytest

from agentstream import AgentError
from agentstream.sources.paused import InMemory


async def test_a_run_is_taken_once():
    paused = InMemory()
    await paused.put("key", b"run")
    assert [await paused.take(key) for key in ("other", "key", "key")] == [None, b"run", None]


@pytest.mark.parametrize("limit", [{"max_paused": 2}, {"max_bytes": 7}])
async def test_past_a_limit_the_oldest_is_dropped(limit):
    paused = InMemory(**limit)
    for key in "abbc":
        await paused.put(key, b"run")
    assert [await paused.take(key) for key in "abc"] == [None, b"run", b"run"]


async def test_a_run_over_the_limit_pushes_out_no_other():
    paused = InMemory(max_bytes=4)
    await paused.put("small", b"run")
    with pytest.raises(AgentError, match="max_bytes"):
        await paused.put("large", b"long run")
    assert await paused.take("small") == b"run"


def test_limits_that_keep_nothing_are_refused():
    with pytest.raises(ValueError, match="max_paused"):
        InMemory(max_paused=0)


def test_a_missing_framework_names_its_extra():
    script = """
import importlib, sys
sys.modules.update(dict.fromkeys(["langchain_core", "langgraph", "pydantic_ai", "agents"]))
for name in ("langgraph", "pydantic_ai", "openai_agents"):
    try:
        importlib.import_module(f"agentstream.sources.{name}")
    except ModuleNotFoundError as error:
        print(str(error).rpartition(" ")[2])
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert printed == ["'.[langgraph]'", "'.[pydantic-ai]'", "'.[openai-agents]'"]
