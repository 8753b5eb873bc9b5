"""All that this source reads of Pydantic AI's private parts. A new release may change them."""

from typing import Any

from pydantic_ai.agent import AbstractAgent, WrapperAgent


def instructions_of(agent: AbstractAgent[Any, Any]) -> list[object]:
    """Texts and functions, with the system prompts. No public way reads them outside a run."""
    while isinstance(agent, WrapperAgent):
        agent = agent.wrapped
    given = (*getattr(agent, "_instructions", ()), *getattr(agent, "_system_prompts", ()))
    return [getattr(each, "instruction", each) for each in given]
