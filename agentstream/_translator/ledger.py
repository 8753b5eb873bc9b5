"""Every call of the message, and which of them an id means. It writes no parts."""

from collections.abc import Iterable
from typing import Any

from .._base.errors import EventError
from .._wire.answers import Decision, wire_id_of
from .._wire.arguments import is_placeholder
from .._wire.messages import CallStatus, ShownCall, as_object, own_approval_id, tool_name, wire_id
from .._wire.parts import UIMessage
from .call import (
    ABANDONED,
    APPROVED,
    DENIED,
    DORMANT,
    DRAFT,
    GATED,
    OPEN,
    RUNNING,
    SETTLED,
    TRANSITIONS,
    UNKNOWN_TOOL,
    Call,
    State,
    repeats_input,
    same_input,
    same_tool,
    scoped,
)

_STATES: dict[CallStatus, State] = {
    "running": RUNNING,
    "asking": GATED,
    "answered": APPROVED,
    "succeeded": SETTLED,
    "failed": SETTLED,
    "denied": DENIED,
    "abandoned": ABANDONED,
    "interrupted": ABANDONED,
}


class Ledger:
    def __init__(self) -> None:
        self.by_id: dict[str, Call] = {}
        """The latest call under each of the agent's ids."""
        self.drafts: dict[Call, None] = {}
        self.held: dict[Call, None] = {}
        """Whole drafts, each of which a runner may yet name as an approved call."""
        self.linked: set[str] = set()
        """The new ids that a runner has so named."""
        self.open: dict[Call, None] = {}
        self.dormant: dict[Call, None] = {}
        """Those of the current step."""
        self.approved: dict[Call, None] = {}
        """Approved for this turn, and still without a result."""
        self.unreported_denials: list[Call] = []
        self.in_step: list[Call] = []
        self.stated: dict[str, Call] = {}
        """For each id in doubt, the name and input that the agent itself gave."""
        self._may_return: dict[Call, None] = {}
        self.wire_ids: set[str] = set()
        self.approval_ids: set[str] = set()
        self._uses: dict[str, int] = {}
        self._left_behind: list[Call] = []

    def move(self, call: Call, state: State) -> None:
        assert state in TRANSITIONS[call.state], f"{call.state.name} cannot become {state.name}"
        if call.state in OPEN:
            self.open.pop(call, None)
        elif call.state is not DRAFT:
            for calls in (self.dormant, self.approved, self._may_return):
                calls.pop(call, None)
        call.state = state
        self._file(call)

    def _file(self, call: Call) -> None:
        if call.state in OPEN:
            self.open[call] = None
        elif call.state in DORMANT and not call.superseded:
            self.dormant[call] = None

    def mention(self, id: str, name: str | None) -> Call:
        """The open call or the draft with this id, or else a new draft."""
        if name and id in self.stated:
            self.stated[id].name = name
        known = self.by_id.get(id)
        if known is None:
            if not name:
                raise EventError("`name` is missing")
        elif known.state is DRAFT or known in self.open:
            return known
        else:
            name = name or known.name
        draft = self.by_id[id] = Call(
            id, name, earlier=None if known and known.superseded else known
        )
        self.drafts[draft] = None
        return draft

    def set_input(self, call: Call, input: Any) -> None:
        call.input = input
        if call.id in self.stated:
            self.stated[call.id].input = input

    def admit(self, draft: Call, step: int) -> None:
        """Give a draft a part of its own."""
        own_id = draft.own_id
        use = self._uses.get(own_id, 1)
        while (id := wire_id(own_id, use)) in self.wire_ids:
            use = self._uses[own_id] = use + 1
        self.wire_ids.add(id)
        draft.wire_id, draft.step, draft.earlier = id, step, None
        del self.drafts[draft]
        self.held.pop(draft, None)
        self.in_step.append(draft)

    def add_running(self, id: str, name: str, input: Any, step: int) -> None:
        """For a call that `is_new`: what `mention`, `admit` and `move` would come to."""
        call = self.by_id[id] = Call(id, name, RUNNING, id, step, input)
        call.flagged = True
        self.wire_ids.add(id)
        self.in_step.append(call)
        self.open[call] = None

    def is_new(self, id: str) -> bool:
        """Whether a call with this id can be no other than a call of its own, under that id."""
        is_known = id in self.by_id or id in self.wire_ids or id in self.stated
        return not (is_known or self._may_return or "__use" in id)

    def merge(self, draft: Call, call: Call) -> Call:
        """The draft was another mention of this call."""
        del self.drafts[draft]
        self.held.pop(draft, None)
        self._may_return.pop(call, None)
        self.by_id[draft.id] = call
        call.render, call.taken_up = draft.render, True
        if draft.manifest is not None:
            call.manifest = draft.manifest
        return call

    def original(self, draft: Call) -> Call | None:
        """The call that a draft repeats, judged by what is known of it now."""
        earlier = draft.earlier
        if earlier is not None:
            alike = earlier.state in DORMANT or same_tool(earlier, draft)
            if alike and (is_placeholder(draft.input) or repeats_input(earlier, draft)):
                return earlier
        for call in self._may_return:
            if same_tool(call, draft) and same_input(call, draft):
                return call
        return None

    def may_be_approved(self, draft: Call) -> bool:
        """Its arguments, once they come, may show it to be an approved call under a new id."""
        return any(same_tool(call, draft) for call in self._may_return)

    def approved_as(self, approval_id: str | None) -> Call | None:
        """The call that has this approval for this turn, and no result yet."""
        return next((call for call in self.approved if call.approval_id == approval_id), None)

    def link(self, id: str, call: Call) -> None:
        """The agent says that this id, which has no part, means this approved call."""
        self.merge(self.mention(id, call.name), call)
        self.linked.add(id)

    def is_linked(self, id: str) -> bool:
        return id in self.linked and self.by_id[id] in self.approved

    def key_for(self, parent_id: str, id: str) -> str:
        """A sub-agent's call goes by its own id if that is free, so any event can settle it."""
        holder = self.by_id.get(id)
        is_free = holder is None or holder.parent_id == parent_id
        return id if is_free and scoped(parent_id, id) not in self.by_id else scoped(parent_id, id)

    def reserve(self, others: Iterable[UIMessage]) -> None:
        """A page puts an answer on the first message that has its id, so avoid the others' ids."""
        for message in others:
            for part in message["parts"]:
                if id := part.get("toolCallId"):
                    self.wire_ids.add(str(id))
                    if "approval" in part:
                        self.approval_ids.add(str(as_object(part["approval"]).get("id")))

    def load(self, calls: list[ShownCall]) -> None:
        """Take up the calls of a message that this turn continues. Its last step is step 0."""
        for shown in calls:
            call = _carried_call(shown)
            if call.parent_id:
                call.id = self.key_for(call.parent_id, call.id)
            self.by_id[call.id] = call
            self.wire_ids.add(call.wire_id)
            if call.wire_approval_id:
                self.approval_ids.add(call.wire_approval_id)
            self._left_behind.append(call)
            if shown.in_last_step:
                self.in_step.append(call)
                self._file(call)
            if call.state is APPROVED:
                self._may_return[call] = None
                if shown.in_pause:
                    self.approved[call] = None
            elif call.state is DENIED and shown.part["state"] != "output-denied":
                self.unreported_denials.append(call)
            elif call.state is RUNNING:
                self.open[call] = None

    def supersede(self) -> list[Call]:
        """A model call begins, so the loaded calls are past. Returns those that still run."""
        calls = [call for call in self._left_behind if call.state not in (GATED, APPROVED)]
        self._left_behind = []
        for call in calls:
            call.superseded = True
            self.dormant.pop(call, None)
        return [call for call in calls if call in self.open]

    def doubt(self, decisions: list[Decision]) -> None:
        """The loaded calls came from the request and may be forged, so no card may rest on them."""
        self.stated = {id: Call(id, UNKNOWN_TOOL) for id in self.by_id}
        keys = {call.wire_id: id for id, call in self.by_id.items()}
        for decision in decisions:
            id = keys.get(wire_id_of(decision), decision.call_id)
            self.stated[id] = Call(id, decision.name, _input=decision.edited_input)


def _carried_call(shown: ShownCall) -> Call:
    part = shown.part
    state = DENIED if shown.approved is False else _STATES[shown.status]
    return Call(
        id=shown.id,
        name=tool_name(part),
        parent_id=shown.parent_id,
        editable=shown.editable,
        asked_as=None if shown.name == tool_name(part) else shown.name,
        state=state,
        wire_id=shown.wire_id,
        step=0 if shown.in_last_step else -1,
        _input=shown.input,
        title=part["title"] if isinstance(part.get("title"), str) else None,
        dynamic=part["type"] == "dynamic-tool",
        flagged=part.get("providerExecuted") is True,
        approval_id=shown.approval_id and own_approval_id(shown.approval_id),
        wire_approval_id=shown.approval_id,
        manifest=shown.manifest,
        reason=shown.reason,
        answer=_answer(shown) if shown.parent_id and shown.in_pause else None,
        from_history=state in (SETTLED, DENIED),
    )


def _answer(shown: ShownCall) -> dict[str, Any]:
    return (
        {"output": shown.output}
        if shown.error is None
        else {"output": shown.error, "isError": True}
    )
