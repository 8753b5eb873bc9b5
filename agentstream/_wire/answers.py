"""What a person is asked, and what a person or a browser answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .browser import as_given
from .messages import ShownCall, is_signed, own_approval_id


@dataclass(frozen=True, slots=True)
class Decision:
    """A person's answer to an approval request. The ids are the ones that the agent gave."""

    call_id: str
    approval_id: str
    name: str
    input: Any
    approved: bool
    reason: str | None = None
    manifest: Any = None
    verified: bool = False
    """The name, input and manifest are the ones that this server showed in this chat."""
    edits: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """New values for fields of `input`, which the person changed before approving."""
    _wire_id: str | None = field(default=None, repr=False, compare=False)
    _was_signed: bool = field(default=False, repr=False, compare=False)
    _is_subagents: bool = field(default=False, repr=False, compare=False)

    @property
    def edited_input(self) -> Any:
        """`input` with `edits` applied. Run the call with this."""
        return {**self.input, **self.edits} if self.edits else self.input


@dataclass(frozen=True, slots=True)
class PendingApproval:
    """A call that waits for a person's answer. The ids are the ones that the agent gave."""

    call_id: str
    approval_id: str
    name: str
    input: Any
    manifest: Any = None

    def approve(self) -> Decision:
        """A decision to run this call, for `RunInput(decisions=...)`."""
        return self._decision(True, None)

    def deny(self, reason: str | None = None) -> Decision:
        """A decision not to run this call. The model reads `reason`."""
        return self._decision(False, reason)

    def _decision(self, approved: bool, reason: str | None) -> Decision:
        # Made on the server, so there is nothing to verify.
        ids, input = (self.call_id, self.approval_id), as_given(self.input)
        return Decision(*ids, self.name, input, approved, reason, self.manifest, verified=True)


@dataclass(frozen=True, slots=True)
class ToolOutput:
    """The output or the error of a call, from the page or from `Run.call_tools`."""

    call_id: str
    name: str
    input: Any
    output: Any = None
    error: str | None = None


class Card(NamedTuple):
    """What a person is asked to approve."""

    call_id: str
    name: str
    input: Any
    manifest: Any


def card_of(call: ShownCall) -> Card:
    return Card(call.wire_id, call.name, call.input, call.manifest)


def decision_on(call: ShownCall) -> Decision:
    """The decision as the message states it. Nobody has checked that the server issued the card."""
    return Decision(
        call.id,
        own_approval_id(call.approval_id or ""),
        call.name,
        call.input,
        bool(call.approved),
        call.reason,
        call.manifest,
        _wire_id=call.wire_id,
        _was_signed=is_signed(call.approval_id or ""),
        _is_subagents=call.parent_id is not None,
    )


def wire_id_of(decision: Decision) -> str:
    """The id of the call's part on the page."""
    return decision._wire_id or decision.call_id


def was_signed(decision: Decision) -> bool:
    """Whether an earlier release showed its card."""
    return decision._was_signed


def is_subagents(decision: Decision) -> bool:
    return decision._is_subagents
