"""Where steps begin and end. The client's auto-send helpers look at the last step alone."""

from collections.abc import Iterable

from .._wire.parts import Part
from .call import Call
from .ledger import Ledger


class Steps:
    def __init__(self, out: list[Part], ledger: Ledger) -> None:
        self._out = out
        self._ledger = ledger
        self._started = False
        self.current = 0
        self.due = True
        """What comes next belongs to another model call."""

    def before_content(self) -> None:
        # A dormant call may yet be gated, and a card outside the last step is never sent.
        if not self._ledger.dormant:
            self.before_call()

    def before_call(self) -> None:
        # The client finds a call's input only in the current step, so an open call holds it.
        if self.due and not self._ledger.open:
            self._begin()

    def leave_behind(self, running: Iterable[Call]) -> None:
        """The page sends no answer while the last step holds a running call, so begin another."""
        if any(call.step == self.current for call in running):
            self._begin()

    def end(self, paused: bool) -> bool:
        """Close the last step. True if it added an empty one, which only a later write shows."""
        # The client sends again if the last step holds only finished calls.
        padded = not paused and bool(self._ledger.in_step)
        if padded:
            self._begin()
        if self._started:
            self._out.append({"type": "finish-step"})
        return padded

    def _begin(self) -> None:
        if self._started:
            self._out.append({"type": "finish-step"})
        self._out.append({"type": "start-step"})
        self._started, self.due = True, False
        self.current += 1
        self._ledger.in_step.clear()
        self._ledger.dormant.clear()
