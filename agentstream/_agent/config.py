"""What a run is given: the agent with its tools, and one turn's input."""

import copy
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Self

from .._classifier import DEFAULT_POLICY, ErrorPolicy
from .._limits import DEFAULT_LIMITS, Limits
from .._messages import agent_id, shown_calls
from .._parts import UIMessage
from .._request import ChatRequest, Decision, check_message
from .tools import Tool

if TYPE_CHECKING:
    from .run import Run

Agent = Callable[["Run"], Any]
"""A function of the run that yields events, or returns an iterable of them."""


@dataclass(frozen=True, slots=True)
class RunConfig:
    """An agent, and all about it that is the same from run to run."""

    agent: Agent
    _: KW_ONLY
    tools: Sequence[Tool[..., Any]] = ()
    errors: ErrorPolicy = DEFAULT_POLICY
    limits: Limits = DEFAULT_LIMITS
    answer_timeout: float | None = None
    """Seconds to wait for `interaction` to answer."""

    def __post_init__(self) -> None:
        if not callable(self.agent):
            raise TypeError("agent must be a function such as `async def agent(run)`")
        object.__setattr__(self, "tools", tuple(self.tools))
        names = set()
        for tool in self.tools:
            if not isinstance(tool, Tool):
                raise TypeError(f"{tool!r} is no tool: decorate it with @tool")
            if tool.name in names:
                raise ValueError(f"Two tools are named {tool.name!r}")
            names.add(tool.name)


def as_config(agent: Agent | RunConfig) -> RunConfig:
    return agent if isinstance(agent, RunConfig) else RunConfig(agent)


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
        messages = [_ui_message(message, index) for index, message in enumerate(given)]
        if self.decisions:
            if not messages or messages[-1]["role"] != "assistant":
                raise ValueError("With decisions, the last message must be the one that paused")
            messages[-1] = _with_answers(messages[-1], self.decisions)
        request = ChatRequest(
            chat_id=None, messages=messages, decisions=list(self.decisions), _from_caller=True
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


def _ui_message(given: Any, index: int) -> UIMessage:
    message = given
    if isinstance(given, Mapping):
        message = {"id": f"msg-{secrets.token_hex(12)}", **given}
        if "parts" not in message and isinstance(message.get("content"), str):
            message["parts"] = [{"type": "text", "text": message.pop("content")}]
    check_message(message, f"messages[{index}]")
    return dict(message)


def _with_answers(message: UIMessage, decisions: Sequence[Decision]) -> UIMessage:
    """The message as a page would post it, once a person had answered its cards."""
    message = copy.deepcopy(message)
    cards = {agent_id(c.part["toolCallId"]): c for c in shown_calls(message) if c.is_card}
    for decision in decisions:
        card = cards.pop(decision.call_id, None)
        if card is None:
            raise ValueError(f"The last message has no open approval for {decision.call_id!r}")
        reason = {} if decision.reason is None else {"reason": decision.reason}
        approval = {"id": card.approval_id, "approved": decision.approved, **reason}
        card.part.update(state="approval-responded", approval=approval)
    return message
