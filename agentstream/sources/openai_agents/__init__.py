"""The OpenAI Agents SDK."""

import asyncio
import json
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from functools import partial
from typing import Any, cast

from ..._approvals.errors import not_this_agents
from ..._base.extras import needs_extra
from ..._base.iterate import Closing
from ..._base.log import log
from ..._base.tasks import run_shielded
from ..._wire.answers import Decision
from ..._wire.messages import denial_text
from ..._wire.request import ChatRequest, context_of, original_of
from ...events import Event
from .._shared.attachments import AllowUrl
from .._shared.conversation import History, messages_of
from .._shared.fields import Json
from .._shared.identity import Traits, traits_of
from .._shared.pauses import (
    IN_MEMORY,
    Pause,
    begin_turn,
    denials,
)
from .._shared.subagents import SubagentFilter, innermost
from ..paused import PausedRuns

with needs_extra("openai-agents"):
    from agents import Agent, Runner, RunResultStreaming, RunState, UserError

    from ._history import from_messages
    from ._inside_tools import WATCHER, Watcher, relay
    from ._internals import function_of, tap
    from ._mapper import RunMapper
    from ._open_step import OpenStep
    from ._session import ChatSession

__all__ = ["relay", "stream", "to_events", "to_messages"]

# With either of these, OpenAI holds the history.
_KEPT_BY_OPENAI = ("conversation_id", "previous_response_id")


def to_events(result: RunResultStreaming) -> AsyncGenerator[Event, None]:
    """The events of `Runner.run_streamed(...)`, and then a card for each of its interruptions."""
    if not isinstance(result, RunResultStreaming):
        raise TypeError(
            "Pass what Runner.run_streamed returns, not its stream_events(), which lack approvals"
        )
    return Closing(_events(RunMapper(result), result, SubagentFilter(False)), lambda: _stop(result))


def to_messages(
    history: History, *, keep_system: bool = False, allow_url: AllowUrl = None
) -> list[Any]:
    """A chat as a run's `input`. A call that waits on a decision is closed without a result.

    A file is passed on by its `http` URL only if `allow_url` accepts that URL.
    """
    return from_messages(messages_of(history), keep_system, allow_url)


async def stream(
    agent: Agent[Any],
    request: ChatRequest,
    *,
    paused: PausedRuns = IN_MEMORY,
    subagents: bool = False,
    keep_system: bool = False,
    allow_url: AllowUrl = None,
    **options: Any,
) -> AsyncGenerator[Event, None]:
    """Run an agent for one request: a new turn, or the rest of one that waited for approval.

    The `RunState` waits in `paused`, and resumes with this request's `context`. With `subagents`,
    an agent that is a tool with `on_stream=relay` is shown under its call. `options` go to
    `Runner.run_streamed`.
    """
    if paused is None:
        raise TypeError("paused must be a PausedRuns: the SDK resumes only from a RunState")
    answers = await begin_turn(request)
    decisions: list[Decision] = []
    input: Any
    saved: dict[str, Any] = {}
    pause = Pause(paused, request, _traits(agent))
    session = None
    if original_of(request) is not request:  # The application has chosen what the model reads.
        options |= dict.fromkeys(("session", *_KEPT_BY_OPENAI))
    if options.get("session") is not None:
        session = ChatSession(options["session"], request, options.get("context"))
    if answers:
        async with pause.taken(answers) as (kept, decisions):
            saved = json.loads(kept)
            input = await _restore(agent, request, saved, decisions, options.get("context"))
    else:
        await pause.drop_if_left_behind()
        convert = partial(to_messages, keep_system=keep_system, allow_url=allow_url)
        question = request.messages[-1:] if request.continued is None else []
        if session is not None:
            input = await session.begin_turn(convert(request), convert(question))
        elif any(options.get(name) is not None for name in _KEPT_BY_OPENAI):
            input = convert(question)
        else:
            input = convert(request)

    for event in denials(answers.values()):
        yield event
    step = OpenStep(decisions)
    watcher = Watcher(options.pop("hooks", None), step)
    token = WATCHER.set(watcher)  # The run's task copies it, which is how `relay` finds this run.
    try:
        with tap():
            result = watcher.result = Runner.run_streamed(agent, input, hooks=watcher, **options)
    finally:
        WATCHER.reset(token)
    mapper = RunMapper(result)
    mapper.resume(saved, decisions)

    async def keep(cards: list[Event], state: Json) -> None:
        text = json.dumps(state, default=lambda unknown: None, skipkeys=True)
        await pause.keep(list(map(innermost, cards)), text.encode())

    sift = SubagentFilter(subagents, decisions)
    watch = None if session is None else step.read
    try:
        async with aclosing(_events(mapper, result, sift, keep, watch)) as mapped:
            async for event in mapped:
                yield event
    except (asyncio.CancelledError, GeneratorExit):
        if session is not None and result.final_output is None and not result.interruptions:
            await run_shielded(partial(_save_stopped, session, step))
        raise


async def _save_stopped(session: ChatSession, step: OpenStep) -> None:
    try:
        await session.finish_turn(step.items())
    except Exception:
        log.exception("The stopped turn could not be added to the session.")


async def _events(
    mapper: RunMapper,
    result: RunResultStreaming,
    sift: SubagentFilter,
    keep: Callable[[list[Event], Json], Awaitable[None]] | None = None,
    watch: Callable[[Any], None] | None = None,
) -> AsyncGenerator[Event, None]:
    items = cast(AsyncGenerator[Any, None], result.stream_events())
    try:
        async for item in items:
            if watch:
                watch(item)
            for event in sift(mapper.feed(item)):
                yield event
                if event["type"] == "error":
                    return
    except Exception as error:
        for event in mapper.usage_of_sub_agents():
            yield event
        if (ending := mapper.explain(error)) is None:
            raise
        yield ending
        return
    finally:
        await _stop(result)  # First, since closing the items would wait for the whole run.
        await items.aclose()

    # A context is the request's own, and may hold a connection or a secret.
    state = (
        result.to_state().to_json(context_serializer=lambda _: {}) if result.interruptions else {}
    )
    cards = mapper.cards(state)
    if cards and keep:
        await keep(cards, state)
    rest = *mapper.unreported_results(), *mapper.usage_of_sub_agents(), *mapper.output(), *cards
    for event in sift(rest):
        yield event


async def _stop(result: RunResultStreaming) -> None:
    if (task := result.run_loop_task) is not None and not task.done():
        if not result.is_complete:
            result.cancel()
        await asyncio.wait([task])


def _traits(agent: Agent[Any]) -> Traits:
    """The SDK checks the name itself, and lets a run resume from the agent it was handed to."""
    tools = {f"{agent.name}.{tool.name}": function_of(tool) for tool in agent.tools}
    return traits_of("any", (), tools)


async def _restore(
    agent: Agent[Any],
    request: ChatRequest,
    saved: dict[str, Any],
    decisions: list[Decision],
    context: Any,
) -> RunState[Any]:
    try:
        state = await RunState.from_json(agent, saved, context_override=context)
    except UserError as error:  # The run names an agent that this one does not lead to.
        raise not_this_agents(context_of(request), str(error)) from error
    for item, decision in zip(state.get_interruptions(), decisions, strict=True):
        if decision.approved:
            state.approve(item)
        else:
            state.reject(item, rejection_message=denial_text(decision.reason))
    return state
