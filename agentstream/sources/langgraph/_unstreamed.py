"""Answers that did not stream. They wait, since a guardrail may yet remove or rewrite them."""

from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Overwrite

from .._shared.fields import mapping
from ._history import messages_in

Namespace = tuple[str, ...]
Node = tuple[Namespace, str]


@dataclass(slots=True)
class UnstreamedAnswer:
    message: AIMessage
    node: Node
    by_model: bool
    landed: bool
    """It has joined the graph's state."""


class Unstreamed:
    def __init__(self) -> None:
        self._answers: list[UnstreamedAnswer] = []

    def add(self, message: AIMessage, node: Node, *, by_model: bool, landed: bool) -> None:
        by_model = by_model or _is_a_models(message)
        self._answers.append(UnstreamedAnswer(message, node, by_model, landed))

    def rewrite(self, message: AIMessage) -> bool:
        """Take the version that joined the state, if this message is one that waits."""
        for answer in self._answers:
            if message.id and answer.message.id == message.id:
                answer.message, answer.landed = message, True
                return True
        return False

    def remove(self, update: Any) -> None:
        """Forget the answers that this update takes out of the state."""
        messages = messages_in(update)
        removed = {message.id for message in messages if isinstance(message, RemoveMessage)}
        if REMOVE_ALL_MESSAGES in removed or isinstance(mapping(update).get("messages"), Overwrite):
            removed |= {answer.message.id for answer in self._answers if answer.landed}
        removed -= {message.id for message in messages if isinstance(message, AIMessage)}
        self._answers = [answer for answer in self._answers if answer.message.id not in removed]

    def drop_replaced(self, node: Node, written: list[BaseMessage]) -> list[AIMessage]:
        """A node may write a message of its own in place of its model's. Returns the model's."""
        own = [answer for answer in self._answers if answer.node == node]
        replaced = [answer for answer in own if answer.by_model and not answer.landed]
        if not replaced or not any(isinstance(message, AIMessage) for message in written):
            return []
        for answer in own:
            answer.by_model = True
        self._answers = [a for a in self._answers if not any(a is each for each in replaced)]
        return [answer.message for answer in replaced]

    @property
    def may_wait(self) -> bool:
        """Whether they wait while another node runs. Calls and a node's own notes do not."""
        messages = (answer.message for answer in self._answers)
        has_calls = any(message.tool_calls for message in messages)
        return not has_calls and any(answer.by_model for answer in self._answers)

    def release(self) -> list[UnstreamedAnswer]:
        answers, self._answers = self._answers, []
        return answers


def _is_a_models(message: AIMessage) -> bool:
    return bool(message.response_metadata or message.usage_metadata) or (
        message.id or ""
    ).startswith("lc_run")
