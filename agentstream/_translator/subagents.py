"""Sub-agents. Each has a translator of its own, whose parts become data parts beside its call.

Only the page can answer a card or a browser call, and only in the message's last step. So when the
turn ends, those of the sub-agents are lifted into the message, in a step after the calls that they
belong to. Those calls stay running.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

from .._base.errors import EventError, Failure, RequestError
from .._base.limits import Limits
from .._base.log import log
from .._base.values import TooLarge, plain
from .._wire.messages import MessagePart, as_object
from .._wire.parts import Part, UIMessage
from .._wire.request import check_message
from .call import DENIED, DRAFT, SETTLED, Call
from .ending import Ending
from .extras import Extras
from .ledger import Ledger
from .pauses import Pauses, as_request
from .reading import Fields, flatten
from .steps import Steps
from .subagent_parts import SubagentParts
from .usage import added

_DEEPEST = 16
_QUIET_END = Failure("aborted", "")
"""Closes a sub-agent's cards too. Its line is never shown."""


class Agent(Protocol):
    """A translator, as far as this module uses one."""

    ledger: Ledger
    pauses: Pauses
    failure: Failure | None

    @property
    def usage(self) -> Fields: ...
    def feed(self, item: Any) -> list[Part]: ...
    def finish(self) -> list[Part]: ...
    def interrupt(self, failure: Failure | None = None) -> list[Part]: ...


@dataclass(slots=True, eq=False)
class _Subagent:
    call: Call
    caller: "_Subagent | None"
    """None if the main agent made its call."""
    translator: Agent
    parts: SubagentParts
    has_ended: bool = False
    usage: Fields = field(default_factory=dict)


