"""One turn's input, from a script or from a browser."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

from .._wire.answers import Decision, decision_on
from .._wire.messages import set_answer, shown_calls, with_own_parts
from .._wire.request import ChatRequest, server_request, ui_message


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
    _posted: ChatRequest | None = field(default=None, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        request_of(self)  # So that bad input is refused here, and not when the run begins.

    @classmethod
    def from_request(cls, request: ChatRequest, *, context: Any = None) -> Self:
        """The input for a page's request, whose history is not trusted as your own would be."""
        input = cls((), context=context)
        parsed = {"messages": request.messages, "decisions": request.decisions, "_posted": request}
        for name, value in parsed.items():
            object.__setattr__(input, name, value)
        return input


def request_of(input: RunInput) -> ChatRequest:
    """As a page would post it, once a person had answered its cards."""
    if input._posted is not None:
        return input._posted
    given = input.messages
    given = [{"role": "user", "content": given}] if isinstance(given, str) else given
    messages = [ui_message(message, index) for index, message in enumerate(given)]
    if not input.decisions:
        return server_request(None, messages)
    if not messages or messages[-1]["role"] != "assistant":
        raise ValueError("With decisions, the last message must be the one that paused")
    messages[-1] = with_own_parts(messages[-1])
    cards = {call.id: call for call in shown_calls(messages[-1]) if call.is_card}
    decisions = []
    for given_decision in input.decisions:
        if (card := cards.pop(given_decision.call_id, None)) is None:
            raise ValueError(
                f"The last message has no open approval for {given_decision.call_id!r}"
            )
        set_answer(card, given_decision.approved, given_decision.reason)
        public = {name: getattr(given_decision, name) for name in _GIVEN_FIELDS}
        decisions.append(replace(decision_on(card), **public))
    return server_request(None, messages, decisions=decisions)


_GIVEN_FIELDS = ("name", "input", "approved", "reason", "manifest", "verified", "edits")
