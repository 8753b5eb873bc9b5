"""One run as a source of events: the answered approvals first, then the agent itself."""

import inspect
from collections.abc import AsyncGenerator
from typing import Any

from .._iterate import Source
from .._messages import shown_calls, tool_name
from .._request import ChatRequest
from .calling import Paused
from .config import Agent, RunConfig, as_config
from .run import Run


def agent_events(
    agent: Agent | RunConfig,
    request: ChatRequest,
    *,
    context: Any = None,
    interaction: object = None,
) -> AsyncGenerator[Any, None]:
    """The events of one run, for `UIMessageStreamResponse` or `ui_message_stream`.

    Raises `ValueError` if a tool needs approval and `request` was parsed without a secret.
    """
    config = as_config(agent)
    gated = [tool.name for tool in config.tools if tool._needs_approval]
    if gated and request._signer is None:
        raise ValueError(
            f"{gated[0]} needs approval, which a browser could forge: give parse_request a secret"
        )
    return run_events(config, Run(config, request, context, interaction))


async def run_events(config: RunConfig, run: Run) -> AsyncGenerator[Any, None]:
    request = run.request
    for decision in request.decisions:
        async for result in run._caller.resume(decision):
            yield run._see(result)

    if not (run._caller.cards or _partly_answered(request, config)):
        produced = config.agent(run)
        if inspect.iscoroutine(produced):
            produced = await produced
        source = Source([produced] if isinstance(produced, str) else produced or [])
        try:
            async for event in source:
                yield run._see(event)
        except Paused:
            pass
        except BaseExceptionGroup as group:  # The agent's task group has wrapped it.
            if group.split(Paused)[1] is not None:
                raise
        finally:
            await source.aclose()

    for card in run._cards():
        yield card


def _partly_answered(request: ChatRequest, config: RunConfig) -> bool:
    """Some cards still wait, and a model cannot go on from a call without a result."""
    if not (request.decisions and request.continued):
        return False
    waiting = {tool_name(c.part) for c in shown_calls(request.continued) if c.awaits_approval}
    return any(tool.name in waiting for tool in config.tools)