@dataclass
class Subagents:
    _out: list[Part]
    _ledger: Ledger
    _steps: Steps
    _pauses: Pauses
    _extras: Extras
    _ending: Ending
    _feed_main: Callable[[Any], None]
    _new_translator: Callable[[list[MessagePart]], Agent]
    """It continues a message of these parts."""

    def __post_init__(self) -> None:
        self.by_call: dict[str, _Subagent] = {}
        """By the id on the wire of the call behind each."""
        self._earlier: dict[str, dict[str, MessagePart]] = {}
        self._names: dict[str, str] = {}
        self._ended_usage: Fields = {}

    def load(self, message: UIMessage, limits: Limits) -> None:
        """Take up those that were still working when the message paused."""
        for part in message["parts"]:
            data = as_object(part.get("data")) if part["type"] == "data-subagent" else {}
            if isinstance(call_id := data.get("toolCallId"), str) and isinstance(
                part.get("id"), str
            ):
                with suppress(
                    RequestError, TooLarge
                ):  # It may be forged, and goes back on the wire.
                    check_message({"role": "assistant", "parts": [inner := data.get("part")]}, "")
                    self._earlier.setdefault(call_id, {})[part["id"]] = plain(inner, limits)
                    if isinstance(data.get("name"), str):
                        self._names[call_id] = plain(data["name"], limits)
        self._take_up(self._ledger, None, 0)

    def feed(self, event: Fields, caller: _Subagent | None = None, depth: int = 1) -> None:
        ledger = caller.translator.ledger if caller else self._ledger
        call = ledger.by_id.get(str(event["toolCallId"]))
        call = call.earlier if call is not None and call.state is DRAFT else call
        if call is None or depth > _DEEPEST:
            raise EventError(f"`toolCallId` must name an announced call, at most {_DEEPEST} deep")
        subagent = self.by_call.get(call.wire_id)
        if subagent is None or subagent.has_ended:
            subagent = self._begin(call, caller)
        subagent.parts.name = event.get("name", subagent.parts.name)
        self._extras.produced = True

        inner = flatten(event["event"])
        kind = inner.get("type") if isinstance(inner, Mapping) else None
        if kind == "subagent" and "toolCallId" in inner and "event" in inner:
            name = (
                {"name": plain(inner["name"], Limits())}
                if isinstance(inner.get("name"), str)
                else {}
            )
            self.feed(
                {"toolCallId": inner["toolCallId"], "event": inner["event"], **name},
                subagent,
                depth + 1,
            )
        elif kind in ("tool_call", "tool_input_delta", "tool_result") and (
            card := self._card(subagent, inner.get("id"))
        ):
            if kind == "tool_result":
                self._feed_main({**inner, "id": card.id})
        else:
            self._translate(subagent, inner)

    def on_result(self, call: Call, event: Fields) -> None:
        """A result for one of the message's own calls."""
        if call.parent_id and (subagent := self.by_call.get(call.parent_id)):
            self._repeat_result(subagent, call, event)
        if not event.get("preliminary"):
            self._end(self.by_call.get(call.wire_id), completed=True)

    def close(self, *, completed: bool) -> list[Call]:
        """Lift what waits for the page into the message. Returns the calls that stay running."""
        waits = {
            each: each.translator.pauses.waiting() for each in self.by_call.values() if completed
        }
        waiting = {subagent for subagent, (cards, calls) in waits.items() if cards or calls}
        cards, _ = self._pauses.waiting()
        waiting |= {
            each
            for each in self.by_call.values()
            if completed and any(c.parent_id == each.call.wire_id for c in cards)
        }
        running = {ancestor for subagent in waiting for ancestor in _with_callers(subagent)}
        for subagent in list(self.by_call.values()):
            if subagent in running:
                subagent.parts.end_text()
            else:
                self._end(subagent, completed=completed)

        parents = [
            each.call for each in self.by_call.values() if each in running and each.caller is None
        ]
        self._pauses.clear_step_of(
            [call for call in parents if call in self._ledger.open or call in self._ledger.approved]
        )
        for subagent, (cards, calls) in waits.items():
            parent_id = subagent.call.wire_id
            for call in cards:
                request = as_request(call, self._lifted_id(parent_id, call))
                self._pauses.gate(request | {"providerMetadata": call.provider_metadata}, parent_id)
            for call in calls:
                fields = {
                    "id": self._lifted_id(parent_id, call),
                    "name": call.name,
                    "input": call.shown_input,
                }
                self._pauses.leave_to_browser(fields, parent_id)
        if parents:
            self._pauses.move_cards_on()
        return parents

    def _take_up(self, ledger: Ledger, caller: _Subagent | None, depth: int) -> None:
        lifted = {call.parent_id: None for call in self._ledger.in_step}
        for call in [*ledger.open, *ledger.approved]:
            if (
                depth < _DEEPEST
                and call.wire_id not in self.by_call
                and (call.wire_id in self._earlier or call.wire_id in lifted)
            ):
                subagent = self._begin(call, caller)
                self._take_up(subagent.translator.ledger, subagent, depth + 1)

    def report_answers(self) -> None:
        """The page has answered the lifted calls, and not their parts in the sub-agents."""
        for call in self._ledger.in_step:
            if call.parent_id and (subagent := self.by_call.get(call.parent_id)):
                if call.state is DENIED:
                    self._repeat_result(subagent, call, {"denied": True})
                elif call.state is SETTLED and call.answer is not None:
                    self._repeat_result(subagent, call, call.answer)

    def _begin(self, call: Call, caller: _Subagent | None) -> _Subagent:
        before = self.by_call.get(call.wire_id)
        earlier = self._earlier.pop(call.wire_id, {})
        translator = self._new_translator(list(earlier.values()))
        # One id means one call in the whole message, so that a page can tell whose a part is.
        self._ledger.wire_ids |= translator.ledger.wire_ids
        translator.ledger.wire_ids = self._ledger.wire_ids
        parts = before.parts if before else SubagentParts(call.wire_id, earlier, self._extras.put)
        parts.name = parts.name or self._names.get(call.wire_id)
        if before:
            self._ended_usage = added(self._ended_usage, before.usage)
        subagent = self.by_call[call.wire_id] = _Subagent(call, caller, translator, parts)
        return subagent

    def _translate(self, subagent: _Subagent, event: Any) -> None:
        translator = subagent.translator
        parts: list[Any] = translator.feed(event)
        self._out += (part for part in parts if part.get("transient"))
        subagent.parts.add([part for part in parts if not part.get("transient")])
        for part in parts:
            if part["type"].startswith("tool-output") and not part.get("preliminary"):
                self._end(self.by_call.get(part["toolCallId"]), completed=True)
        if not parts and translator.usage != subagent.usage:
            subagent.usage, total = translator.usage, self._ended_usage
            for each in self.by_call.values():
                total = added(total, each.usage)
            self._ending.subagent_usage(total)
        if translator.failure is not None:
            subagent.has_ended = True
            log.warning(
                "A sub-agent failed (%s): %s", translator.failure.code, translator.failure.detail
            )
            failed = {
                "type": "tool_result",
                "id": subagent.call.id,
                "output": translator.failure.message,
                "isError": True,
            }
            if subagent.caller is None:
                self._feed_main(failed)
            else:
                self._translate(subagent.caller, failed)

    def _end(self, subagent: _Subagent | None, *, completed: bool) -> None:
        if subagent is not None and not subagent.has_ended:
            subagent.has_ended = True
            translator = subagent.translator
            subagent.parts.add(
                translator.finish() if completed else translator.interrupt(_QUIET_END)
            )
            subagent.parts.end_text()

    def _card(self, subagent: _Subagent, id: object) -> Call | None:
        """The call under this id that was lifted into the message, while it has no result."""
        call = self._ledger.by_id.get(self._ledger.key_for(subagent.call.wire_id, str(id)))
        is_its = call is not None and call.parent_id == subagent.call.wire_id
        if call is not None and is_its and call.state is DENIED:
            return call if call in self._ledger.in_step else None
        return call if call is not None and is_its and call.state is not SETTLED else None

    def _repeat_result(self, subagent: _Subagent, lifted: Call, result: Fields) -> None:
        own = subagent.translator.ledger.by_id.get(lifted.own_id)
        if own is not None and subagent.parts.shows(own.wire_id) and not subagent.has_ended:
            self._translate(subagent, {**result, "type": "tool_result", "id": own.id})

    def _lifted_id(self, parent_id: str, call: Call) -> str:
        key = self._ledger.key_for(parent_id, call.id)
        if key not in self._ledger.by_id:  # So it gets the id on the wire that it has already.
            self._ledger.wire_ids.discard(call.wire_id)
        return key


def _with_callers(subagent: _Subagent | None) -> Iterator[_Subagent]:
    while subagent is not None:
        yield subagent
        subagent = subagent.caller
