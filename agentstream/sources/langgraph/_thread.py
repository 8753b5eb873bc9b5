"""Which state a request runs on, and what is new to it."""

import secrets
from collections.abc import Iterator
from itertools import takewhile, zip_longest
from typing import Any, cast

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    RemoveMessage,
    ToolCall,
    ToolMessage,
)
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph.message import add_messages
from langgraph.pregel import Pregel
from langgraph.types import StateSnapshot

from ..._wire.messages import NO_RESULT_TEXT, agent_id
from ..._wire.request import ChatRequest, Decision
from ...events import ApprovalRequest
from .._shared.attachments import AllowUrl
from .._shared.conversation import GO_ON, NO_REPLY, Step, read_steps
from .._shared.errors import invalid_request
from .._shared.pauses import browser_outputs
from .._shared.spellings import Spellings
from ._history import from_steps, messages_in, unanswered_calls
from ._interrupts import Pause
from ._lending import Graph, Loan, borrow, keep
from ._model_calls import is_failure_notice

_USER_MESSAGE = "agentstream_message_id"
"""In a checkpoint's metadata, the message that began its turn."""
_ANSWER = "agentstream_answer_id"
"""There too, under a history: the answer that it belongs to. No other chat has had that id."""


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
        if request._trusted and (answer_id := request._notes.answer_id):
            self.config["metadata"] = {**config.get("metadata", {}), _ANSWER: answer_id}

    def keep(self, cards: list[ApprovalRequest]) -> None:
        if self._loan and cards:
            keep(self._loan, self._request, cards)

    async def pauses(self) -> list[Pause]:
        snapshot = await self.graph.aget_state(self.config, subgraphs=True)
        calls = list(_unanswered(snapshot))
        return [
            Pause(each.id, each.value, calls, each.response_schema) for each in snapshot.interrupts
        ]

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
        seen = len(request.messages) - is_new
        if request._trusted:
            latest, seen = await self._follow_history(latest, seen)
        if is_new:
            id = str(request.messages[-1].get("id"))
            is_again = request.trigger == "regenerate-message" or request.message_id
            if is_again and not request._trusted:
                latest = await self._go_back(id) or latest
            self.config["metadata"] = {**self.config.get("metadata", {}), _USER_MESSAGE: id}

        # New input discards what a half-finished step has written, as a checkpoint's id does here.
        saved = await self.graph.aget_state(latest.config)
        held, spellings = messages_in(saved.values), Spellings(request.messages)
        if not held:
            return from_steps(read_steps(request, keep_system=keep_system), spellings, allow_url)
        added = await self._finish_last_turn(held, saved, latest, seen)
        if unseen := request.messages[seen:]:
            new = read_steps(unseen, keep_system=keep_system)
            return [*added, *from_steps(new, spellings, allow_url)]
        ends_on_text = isinstance((added or held)[-1], AIMessage)
        return [*added, HumanMessage(GO_ON.text)] if ends_on_text else added

    async def _follow_history(self, latest: StateSnapshot, seen: int) -> tuple[StateSnapshot, int]:
        """Go to the last state that is part of this history, and count the messages that it has.

        The thread may be behind it, or hold a replaced answer, or a deleted chat of the same id.
        """
        messages = self._request.messages
        counts = {m["id"]: n + (m["role"] == "user") for n, m in enumerate(messages, 1)}

        def count(state: StateSnapshot) -> int:
            is_applied = (state.metadata or {}).get("source") != "input"
            found = counts.get(_turn_of(state), 0)
            return found if is_applied and found <= len(messages) else 0

        if count(latest):
            return latest, count(latest)
        root: RunnableConfig = {
            "configurable": {**self.config["configurable"], "checkpoint_ns": ""}
        }
        states = [state async for state in self.graph.aget_state_history(root)]
        # What the application wrote between two turns has no mark, and goes with the earlier one.
        place = latest
        for state, earlier in zip_longest(states, states[1:]):
            if found := count(state):
                seen = found
                break
            if _turn_of(state):
                place, seen = earlier or state, 0
        return (latest if place is latest else self._fork(place)), seen

    async def _finish_last_turn(
        self, held: list[BaseMessage], saved: StateSnapshot, latest: StateSnapshot, seen: int
    ) -> list[BaseMessage]:
        """What makes the thread whole after a Stop, a failure or a card that was passed over."""
        messages = self._request.messages
        moves_on = seen < len(messages)
        steps = read_steps(messages[max(seen - 1, 0) : seen + 1]) if seen else []
        shown = [step for step in steps if step.role == "assistant"]
        added: list[BaseMessage] = [self._close(c, latest, shown) for c in unanswered_calls(held)]
        if is_failure_notice(held[-1]) and held[-1].id and _can_remove(self.graph):
            added.append(RemoveMessage(held[-1].id))
        elif not await self._was_cut_short(saved) and not (added and moves_on):
            return added
        if text := _text_missing_from(held, shown):
            return [*added, AIMessage(text)]
        if moves_on and (added or not isinstance(held[-1], AIMessage)):
            added.append(AIMessage(NO_REPLY.text))
        return added

    async def _was_cut_short(self, saved: StateSnapshot) -> bool:
        """A checkpoint of a turn's input always has work left, so the one before it decides."""
        if (saved.metadata or {}).get("source") == "input" and saved.parent_config:
            saved = await self.graph.aget_state(saved.parent_config)
        return bool(saved.next)

    async def _go_back(self, message_id: str) -> StateSnapshot | None:
        """To just before that message; or to the start, if it came with a page's history."""
        inputs = {"source": "input"}
        for filter in ({**inputs, _USER_MESSAGE: message_id}, inputs):
            found = [s async for s in self.graph.aget_state_history(self.config, filter=filter)]
            if found:
                return self._fork(found[-1])
        return None

    def _fork(self, state: StateSnapshot) -> StateSnapshot:
        self.config["configurable"] = self.config["configurable"] | state.config["configurable"]
        return state

    def _close(self, call: ToolCall, latest: StateSnapshot, shown: list[Step]) -> ToolMessage:
        """Providers refuse a call without a result, which a pause or a Stop leaves behind."""
        for message in reversed(messages_in(latest.values)):
            if not isinstance(message, ToolMessage):
                break
            if message.tool_call_id == call["id"]:
                return message
        # Only the server's own copy of the chat is proof that a call ran, or was denied.
        known = ("failed", "succeeded", "denied") if self._request._trusted else ("failed",)
        results = {
            agent_id(each.id): (each.output_text, each.status == "succeeded")
            for step in shown
            for each in step.calls
            if each.status in known
        }
        id = call["id"] or ""
        closed = results.get(id, (NO_RESULT_TEXT, False))
        text, succeeded = browser_outputs(self._request).get(id, closed)
        status = "success" if succeeded else "error"
        return ToolMessage(text, tool_call_id=call["id"], name=call["name"], status=status)


def _turn_of(state: StateSnapshot) -> Any:
    metadata = state.metadata or {}
    return metadata.get(_ANSWER) or metadata.get(_USER_MESSAGE)


def _text_missing_from(held: list[BaseMessage], shown: list[Step]) -> str:
    """What the person read after the last answer that the thread has."""
    kept = {message.text for message in held if isinstance(message, AIMessage)}
    texts = [step.text for step in reversed(shown) if step.text.strip()]
    return "\n\n".join(reversed(list(takewhile(lambda text: text not in kept, texts))))


def _can_remove(graph: Graph) -> bool:
    """A reducer that only appends would keep a `RemoveMessage` as a message."""
    channel = graph.channels.get("messages")
    reducer = getattr(channel, "operator", None) or getattr(channel, "reducer", None)
    return getattr(reducer, "__module__", None) == add_messages.__module__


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
