"""Pydantic AI's agents."""

from collections.abc import AsyncGenerator, AsyncIterable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Any

from ... import events
from ..._approvals.errors import approval_unverified
from ..._base.errors import limit_reached
from ..._base.extras import needs_extra
from ..._base.json import dumps, loads
from ..._wire.answers import Decision
from ..._wire.request import ChatRequest
from ...events import Event
from .._shared.attachments import AllowUrl
from .._shared.conversation import GO_ON, History, messages_of, read_steps
from .._shared.driver import Stream, map_stream
from .._shared.identity import Traits, traits_of
from .._shared.pauses import (
    IN_MEMORY,
    Pause,
    begin_turn,
    browser_outputs,
    check_marks,
    denials,
    marked_id,
)
from .._shared.spellings import Spellings
from .._shared.subagents import innermost
from ..paused import PausedRuns

with needs_extra("pydantic-ai"):
    from pydantic_ai import FunctionToolset, UsageLimitExceeded, exceptions
    from pydantic_ai.agent import AbstractAgent
    from pydantic_ai.capabilities import ReinjectSystemPrompt
    from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter

    from ._approval import require_approval
    from ._cut_replies import CutReply, RefuseCutReplies
    from ._delegate import delegate
    from ._history import from_steps
    from ._internals import instructions_of
    from ._mapper import RunMapper
    from ._resuming import EditableFields, Resumed, restore, resume

__all__ = ["delegate", "require_approval", "stream", "to_events", "to_messages"]

# Older releases have only its subclass.
_OUT_OF_TOKENS: Any = getattr(exceptions, "OutputTokenLimitExceeded", exceptions.IncompleteToolCall)


def to_events(
    stream: AbstractAsyncContextManager[AsyncIterable[Any]] | Stream,
    *,
    subagents: bool = False,
) -> AsyncGenerator[Event, None]:
    """The events of `agent.run_stream_events(...)`, entered or not."""
    mapper = RunMapper(subagents=subagents)
    if isinstance(stream, AbstractAsyncContextManager):
        stream = _entered(stream, mapper)
    else:
        mapper.run = stream
    return map_stream(stream, mapper)


def to_messages(
    history: History, *, keep_system: bool = False, allow_url: AllowUrl = None
) -> list[ModelMessage]:
    """A chat as `message_history`.

    A call that a request denies, or approves with a verified decision, is left open for
    `deferred_tool_results`. A file is passed on by its `http` URL only if `allow_url` accepts that
    URL, which the server may then fetch.
    """
    decisions = history.decisions if isinstance(history, ChatRequest) else []
    messages = messages_of(history)
    steps = read_steps(messages, keep_system=keep_system)
    spelled = from_steps(steps, Spellings(messages), decisions, allow_url)
    if not isinstance(history, ChatRequest) and spelled and _only_asks_to_go_on(spelled[-1]):
        spelled.pop()  # The caller gives the prompt beside this history.
    return spelled


async def stream(
    agent: AbstractAgent[Any, Any],
    request: ChatRequest,
    *,
    paused: PausedRuns | None = IN_MEMORY,
    subagents: bool = False,
    keep_system: bool = False,
    allow_url: AllowUrl = None,
    **options: Any,
) -> AsyncGenerator[Event, None]:
    """Run an agent for one request: a new turn, or the rest of one that waited for approval.

    The run waits in `paused`: by default under `ChatApp` with the chat, and otherwise in this
    process. With None it is rebuilt from the request. With `subagents`, what `delegate` runs
    is shown under its call. `options` go to `agent.run_stream_events`.
    """
    answers = await begin_turn(request)
    decisions = list(answers.values())
    steps = read_steps(request, keep_system=keep_system)
    traits = _traits(agent)
    pause = None if paused is None else Pause(paused, request, traits)
    outputs = browser_outputs(request)
    resumed: Resumed | None
    if answers and pause is not None:
        async with pause.taken(answers) as (kept, decisions):
            if kept.startswith(b"["):  # The first release kept only the messages.
                resumed = resume(ModelMessagesTypeAdapter.validate_json(kept), decisions, outputs)
            else:
                resumed = restore(loads(kept), decisions, outputs)
        messages = resumed.messages
    else:
        if pause is not None:
            await pause.drop_if_left_behind()
        _require_verified(decisions)
        check_marks(request, decisions, traits)
        said = [step for step in steps if step.role != "system"]
        messages = from_steps(said, Spellings(request.messages), decisions, allow_url)
        resumed = resume(messages, decisions, outputs) if decisions else None

    mapper = RunMapper(resumed, subagents=subagents)
    if pause is None:
        mapper.new_approval_id = partial(marked_id, traits)
    # Given a history, an agent leaves out its system prompt; or lets one in the history replace it.
    ours = [ReinjectSystemPrompt(), RefuseCutReplies(), EditableFields(mapper.editable)]
    options["capabilities"] = [*ours, *(options.get("capabilities") or ())]
    options.setdefault("infer_name", False)  # It would name every agent after our parameter.
    if system := [step.text for step in steps if step.role == "system"]:
        given = options.get("instructions") or []
        is_list = isinstance(given, Sequence) and not isinstance(given, str)
        options["instructions"] = [*(given if is_list else [given]), *system]

    for event in denials(answers.values()):
        yield event
    results = resumed.results if resumed else None
    async with agent.run_stream_events(
        message_history=messages, deferred_tool_results=results, **options
    ) as run:
        mapper.run = run
        try:
            async for item in run:
                mapped = mapper.feed(item)
                if mapper.cards and pause is not None:
                    cards = list(map(innermost, mapper.cards))
                    await pause.keep(cards, dumps(mapper.paused_run()))
                elif any(card["type"] == "subagent" for card in mapper.cards):
                    raise TypeError("With paused=None, a sub-agent cannot wait for approval")
                for event in mapped:
                    yield event
        except CutReply as cut:
            for event in (*mapper.new_usage(), *cut.ending()):
                yield event
        except _OUT_OF_TOKENS:
            for event in (*mapper.new_usage(), events.done("length")):
                yield event
        except Exception as error:
            for event in mapper.new_usage():
                yield event
            if isinstance(error, UsageLimitExceeded):
                raise limit_reached("usage limit", str(error)) from None
            raise


async def _entered(
    run: AbstractAsyncContextManager[AsyncIterable[Any]], mapper: RunMapper
) -> AsyncGenerator[Any, None]:
    async with run as items:
        mapper.run = items
        async for item in items:
            yield item


def _only_asks_to_go_on(message: ModelMessage) -> bool:
    return [getattr(part, "content", None) for part in message.parts] == [GO_ON.text]


def _traits(agent: AbstractAgent[Any, Any]) -> Traits:
    own = (toolset for toolset in agent.toolsets if isinstance(toolset, FunctionToolset))
    tools = {name: tool.function for toolset in own for name, tool in toolset.tools.items()}
    return traits_of(agent.name, instructions_of(agent), tools)


def _require_verified(decisions: Iterable[Decision]) -> None:
    if any(decision.approved and not decision.verified for decision in decisions):
        raise approval_unverified(
            "With paused=None, several workers need accept_request or ChatApp."
        )
