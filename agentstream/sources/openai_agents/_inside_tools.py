"""What happens while tools run. The SDK's stream is silent until the last of them has ended."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

from agents import AgentToolStreamEvent, RunHooks, RunResultStreaming

from ._cut_replies import objection_to_calls
from ._internals import add_to_stream, custom_data_of, is_mcp_error, raise_after_stream
from ._open_step import OpenStep


class Spent(NamedTuple):
    """The tokens of the whole run so far, with those of its sub-agents."""

    input: int
    output: int


@dataclass(frozen=True, slots=True)
class Ended:
    call_id: str
    output: Any
    is_mcp_error: bool


@dataclass(frozen=True, slots=True)
class Relayed:
    event: AgentToolStreamEvent


class Watcher(RunHooks[Any]):
    """Adds `Spent`, `Ended` and `Relayed` to a run's stream, and calls the application's hooks."""

    result: RunResultStreaming

    def __init__(self, hooks: RunHooks[Any] | None, step: OpenStep) -> None:
        self._hooks, self._step = hooks or RunHooks(), step
        for name in dir(RunHooks):
            if name.startswith("on_") and name not in vars(Watcher):
                setattr(self, name, getattr(self._hooks, name))

    async def on_llm_start(self, *arguments: Any, **options: Any) -> None:
        self._step.begin()
        await self._hooks.on_llm_start(*arguments, **options)

    async def on_llm_end(self, context: Any, agent: Any, response: Any) -> None:
        await self._hooks.on_llm_end(context, agent, response)
        if error := objection_to_calls(response):
            raise_after_stream(error)
        self._step.reply(response)

    async def on_tool_end(self, context: Any, agent: Any, tool: Any, result: object) -> None:
        await self._hooks.on_tool_end(context, agent, tool, result)
        # An agent that waits for approval also ends, with None.
        if result is not None and (id := getattr(context, "tool_call_id", None)):
            self._step.settle(id, result)
            self.add(Ended(id, result, is_mcp_error(custom_data_of(context))))

    def add(self, item: Ended | Relayed) -> None:
        usage = self.result.context_wrapper.usage
        add_to_stream(self.result, Spent(usage.input_tokens, usage.output_tokens))
        add_to_stream(self.result, item)


WATCHER = ContextVar[Watcher | None]("agentstream_watcher", default=None)


def relay(event: AgentToolStreamEvent) -> None:
    """For `agent.as_tool(on_stream=relay)`: passes that agent's work on to `stream`."""
    if (watcher := WATCHER.get()) and event["tool_call"]:
        watcher.add(Relayed(event))
