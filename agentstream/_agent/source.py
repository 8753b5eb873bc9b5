"""`agent_events`: one run as a source of events, for an endpoint of one's own."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from .._translator import Translator
from .._turn.turn import take_answers
from .._wire.parts import SdkVersion
from .._wire.request import ChatRequest, context_of
from .config import Agent, RunConfig, as_config
from .interaction import Interaction
from .lazy import read_lazy_event
from .run import Run, run_events

# The one version whose messages can hold an answer that was given on the server.
FULLEST_VERSION: SdkVersion = 7


def agent_events(
    agent: Agent | RunConfig,
    request: ChatRequest,
    *,
    context: Any = None,
    interaction: Interaction | None = None,
) -> AsyncGenerator[Any, None]:
    """The events of one run, for `UIMessageStreamResponse` or `ui_message_stream`."""
    return _with_own_record(as_config(agent), request, context, interaction)


async def _with_own_record(
    config: RunConfig, request: ChatRequest, context: Any, interaction: Interaction | None
) -> AsyncGenerator[Any, None]:
    """The caller may change or drop events before the page gets them, but not for the model."""
    translator = Translator(
        request=request,
        sdk_version=FULLEST_VERSION,
        message_id=context_of(request).answer_id,
        limits=config.limits,
        silent=True,
        issues_cards=False,
    )
    await take_answers(request)
    run = Run(config, translator, context=context, interaction=interaction)
    translator.start()
    async with aclosing(run_events(run)) as events:
        async for event in events:
            if not translator.extension(event):
                event = read_lazy_event(event, config.limits)
            translator.feed(event)
            yield event
