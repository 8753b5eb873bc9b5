"""Every rule: how grave it is, what the person would see, and how to mend it."""

import json
from dataclasses import dataclass
from typing import Literal, NamedTuple

_QUOTED_CHARACTERS = 60


class Rule(NamedTuple):
    grade: Literal["refusal", "error", "warning"]
    effect: str
    fix: str


_STOPS = "The answer stops there, with an error."
_NOTHING = "No answer appears, and no error."
_LOOPS = "With an auto-send helper, the page sends the request again, without end."
_NEVER_SENT = "With an auto-send helper, the person's answer is never sent."

# fmt: off
RULES = {
    # The body
    "not-sse": Rule(
        "error", _NOTHING,
        "Send each part as `data: `, its JSON and a blank line."),
    "old-protocol": Rule(
        "error", _NOTHING,
        "Send the UI message stream, which replaced it in AI SDK 5."),
    "no-blank-line": Rule(
        "error", "These parts never appear.",
        "End every frame with a blank line."),
    "unended-frame": Rule(
        "warning", "The last frame is dropped unread.",
        "End every frame with a blank line, and check that the body was not cut short."),
    "header": Rule(
        "warning", "Behind a proxy, the answer may arrive all at once, at its end.",
        "Send the headers in `agentstream.SSE_HEADERS`, and do not compress the stream."),
    # One frame
    "not-json": Rule(
        "refusal", _STOPS,
        "Send one JSON value a frame, with null for NaN and Infinity."),
    "forbidden-key": Rule(
        "refusal", _STOPS,
        "Rename the key, or send the value as a string."),
    "unknown-type": Rule(
        "refusal", _STOPS,
        "Use a type that this major knows. Your own types start with `data-`."),
    "unknown-key": Rule(
        "refusal", "On early releases the answer stops there, with an error.",
        "Leave it out. Your own values belong in a `data-` part or in `messageMetadata`."),
    "missing-key": Rule(
        "refusal", _STOPS,
        "Send the key. For `input`, `output` and `data`, null will do."),
    "bad-value": Rule(
        "refusal", _STOPS,
        "Send a value of that kind. Leave out an optional key that has no value."),
    # Order
    "block-not-open": Rule(
        "refusal", _STOPS,
        "Send a start, the deltas and one end, in that order and under one id."),
    "block-across-step": Rule(
        "refusal", _STOPS,
        "End every block before `finish-step`."),
    "input-not-started": Rule(
        "refusal", _STOPS,
        "Send `tool-input-start` before the first `tool-input-delta`."),
    "unknown-call": Rule(
        "refusal", _STOPS,
        "Send `tool-input-available` first. To check a continuation, give its request too."),
    "unknown-approval": Rule(
        "refusal", _STOPS,
        "Answer the `approvalId` of the call's latest `tool-approval-request`."),
    "metadata-not-object": Rule(
        "refusal", _STOPS,
        "Always send `messageMetadata` as an object."),
    "after-error": Rule(
        "warning", "What follows the error is lost.",
        "Send ends, results and metadata before `error`."),
    "no-finish": Rule(
        "warning", "An answer that was cut short looks complete.",
        "End with `finish`, and send `error` when the turn fails."),
    # The message
    "message-id-changed": Rule(
        "error", "The message appears twice.",
        "Give the id once, in the first frame. A continuation keeps the id of its message."),
    "message-id-reused": Rule(
        "error", "On late releases the answer overwrites that message.",
        "Give each new message an id of its own."),
    "block-left-open": Rule(
        "error", "The text stays `streaming`, so its cursor or spinner never stops.",
        "End every block, also before an `error`."),
    # Calls
    "call-left-open": Rule(
        "error", "The call spins for ever.",
        "Send its final output, or `tool-output-error`, also before an `error`."),
    "call-unanswered": Rule(
        "warning", "Unless the page runs this tool, the call spins for ever.",
        "If the server ran it, send its output."),
    "call-duplicated": Rule(
        "error", "The call appears twice, and the first one never ends.",
        "Send only the output of a call from an earlier step, and never change `dynamic`."),
    "call-id-reused": Rule(
        "warning", "The earlier call and its result may be overwritten.",
        "Give each call an id of its own."),
    "call-runs-twice": Rule(
        "warning", "`onToolCall` fires again, so a browser tool runs twice.",
        "Send `tool-input-available` once, or set `providerExecuted` if the server runs the call."),
    "call-renamed": Rule(
        "warning", "Version 5, 6.0.0 and 7.0.0 keep showing the first name.",
        "Announce a call once its name is known, or put the new name in `title`."),
    "approval-lost": Rule(
        "error", "The approval card disappears, and the call spins.",
        "Send `tool-approval-request` again after any change to the input."),
    # Auto-send helpers
    "resend-finished-calls": Rule(
        "warning", _LOOPS,
        "After the last result, open a step for the answer, even an empty one."),
    "resend-approval": Rule(
        "warning", _LOOPS,
        "Send the call's output or denial, and then open a new step."),
    "step-not-shown": Rule(
        "warning", _LOOPS,
        'Follow the step with a frame that writes, such as `finish` with `"messageMetadata": {}`.'),
    "pause-outside-step": Rule(
        "warning", _NEVER_SENT,
        "Ask in the step that holds the call, and open no step after it."),
    "pause-blocked": Rule(
        "warning", _NEVER_SENT,
        "Give the step's other calls an output before the pause, or keep them in an earlier step."),
    "pause-not-counted": Rule(
        "warning", _NEVER_SENT,
        "State a call that waits for the page without that flag, or with it false."),
}
# fmt: on


@dataclass(frozen=True, slots=True, kw_only=True)
class Violation:
    """One breach of a rule. `docs/rules.md` lists the rules."""

    rule: str
    """The rule's id, such as `block-left-open`."""
    frame: int | None
    """The frame's number, from 1, not counting comments. None for the whole response."""
    severity: Literal["error", "warning"]
    refused: bool
    """Whether a release of the client throws at this frame."""
    problem: str
    """What is wrong. It names the release if the other one would not mind the order."""
    effect: str
    """What the person would see."""
    fix: str
    """How to mend it."""

    def __str__(self) -> str:
        where = "" if self.frame is None else f"frame {self.frame}: "
        return f"{where}{self.severity} [{self.rule}] {self.problem}"


def violation(rule: str, frame: int | None, problem: str) -> Violation:
    grade, effect, fix = RULES[rule]
    return Violation(
        rule=rule,
        frame=frame,
        severity="warning" if grade == "warning" else "error",
        refused=grade == "refusal",
        problem=problem,
        effect=effect,
        fix=fix,
    )


def quote(value: object) -> str:
    """A value from the stream, short and in ASCII, so that it cannot steer a terminal."""
    text = json.dumps(value).replace("\x7f", "\\u007f")
    return text if len(text) <= _QUOTED_CHARACTERS else f"{text[:_QUOTED_CHARACTERS]}..."
