"""One turn's input, from a script or from a browser."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

from .._approvals.decisions import with_decisions
from .._wire.messages import new_message_id
from .._wire.parts import UIMessage
from .._wire.request import ChatRequest, Decision, check_message


@dataclass(frozen=True, slots=True)
class RunInput:
    """One turn's input.

    `messages` is a user's text, or a list of UI messages or `{"role", "content"}` pairs. To go on
    after a pause, give the result's `messages`, and `decisions` on its pending approvals.
    """

    messages: str | Sequence[Mapping[str, Any]]
    _: KW_ONLY
    decisions: Sequence[Decision] = ()
    context: Any = None
    """Anything that the agent and its tools need, such as the user."""
    _request: ChatRequest = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        given = self.messages
        given = [{"role": "user", "content": given}] if isinstance(given, str) else given
        messages = [ui_message(message, index) for index, message in enumerate(given)]
        if self.decisions:
            if not messages or messages[-1]["role"] != "assistant":
                raise ValueError("With decisions, the last message must be the one that paused")
            messages[-1] = with_decisions(messages[-1], self.decisions)
        request = ChatRequest(
            chat_id=None, messages=messages, decisions=list(self.decisions), _trusted=True
        )
        object.__setattr__(self, "_request", request)

    @classmethod
    def from_request(cls, request: ChatRequest, *, context: Any = None) -> Self:
        """A browser's turn. Unlike a caller's own messages, its history is not trusted."""
        input = cls((), context=context)
        parsed = {"messages": request.messages, "decisions": request.decisions, "_request": request}
        for name, value in parsed.items():
            object.__setattr__(input, name, value)
        return input


def ui_message(given: Any, index: int) -> UIMessage:
    message = given
    if isinstance(given, Mapping):
        message = {"id": new_message_id(), **given}
        if "parts" not in message and isinstance(message.get("content"), str):
            message["parts"] = [{"type": "text", "text": message.pop("content")}]
    check_message(message, f"messages[{index}]")
    return dict(message)
