"""Which state a request runs on, and what is new to it."""

import secrets
from collections.abc import Iterator, Mapping
from itertools import takewhile, zip_longest
from typing import Any, cast
from uuid import NAMESPACE_OID, uuid5

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    RemoveMessage,
    ToolCall,
    ToolMessage,
)
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.graph.message import REMOVE_ALL_MESSAGES, add_messages
from langgraph.pregel import Pregel
from langgraph.types import StateSnapshot

from ..._approvals.errors import approval_expired, not_this_agents
from ..._base.expiring import Expiring
from ..._base.json import dumps, loads
from ..._base.limits import DEFAULT_LIMITS
from ..._base.values import plain
from ..._wire.answers import Decision
from ..._wire.messages import NO_RESULT_TEXT, agent_id
from ..._wire.request import ChatRequest, context_of, original_of
from ...events import ApprovalRequest
from .._shared.attachments import AllowUrl
from .._shared.conversation import GO_ON, NO_REPLY, Step, read_steps
from .._shared.errors import invalid_request
from .._shared.identity import NAME_IT, is_named_after_chat, is_same_agent, lasting
from .._shared.pauses import browser_outputs
from .._shared.refused import first_turn_to_rewrite
from .._shared.spellings import Spellings
from ._history import from_steps, messages_in, unanswered_calls
from ._internals import Graph, returned_by_tasks
from ._interrupts import Pause
from ._lending import Loan, borrow, keep, keep_with_chat, traits_of_graph
from ._model_calls import is_failure_notice

_USER_MESSAGE = "agentstream_message_id"
"""In a checkpoint's metadata, the message that began its turn."""
_ANSWER = "agentstream_answer_id"
"""There too, under a history: the answer that it belongs to. No other chat has had that id."""
_CHAT = "agentstream_chat"
"""And under `ChatApp`: the chat and the graph whose thread it is."""
_GRAPH = "agentstream_graph"
"""And the traits of the graph that wrote the checkpoint, as JSON text."""
_TAKEN = "agentstream_taken"
"""Among a checkpoint's writes: who has resumed its interrupts."""

_Saver = BaseCheckpointSaver[Any]
_beginning = Expiring[str](60.0, max_entries=100_000)
"""The marks of threads that are about to get their first checkpoint."""


