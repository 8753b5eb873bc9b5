"""One run as a source of events: the answered approvals first, then the agent itself."""

import inspect
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing, suppress
from typing import Any

from .._base.iterate import Source
from .._translator import Translator
from .._wire.parts import SdkVersion
from .._wire.request import ChatRequest
from ..events import Event
from .calling import is_pause
from .config import Agent, RunConfig, as_config
from .interaction import Interaction
from .run import Run

# The one version whose messages can hold an answer that was given on the server.
FULLEST_VERSION: SdkVersion = 7


def agent_events(
    agent: Agent | RunConfig,
    request: ChatRequest,
    *,
    context: Any = None,
    interaction: Interaction | None = None,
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
    return _with_own_record(config, request, context, interaction)


async def _with_own_record(
    config: RunConfig, request: ChatRequest, context: Any, interaction: Interaction | None
) -> AsyncGenerator[Any, None]:
    """The caller may change or drop events before the page gets them, but not for the model."""
    translator = Translator(
        request=request,
        sdk_version=FULLEST_VERSION,
        message_id=request._notes.answer_id,
        limits=config.limits,
        silent=True,
    )
    run = config._run(request, context, interaction, translator)
    translator.start()
    async with aclosing(run_events(config, run)) as events:
        async for event in events:
            translator.feed(event)
            yield event


async def run_events(
    config: RunConfig, run: Run, first: Iterable[Event] = (), *, starts_agent: bool = True
) -> AsyncGenerator[Any, None]:
    request, see = run.request, run._open_calls.see
    for early in first:
        yield early
    async with aclosing(run._caller.resume(request.decisions, trusted=request._trusted)) as results:
        async for result in results:
            yield see(result)

    if starts_agent and not (run._caller.is_pausing or _partly_answered(request, config)):
        source: Source[Any] = Source([])
        try:
            produced: Any = config.agent(run)
            if inspect.iscoroutine(produced):
                produced = await produced
            source = Source([produced] if isinstance(produced, str) else produced or [])
            async for event in source:
                yield see(event)
        except BaseException as error:
            if not is_pause(error):
                raise
        finally:
            while run._unclosed:
                with suppress(RuntimeError):  # It is running in a task of the agent's own.
                    await run._unclosed.pop().aclose()
            await source.aclose()

    for event in run._pause():
        yield event


def _partly_answered(request: ChatRequest, config: RunConfig) -> bool:
    """Some cards still wait, and a model cannot go on from a call without a result."""
    waiting = {call.name for call in request._calls if call.status == "asking"}
    return bool(request.decisions) and any(tool.name in waiting for tool in config.tools)
