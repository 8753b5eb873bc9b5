"""All that this source reads of the SDK's private parts. A new release may change any of them.

The SDK drops two facts before any hook or event can see them: why a Chat Completions reply ended,
and whether an MCP server flagged its result as an error. So `tap` wraps the two functions that
still have them. Outside a run that `stream` began, each wrapper only calls the SDK's function.
"""

import functools
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, contextmanager
from contextvars import ContextVar
from typing import Any, NoReturn

from agents import RunResultStreaming
from agents.mcp import MCPUtil
from agents.models.chatcmpl_stream_handler import ChatCmplStreamHandler

from .._shared.fields import Json, as_sent, mapping, mappings, string
from ._cut_replies import CutCall, broke_off, with_ending

_IS_ERROR = "agentstream_is_error"
_is_tapped = ContextVar("agentstream_is_tapped", default=False)


def add_to_stream(result: RunResultStreaming, item: object) -> None:
    """Only the SDK's own queue keeps an item in order with the model's events."""
    queue: Any = result._event_queue
    queue.put_nowait(item)


def raise_after_stream(error: Exception) -> NoReturn:
    """For an error without this mark, the SDK drops the events that have not been read yet."""
    vars(error)["_agents_drain_queued_stream_events"] = True
    raise error


def function_of(tool: object) -> Callable[..., Any] | None:
    return getattr(tool, "__wrapped__", None)


def custom_data_of(tool_context: object) -> Json:
    """What the call's output item is about to get as its `custom_data`."""
    return mapping(getattr(tool_context, "_custom_data", None))


def is_mcp_error(custom_data: object) -> bool:
    return mapping(custom_data).get(_IS_ERROR) is True


def subagents_in(state: Json) -> Iterator[tuple[Json, Json]]:
    """Each call of a saved run that waits for a sub-agent, with that agent's saved run."""
    for run in mappings(mapping(state.get("last_processed_response")).get("functions")):
        if inner := run.get("agent_run_state"):
            yield run["tool_call"], inner


def interruptions_in(state: Json) -> list[tuple[Json, str]]:
    """Each call of a saved run that waits for approval, with its agent's name."""
    items = mapping(mapping(state.get("current_step")).get("data")).get("interruptions")
    return [(item["raw_item"], item["agent"]["name"]) for item in mappings(items)]


@contextmanager
def tap() -> Iterator[None]:
    """Around the start of a run, whose task copies the context."""
    _wrap_once()
    token = _is_tapped.set(True)
    try:
        yield
    finally:
        _is_tapped.reset(token)


@functools.cache
def _wrap_once() -> None:
    for owner, name, tapped in (
        (ChatCmplStreamHandler, "handle_stream", _with_finish_reason),
        (MCPUtil, "_extract_custom_data", _with_error_flag),
    ):
        if (method := getattr(owner, name, None)) is not None:
            setattr(owner, name, classmethod(_switched(method.__func__, tapped)))


def _switched(original: Callable[..., Any], tapped: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def method(cls: type, /, *arguments: Any, **options: Any) -> Any:
        if _is_tapped.get():
            return tapped(functools.partial(original, cls), *arguments, **options)
        return original(cls, *arguments, **options)

    return method


async def _with_finish_reason(
    convert: Callable[..., Any], response: Any, stream: Any, *arguments: Any, **options: Any
) -> AsyncIterator[Any]:
    reason = ""

    async def chunks() -> AsyncIterator[Any]:
        nonlocal reason
        async for chunk in stream:
            for choice in (chunk.choices or ())[:1]:
                reason = string(choice.finish_reason) or reason
            yield chunk

    async with aclosing(convert(response, chunks(), *arguments, **options)) as converted:
        async for event in converted:
            if event.type != "response.completed":
                yield event
            elif broke_off(event.response, reason):
                raise_after_stream(CutCall())
            else:
                yield with_ending(event, reason)


async def _with_error_flag(extract: Callable[..., Any], **options: Any) -> Any:
    custom_data = await extract(**options)
    if as_sent(options.get("result")).get("isError"):
        return {**(custom_data or {}), _IS_ERROR: True}
    return custom_data
