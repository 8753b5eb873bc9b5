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
        for interrupt in interrupts:
            call = interrupted_call(interrupt) or _find(interrupt, open, messages)
            if call is None or not (call.id and call.name):
                asked = only(interrupt, "reason", "message", "metadata")
                call, manifest = Named(f"{OWN_CALL}{uuid4().hex}", OWN_CARD, asked), None
            else:
                manifest = {"description": text} if (text := question(interrupt)) else None
            if call.id not in self.interrupts:
                self.cards.append(new_card(*call, manifest))
                self.askers[call.id] = string(interrupt.get("subagentRunId"))
            self.interrupts.setdefault(call.id, []).append(string(interrupt.get("id")))

    def to_json(self, thread_id: str) -> bytes:
        kept = {
            "threadId": thread_id,
            "messages": self._messages,
            "interrupts": self.interrupts,
            "browserCalls": self.browser_calls,
            "confirmations": self.confirmations,
            "subagents": self._subagents,
        }
        return dumps(kept)


def resumed(
    kept: Json, decisions: list[Decision], payload: Callable[[Decision], Any], request: ChatRequest
) -> dict[str, Any]:
    """The input that goes on from a pause. Of the request, it takes only the browser's outputs."""
    messages, confirmations = kept["messages"], kept["confirmations"]
    for id, (text, succeeded) in browser_outputs(request).items():
        if id in kept["browserCalls"]:
            messages.append({"id": str(uuid4()), **tool_message(id, text, succeeded)})
    if confirmations:  # ADK loses answers unless these come last, in one message of their own.
        messages.append({"id": str(uuid4()), "role": "assistant", "toolCalls": confirmations})
    entries = [
        {"interruptId": id, "status": "resolved", "payload": payload(decision)}
        for decision in decisions
        for id in kept["interrupts"][decision.call_id]
    ]
    return {"threadId": kept["threadId"], "messages": messages, "resume": entries}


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