class Thread:
    def __init__(
        self, graph: Graph, request: ChatRequest, config: RunnableConfig, loan: Loan | None
    ) -> None:
        self.graph, self.config = graph, config
        self._request, self._loan = original_of(request), loan
        self._chosen = None if self._request is request else request
        """The request as `with_messages` made it."""
        self._root: RunnableConfig = {
            "configurable": {**config["configurable"], "checkpoint_ns": ""}
        }
        """The whole thread, also after `config` has been pointed at one of its checkpoints."""
        self._cards: list[ApprovalRequest] = []
        context = context_of(request)
        self._is_trusted = context.is_trusted
        if context.is_trusted and context.answer_id:
            self.config["metadata"] = {**config.get("metadata", {}), _ANSWER: context.answer_id}

    @classmethod
    async def of(
        cls,
        graph: Graph,
        request: ChatRequest,
        config: RunnableConfig,
        answers: Mapping[str, Decision],
    ) -> "Thread":
        given_request, request = request, original_of(request)
        configurable, loan = config.get("configurable", {}), None
        given, home, mark = configurable.get("thread_id"), context_of(request).home, None
        if home is not None:
            mark = str(uuid5(NAMESPACE_OID, dumps([home.key, graph.name]).decode()))
            config = {**config, "metadata": {**config.get("metadata", {}), _CHAT: mark}}
        if isinstance(graph.checkpointer, BaseCheckpointSaver):
            id = await _thread_id(graph.checkpointer, request, given, mark)
            traits = dumps(lasting(traits_of_graph(graph))).decode()
            config = {**config, "metadata": {**config.get("metadata", {}), _GRAPH: traits}}
        else:
            loan = await borrow(
                graph, request, answers, given or request.chat_id or secrets.token_hex(8)
            )
            graph, id = graph.copy({"checkpointer": loan.saver}), loan.thread_id
        config = {**config, "configurable": {**configurable, "thread_id": id}}
        return cls(graph, given_request, config, loan)

    def keep(self, cards: list[ApprovalRequest]) -> None:
        if self._loan and cards:
            self._cards = cards
            keep(self._loan, self._request, cards)

    async def outlast_process(self) -> None:
        """Once the run has ended in a pause."""
        if self._loan and self._cards:
            await keep_with_chat(self._loan, self._request, self._cards)

    async def pauses(self) -> list[Pause]:
        snapshot = await self.graph.aget_state(self.config, subgraphs=True)
        calls = list(_unanswered(snapshot))
        return [
            Pause(each.id, each.value, calls, each.response_schema) for each in snapshot.interrupts
        ]

    async def check_asker(self) -> None:
        """Two graphs may be given one thread, and a card is good only for the one that asked."""
        if self._loan is None and (saved := await self._saved()) and _GRAPH in saved.metadata:
            asker = loads(str(saved.metadata.get(_GRAPH)).encode())
            if not is_same_agent(asker, traits_of_graph(self.graph)):
                raise not_this_agents(context_of(self._request), NAME_IT)

    async def take(self, pauses: list[Pause], answers: Mapping[str, Decision]) -> None:
        """On a plain mount the thread is the only record that workers share.

        An interrupt stays in it until its node has finished, so mark it as answered. A checkpointer
        keeps the first write of a task, which makes that atomic.
        """
        context = context_of(self._request)
        if self._loan or context.home or not answers or not (saved := await self._saved()):
            return
        asked = plain([[each.id, each.value] for each in pauses], DEFAULT_LIMITS)
        task, token = str(uuid5(NAMESPACE_OID, dumps(asked).decode())), secrets.token_hex(8)
        # A node may ask the same twice. The record of cards tells such answers apart by itself.
        mine = token if context.unconfirmed else "confirmed"
        await cast(_Saver, self.graph.checkpointer).aput_writes(
            saved.config, [(_TAKEN, mine)], task
        )
        saved = await self._saved()
        if saved is None or (task, _TAKEN, mine) not in (saved.pending_writes or ()):
            raise approval_expired()

    async def task_results(self) -> list[BaseMessage]:
        """An entrypoint's finished tasks return these again, and nothing in the stream says so."""
        return messages_in(returned_by_tasks(await self._saved()))

    async def _saved(self) -> CheckpointTuple | None:
        return await cast(_Saver, self.graph.checkpointer).aget_tuple(self.config)

    async def begin_turn(self, keep_system: bool, allow_url: AllowUrl) -> list[BaseMessage]:
        """The messages that the thread lacks. For a regenerate or an edit, it goes back first."""
        request = self._request
        latest = await self.graph.aget_state(self.config)
        is_new = request.continued is None and bool(request.messages)
        seen = len(request.messages) - is_new
        if self._is_trusted:
            latest, seen = await self._follow_history(latest, seen)
        if is_new:
            id = str(request.messages[-1].get("id"))
            is_again = request.trigger == "regenerate-message" or request.message_id
            if is_again and not self._is_trusted:
                latest = await self._go_back(id) or latest
            self.config["metadata"] = {**self.config.get("metadata", {}), _USER_MESSAGE: id}

        refused = None if self._chosen else first_turn_to_rewrite(request.messages)
        if refused is not None and refused < seen:
            return await self._rewrite(refused, latest, keep_system, allow_url)
        return await self._missing(latest, seen, keep_system, allow_url)

    async def _missing(
        self, latest: StateSnapshot, seen: int, keep_system: bool, allow_url: AllowUrl
    ) -> list[BaseMessage]:
        """What to add to a state that has the chat's first `seen` messages."""
        request = self._request
        # New input discards what a half-finished step has written, as a checkpoint's id does here.
        saved = await self.graph.aget_state(latest.config)
        held, spellings = messages_in(saved.values), Spellings(request.messages)
        if not held or (self._chosen and _can_remove(self.graph)):
            steps = read_steps(self._chosen or request, keep_system=keep_system)
            removal = [RemoveMessage(REMOVE_ALL_MESSAGES)] if held else []
            return [*removal, *from_steps(steps, spellings, allow_url)]
        if self._chosen:
            raise TypeError("with_messages needs `messages` to have the reducer add_messages")
        added = await self._finish_last_turn(held, saved, latest, seen)
        if unseen := request.messages[seen:]:
            new = read_steps(unseen, keep_system=keep_system)
            return [*added, *from_steps(new, spellings, allow_url)]
        ends_on_text = isinstance((added or held)[-1], AIMessage)
        return [*added, HumanMessage(GO_ON.text)] if ends_on_text else added

    async def _rewrite(
        self, start: int, latest: StateSnapshot, keep_system: bool, allow_url: AllowUrl
    ) -> list[BaseMessage]:
        """The chat's messages from `start` replace the thread's. Its other state stays."""
        before = await self._before(str(self._request.messages[start].get("id")))
        if before is None:
            before, start = await self._before(None), 0
        if before is None:  # The thread has had no turn.
            return await self._missing(latest, 0, keep_system, allow_url)
        missing = await self._missing(before, start, keep_system, allow_url)
        if not _can_remove(self.graph):
            self._fork(before)
            return missing
        held = messages_in((await self.graph.aget_state(before.config)).values)
        removed = {each.id for each in missing if isinstance(each, RemoveMessage)}
        kept = (each for each in (*held, *missing) if each.id not in removed)
        return [RemoveMessage(REMOVE_ALL_MESSAGES), *kept]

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
        states = [state async for state in self.graph.aget_state_history(self._root)]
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
        state = await self._before(message_id) or await self._before(None)
        return self._fork(state) if state else None

    async def _before(self, message_id: str | None) -> StateSnapshot | None:
        """The state that this message's turn began from, or with None the first turn."""
        filter = {"source": "input"} | ({_USER_MESSAGE: message_id} if message_id else {})
        found = [state async for state in self.graph.aget_state_history(self._root, filter=filter)]
        return found[-1] if found else None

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
        known = ("failed", "succeeded", "denied") if self._is_trusted else ("failed",)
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


