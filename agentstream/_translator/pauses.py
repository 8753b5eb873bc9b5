"""Calls that wait for the other side: for a person's approval, or for the browser's answer."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any

from .._wire.answers import Card, PendingApproval
from .._wire.arguments import is_placeholder
from .._wire.browser import same_in_browser
from .._wire.context import CardDesk, Question, TurnContext
from .._wire.messages import DENIED_TEXT, reads_as_answer
from .._wire.parts import Part, SdkVersion, ToolApprovalResponse
from .call import (
    APPROVED,
    DENIED,
    DORMANT,
    DRAFT,
    GATED,
    RUNNING,
    SETTLED,
    UNKNOWN_TOOL,
    Call,
    same_input,
    same_tool,
)
from .calls import Calls
from .extras import Extras
from .ledger import Ledger
from .reading import Fields
from .steps import Steps


@dataclass
class Pauses:
    _out: list[Part]
    _ledger: Ledger
    _steps: Steps
    _calls: Calls
    _extras: Extras
    _sdk_version: SdkVersion
    _desk: CardDesk | None
    _context: TurnContext

    def __post_init__(self) -> None:
        ledger = self._ledger
        self._early_manifests: dict[str, Any] = {}
        self._by_request_id = {c.approval_id: c for c in ledger.by_id.values() if c.approval_id}
        self._unproven = {c for c in ledger.open if c.state is GATED and ledger.stated}
        """Cards that only the browser says there are. The agent must ask before one is issued."""
        self._for_browser: dict[str, str] = {}
        """The name that the page knows each call by, under the agent's id for the call."""

    @property
    def has_browser_calls(self) -> bool:
        return bool(self._for_browser)

    def report_denials(self) -> None:
        """Settle the calls that the person denied."""
        for call in self._ledger.unreported_denials:
            # On version 5 the denial replaces the output that holds the reason.
            if self._sdk_version == 5 and call.reason and call.wire_approval_id:
                self._put_version_5_request(call, approved=False, reason=call.reason)
            self._calls.deny(call)

    def report_edits(self, inputs: dict[str, Any]) -> None:
        """Show the inputs that will run, by the calls' ids on the wire."""
        for call in [call for call in self._ledger.approved if call.wire_id in inputs]:
            call.input = inputs[call.wire_id]
            self._calls.run(call)

    def show_again(self, wire_id: str, question: Question) -> None:
        for call in [call for call in self.waiting()[0] if call.wire_id == wire_id]:
            call.input, call.editable = question.input, question.editable or None
            self._unproven.discard(call)
            self._show_card(call)

    def announce(self, event: Fields, *, may_hold: bool = False) -> None:
        if self._ledger.is_linked(event["id"]):
            return  # Its card keeps the input that the person approved.
        call = self._ledger.mention(event["id"], event.get("name"))
        if call.state is not GATED:
            self._calls.announce(call, event, may_hold=may_hold)
        elif not self._calls.describe(call, event):
            self._calls.send_render(call)
        elif call in self._unproven:
            self._calls.run(call)
        else:
            self._show_card(call)

    def result(self, event: Fields) -> None:
        if self._for_browser and not event.get("preliminary"):
            self._for_browser.pop(event["id"], None)
        self._calls.result(event)
        call = self._ledger.by_id[event["id"]]
        is_output = not (event.get("isError") or event.get("denied") or call.state is DENIED)
        if (
            is_output
            and reads_as_answer(event.get("data", event.get("output")))
            and self._extras.has("approval-request", call.wire_id)
        ):
            # Version 5 gives a person's answer as the output, so say that this one is the tool's.
            self._put_version_5_request(call, approved=True)

    def gate(self, event: Fields, parent_id: str | None = None) -> None:
        id, name = event["toolCallId"], event.get("toolName")
        approval_id: str = event.get("approvalId") or id
        known = id in self._ledger.by_id
        call = self._ledger.mention(id, name or (None if known else UNKNOWN_TOOL))
        if call.state is RUNNING and call.step != self._steps.current:
            call = self._in_new_part(call)
        call.parent_id = parent_id or call.parent_id
        if name and name != call.name:
            # Early clients ignore a changed name, and the card must say what will run.
            event = {"title": name, **event}
        changed = self._calls.describe(call, event)
        if call.state is DRAFT:
            original = self._ledger.original(call)
            if original and original.state is DENIED and original.approval_id == approval_id:
                self._ledger.merge(call, original)
                return
            call = self._with_part(call, original)
        if id in self._ledger.stated:
            call = self._as_stated(call, self._ledger.stated[id])
        self._unproven.discard(call)
        call.parent_id = parent_id or call.parent_id
        if (editable := event.get("editable", call.editable and [])) != call.editable:
            call.editable, changed = editable, True
        if name and name != call.card_name:
            call.asked_as, changed = name, True

        manifest = event.get("manifest", self._early_manifests.pop(id, call.manifest))
        same_card = call.state is GATED and call.approval_id == approval_id
        if changed or not same_card or not same_in_browser(manifest, call.manifest):
            call.approval_id, call.manifest = approval_id, manifest
            self._by_request_id[approval_id] = call
            self._for_browser.pop(id, None)
            self._show_card(call)

    def manifest(self, event: Fields) -> None:
        call = self._ledger.by_id.get(event["toolCallId"])
        if call is None or call.state is not GATED or call in self._unproven:
            self._early_manifests[event["toolCallId"]] = event["manifest"]
        elif not same_in_browser(call.manifest, event["manifest"]):
            call.manifest = event["manifest"]
            self._show_card(call)

    def leave_to_browser(self, event: Fields, parent_id: str | None = None) -> None:
        """The hand-off itself waits for the end of the turn, when the input is final."""
        if parent_id:
            self._ledger.mention(event["id"], event["name"]).parent_id = parent_id
        self.announce(event)
        call = self._ledger.by_id[event["id"]]
        self._for_browser[event["id"]] = event.get("name") or call.name

    def answered(self, request_id: str | None, call_id: str | None, answer: Fields) -> None:
        """The agent's side answered a request, so it is no longer pending."""
        if request_id and (card := self._ledger.approved_as(request_id)):
            if answer.get("unused") is True:
                self._close_unused(card)
                return
            card.taken_up = True
            if call_id:
                self._link(call_id, card)
        call = self._ledger.by_id.get(call_id or "") or self._by_request_id.get(request_id or "")
        self._for_browser.pop(call_id or request_id or "", None)
        if call is not None and call.state is DRAFT:
            call = call.earlier
        if call is None:
            return
        if call.state is GATED:
            self._withdraw_card(call, answer.get("approved"), answer.get("reason"))
            if answer.get("approved") is True and "input" in answer:  # The person edited it.
                call.input = answer["input"]
                self._calls.run(call)
        if answer.get("approved") is False and call.state in (GATED, RUNNING, *DORMANT):
            self._calls.deny(call)

    def waiting(self) -> tuple[list[Call], list[Call]]:
        """The calls that wait for a person, and those that wait for the browser."""
        cards = [call for call in self._ledger.open if call.state is GATED]
        return cards, [self._ledger.by_id[id] for id in self._for_browser]

    def clear_step_of(self, parents: list[Call]) -> None:
        """The page sends no answer while the last step holds a running call.

        So the pause gets a step of its own. But a call that already waits in this step could not
        follow it there, and then these calls are shown as finished until the next turn.
        """
        cards, for_browser = self.waiting()
        step = self._steps.current
        if not any(call.step == step for call in (*cards, *for_browser)):
            self._steps.leave_behind(parents)
        elif parked := [call for call in parents if call.step == step]:
            for call in parked:
                self._calls.park(call)
            self._list_as_waiting(parked)

    def resume_parked(self, wire_ids: Container[str]) -> None:
        if parked := [call for call in self._ledger.open if call.wire_id in wire_ids]:
            for call in parked:
                self._calls.run(call)
            self._list_as_waiting([])

    def move_cards_on(self) -> None:
        """A card outside the last step is never sent, so each gets a new part in that step."""
        for call in [call for call in self.waiting()[0] if call.step != self._steps.current]:
            if self._sdk_version == 5:
                self._put_version_5_request(call, approved=False)
            self._calls.abandon(call)
            if call not in self._unproven:
                self.gate(as_request(call, call.id), call.parent_id)

    def close(
        self,
        *,
        keep_cards: bool,
        completed: bool,
        from_outside: bool,
        parents: Container[Call] = (),
    ) -> list[Call]:
        """Bring every call but `parents` to rest. Returns those that the turn waits for."""
        ledger = self._ledger
        waiting = self._hand_off() if completed else {}
        for draft in list(ledger.drafts):
            if draft.pieces:
                self._calls.parse_pieces(draft)
                if ledger.original(draft) is None:
                    self._calls.abandon(draft)
        for call in list(ledger.open):
            if call.state is GATED and keep_cards:
                waiting[call] = None
            elif call not in waiting and call not in parents:
                cut_short = from_outside or (call.approval_id is not None and not completed)
                on_server = call.state is RUNNING and call.id not in self._for_browser
                self._calls.abandon(
                    call, may_have_run=cut_short and on_server and self._may_have_begun(call)
                )
        if not completed:
            for call in list(ledger.approved):
                self._calls.abandon(call, may_have_run=self._may_have_begun(call))
        if waiting and self._sdk_version > 5:
            for call in ledger.in_step:
                # Beside a denied call, 6.0.0 and 7.0.0 never send the answer. The next turn
                # restores the denial.
                if call.state is DENIED:
                    self._calls.fail(call, DENIED_TEXT, DENIED)
        return list(waiting)

    def pending_approvals(self) -> list[PendingApproval]:
        return [
            PendingApproval(c.own_id, c.approval_id or c.id, c.card_name, c.shown_input, c.manifest)
            for c in self._ledger.open
            if c.state is GATED
        ]

    def waiting_ids(self) -> list[str]:
        """The approval ids, on the wire, of the cards that wait."""
        return [call.wire_approval_id or "" for call in self.waiting()[0]]

    def _list_as_waiting(self, calls: list[Call]) -> None:
        listed = {"waitingCalls": [call.wire_id for call in calls]}
        self._out.append({"type": "message-metadata", "messageMetadata": listed})

    def _may_have_begun(self, call: Call) -> bool:
        is_elsewhere = call.parent_id is not None or call.provider_executed
        return is_elsewhere or not self._context.never_began(call.card_name, call.id)

    def _link(self, id: str, card: Call) -> None:
        """The agent spent this card's approval on the call with this id."""
        call = self._ledger.by_id.get(id)
        if call is None or call.state is DRAFT:
            self._ledger.link(id, card)
        elif call.approval_id is None:
            # That call has a part already, which gets the result. The card would spin beside it.
            self._calls.abandon(card)

    def _close_unused(self, card: Call) -> None:
        """The agent has announced each call that it began, so any other did not run."""
        may_be_a_draft = any(same_tool(card, draft) for draft in self._ledger.drafts)
        if not (card.taken_up or may_be_a_draft):
            self._calls.abandon(card)

    def _hand_off(self) -> dict[Call, None]:
        handed: dict[Call, None] = {}
        for id, name in self._for_browser.items():
            call = self._ledger.by_id[id]
            if call.state in (GATED, SETTLED, DENIED):
                continue
            self._calls.parse_pieces(call)
            if call.state is not DRAFT and call.step != self._steps.current:
                call = self._in_new_part(call)
            if call.state is DRAFT:
                call = self._with_part(call, self._ledger.original(call))
            self._calls.state_input(call, RUNNING, flag=False, name=name)
            handed[call] = None
        return handed

    def _in_new_part(self, earlier: Call) -> Call:
        """A draft that takes the place of a call in an earlier step."""
        if earlier in self._ledger.open:
            self._calls.abandon(earlier)
        call = self._ledger.mention(earlier.id, earlier.name)
        call.input, call.parent_id = earlier.input, earlier.parent_id
        return call

    def _with_part(self, draft: Call, original: Call | None) -> Call:
        """The call whose part a pause takes: only one in the last step can be answered."""
        call = original or draft.earlier
        if call is not None and call.state in DORMANT:
            if call.step == self._steps.current:
                return self._calls.take_over(draft, call)
            draft.manifest = call.manifest
            if call.state is APPROVED:  # The new part gets the result, so this one would spin.
                self._calls.abandon(call)
        if original is not None and draft.input is None:
            draft.input = original.input
        # Version 5 cannot answer a dynamic part.
        draft.dynamic = draft.dynamic and self._sdk_version > 5
        return draft

    def _as_stated(self, call: Call, stated: Call) -> Call:
        """The call, or a new one if its part says something that the agent did not."""
        if call.name == stated.name and (is_placeholder(call.input) or same_input(call, stated)):
            return call
        if call in self._ledger.open:
            self._calls.abandon(call)
        call = self._ledger.mention(stated.id, stated.name)
        call.name, call.input, call.title, call.manifest = stated.name, stated.input, None, None
        return call

    def _show_card(self, call: Call) -> None:
        # The client drops an approval request when the input is sent again, so resend the manifest
        # and the request with it.
        call.provider_executed = False
        self._calls.state_input(call, GATED, flag=False)
        approval_id = call.approval_id or call.id
        if self._desk is not None:
            card = Card(call.wire_id, call.card_name, call.shown_input, call.manifest)
            shown = self._ledger.approval_ids
            approval_id = self._desk.issue(approval_id, card, call.editable or (), shown)
        call.wire_approval_id = approval_id
        if call.manifest is not None:
            ids = {"toolCallId": call.wire_id, "approvalId": approval_id}
            self._extras.put("approval-manifest", {**ids, "manifest": call.manifest}, call.wire_id)
        if self._sdk_version == 5:
            self._put_version_5_request(call)
        else:
            self._out.append(
                {
                    "type": "tool-approval-request",
                    "approvalId": approval_id,
                    "toolCallId": call.wire_id,
                }
            )

    def _withdraw_card(self, call: Call, approved: Any, reason: Any) -> None:
        if self._sdk_version >= 7 and isinstance(approved, bool) and call.wire_approval_id:
            response: ToolApprovalResponse = {
                "type": "tool-approval-response",
                "approvalId": call.wire_approval_id,
                "approved": approved,
            }
            if isinstance(reason, str):
                response["reason"] = reason
            self._out.append(response)
            self._ledger.move(call, APPROVED)
            self._ledger.approved[call] = None
            return
        if self._sdk_version == 5:
            self._put_version_5_request(call, approved=approved is not False)
        if approved is not False and call.step == self._steps.current:
            self._calls.run(call)

    def _put_version_5_request(self, call: Call, **answer: Any) -> None:
        request = {"approvalId": call.wire_approval_id, "toolCallId": call.wire_id, **answer}
        self._extras.put("approval-request", request, call.wire_id)


def as_request(card: Call, id: str) -> Fields:
    """The event that asks for this card again, under this id."""
    fields = {
        "toolName": card.card_name,
        "input": card.shown_input,
        "title": card.title,
        "manifest": card.manifest,
        "editable": card.editable,
    }
    given = {name: value for name, value in fields.items() if value is not None}
    return {"toolCallId": id, "approvalId": card.approval_id, **given}
