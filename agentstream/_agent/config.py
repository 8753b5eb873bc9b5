"""An agent with its tools."""

from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from .._base.limits import DEFAULT_LIMITS, Limits
from .._classifier import DEFAULT_POLICY, ErrorPolicy
from .run import Run
from .tools import Tool

_Events = AsyncIterable[Any] | Iterable[Any] | None
Agent = Callable[[Run], _Events | Awaitable[_Events]]
"""A function of the run that yields events, or returns a string or an iterable of events."""


@dataclass(frozen=True, slots=True)
class RunConfig:
    """An agent, with the tools and settings that all its runs share."""

    agent: Agent
    _: KW_ONLY
    name: str | None = None
    """Only an agent of this name can act on its cards. By default, its function's name."""
    tools: Sequence[Tool[..., Any]] = ()
    errors: ErrorPolicy = DEFAULT_POLICY
    limits: Limits = DEFAULT_LIMITS
    answer_timeout: float | None = None
    """Seconds to wait for `interaction` to answer."""

    def __post_init__(self) -> None:
        if not callable(self.agent):
            raise TypeError("agent must be a function such as `async def agent(run)`")
        if not (self.name is None or (isinstance(self.name, str) and self.name)):
            raise TypeError("name must be a string that is not empty")
        object.__setattr__(self, "tools", tuple(self.tools))
        names = set()
        for tool in self.tools:
            if not isinstance(tool, Tool):
                raise TypeError(f"{tool!r} is no tool: decorate it with @tool")
            if tool.name in names:
                raise ValueError(f"Two tools are named {tool.name!r}")
            names.add(tool.name)


def as_config(agent: Agent | RunConfig) -> RunConfig:
    return agent if isinstance(agent, RunConfig) else RunConfig(agent)
