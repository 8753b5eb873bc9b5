"""One release of the client, following a stream: the rules that apply as each part arrives."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..._wire.messages import tool_name
from ..._wire.parts import UIMessage
from ..._wire.reducer import OrderError, Reducer
from .releases import MessagePart, Release, state_of
from .rules import Violation, quote, violation

_FINISHED = ("output-available", "output-error", "output-denied")
_STATES_INPUT = ("tool-input-start", "tool-input-delta", "tool-input-available")
_RULE_BY_KEY = {
    "id": "block-not-open",
    "toolCallId": "unknown-call",
    "approvalId": "unknown-approval",
    "messageMetadata": "metadata-not-object",
}


@dataclass(slots=True)
class Trace:
    """What this stream did to one part of the message."""

    frame: int
    """Where a block started, or where a call last changed."""
    block_id: str = ""
    card_lost_at: int | None = None
    handed_to_page: bool = False
    reported: bool = False
    """An earlier violation explains why it never ends."""


class Follower:
    def __init__(self, release: Release, continued: UIMessage | None) -> None:
        self.release = release
        self.reducer = Reducer(continued, sdk_version=release.major, first_release=release.first)
        self._traces: dict[int, Trace] = {}
        self._unended: dict[tuple[str, str], Trace] = {}

    def trace(self, part: MessagePart) -> Trace | None:
        """None for a part of the continued message that this stream has not touched."""
        return self._traces.get(id(part))

    def feed(self, part: MessagePart, frame: int) -> Iterator[Violation]:
        try:
            if part["type"] == "start":
                yield from self._start(part, frame)
            elif "toolCallId" in part:
                yield from self._call(part, frame)
            else:
                self.reducer.feed(part)
                self._note_block(part, frame)
        except OrderError as error:
            yield self._refusal(error, part, frame)

    def _start(self, part: MessagePart, frame: int) -> Iterator[Violation]:
        old_id, copies = self.reducer.id, self.reducer.copies
        self.reducer.feed(part)
        if self.reducer.copies > copies:
            held = f"as {quote(old_id)}" if old_id else "under an id of the client's"
            problem = f"The id is {quote(self.reducer.id)}, but the chat holds the message {held}."
            yield violation("message-id-changed", frame, problem)

    def _note_block(self, part: MessagePart, frame: int) -> None:
        if part["type"] in ("text-start", "reasoning-start"):
            trace = self._unended[_block_key(part)] = Trace(frame, part["id"])
            self._traces[id(self.reducer.live_parts[-1])] = trace
        elif part["type"] in ("text-end", "reasoning-end"):
            del self._unended[_block_key(part)]

    def _refusal(self, error: OrderError, part: MessagePart, frame: int) -> Violation:
        kind = part["type"]
        if error.key == "id" and (trace := self._unended.get(_block_key(part))):
            trace.reported = True
            problem = f"{kind} is for the block {quote(part['id'])}, which finish-step has closed."
            return violation("block-across-step", frame, problem)
        rule = "input-not-started" if kind == "tool-input-delta" else _RULE_BY_KEY[error.key]
        value = quote(part[error.key])
        problem = f"{kind} has the {error.key} {value}, but there is no {error.missing}."
        return violation(rule, frame, problem)

    def _call(self, part: MessagePart, frame: int) -> Iterator[Violation]:
        tools, parts, call_id = self.reducer.tools, self.reducer.live_parts, part["toolCallId"]
        earlier, count = tools.find(call_id), len(parts)
        before = dict(earlier or {})
        self.reducer.feed(part)
        assert tools.changed is not None
        tool, added = tools.changed, len(parts) > count
        trace = self._traces.setdefault(id(tool), Trace(frame))
        trace.frame = frame
        call = f"The call {quote(call_id)}"

        if earlier is not None and state_of(before) in _FINISHED:
            if added or part["type"] in _STATES_INPUT:
                trace.handed_to_page = False
                yield violation("call-id-reused", frame, f"{call} already has its result.")
        elif earlier is not None and added:
            self._traces.setdefault(id(earlier), Trace(frame)).reported = True
            flipped = (before["type"] == "dynamic-tool") != (tool["type"] == "dynamic-tool")
            how = "with `dynamic` changed" if flipped else "in a new step"
            yield violation("call-duplicated", frame, f"{call} is announced again {how}.")
        elif earlier is tool and _renames(part, before):
            names = f"from {quote(tool_name(before))} to {quote(part['toolName'])}"
            yield violation("call-renamed", frame, f"{call} changes its name {names}.")

        if part["type"] not in _STATES_INPUT:
            trace.card_lost_at = None
        elif earlier is tool and before["state"] == "approval-requested":
            trace.card_lost_at = frame
        elif before.get("providerExecuted") and part.get("providerExecuted") is False:
            trace.card_lost_at = None  # The server took the card back, and now hands the call over.
        if part["type"] == "tool-input-available" and not part.get("providerExecuted"):
            # A card can be brought up to date in no other way.
            if trace.handed_to_page and trace.card_lost_at is None:
                yield violation("call-runs-twice", frame, f"{call} is given its input again.")
            trace.handed_to_page = True


def _renames(part: MessagePart, tool: dict[str, Any]) -> bool:
    """A dynamic call takes a new name on every release."""
    name = tool_name(tool)
    return bool(tool["type"] != "dynamic-tool" and part.get("toolName", name) != name)


def _block_key(part: MessagePart) -> tuple[str, str]:
    return part["type"].partition("-")[0], part["id"]
