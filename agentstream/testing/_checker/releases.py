"""The first and last release of each major, and when their stock auto-send helpers send."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..._wire.reducer.tools import is_tool

MessagePart = Mapping[str, Any]


class Helper(NamedTuple):
    """It sends when every call that it counts in the last step is in a state that it accepts."""

    accepts: tuple[str, ...]
    ignores: str | None = None
    """The flag of the calls that it does not count."""
    needs: str | None = None
    """A state that at least one call must be in."""
    waits_for_text: bool = False

    def counts(self, part: MessagePart) -> bool:
        if self.ignores == "dynamic":
            return is_tool(part) and part["type"] != "dynamic-tool"
        return is_tool(part) and not (self.ignores and part.get(self.ignores))

    def blocked_by(self, part: MessagePart) -> bool:
        return self.counts(part) and state_of(part) not in self.accepts

    def sends(self, step: Sequence[MessagePart]) -> bool:
        counted = [position for position, part in enumerate(step) if self.counts(part)]
        if not counted or any(map(self.blocked_by, step)):
            return False
        if self.needs and all(step[position]["state"] != self.needs for position in counted):
            return False
        texts = (part for part in step[counted[-1] :] if part["type"] == "text")
        return not self.waits_for_text or all(text.get("state") == "done" for text in texts)


class Release(NamedTuple):
    name: str
    major: int
    first: bool
    on_results: Helper
    """`lastAssistantMessageIsCompleteWithToolCalls`."""
    on_approvals: Helper | None = None
    """`lastAssistantMessageIsCompleteWithApprovalResponses`."""
    sends_after_error: bool = False

    def sends(self, step: Sequence[MessagePart]) -> bool:
        return any(helper and helper.sends(step) for helper in (self.on_results, self.on_approvals))


def last_step(parts: Sequence[MessagePart]) -> Sequence[MessagePart]:
    starts = (position for position, part in enumerate(parts) if part["type"] == "step-start")
    return parts[max(starts, default=0) :]


def state_of(part: MessagePart) -> str:
    """A part's state, with `preliminary` for an output that is not the last."""
    state = str(part.get("state"))
    return "preliminary" if state == "output-available" and part.get("preliminary") else state


_PROVIDER, _ANSWERED = "providerExecuted", "approval-responded"
_FINAL = ("output-available", "output-error")
_ANY_OUTPUT = (*_FINAL, "preliminary")

_RESULTS_5_FIRST = Helper(("output-available",), ignores="dynamic")
_RESULTS_5_LAST = Helper(_ANY_OUTPUT, ignores=_PROVIDER, waits_for_text=True)
_RESULTS_FIRST = Helper(_ANY_OUTPUT, ignores=_PROVIDER)
_RESULTS_LAST = Helper(_FINAL, ignores=_PROVIDER, waits_for_text=True)
_APPROVALS_6_FIRST = Helper((*_ANY_OUTPUT, _ANSWERED), ignores=_PROVIDER, needs=_ANSWERED)
_APPROVALS_7_FIRST = Helper((*_ANY_OUTPUT, _ANSWERED), needs=_ANSWERED)
_APPROVALS_LAST = Helper((*_FINAL, "output-denied", _ANSWERED), needs=_ANSWERED)

RELEASES = (
    Release("5.0.0", 5, True, _RESULTS_5_FIRST, sends_after_error=True),
    Release("late 5", 5, False, _RESULTS_5_LAST),
    Release("6.0.0", 6, True, _RESULTS_FIRST, _APPROVALS_6_FIRST),
    Release("late 6", 6, False, _RESULTS_LAST, _APPROVALS_LAST),
    Release("7.0.0", 7, True, _RESULTS_FIRST, _APPROVALS_7_FIRST),
    Release("late 7", 7, False, _RESULTS_LAST, _APPROVALS_LAST),
)
