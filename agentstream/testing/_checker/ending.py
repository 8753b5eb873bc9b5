"""What is left when the client stops reading: parts that spin, and what the helpers do next."""

from collections.abc import Iterator, Sequence

from ..._wire.reducer.tools import is_tool
from .follower import Follower
from .releases import MessagePart, last_step, state_of
from .rules import Violation, quote, violation

_UNFINISHED = {
    "input-streaming": "never gets its whole input",
    "input-available": "never gets an output",
    "preliminary": "gets only a preliminary output",
}


class FinalState:
    def __init__(self, follower: Follower, last_frame: int, *, finished: bool) -> None:
        self._follower = follower
        self._release = follower.release
        self._last_frame = last_frame
        self._failed = follower.reducer.error is not None
        self._parts = parts = follower.reducer.live_parts
        self._step = last_step(parts[: len(parts) - follower.reducer.hidden_steps])
        self._in_step = set(map(id, self._step))

        asked = _asked_in_data(parts) if self._release.major == 5 else set()
        self._cards = [
            part
            for part in filter(is_tool, parts)
            if part["state"] == "approval-requested"
            or (part["state"] == "input-available" and part["toolCallId"] in asked)
        ]
        self._gated = set(map(id, self._cards))
        # Only the page knows which tools it runs, so any call that could be one of them may be.
        self._for_page = [
            part
            for part in filter(is_tool, self._step if finished and not self._failed else ())
            if part["state"] == "input-available"
            and not part.get("providerExecuted")
            and id(part) not in self._gated
        ]

    def violations(self) -> Iterator[Violation]:
        yield from self._spinners()
        yield from self._unanswered()
        if not self._failed or self._release.sends_after_error:
            yield from self._resending()
        yield from self._pause()

    def _spinners(self) -> Iterator[Violation]:
        until = " before the error" if self._failed else ""
        paused = not self._failed and (self._cards or self._for_page)
        for part in self._parts:
            trace, state = self._follower.trace(part), state_of(part)
            if trace is None or trace.reported or id(part) in self._gated:
                continue
            if state == "streaming":
                problem = f"The {part['type']} block {quote(trace.block_id)} is never ended{until}."
                yield violation("block-left-open", trace.frame, problem)
            elif trace.card_lost_at is not None and state in _UNFINISHED:
                problem = f"{_call(part)} is given its input after its approval request."
                yield violation("approval-lost", trace.card_lost_at, problem)
            elif paused and id(part) in self._in_step and state != "input-streaming":
                continue  # The page, or the turn that follows the pause, may yet give an output.
            elif paused and part.get("providerExecuted") and state != "input-streaming":
                continue  # The server's own call, which waits for what its sub-agent has asked.
            elif state in _UNFINISHED:
                problem = f"{_call(part)} {_UNFINISHED[state]}{until}."
                yield violation("call-left-open", trace.frame, problem)

    def _unanswered(self) -> Iterator[Violation]:
        texts = (self._follower.trace(part) for part in self._step if part["type"] == "text")
        last_text = max((trace.frame for trace in texts if trace), default=0)
        for part in self._for_page:
            trace = self._follower.trace(part)
            if trace and trace.frame < last_text and not (trace.reported or trace.card_lost_at):
                problem = f"{_call(part)} has no output, yet the answer goes on."
                yield violation("call-unanswered", trace.frame, problem)

    def _resending(self) -> Iterator[Violation]:
        if not self._release.sends(self._step):
            return
        if self._follower.reducer.hidden_steps:
            rule, problem = "step-not-shown", "No frame after the last start-step writes."
        elif self._release.on_results.sends(self._step):
            rule, problem = "resend-finished-calls", "Every call in the last step is finished."
        else:
            rule, problem = "resend-approval", "The last step still holds an answered approval."
        yield violation(rule, self._last_frame, problem)

    def _pause(self) -> Iterator[Violation]:
        """Answer what the stream waits for, and see whether a helper would send the answer."""
        helper, state = self._release.on_results, "output-available"
        if self._cards and self._release.on_approvals:
            helper, state = self._release.on_approvals, "approval-responded"
        answered = set()
        for part in self._cards or self._for_page:
            if id(part) not in self._in_step:
                if self._follower.trace(part):
                    problem = f"{_call(part)} waits for approval outside the last step."
                    yield violation("pause-outside-step", self._frame(part), problem)
            elif not helper.counts(part):
                problem = f"{_call(part)} waits for the page, but is `{helper.ignores}`."
                yield violation("pause-not-counted", self._frame(part), problem)
            else:
                answered.add(id(part))
        step = [{**part, "state": state} if id(part) in answered else part for part in self._step]
        if answered and not self._release.sends(step):
            for part in filter(helper.blocked_by, step):
                problem = f"{_call(part)} is {quote(state_of(part))} in the step that pauses."
                yield violation("pause-blocked", self._frame(part), problem)

    def _frame(self, part: MessagePart) -> int:
        trace = self._follower.trace(part)
        return trace.frame if trace else self._last_frame


def _asked_in_data(parts: Sequence[MessagePart]) -> set[str]:
    """The calls with agentstream's stand-in for an approval request on version 5."""
    return {
        str(part.get("id"))
        for part in parts
        if part["type"] == "data-approval-request"
        and isinstance(part.get("data"), dict)
        and "approved" not in part["data"]
    }


def _call(part: MessagePart) -> str:
    return f"The call {quote(part['toolCallId'])}"
