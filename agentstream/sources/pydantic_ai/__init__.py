"""Pydantic AI's agents."""

from collections.abc import AsyncGenerator, AsyncIterable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any

from ..._approvals.errors import approval_unverified
from ..._approvals.matching import Functions, read_answers
from ..._approvals.single_use import spend
from ..._base.errors import limit_reached
from ..._base.extras import needs_extra
from ..._wire.messages import NO_RESULT_TEXT, denial_text
from ..._wire.request import ChatRequest, Decision
from ...events import Event
from .._shared.attachments import AllowUrl
from .._shared.conversation import GO_ON, History, read_steps
from .._shared.driver import Stream, map_stream
from .._shared.pauses import (
    IN_MEMORY,
    agent_traits,
    browser_outputs,
    denials,
    drop_run_left_behind,
    keep_run,
    take_run,
)
from .._shared.spellings import Spellings, messages_of
from ..paused import PausedRuns

with needs_extra("pydantic-ai"):
    from pydantic_ai import (
        DeferredToolResults,
        FunctionToolset,
        ToolDenied,
        ToolFailed,
        UsageLimitExceeded,
    )
    from pydantic_ai.agent import AbstractAgent
    from pydantic_ai.capabilities import ReinjectSystemPrompt
    from pydantic_ai.messages import (
        ModelMessage,
        ModelMessagesTypeAdapter,
        ModelRequest,
        ToolReturnPart,
    )

    from ._approval import SHOWN, require_approval
    from ._cut_replies import CutReply, RefuseCutReplies
    from ._history import from_steps
    from ._mapper import RunMapper

__all__ = ["require_approval", "stream", "to_events", "to_messages"]


def to_events(
    stream: AbstractAsyncContextManager[AsyncIterable[Any]] | Stream,
) -> AsyncGenerator[Event, None]:
    """The events of `agent.run_stream_events(...)`, entered or not."""
    mapper = RunMapper()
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
    keep_system: bool = False,
    allow_url: AllowUrl = None,
    **options: Any,
) -> AsyncGenerator[Event, None]:
    """Run an agent for one request: a new turn, or the rest of one that waited for approval.

    The run waits in `paused`. With None it is rebuilt from the request, which must have been
    parsed with a `secret`. `options` go to `agent.run_stream_events`.
    """
    answers = read_answers(request)
    decisions = list(answers.values())
    steps = read_steps(request, keep_system=keep_system)
    traits = agent_traits(paused, agent.name, _functions(agent))
    if answers and paused is not None:
        async with take_run(paused, request, traits, answers) as (kept, decisions):
            messages = ModelMessagesTypeAdapter.validate_json(kept)
    else:
        if paused is not None:
            await drop_run_left_behind(paused, request)
        _require_verified(decisions)
        spend(decision for decision in decisions if decision.approved)
        said = [step for step in steps if step.role != "system"]
        messages = from_steps(said, Spellings(request.messages), decisions, allow_url)

    # Given a history, an agent leaves out its system prompt; or lets one in the history replace it.
    ours = [ReinjectSystemPrompt(), RefuseCutReplies()]
    options["capabilities"] = [*ours, *(options.get("capabilities") or ())]
    options.setdefault("infer_name", False)  # It would name every agent after our parameter.
    if system := [step.text for step in steps if step.role == "system"]:
        given = options.get("instructions") or []
        is_list = isinstance(given, Sequence) and not isinstance(given, str)
        options["instructions"] = [*(given if is_list else [given]), *system]

    for event in denials(answers.values()):
        yield event
    mapper = RunMapper(decisions)
    results = _results(messages, decisions, request) if decisions else None
    async with agent.run_stream_events(
        message_history=messages, deferred_tool_results=results, **options
    ) as run:
        mapper.run = run
        try:
            async for item in run:
                mapped = mapper.feed(item)
                if mapper.result and mapper.cards and paused is not None:
                    kept = mapper.result.all_messages_json()
                    await keep_run(paused, request, traits, mapper.cards, kept)
                for event in mapped:
                    yield event
        except CutReply as cut:
            for event in (*mapper.new_usage(), *cut.ending()):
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


def _functions(agent: AbstractAgent[Any, Any]) -> Functions:
    own = (toolset for toolset in agent.toolsets if isinstance(toolset, FunctionToolset))
    return {name: tool.function for toolset in own for name, tool in toolset.tools.items()}


def _require_verified(decisions: Iterable[Decision]) -> None:
    if any(decision.approved and not decision.verified for decision in decisions):
        raise approval_unverified("With paused=None, parse_request needs a secret.")


def _results(
    messages: list[ModelMessage], decisions: list[Decision], request: ChatRequest
) -> DeferredToolResults:
    """An answer for each open call. Those without a card were left to the browser."""
    results = DeferredToolResults()
    for decision in decisions:
        denial = ToolDenied(denial_text(decision.reason))
        results.approvals[decision.call_id] = decision.approved or denial
        results.metadata[decision.call_id] = {SHOWN: decision.manifest}
    outputs = browser_outputs(request)
    for id in _open_calls(messages) - results.approvals.keys():
        text, succeeded = outputs.get(id, (NO_RESULT_TEXT, False))
        results.calls[id] = text if succeeded else ToolFailed(text)
    return results


def _open_calls(messages: list[ModelMessage]) -> set[str]:
    done: set[str] = set()
    for message in reversed(messages):
        if not isinstance(message, ModelRequest):
            return {call.tool_call_id for call in message.tool_calls} - done
        done |= {part.tool_call_id for part in message.parts if isinstance(part, ToolReturnPart)}
    return set()
