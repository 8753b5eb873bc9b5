"""Which state a request runs on, and what is new to it."""

import secrets
from collections.abc import Iterator
from typing import Any, cast

from langchain_core.messages import BaseMessage, ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.pregel import Pregel
from langgraph.types import StateSnapshot

from ..._wire.messages import NO_RESULT_TEXT
from ..._wire.request import ChatRequest, Decision
from ...events import ApprovalRequest
from .._shared.attachments import AllowUrl
from .._shared.conversation import read_steps
from .._shared.errors import invalid_request
from .._shared.pauses import browser_outputs
from ._history import from_steps, messages_in, unanswered_calls
from ._interrupts import Pause
from ._lending import Graph, Loan, borrow, keep

_USER_MESSAGE = "agentstream_message_id"
"""In a checkpoint's metadata, the message that began its turn."""


class Thread:
    def __init__(
        self, graph: Graph, request: ChatRequest, config: RunnableConfig, answers: list[Decision]
    ) -> None:
        self._request = request
        self._loan: Loan | None = None
        configurable = config.get("configurable", {})
        id = configurable.get("thread_id") or request.chat_id
        if not isinstance(graph.checkpointer, BaseCheckpointSaver):
            self._loan = borrow(graph, request, answers, id or secrets.token_hex(8))
            graph, id = graph.copy({"checkpointer": self._loan.saver}), self._loan.thread_id
        elif not id:
            raise invalid_request("The request has no chat id to name its thread.")
        self.graph = graph
        self.config: RunnableConfig = {**config, "configurable": {**configurable, "thread_id": id}}

    def keep(self, cards: list[ApprovalRequest]) -> None:
        if self._loan and cards:
            keep(self._loan, self._request, cards)

    async def pauses(self) -> list[Pause]:
        snapshot = await self.graph.aget_state(self.config, subgraphs=True)
        calls = list(_unanswered(snapshot))
        return [Pause(each.id, each.value, calls) for each in snapshot.interrupts]

    async def task_results(self) -> list[BaseMessage]:
        """An entrypoint's finished tasks return these again, and nothing in the stream says so."""
        saved = await cast(BaseCheckpointSaver[Any], self.graph.checkpointer).aget_tuple(
            self.config
        )
        writes = (saved and saved.pending_writes) or ()
        return messages_in([value for _, channel, value in writes if channel == "__return__"])

    async def begin_turn(self, keep_system: bool, allow_url: AllowUrl) -> list[BaseMessage]:
        """The messages that the thread lacks. For a regenerate or an edit, it goes back first."""
        request = self._request
        latest = await self.graph.aget_state(self.config)
        is_new = request.continued is None and bool(request.messages)
        if is_new:
            id = str(request.messages[-1].get("id"))
            if request.trigger == "regenerate-message" or request.message_id:
                latest = await self._go_back(id) or latest
            self.config["metadata"] = {**self.config.get("metadata", {}), _USER_MESSAGE: id}

        # New input discards what a half-finished step has written, as a checkpoint's id does here.
        held = messages_in((await self.graph.aget_state(latest.config)).values)
        if not held:
            return from_steps(read_steps(request, keep_system=keep_system), allow_url)
        new = read_steps(request.messages[-1:], keep_system=keep_system) if is_new else []
        results = [self._close(call, latest) for call in unanswered_calls(held)]
        return [*results, *from_steps(new, allow_url)]

    async def _go_back(self, message_id: str) -> StateSnapshot | None:
        """To just before that message; or to the start, if it came with a page's history."""
        inputs = {"source": "input"}
        for filter in ({**inputs, _USER_MESSAGE: message_id}, inputs):
            found = [s async for s in self.graph.aget_state_history(self.config, filter=filter)]
            if found:
                at = {**self.config["configurable"], **found[-1].config["configurable"]}
                self.config["configurable"] = at
                return found[-1]
        return None

    def _close(self, call: ToolCall, latest: StateSnapshot) -> ToolMessage:
        """Providers refuse a call without a result, which a pause or a Stop leaves behind."""
        for message in reversed(messages_in(latest.values)):
            if not isinstance(message, ToolMessage):
                break
            if message.tool_call_id == call["id"]:
                return message
        text, succeeded = browser_outputs(self._request).get(
            call["id"] or "", (NO_RESULT_TEXT, False)
        )
        status = "success" if succeeded else "error"
        return ToolMessage(text, tool_call_id=call["id"], name=call["name"], status=status)


def _unanswered(snapshot: StateSnapshot) -> Iterator[ToolCall]:
    for task in snapshot.tasks:
        if isinstance(task.state, StateSnapshot):
            yield from _unanswered(task.state)
    yield from unanswered_calls(messages_in(snapshot.values))


def sharing_subgraphs(graph: Graph) -> Iterator[str]:
    """The nodes that are graphs themselves, and that write to the conversation."""
    for name, node in graph.nodes.items():
        if isinstance(node.bound, Pregel) and "messages" in node.bound.channels:
            yield name
            yield from sharing_subgraphs(node.bound)
