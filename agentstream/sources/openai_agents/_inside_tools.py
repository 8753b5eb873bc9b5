"""What happens while tools run. The SDK's stream is silent until the last of them has ended."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

from agents import AgentToolStreamEvent, RunHooks, RunResultStreaming


class Spent(NamedTuple):
    """The tokens of the whole run so far, with those of its sub-agents."""

    input: int
    output: int


@dataclass(frozen=True, slots=True)
class Ended:
    call_id: str
    output: Any


@dataclass(frozen=True, slots=True)
class Relayed:
    event: AgentToolStreamEvent


class Watcher(RunHooks[Any]):
    """Adds `Spent`, `Ended` and `Relayed` to a run's stream, and calls the application's hooks."""

    result: RunResultStreaming

    def __init__(self, hooks: RunHooks[Any] | None) -> None:
        self._hooks = hooks or RunHooks()
        for name in dir(RunHooks):
            if name.startswith("on_") and name != "on_tool_end":
                setattr(self, name, getattr(self._hooks, name))

    async def on_tool_end(self, context: Any, agent: Any, tool: Any, result: object) -> None:
        await self._hooks.on_tool_end(context, agent, tool, result)
        # An agent that waits for approval also ends, with None.
        if result is not None and (id := getattr(context, "tool_call_id", None)):
            self.add(Ended(id, result))

    def add(self, item: Ended | Relayed) -> None:
        # Only the SDK's own queue keeps these in order with the model's events.
        queue: Any = self.result._event_queue
        usage = self.result.context_wrapper.usage
        queue.put_nowait(Spent(usage.input_tokens, usage.output_tokens))
        queue.put_nowait(item)


WATCHER = ContextVar[Watcher | None]("agentstream_watcher", default=None)


def relay(event: AgentToolStreamEvent) -> None:
    """For `agent.as_tool(on_stream=relay)`: passes that agent's work on to `stream`."""
    if (watcher := WATCHER.get()) and event["tool_call"]:
        watcher.add(Relayed(event))
