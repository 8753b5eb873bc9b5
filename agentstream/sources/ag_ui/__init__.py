"""AG-UI agents and endpoints: Google ADK, Strands, Microsoft Agent Framework and others."""

import hashlib
import importlib
import inspect
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from contextlib import aclosing
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit
from uuid import uuid4

from ... import events
from ..._base.json import dumps, loads
from ..._base.limits import DEFAULT_LIMITS, Limits
from ..._wire.answers import Decision
from ..._wire.request import ChatRequest
from ...events import Event
from .._shared.attachments import AllowUrl
from .._shared.conversation import GO_ON, History
from .._shared.driver import Stream, map_stream
from .._shared.errors import invalid_request
from .._shared.fields import Json, only, string
from .._shared.identity import Traits, traits_of
from .._shared.pauses import (
    IN_MEMORY,
    Pause,
    begin_turn,
    denials,
)
from .._shared.tools import Tool
from ..paused import PausedRuns
from ._custom_interrupts import with_command
from ._history import BLANK, OWN_CALL, PROVIDER, from_history
from ._interrupts import resume_entries, resumed
from ._mapper import RunMapper
from ._thread import is_retry, thread_for

if TYPE_CHECKING:
    import httpx

    from ._state import SharedState

__all__ = ["stream", "to_events", "to_messages"]

_Tools = Iterable[Tool | Mapping[str, Any]]
_Input = dict[str, Any]


def to_events(
    stream: Stream,
    *,
    tools: _Tools = (),
    show_state: bool = False,
    subagents: bool = False,
    limits: Limits = DEFAULT_LIMITS,
) -> AsyncGenerator[Event, None]:
    """The events of one run, given as dicts, as models, or as SSE in chunks that are cut anywhere.

    The options are those of `stream`, which is also what resumes a run from its cards.
    """
    mapper = RunMapper(
        browser_tools={_declared(tool)["name"] for tool in tools},
        state=_shared_state(None) if show_state else None,
        subagents=subagents,
        limits=limits,
    )
    return map_stream(stream, mapper)


def to_messages(
    history: History, *, keep_system: bool = False, allow_url: AllowUrl = None
) -> list[dict[str, Any]]:
    """A chat as a run's `messages`. A call that waits on a decision has no result.

    A file is passed on by its `http` URL only if `allow_url` accepts that URL, which the agent may
    then fetch.
    """
    return from_history(history, keep_system, allow_url)


def stream(
    agent: Any,
    request: ChatRequest,
    *,
    tools: _Tools = (),
    state: Any = None,
    context: Iterable[Mapping[str, str]] = (),
    forwarded_props: Any = None,
    resume: Callable[[Decision], Any] | None = None,
    show_state: bool = False,
    subagents: bool = False,
    paused: PausedRuns = IN_MEMORY,
    keep_system: bool = False,
    allow_url: AllowUrl = None,
    headers: Mapping[str, str] | None = None,
    client: "httpx.AsyncClient | None" = None,
    limits: Limits = DEFAULT_LIMITS,
    **options: Any,
) -> AsyncGenerator[Event, None]:
    """Run an agent for one request: a new turn, or the rest of one that was interrupted.

    `agent` is an endpoint's URL, which takes `headers` and `client`; or a function or an object
    with `run`, which is given the run's input and `options`. `tools` are the browser's. They go
    into that input with `state`, `context` and `forwarded_props`. `resume` turns a person's
    decision into its interrupt's payload. By default that is `{"approved": …}`, or what the
    server expects for an `on_interrupt` event. The page gets shared state only with `show_state`.
    """
    if paused is None:
        raise TypeError("paused must be a PausedRuns: it ties an answer to its interrupt")
    if isinstance(agent, str):
        start = _endpoint(agent, headers, client, options)
    elif headers is None and client is None:
        start = _in_process(agent, options)
    else:
        raise TypeError("headers and client are for a URL, not an agent in this process")
    name, traits = _identity(agent)
    place = Pause(paused, request, traits)
    declared = [_declared(tool) for tool in tools]
    names = {tool["name"] for tool in declared}
    shared_state = _shared_state(state) if show_state else None
    settings: _Input = {
        "tools": declared,
        "state": {} if state is None else state,
        "context": list(context),
        "forwardedProps": {} if forwarded_props is None else forwarded_props,
    }

    async def turn() -> AsyncGenerator[Event, None]:
        decisions: list[Decision] = []
        kept: Json = {}
        if answers := await begin_turn(request):
            async with place.taken(answers) as (stored, decisions):
                kept = loads(stored)
                input = resumed(kept, request) | _answers(kept, decisions, resume, settings)
        else:
            await place.drop_if_left_behind()
            input, mark = _new(request, name, names, keep_system, allow_url)
            if mark:
                yield events.metadata({PROVIDER: mark})
        for event in denials(answers.values()):
            yield event
        for decision in decisions:
            if decision.approved and decision.call_id.startswith(OWN_CALL):
                yield events.tool_result(decision.call_id, "Approved.")

        mapper = RunMapper(
            messages=input["messages"],
            answered={decision.call_id: decision.approved for decision in decisions},
            browser_tools=names,
            state=shared_state,
            subagents=subagents,
            started=kept.get("subagents", ()),
            limits=limits,
        )
        run = start({**settings, **input, "runId": str(uuid4())})
        async with aclosing(map_stream(run, mapper)) as mapped:
            async for event in mapped:
                pause, mapper.pause = mapper.pause, None
                if pause and pause.cards:
                    stored = pause.to_json(input["threadId"])
                    await place.keep(pause.cards, stored)
                yield event

    return turn()


