"""All that this source reads of LangGraph's private parts. A new release may change any of them."""

import inspect
from collections.abc import Iterator
from typing import Any

from langchain_core.messages import SystemMessage
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel import Pregel

Graph = Pregel[Any, Any, Any, Any]


def system_prompts(graph: Graph) -> Iterator[str]:
    """`create_agent` keeps its prompt nowhere but in the closure of its model's node."""
    function = getattr(getattr(graph.nodes.get("model"), "bound", None), "func", None)
    if inspect.isfunction(function):
        held = inspect.getclosurevars(function).nonlocals.values()
        yield from (each.text for each in held if isinstance(each, SystemMessage))


def returned_by_tasks(saved: CheckpointTuple | None) -> list[Any]:
    """What an entrypoint's finished tasks have returned."""
    writes = (saved and saved.pending_writes) or ()
    return [value for _, channel, value in writes if channel == "__return__"]


def contents_of(saver: InMemorySaver) -> list[Any]:
    """Nests of dicts and tuples, whose leaves include each value as `serde` gave it."""
    return [saver.storage, saver.writes, saver.blobs]


def fill(saver: InMemorySaver, contents: list[Any]) -> None:
    storage, writes, blobs = contents
    for thread, namespaces in storage.items():
        saver.storage[thread].update(namespaces)
    saver.writes.update(writes)
    saver.blobs.update(blobs)
