"""Agents as functions: `async def agent(run)` yields events, wherever it runs."""

from .config import Agent, RunConfig, RunInput, as_config
from .interaction import Answer, Question
from .open_calls import ToolCall
from .result import RunResult, Snapshot
from .run import Run
from .run_agent import run_agent
from .source import agent_events, run_events
from .tools import Tool, tool

__all__ = [
    "Agent",
    "Answer",
    "Question",
    "Run",
    "RunConfig",
    "RunInput",
    "RunResult",
    "Snapshot",
    "Tool",
    "ToolCall",
    "agent_events",
    "as_config",
    "run_agent",
    "run_events",
    "tool",
]
