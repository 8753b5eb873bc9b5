"""The OpenAI Agents SDK."""

import asyncio
import json
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from typing import Any, cast

from ..._approvals.errors import not_this_agents
from ..._base.extras import needs_extra
from ..._base.iterate import Closing
from ..._wire.answers import Decision
from ..._wire.messages import denial_text
from ..._wire.request import ChatRequest, context_of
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
    from agents import Agent, Runner, RunResultStreaming, RunState, Session, UserError

    from ._history import from_messages
    from ._inside_tools import WATCHER, Watcher, relay
    from ._mapper import RunMapper

__all__ = ["relay", "stream", "to_events", "to_messages"]

# With any of these, the SDK or OpenAI holds the history.
_OWN_HISTORY = ("session", "conversation_id", "previous_response_id")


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
    if answers:
        async with pause.taken(answers) as (kept, decisions):
            saved = json.loads(kept)
            input = await _restore(agent, request, saved, decisions, options.get("context"))
    else:
        await pause.drop_if_left_behind()
        has_history = any(options.get(name) is not None for name in _OWN_HISTORY)
        new = request.messages[-1:] if request.continued is None else []
        input = to_messages(
            new if has_history else request, keep_system=keep_system, allow_url=allow_url
        )
        if options.get("session") is not None and request.trigger == "regenerate-message":
            await _go_back(options["session"], input)

    for event in denials(answers.values()):
        yield event
    watcher = Watcher(options.pop("hooks", None))
    token = WATCHER.set(watcher)  # The run's task copies it, which is how `relay` finds this run.
    try:
        result = watcher.result = Runner.run_streamed(agent, input, hooks=watcher, **options)
    finally:
        WATCHER.reset(token)
    mapper = RunMapper(result)
    mapper.resume(saved, decisions)

    async def keep(cards: list[Event], state: Json) -> None:
        text = json.dumps(state, default=lambda unknown: None, skipkeys=True)
        await pause.keep(list(map(innermost, cards)), text.encode())

    sift = SubagentFilter(subagents, decisions)
    async with aclosing(_events(mapper, result, sift, keep)) as mapped:
        async for event in mapped:
            yield event


async def _events(
    mapper: RunMapper,
    result: RunResultStreaming,
    sift: SubagentFilter,
    keep: Callable[[list[Event], Json], Awaitable[None]] | None = None,
) -> AsyncGenerator[Event, None]:
    items = cast(AsyncGenerator[Any, None], result.stream_events())
    try:
        async for item in items:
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
    tools = {
        f"{agent.name}.{tool.name}": getattr(tool, "__wrapped__", None) for tool in agent.tools
    }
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


async def _go_back(session: Session, asked: list[Any]) -> None:
    """Take the message that is asked again out of the session, with all that followed it."""
    items = await session.get_items()
    for count, item in enumerate(reversed(items), 1):
        if [item] == asked:
            for _ in range(count):
                await session.pop_item()
            return
