"""A person's answers to the last pause, read out of a request and verified."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from .._base.errors import RequestError
from .._base.limits import DEFAULT_APPROVAL_TTL, DEFAULT_LIMITS, Limits
from .._wire.messages import ShownCall, shown_calls
from .._wire.parts import UIMessage
from .._wire.request import Card, ChatRequest, Decision, ToolOutput, decode_body, read_fields
from .ids import Secret, Signer, editable_fields, read_keys, unsigned


def parse_request(
    body: bytes | str | Mapping[str, Any],
    *,
    secret: Secret | None = None,
    approval_ttl: float = DEFAULT_APPROVAL_TTL,
    limits: Limits = DEFAULT_LIMITS,
) -> ChatRequest:
    """Read a request's body, or raise a `RequestError` that names the field or the limit.

    With `secret`, every decision is verified, and a stream that is given this request signs its
    approval requests, each good for `approval_ttl` seconds.
    """
    keys = None if secret is None else read_keys(secret)
    return read_request(decode_body(body, limits), keys, approval_ttl)


def read_request(
    fields: dict[str, Any], keys: tuple[bytes, ...] | None, approval_ttl: float
) -> ChatRequest:
    # A signature binds an approval to its chat, so with a secret the chat must have an id.
    request = read_fields(fields, needs_id=keys is not None)
    signer = Signer(keys, fields["id"], approval_ttl) if keys else None
    request = replace(request, _signer=signer)
    # By id, so that a part which was posted twice is one answer.
    pause = {call.wire_id: call for call in request._calls if call.in_pause}
    for call in pause.values() if request.trigger == "submit-message" else ():
        if call.status == "answered":
            request.decisions.append(_verified(call, signer) if signer else decision_on(call))
        elif call.status in ("succeeded", "failed") and not call.part.get("providerExecuted"):
            output = ToolOutput(call.id, call.name, call.input, call.output, call.error)
            request.tool_outputs.append(output)
    add_edits(request, pause)
    return request


def add_edits(request: ChatRequest, calls: Mapping[str, ShownCall]) -> None:
    """Put the body's `edits` on the decisions that they are for. Raises `RequestError`."""
    edits = request.extra.get("edits")
    # A page may have had a field of this name before it meant anything to us.
    if not (request.decisions and isinstance(edits, dict)):
        return
    unclaimed = dict(edits)
    for index, decision in enumerate(request.decisions):
        call = calls[decision._wire_id or ""]
        fields = unclaimed.pop(call.approval_id, {})
        if not isinstance(fields, dict):
            raise RequestError("Each entry of edits must be an object of fields.")
        if decision.approved and fields:
            allowed = (
                editable_fields(call.approval_id or "") if decision.verified else call.editable
            )
            if not isinstance(decision.input, dict) or (
                allowed is not None and fields.keys() - allowed
            ):
                raise RequestError(
                    f"Only these fields may be edited: {', '.join(allowed or ()) or 'none'}."
                )
            request.decisions[index] = replace(decision, edits=fields)
    if any(isinstance(fields, dict) for fields in unclaimed.values()):
        raise RequestError("edits names an approval that this request does not answer.")


def decision_on(call: ShownCall) -> Decision:
    """As the message has it, so not verified."""
    ids = call.id, unsigned(call.approval_id or "")
    return Decision(
        *ids,
        call.name,
        call.input,
        bool(call.approved),
        call.reason,
        call.manifest,
        _wire_id=call.wire_id,
        _is_subagents=call.parent_id is not None,
    )


def card_of(call: ShownCall) -> Card:
    return Card(call.wire_id, call.name, call.input, call.manifest)


def _verified(call: ShownCall, signer: Signer) -> Decision:
    input = signer.verify(call.approval_id or "", card_of(call))
    return replace(decision_on(call), input=input, verified=True, _signed_id=call.approval_id)


def with_decisions(message: UIMessage, decisions: Sequence[Decision]) -> UIMessage:
    """The message as a page would post it, once a person had answered its cards."""
    message = copy.deepcopy(message)
    cards = {c.id: c for c in shown_calls(message) if c.is_card}
    for decision in decisions:
        card = cards.pop(decision.call_id, None)
        if card is None:
            raise ValueError(f"The last message has no open approval for {decision.call_id!r}")
        reason = {} if decision.reason is None else {"reason": decision.reason}
        approval = {"id": card.approval_id, "approved": decision.approved, **reason}
        card.part.update(state="approval-responded", approval=approval)
    return message
