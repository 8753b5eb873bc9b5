"""LangGraph's graphs, and LangChain's agents, which are graphs."""

from collections.abc import AsyncGenerator, Collection, Mapping
from contextlib import aclosing
from typing import Any

from ... import events
from ..._base.errors import STEPS, limit_reached
from ..._base.extras import needs_extra
from ..._base.iterate import Closing
from ..._wire.request import ChatRequest
from ...events import Event
from .._shared.attachments import AllowUrl
from .._shared.conversation import History, messages_of, read_steps
from .._shared.driver import Stream, map_stream
from .._shared.errors import as_event, failed
from .._shared.pauses import begin_turn, browser_outputs, denials, giving_back_if_refused
from .._shared.spellings import Spellings
from .._shared.subagents import SubagentFilter

with needs_extra("langgraph"):
    from langchain_core import exceptions
    from langchain_core.messages import BaseMessage
    from langchain_core.runnables import RunnableConfig
    from langchain_core.runnables.config import merge_configs
    from langgraph.errors import GraphRecursionError
    from langgraph.types import Command

    from ._browser import browser_tool
    from ._history import from_steps
    from ._internals import Graph
    from ._interrupts import Resume, ask_approval, is_own_card, resume_values
    from ._mapper import MODES, GraphMapper
    from ._model_calls import CutReply
    from ._thread import Thread, sharing_subgraphs

__all__ = ["ask_approval", "browser_tool", "stream", "to_events", "to_messages"]

# Older releases of LangChain lack these, and an empty tuple catches nothing.
_CUT_OFF: Any = getattr(exceptions, "IncompleteStreamError", ())
_REFUSED: Any = getattr(exceptions, "ModelRefusalError", ())


def to_events(
    stream: Stream, *, subgraphs: Collection[str] = (), subagents: bool = False
) -> AsyncGenerator[Event, None]:
    """The events of `graph.astream(...)` or `graph.stream(...)`.

    It is best with `stream_mode=["messages", "updates", "tasks", "custom", "tools"]` and
    `subgraphs=True`. The subgraphs of the nodes named in `subgraphs` are streamed as the answer.
    Any other's messages are shown only if they are added to its parent's. With `subagents`, the
    work of a graph that a call started is shown under that call.
    """
    return _events(stream, GraphMapper(subgraphs), SubagentFilter(subagents))


def to_messages(
    history: History, *, keep_system: bool = False, allow_url: AllowUrl = None
) -> list[BaseMessage]:
    """A chat as LangChain messages, without the calls that wait on a decision.

    A file is passed on by its `http` URL only if `allow_url` accepts that URL.
    """
    messages = messages_of(history)
    return from_steps(read_steps(messages, keep_system=keep_system), Spellings(messages), allow_url)


async def stream(
    graph: Graph,
    request: ChatRequest,
    *,
    state: Mapping[str, Any] | None = None,
    config: RunnableConfig | None = None,
    resume: Resume = lambda decision: decision.approved,
    subgraphs: Collection[str] | None = None,
    subagents: bool = False,
    keep_system: bool = False,
    allow_url: AllowUrl = None,
    **options: Any,
) -> AsyncGenerator[Event, None]:
    """Run a graph for one request: a new turn, or the rest of one that was interrupted.

    A new turn's input is `messages` and `state`. The chat has a thread of its own, unless
    `config` names one. `resume` turns a person's decision into what a plain `interrupt()` returns.
    `subagents` and `subgraphs` are as in `to_events`. By default, `subgraphs` are the nodes that
    are graphs with `messages`. `options` go to `graph.astream`.
    """
    if "paused" in options:
        raise TypeError("langgraph.stream takes no paused=. Compile the graph with a checkpointer.")
    answers = await begin_turn(request)
    thread = await Thread.of(graph, request, config or {}, answers)
    outputs = browser_outputs(request)
    pauses = await thread.pauses() if answers or outputs else []
    calls = filter(None, (pause.browser_call for pause in pauses))
    from_browser = {call["id"]: call["name"] for call in calls if call["id"] in outputs}
    mapper = GraphMapper(
        set(sharing_subgraphs(graph)) if subgraphs is None else subgraphs,
        answers.values(),
        thread.keep,
        from_browser,
    )
    input: Any
    if answers or from_browser:
        await thread.check_asker()
        with giving_back_if_refused(request):
            input = Command(resume=resume_values(pauses, answers, outputs, resume))
        await thread.take(pauses, answers)
        mapper.skip(await thread.task_results())
    else:
        input = {**(state or {}), "messages": await thread.begin_turn(keep_system, allow_url)}

    for event in denials(answers.values()):
        yield event
    for answer in answers.values():
        if answer.approved and is_own_card(answer):
            yield events.tool_result(answer.call_id, "Approved.")

    watched = merge_configs(thread.config, {"callbacks": [mapper.model_calls, mapper.callers]})
    run = thread.graph.astream(input, watched, stream_mode=MODES, subgraphs=True, **options)
    async with aclosing(
        _events(run, mapper, SubagentFilter(subagents, answers.values()))
    ) as mapped:
        async for event in mapped:
            yield event
    await thread.outlast_process()


def _events(
    stream: Stream, mapper: GraphMapper, sift: SubagentFilter
) -> AsyncGenerator[Event, None]:
    mapped = map_stream(stream, mapper)

    async def checked() -> AsyncGenerator[Event, None]:
        try:
            async for each in mapped:
                for event in sift([each]):
                    yield event
            if failure := mapper.failure():
                raise failure
        except CutReply:
            for event in (*mapper.hidden_usage(), *mapper.cut_calls()):
                yield event
            if mapper.model_calls.broke_off:
                yield failed("stream_truncated")
        except _CUT_OFF:
            yield failed("stream_truncated")
        except _REFUSED:
            yield failed("content_filtered")
        except GraphRecursionError:
            yield as_event(limit_reached(STEPS))

    return Closing(checked(), mapped.aclose)
