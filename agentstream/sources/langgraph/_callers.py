"""Which call started a graph. The stream names only the task, which may run several calls."""

from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler

from .._shared.fields import mapping, string
from ._unstreamed import Namespace


class Callers(BaseCallbackHandler):
    run_inline = True

    def __init__(self) -> None:
        self.by_place: dict[Namespace, str] = {}
        """The id of a call, by the `place_of` a graph that it started."""
        self._inside: dict[UUID | None, tuple[str, int]] = {}
        """For each run inside a tool: the call's id, and the index of its task in a namespace."""

    def on_tool_start(
        self, *_: Any, run_id: UUID, metadata: Any = None, tool_call_id: Any = None, **__: Any
    ) -> None:
        if tool_call_id:
            self._inside[run_id] = tool_call_id, len(_namespace(metadata)) - 1

    def on_chain_start(
        self, *_: Any, run_id: UUID, parent_run_id: Any = None, metadata: Any = None, **__: Any
    ) -> None:
        if caller := self._inside.get(parent_run_id):
            call_id, index = self._inside[run_id] = caller
            if len(levels := _namespace(metadata)[index:]) > 1:
                self.by_place.setdefault(place_of(levels), call_id)


def place_of(namespace: Namespace) -> Namespace:
    """Its first task. If that task has started several graphs, a number follows it."""
    return namespace[:2] if namespace[1:] and namespace[1].isdigit() else namespace[:1]


def _namespace(metadata: Any) -> Namespace:
    return tuple(string(mapping(metadata).get("langgraph_checkpoint_ns")).split("|"))
