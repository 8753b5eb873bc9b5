"""Only a checkpoint can be resumed, so a graph with no checkpointer is lent one for a turn."""

import gc
import sys
from collections import defaultdict, deque
from dataclasses import is_dataclass
from typing import Any, NamedTuple

from langchain_core.runnables import Runnable
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel import Pregel
from langgraph.types import Send
from pydantic import BaseModel

from ..._approvals.errors import approval_expired
from ..._approvals.matching import (
    Traits,
    is_same_agent,
    key_left_behind,
    key_of_answers,
    key_of_cards,
    traits_of,
)
from ..._base.expiring import Expiring
from ..._wire.request import ChatRequest, Decision
from ...events import ApprovalRequest

Graph = Pregel[Any, Any, Any, Any]


class Loan(NamedTuple):
    saver: InMemorySaver
    thread_id: str
    graph: Traits


_waiting = Expiring[Loan]()


def borrow(graph: Graph, request: ChatRequest, answers: list[Decision], thread_id: str) -> Loan:
    """A new checkpointer, or the one that waits for these answers."""
    traits = _traits(graph)
    if not answers:
        _waiting.take(key_left_behind(request) or "")
        return Loan(InMemorySaver(serde=_ByReference()), thread_id, traits)
    key = key_of_answers(request, answers)
    loan = _waiting.peek(key)
    if loan and is_same_agent(loan.graph, traits) and _waiting.take(key):
        return loan
    raise approval_expired()


def keep(loan: Loan, request: ChatRequest, cards: list[ApprovalRequest]) -> None:
    size = _size_of([loan.saver.storage, loan.saver.writes, loan.saver.blobs])
    _waiting.put(key_of_cards(request, cards), loan, size)


def _traits(graph: Graph) -> Traits:
    functions = {
        name: getattr(tool, "func", None) or getattr(tool, "coroutine", None)
        for node in graph.nodes.values()
        for name, tool in getattr(node.bound, "tools_by_name", {}).items()
    }
    return traits_of(graph.name, functions)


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
        return "reference", _own_containers(obj)

    def loads_typed(self, data: tuple[str, Any]) -> Any:
        return _own_containers(data[1])


def _own_containers(value: Any) -> Any:
    """LangGraph changes a checkpoint's dicts and lists in place."""
    if isinstance(value, dict) and type(value) in (dict, defaultdict):
        copy = value.copy()
        copy.update((key, _own_containers(item)) for key, item in value.items())
        return copy
    return [_own_containers(item) for item in value] if type(value) is list else value
