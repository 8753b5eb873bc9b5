"""A run's interrupts as cards: one for each real call, or of its own if it names none."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any
from uuid import uuid4

from ..._base.json import dumps
from ..._wire.answers import Decision
from ..._wire.arguments import parse_arguments
from ..._wire.request import ChatRequest
from ...events import ApprovalRequest
from .._shared.fields import Json, mappings, only, string
from .._shared.pauses import browser_outputs, new_card
from ._calls import Call
from ._dialects import ADK_CONFIRMATION, Named, confirmed_call, interrupted_call, question
from ._history import OWN_CALL, Message, tool_message

OWN_CARD = "interrupt"


class Pause:
    def __init__(
        self,
        interrupts: Iterable[Json],
        open: Mapping[str, Call],
        messages: list[Message],
        subagents: list[Json],
    ) -> None:
        self._messages = messages
        self._subagents = subagents
        self.askers: dict[str, str] = {}
        """The id of the sub-agent that each card is from, if it is named."""
        self.confirmations = [c.sent for c in open.values() if c.name == ADK_CONFIRMATION]
        self.cards: list[ApprovalRequest] = []
        self.interrupts: dict[str, list[str]] = {}
        """The ids of those that each card answers, by the id of its call."""
        self.browser_calls: list[str] = []
        """The ids of the calls beside them that the page answers."""
        self.custom: list[Json] = []
        """How to answer those that came as custom events."""
        for interrupt in interrupts:
            call = interrupted_call(interrupt) or _find(interrupt, open, messages)
            self.add(
                string(interrupt.get("id")),
                call,
                only(interrupt, "reason", "message", "metadata"),
                {"description": text} if (text := question(interrupt)) else {},
                string(interrupt.get("subagentRunId")),
            )

    def add(self, id: str, call: Named | None, asked: Json, manifest: Json, asker: str) -> None:
        """`manifest` goes on the call's card. With no call, `asked` is a card's whole input."""
        if call is None or not (call.id and call.name):
            call, manifest = Named(f"{OWN_CALL}{uuid4().hex}", OWN_CARD, asked), {}
        if call.id not in self.interrupts:
            self.cards.append(new_card(*call, manifest or None))
            self.askers[call.id] = asker
        self.interrupts.setdefault(call.id, []).append(id)

    def to_json(self, thread_id: str) -> bytes:
        kept = {
            "threadId": thread_id,
            "messages": self._messages,
            "interrupts": self.interrupts,
            "browserCalls": self.browser_calls,
            "confirmations": self.confirmations,
            "subagents": self._subagents,
            "custom": self.custom,
        }
        return dumps(kept)


def resumed(kept: Json, request: ChatRequest) -> dict[str, Any]:
    """The input that goes on from a pause. Of the request, it takes only the browser's outputs."""
    messages, confirmations = kept["messages"], kept["confirmations"]
    for id, (text, succeeded) in browser_outputs(request).items():
        if id in kept["browserCalls"]:
            messages.append({"id": str(uuid4()), **tool_message(id, text, succeeded)})
    if confirmations:  # ADK loses answers unless these come last, in one message of their own.
        messages.append({"id": str(uuid4()), "role": "assistant", "toolCalls": confirmations})
    return {"threadId": kept["threadId"], "messages": messages}


def resume_entries(
    kept: Json, decisions: list[Decision], payload: Callable[[Decision], Any]
) -> list[Json]:
    return [
        {"interruptId": id, "status": "resolved", "payload": payload(decision)}
        for decision in decisions
        for id in kept["interrupts"][decision.call_id]
    ]


def _find(interrupt: Json, open: Mapping[str, Call], messages: list[Message]) -> Named | None:
    id = string(interrupt.get("toolCallId"))
    if call := open.get(id):
        named = Named(id, call.name, call.input)
        return confirmed_call(call.name, call.input) if call.hidden else named
    for message in reversed(messages):  # An earlier run may have made it.
        for made in mappings(message.get("toolCalls")):
            if made["id"] == id:
                function = made["function"]
                return Named(id, function["name"], parse_arguments(function["arguments"]))
    return None