async def _thread_id(saver: _Saver, request: ChatRequest, given: Any, mark: str | None) -> Any:
    """The chat's id. Under `ChatApp`, another if some other app, graph or chat has that thread."""
    home, chat_id = context_of(request).home, request.chat_id
    if not (given or chat_id):
        raise invalid_request("The request has no chat id to name its thread.")
    if home is None or chat_id is None or mark is None:
        return given or chat_id
    id = given or (chat_id if await _may_use_chat_id(saver, request, mark) else mark)
    if not given or is_named_after_chat(given, request):
        home.note("thread", str(id), saver, _delete_thread)
    return id


async def _may_use_chat_id(saver: _Saver, request: ChatRequest, mark: str) -> bool:
    if await saver.aget_tuple({"configurable": {"thread_id": mark}}):
        return False
    thread: RunnableConfig = {"configurable": {"thread_id": request.chat_id}}
    latest = await saver.aget_tuple(thread)
    if latest is not None and _CHAT in latest.metadata:
        return latest.metadata.get(_CHAT) == mark
    inputs = saver.alist(thread, filter={"source": "input"})
    turns = [saved.metadata async for saved in inputs] if latest else []
    if marked := next((turn.get(_CHAT) for turn in turns if _CHAT in turn), None):
        return marked == mark
    # An earlier release left no mark, but its questions show whose thread it is.
    if questions := {turn.get(_USER_MESSAGE) for turn in turns} - {None}:
        return any(str(message.get("id")) in questions for message in request.messages)
    claim = f"{id(saver)}:{request.chat_id}"
    if _beginning.peek(claim) is None:
        _beginning.put(claim, mark)
    return _beginning.peek(claim) == mark


async def _delete_thread(saver: _Saver, thread_id: str) -> bool | None:
    latest = await saver.aget_tuple({"configurable": {"thread_id": thread_id}})
    await saver.adelete_thread(thread_id)
    _beginning.take(f"{id(saver)}:{thread_id}")
    return None if latest is None else True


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