def _identity(agent: Any) -> tuple[str, Traits]:
    """Its name, and the traits that send an answer back to the agent that asked.

    The name keeps the agent's threads, so it leaves out the host, which a deploy may change.
    """
    run = getattr(agent, "run", agent)
    if isinstance(agent, str):
        url = urlsplit(agent)
        address = dumps([url.netloc.rpartition("@")[2], url.query])  # A query may hold a key.
        traits = traits_of(url.path, (), {}) | {"address": hashlib.sha256(address).hexdigest()}
        return f"{url.path}?{url.query}", traits
    name = string(getattr(agent, "name", ""))
    traits = traits_of(name, (), {"run": run})
    if name:
        return name, traits
    function = string(getattr(run, "__qualname__", ""))
    return function, traits | {"function": function}


def _answers(
    kept: Json, decisions: list[Decision], resume: Callable[[Decision], Any] | None, settings: Json
) -> _Input:
    if kept.get("custom"):
        return {"forwardedProps": with_command(settings["forwardedProps"], kept, decisions, resume)}
    payload = resume or (lambda decision: {"approved": decision.approved})
    return {"resume": resume_entries(kept, decisions, payload)}


def _new(
    request: ChatRequest,
    agent: str,
    browser_tools: set[str],
    keep_system: bool,
    allow_url: AllowUrl,
) -> tuple[_Input, dict[str, str]]:
    retry = is_retry(request, browser_tools)
    messages = from_history([*request.messages, BLANK], keep_system, allow_url)
    if not any(message["role"] == "user" for message in messages):
        raise invalid_request("There is nothing to answer. Send a message.")
    if retry and messages[-1]["role"] != "user":
        messages.append({"id": str(uuid4()), "role": "user", "content": GO_ON.text})
    thread = thread_for(request, agent, retry=retry)
    return {"threadId": thread.id, "messages": messages}, thread.mark


def _endpoint(
    url: str,
    headers: Mapping[str, str] | None,
    client: "httpx.AsyncClient | None",
    options: Mapping[str, Any],
) -> Callable[[_Input], Stream]:
    if not url.lower().startswith(("http://", "https://")):
        raise ValueError("agent must be an http or https URL, or an agent in this process")
    if options:
        raise TypeError(f"A URL takes no option {', '.join(options)}")
    from .._shared.http import post

    return lambda input: post(url, dumps(input), headers, client, accept="text/event-stream")


def _in_process(agent: Any, options: Mapping[str, Any]) -> Callable[[_Input], Stream]:
    run = getattr(agent, "run", agent)
    parameters = list(inspect.signature(run).parameters.values()) if callable(run) else []
    if not parameters:
        raise TypeError("agent must be a URL, or have a run(input) that yields AG-UI events")
    if "RunAgentInput" not in str(parameters[0].annotation):
        return lambda input: run(input, **options)
    # The agent's own package has installed whichever release it needs.
    model = importlib.import_module("ag_ui.core").RunAgentInput
    return lambda input: run(model.model_validate(input), **options)


def _declared(tool: Tool | Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(tool, Mapping):
        tool = {"name": tool.name, "description": tool.description, "parameters": tool.input_schema}
    if not isinstance(tool.get("name"), str):
        raise ValueError("Each of tools must have a name")
    return {
        "description": "",
        "parameters": {"type": "object", "properties": {}},
        **only(tool, *tool),
    }


def _shared_state(initial: Any) -> "SharedState":
    from ._state import SharedState

    return SharedState(initial)
