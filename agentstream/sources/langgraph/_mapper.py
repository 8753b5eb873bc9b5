"""A graph's stream, item by item. A message arrives in several modes, and is shown once."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, cast, get_args, get_type_hints

from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    BaseMessage,
    HumanMessage,
    ToolCall,
    ToolMessage,
    message_chunk_to_message,
)
from langgraph.types import StreamMode

from ... import events
from ..._wire.answers import Decision, is_subagents
from ..._wire.messages import denial_text
from ...events import ApprovalRequest, Event
from .._shared.endings import cut_off, deferred
from .._shared.fields import Json, mapping, mappings, string
from .._shared.subagents import Path, within
from ._callers import Callers, place_of
from ._history import as_message, messages_in, unanswered_calls
from ._interrupts import Cards, Pause, show, without_edit_notice
from ._model_calls import ModelCalls, is_failure_notice
from ._progress import Progress
from ._reply import Reply, result_of, usage_of
from ._unstreamed import Namespace, Node, Unstreamed

MODES: list[StreamMode] = ["messages", "updates", "tasks", "custom", "tools"]

_EVENT_TYPES = [t for e in get_args(events.Event) for t in get_args(get_type_hints(e)["type"])]
_INTERRUPT = "__interrupt__"
_GUARDS = (".after_model", ".after_agent")
"""How the nodes of the middleware that checks an answer are named."""
_MIDDLEWARE = (".before_agent", ".before_model", *_GUARDS)


@dataclass(slots=True, eq=False)
class _Speaker:
    reply: Reply
    node: Node
    step: Any
    held: list[Event] = field(default_factory=list)
    ended: bool = False


class GraphMapper:
    """`subgraphs` are the nodes whose graph shares the conversation. Any other is a sub-agent.

    A sub-agent behind a call gets a mapper of its own as well. Only the outermost counts usage.
    """

    def __init__(
        self,
        subgraphs: Collection[str],
        answers: Collection[Decision] | None = None,
        on_cards: Callable[[list[ApprovalRequest]], None] = lambda cards: None,
        from_browser: Mapping[str, str] | None = None,
        *,
        is_subagent: bool = False,
    ) -> None:
        """The run resumes with `answers`, if they are known, and with results `from_browser`.

        That has the name of each such call, by id.
        """
        if isinstance(subgraphs, str | bool):
            raise TypeError("subgraphs must be a list of node names")
        self.model_calls = ModelCalls()
        self._subgraphs = subgraphs
        self.callers = Callers()
        self._answers = answers
        self._answered = {a.call_id: a for a in answers or () if is_subagents(a) == is_subagent}
        self._from_browser = from_browser or {}
        self._is_subagent = is_subagent
        self._name: str | None = None
        self._subagents: dict[str, GraphMapper] = {}
        """By the id of the call that waits for each."""
        self._progress = Progress()
        self._output: Any = None
        self._on_cards = on_cards
        self._may_replay = answers is None or bool(answers or from_browser)
        self._pauses: dict[str, Pause] = {}
        self._known: set[str | None] = set()
        """Messages that were shown, or that are older than this run."""
        self._withheld: set[str | None] = set()
        """Messages of sub-agents, tools and middleware, shown only if they join the state."""
        self._counted: set[str | None] = set()
        """Messages whose usage was reported before they arrived."""
        self._hidden_model_spoke = False
        self._unstreamed = Unstreamed()
        self._running: str | None = None
        """The node that began last, if the stream tells."""
        self._failure: AIMessage | None = None
        self._texts: dict[str | None, str] = {}
        """What was shown of each message."""
        self._hosted: set[str] = set()
        """The provider's own calls that have no result yet."""
        self._speakers: dict[str, _Speaker] = {}
        self._queue: list[_Speaker] = []
        self._last_said: dict[Node, _Speaker] = {}
        self._shown_calls: dict[str, str] = {}
        self._open_calls: dict[str | None, ToolCall] = {}
        self._calls_by_task: dict[str, list[ToolCall]] = {}
        self._own_calls: set[str | None] = set()
        """Those that this agent's tasks were given. A sub-agent may use their ids again."""
        self._at_breakpoint = False

    def skip(self, messages: list[BaseMessage]) -> None:
        """These were shown before the pause."""
        self._known |= {message.id for message in messages}

    def feed(self, chunk: Any) -> list[Event]:
        namespace, mode, payload = _unpack(chunk)
        mapped = [*self.hidden_usage(), *self._map(namespace, mode, payload)]
        if caller := self._caller(namespace):
            id, rest = caller
            subagent = self._subagents.get(id) or self._begin_subagent(id)
            mapped += subagent._under(id, subagent.feed((rest, mode, payload)))
        return mapped

    def _caller(self, namespace: Namespace) -> tuple[str, Namespace] | None:
        """The call that started the graph of this namespace, and the namespace inside it."""
        while namespace and self._is_main(namespace[:1]):
            namespace = namespace[1:]
        if not namespace:
            return None
        place = place_of(namespace)
        ids = [call["id"] for call in self._calls_by_task.get(place[0].partition(":")[2], ())]
        id = ids[0] if len(ids) == 1 else self.callers.by_place.get(place)
        return (id, namespace[len(place) :]) if id and id in ids else None

    def _begin_subagent(self, id: str) -> "GraphMapper":
        subagent = GraphMapper((), self._answers, from_browser=self._from_browser, is_subagent=True)
        subagent.callers = self.callers
        return self._subagents.setdefault(id, subagent)

    def _under(self, call_id: str, mapped: Iterable[Event]) -> list[Event]:
        return [within([call_id], e, self._name) for e in mapped if e["type"] != "usage"]

    def hidden_usage(self) -> Iterator[Event]:
        while self.model_calls.hidden:
            message = self.model_calls.hidden.popleft()
            self._counted.add(message.id)
            self._hidden_model_spoke = True
            yield from usage_of(message)

    def cut_calls(self) -> list[Event]:
        cut = self.model_calls.cut_calls
        return [cut_off(id, name) for id, name in self._shown_calls.items() if id in cut]

    def failure(self) -> Exception | None:
        """Why the graph ended without an answer, if it hid that."""
        return self.model_calls.cause_of(self._failure) if self._failure else None

    def _map(self, namespace: Namespace, mode: str, payload: Any) -> Iterator[Event]:
        if mode == "messages":
            yield from self._streamed(namespace, as_message(payload[0]), mapping(payload[1]))
        elif mode == "updates":
            yield from self._updates(namespace, mapping(payload))
        elif mode == "tasks":
            yield from self._task(namespace, mapping(payload))
        elif mode == "tools" and self._is_main(namespace):
            calls = (call for calls in self._calls_by_task.values() for call in calls)
            # A tool that a node invokes by itself has no call on the page.
            if any(call["id"] == mapping(payload).get("tool_call_id") for call in calls):
                yield from self._progress.tool_event(payload)
        elif mode == "custom":
            yield from self._written(namespace, payload)

    def _written(self, namespace: Namespace, item: Any) -> Iterator[Event]:
        """The outermost mapper passes it on, also if a sub-agent that is not shown wrote it."""
        is_event = mapping(item).get("type") in _EVENT_TYPES
        if not self._is_subagent:
            yield from self._make_way() if is_event else ()
            yield item if is_event else events.data("custom", item, transient=True)
        if self._is_main(namespace) and not is_event:
            yield from self._progress.written(item)

    def finish(self) -> list[Event]:
        rest = self._rest()
        cards = list(self._cards(()))
        if any(card["toolCallId"] in self.model_calls.cut_calls for _, card in cards):
            return rest
        self._on_cards([card for _, card in cards])
        rest += self._browser_calls(())
        rest += [within(path, event) for path, card in cards for event in show(card)]
        return [*rest, events.done("paused")] if self._at_breakpoint else rest

    def _rest(self) -> list[Event]:
        rest = [*self.hidden_usage(), *self._show_unstreamed()]
        rest += [event for speaker in list(self._speakers.values()) for event in self._end(speaker)]
        for id, subagent in self._subagents.items():
            rest += subagent._under(id, subagent._rest())
        if self._output is not None and not self._pauses:
            rest.append(events.data("output", self._output))
        return [*rest, *map(deferred, self._hosted), *self.cut_calls()]

    def _own_pauses(self) -> list[Pause]:
        nested = {id for subagent in self._subagents.values() for id in subagent._pauses}
        return [pause for pause in self._pauses.values() if pause.id not in nested]

    def _cards(self, path: Path) -> Iterator[tuple[Path, ApprovalRequest]]:
        maker = Cards(list(self._open_calls.values()), self._shown_calls)
        yield from ((path, card) for pause in self._own_pauses() for card in maker.of(pause))
        for id, subagent in self._subagents.items():
            yield from subagent._cards((*path, id))

    def _browser_calls(self, path: Path) -> Iterator[Event]:
        for call in filter(None, (pause.browser_call for pause in self._own_pauses())):
            yield within(path, events.browser_call(call["id"], call["name"], call.get("args")))
        for id, subagent in self._subagents.items():
            yield from subagent._browser_calls((*path, id))

    def _is_main(self, namespace: Namespace) -> bool:
        return all(level.partition(":")[0] in self._subgraphs for level in namespace)

    def _streamed(
        self, namespace: Namespace, message: BaseMessage | None, about: Json
    ) -> Iterator[Event]:
        if not namespace:
            self._name = about.get("lc_agent_name")
        if isinstance(message, ToolMessage):
            if self._is_main(namespace) or self._is_result_of_own_card(namespace, message):
                yield from self._result(message)
            else:
                self._withheld.add(message.id)
        elif isinstance(message, AIMessage):
            is_chunk = isinstance(message, AIMessageChunk)
            if message.id and message.id in self._known and not is_chunk:
                return
            if message.id not in self._counted:
                yield from usage_of(message)
            node = string(about.get("langgraph_node"))
            task = string(about.get("langgraph_checkpoint_ns")).rpartition(":")[2]
            # A model that speaks while calls wait for their results is inside a tool.
            is_in_tool = self._calls_by_task.get(task, node == "tools")
            is_consulted = is_chunk and node.endswith(_MIDDLEWARE)
            if not self._is_main(namespace) or is_in_tool or is_consulted:
                self._withheld.add(message.id)
            elif is_chunk:
                yield from self._make_way()
                yield from self._speak(message, (namespace, node), about.get("langgraph_step"))
            else:
                yield from self._hold(message, (namespace, node), about.get("langgraph_step"))

    def _is_result_of_own_card(self, namespace: Namespace, message: ToolMessage) -> bool:
        """A subgraph that no call started has its cards in this agent's message."""
        id, caller = message.tool_call_id, self._caller(namespace)
        is_shadowed = caller is not None and (self._is_subagent or id in self._own_calls)
        return id in self._answered and not is_shadowed

    def _updates(self, namespace: Namespace, updates: Json) -> Iterator[Event]:
        if _INTERRUPT in updates:
            self._note_interrupts(updates[_INTERRUPT], [])
            self._at_breakpoint = not updates[_INTERRUPT]
        if self._may_replay and mapping(updates.get("__metadata__")).get("cached"):
            return  # A resumed step first repeats the nodes that had ended before the pause.
        self._may_replay = self._may_replay and bool(namespace)
        for name, update in updates.items():
            node = namespace, name
            for speaker in [s for s in self._speakers.values() if s.node == node]:
                yield from self._end(speaker)
            self._unstreamed.remove(update)
            if self._is_main(namespace):
                self._output = mapping(update).get("structured_response", self._output)
            written = _since_the_user(messages_in(update))
            for message in written:
                yield from self._landed(node, message)
            for message in self._unstreamed.drop_replaced(node, written):
                # It may be a parallel task's, which will write it yet.
                self._known.discard(message.id)
                self._withheld.add(message.id)
            self._last_said.pop(node, None)
        self._hidden_model_spoke = False

    def _landed(self, node: Node, message: BaseMessage) -> Iterator[Event]:
        """A message has joined the state of a graph."""
        namespace, name = node
        if isinstance(message, ToolMessage):
            self._open_calls.pop(message.tool_call_id, None)
            if self._is_main(namespace):
                yield from self._result(message)
        elif isinstance(message, AIMessage):
            self._open_calls |= {call["id"]: call for call in message.tool_calls}
            if name.endswith(".after_model") and message.id not in self._withheld:
                self._known.add(message.id)  # Middleware writes the model's message once more.
            whole = cast(AIMessage, message_chunk_to_message(message))
            if not self._is_main(namespace) or self._unstreamed.rewrite(whole):
                return
            if message.id not in self._known or not message.id:
                if message.id not in self._withheld and message.id not in self._counted:
                    yield from usage_of(message)
                yield from self._hold(whole, node, None)
            elif message.id in self._texts:
                yield from self._amend(whole)

    def _hold(self, message: AIMessage, node: Node, step: Any) -> Iterator[Event]:
        """A whole message. Without a `step`, it has joined the state."""
        self._known.add(message.id)
        if is_failure_notice(message):
            self._failure = message
            return
        if self._is_copy(message, node, step):
            message = message.model_copy(update={"content": "", "id": None})
        by_model = self._hidden_model_spoke
        self._unstreamed.add(message, node, by_model=by_model, landed=step is None)
        if message.tool_calls and self._running is None:  # Nothing will say when they begin.
            yield from self._show_unstreamed()

    def _make_way(self) -> Iterator[Event]:
        """Before something else is shown: what waits goes first, unless it is being checked."""
        if not (self._running or "").endswith(_GUARDS):
            yield from self._show_unstreamed()

    def _show_unstreamed(self) -> Iterator[Event]:
        for answer in self._unstreamed.release():
            yield from self._speak(answer.message, answer.node, None)
            self._last_said.pop(answer.node, None)

    def _amend(self, message: AIMessage) -> Iterator[Event]:
        """What was shown cannot be taken back, so its new text follows it."""
        shown = self._texts[message.id]
        if message.text.strip() not in shown:
            self._texts[message.id] += (added := message.text.removeprefix(shown))
            yield events.message(added)

    def _task(self, namespace: Namespace, task: Json) -> Iterator[Event]:
        id = string(task.get("id"))
        if "input" not in task:
            self._note_interrupts(task.get("interrupts") or (), self._calls_by_task.pop(id, []))
            return
        if self._is_main(namespace):
            self._running = string(task.get("name"))
            if not self._unstreamed.may_wait:
                yield from self._make_way()
        given = task["input"]
        messages = messages_in(mapping(given).get("state", given))
        self._known |= {message.id for message in messages} - self._withheld
        sent = [mapping(mapping(given).get("tool_call")), *mappings(given)]
        calls: list[Any] = [call for call in sent if call.get("type") == "tool_call"]
        self._calls_by_task[id] = calls or unanswered_calls(messages)
        if self._is_main(namespace):
            self._own_calls |= {call["id"] for call in self._calls_by_task[id]}

    def _note_interrupts(self, interrupts: Iterable[Any], calls: list[ToolCall]) -> None:
        """An interrupt is reported by each graph that it passes through, the innermost first."""
        for interrupt in interrupts:
            is_plain = isinstance(interrupt, Mapping)
            id, value, schema = (
                interrupt.get(name) if is_plain else getattr(interrupt, name)
                for name in ("id", "value", "response_schema")
            )
            pause = self._pauses.setdefault(id, Pause(id, value, [], schema))
            pause.calls = pause.calls or calls

    def _result(self, message: ToolMessage) -> Iterator[Event]:
        if message.id not in self._known or not message.id:
            self._known.add(message.id)
            yield from self._show_unstreamed()
            id = message.tool_call_id
            self._shown_calls.pop(id, None)
            if subagent := self._subagents.pop(id, None):
                yield from subagent._under(id, subagent._rest())
            elif id in self._from_browser and self._from_browser[id] == message.name:
                return  # The page has this result, and not as text.
            answer = self._answered.get(id)
            if answer and answer.edits:
                message = without_edit_notice(message)
            denial = denial_text(answer.reason) if answer and not answer.approved else None
            yield from result_of(message, denial)

    def _speak(self, message: AIMessage, node: Node, step: Any) -> Iterator[Event]:
        id = message.id or "reply"
        self._known.add(message.id)
        is_chunk = isinstance(message, AIMessageChunk)
        if (speaker := self._speakers.get(id)) is None:
            speaker = self._speakers[id] = _Speaker(Reply(id), node, step)
        if said := list(speaker.reply.read(message)):
            if speaker not in self._queue:
                self._queue.append(speaker)
                speaker.held.append(events.step_start())
            speaker.held += said
            self._hosted |= speaker.reply.hosted
            self._hosted -= {event["id"] for event in said if event["type"] == "tool_result"}
            self._shown_calls |= speaker.reply.calls
            self._last_said[node] = speaker
            self._failure = None
        if not is_chunk or getattr(message, "chunk_position", None) == "last":
            yield from self._end(speaker)
        yield from self._release()

    def _is_copy(self, message: AIMessage, node: Node, step: Any) -> bool:
        """Nodes often return the model's text in a message of their own."""
        earlier = self._last_said.get(node)
        if earlier is None or step not in (None, earlier.step):
            return False
        return earlier.reply.text == message.text

    def _end(self, speaker: _Speaker) -> Iterator[Event]:
        self._speakers = {id: s for id, s in self._speakers.items() if s is not speaker}
        speaker.ended = True
        id = speaker.reply.id
        self._texts[id] = self._texts.get(id, "") + speaker.reply.text
        speaker.held += speaker.reply.end()
        if speaker not in self._queue:
            self._queue.append(speaker)
        return self._release()

    def _release(self) -> Iterator[Event]:
        """Parallel branches take turns, or their words would be shuffled together."""
        while self._queue:
            speaker = self._queue[0]
            held, speaker.held = speaker.held, []
            yield from held
            if not speaker.ended:
                return
            self._queue.pop(0)


def _unpack(item: Any) -> tuple[Namespace, str, Any]:
    """The shape of an item depends on `stream_mode`, `subgraphs` and `version`."""
    if isinstance(item, Mapping):
        if {"type", "ns", "data"} <= item.keys():
            return tuple(item["ns"]), item["type"], item["data"]
        return (), "updates", item
    if not isinstance(item, tuple | list) or len(item) not in (2, 3):
        return (), "", item
    if len(item) == 3:
        return tuple(item[0]), item[1], item[2]
    if isinstance(item[0], str):
        return (), item[0], item[1]
    if isinstance(item[0], tuple | list):
        return tuple(item[0]), *_unpack(item[1])[1:]
    return (), "messages", item


def _since_the_user(messages: list[BaseMessage]) -> list[BaseMessage]:
    """A subgraph's update, or a node that returns its state, holds the whole conversation."""
    users = [index for index, message in enumerate(messages) if isinstance(message, HumanMessage)]
    return messages[users[-1] :] if users else messages
