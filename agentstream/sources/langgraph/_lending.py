"""Only a checkpoint can be resumed, so a graph with no checkpointer is lent one for a turn."""

import gc
import json
import sys
from base64 import b64decode, b64encode
from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any, NamedTuple

from langchain_core.runnables import Runnable
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Send
from pydantic import BaseModel

from ..._approvals.errors import not_this_agents
from ..._approvals.matching import key_left_behind, key_of_answers, key_of_cards
from ..._base.expiring import Expiring
from ..._base.log import log
from ..._base.tasks import off_loop_if_large
from ..._wire.answers import Decision
from ..._wire.request import ChatRequest, context_of
from ...events import ApprovalRequest
from .._shared.identity import NAME_IT, Traits, is_same_agent, traits_of
from .._shared.pauses import IN_MEMORY, Pause
from ._internals import Graph, contents_of, fill, system_prompts

_NO_NAME = "LangGraph"
_REFERENCE = "agentstream reference"


class Loan(NamedTuple):
    saver: InMemorySaver
    thread_id: str
    graph: Traits


_waiting = Expiring[Loan]()


async def borrow(
    graph: Graph, request: ChatRequest, answers: Mapping[str, Decision], thread_id: str
) -> Loan:
    """A new checkpointer, or the one that waits for these answers."""
    traits, context = traits_of_graph(graph), context_of(request)
    with_chat = Pause(IN_MEMORY, request, traits)
    if not answers:
        _waiting.take(key_left_behind(request) or "")
        await with_chat.drop_if_left_behind()
        return Loan(InMemorySaver(serde=_ByReference()), thread_id, traits)
    key = key_of_answers(request, answers.values())
    if (loan := _waiting.peek(key)) is None:
        async with with_chat.taken(answers) as (stored, _):
            return Loan(*_loaded(stored), traits)
    if not (is_same_agent(loan.graph, traits) and _waiting.take(key)):
        raise not_this_agents(context, NAME_IT)
    if context.home is not None:
        await context.home.paused.take(key)
    return loan


def keep(loan: Loan, request: ChatRequest, cards: list[ApprovalRequest]) -> None:
    key = key_of_cards(request, cards)
    _waiting.put(key, loan, _size_of(contents_of(loan.saver)))
    if (home := context_of(request).home) is not None:
        home.note("loan", key, _waiting, _forget)


async def keep_with_chat(loan: Loan, request: ChatRequest, cards: list[ApprovalRequest]) -> None:
    """Under `ChatApp`, a copy serves after a restart and on other workers."""
    if context_of(request).home is None:
        return
    try:
        stored = await off_loop_if_large(_size_of(contents_of(loan.saver)), lambda: _dumped(loan))
    except Exception as error:
        log.warning("The graph's state cannot be stored, so its cards need this process: %r", error)
    else:
        await Pause(IN_MEMORY, request, loan.graph).keep(cards, stored)


async def _forget(waiting: Expiring[Loan], key: str) -> None:
    waiting.take(key)


def _dumped(loan: Loan) -> bytes:
    """Each value as a checkpointer would serialise it, in the saver's own nest of dicts."""
    serde = InMemorySaver().serde

    def spelled(value: Any) -> Any:
        if isinstance(value, tuple) and value[:1] == (_REFERENCE,) and len(value) == 2:
            value = serde.dumps_typed(value[1])
        if isinstance(value, dict):
            return {"dict": [[spelled(key), spelled(item)] for key, item in value.items()]}
        if isinstance(value, bytes):
            return {"bytes": b64encode(value).decode()}
        return [spelled(item) for item in value] if isinstance(value, tuple) else value

    return json.dumps([loan.thread_id, *map(spelled, contents_of(loan.saver))]).encode()


def _loaded(stored: bytes) -> tuple[InMemorySaver, str]:
    def read(value: Any) -> Any:
        if isinstance(value, dict) and "bytes" in value:
            return b64decode(value["bytes"])
        if isinstance(value, dict):
            return {read(key): read(item) for key, item in value["dict"]}
        return tuple(map(read, value)) if isinstance(value, list) else value

    thread_id, *contents = map(read, json.loads(stored))
    saver = InMemorySaver(serde=_ByReference())
    fill(saver, contents)
    return saver, thread_id


def traits_of_graph(graph: Graph) -> Traits:
    functions = {
        name: getattr(tool, "func", None) or getattr(tool, "coroutine", None)
        for node in graph.nodes.values()
        for name, tool in getattr(node.bound, "tools_by_name", {}).items()
    }
    name = None if graph.name == _NO_NAME else graph.name
    return traits_of(name, [*graph.nodes, *system_prompts(graph)], functions)


def _size_of(value: Any) -> int:
    """The bytes that its data takes, each object once. A client or a model is not followed."""
    size, seen, pending = 0, set[int](), [value]
    while pending:
        if id(item := pending.pop()) in seen:
            continue
        seen.add(id(item))
        size += sys.getsizeof(item)
        if isinstance(item, dict):
            pending += [*item, *item.values()]
        elif isinstance(item, list | tuple | set | frozenset | deque):
            pending += item
        elif not isinstance(item, Runnable | type) and (
            isinstance(item, BaseModel | Send) or is_dataclass(item)
        ):
            pending += gc.get_referents(item)
    return size


class _ByReference:
    """A graph without a checkpointer may hold state that cannot be serialised."""

    def dumps_typed(self, obj: Any) -> tuple[str, Any]:
        return _REFERENCE, _own_containers(obj)

    def loads_typed(self, data: tuple[str, Any]) -> Any:
        if data[0] != _REFERENCE:
            return InMemorySaver().serde.loads_typed(data)
        return _own_containers(data[1])


def _own_containers(value: Any) -> Any:
    """LangGraph changes a checkpoint's dicts and lists in place."""
    if isinstance(value, dict) and type(value) in (dict, defaultdict):
        copy = value.copy()
        copy.update((key, _own_containers(item)) for key, item in value.items())
        return copy
    return [_own_containers(item) for item in value] if type(value) is list else value
