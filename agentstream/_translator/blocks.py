"""Text and reasoning. One block is open at a time, so parts stand in the order they happened."""

import re
from dataclasses import dataclass
from typing import Any, Literal, cast

from .._base.limits import Limits
from .._base.values import mend
from .._wire.parts import Part
from .reading import Fields
from .steps import Steps

Kind = Literal["text", "reasoning"]

# The Pi harness prints these as if they were answer text.
_RETRY_NOTICE = re.compile(
    r"Retrying(?: \(attempt \d+/\d+, waiting [\d.]+m?s\))?\.\.\.|Retry finished, resuming\."
)
_DELTA_EVENT = {"text": "message_delta", "reasoning": "thought_delta"}
_LONGEST_CHARACTER = 4


@dataclass(slots=True)
class _Block:
    kind: Kind
    id: str
    event_id: str | None
    provider_metadata: dict[str, Any]
    half_pair: str = ""
    """A high surrogate that waits for the next delta."""


class Blocks:
    def __init__(self, out: list[Part], steps: Steps, limits: Limits) -> None:
        self._out = out
        self._steps = steps
        self._longest = limits.event_bytes // _LONGEST_CHARACTER
        self._count = 0
        self._block: _Block | None = None
        self._next_metadata: dict[str, Any] = {}
        self._after_notice = False
        self.may_hold_notices = True
        """Only a harness prints them. It marks no model calls, and sends no bare strings."""
        self.has_reasoned = False
        self.answered = False
        """There is real answer text: not reasoning, blank space or a retry notice."""

        # What an event must be to extend the open block and nothing more.
        self._plain_type: str | None = None
        self._plain_id: str | None = None
        self._plain_size = 0

    def extension(self, item: Any) -> str | None:
        """The item's text, if all it does is extend the open block. It changes no state.

        Nearly every event is one of these, so this is the one method that is tuned for speed.
        """
        if type(item) is dict:
            if (
                len(item) != self._plain_size
                or item.get("type") != self._plain_type
                or item.get("id") != self._plain_id
            ):
                return None
            item = item.get("delta")
        elif self._plain_type != "message_delta":
            return None
        if (
            type(item) is str
            and len(item) < self._longest
            and (item.isascii() or item.isprintable())
        ):
            return item
        return None

    def delta_part(self, delta: str) -> Part | None:
        """The part that adds this text to the open block, if there is one."""
        if (block := self._block) is None:
            return None
        return cast(Part, {"type": f"{block.kind}-delta", "id": block.id, "delta": delta})

    def whole(self, kind: Kind, event: Fields) -> None:
        if event["text"] or "providerMetadata" in event:
            self.close()
            self.delta(kind, {**event, "delta": event["text"]})
            self.close()

    def start(self, kind: Kind, event: Fields) -> None:
        block = self._block
        # A repeated start must not cut its own block in two.
        if (
            block
            and block.kind == kind
            and (block.event_id is None or not self._is_open(kind, event))
        ):
            self.close()
        self._annotate(kind, event)

    def delta(self, kind: Kind, event: Fields) -> None:
        text = event["delta"]
        if text and (kind == "reasoning" or self.answered or self._is_shown(text)):
            block = self._block_for(kind, event)
            text, block.half_pair = block.half_pair + text, ""
            if "\ud800" <= text[-1] <= "\udbff":
                text, block.half_pair = text[:-1], text[-1]
            self._write(mend(text))
            plain = not block.half_pair and (self.answered or kind == "reasoning")
            self._plain_type = _DELTA_EVENT[kind] if plain else None
            self._plain_id = event.get("id")
            self._plain_size = plain * (2 if self._plain_id is None else 3)
        self._annotate(kind, event)

    def end(self, kind: Kind, event: Fields) -> None:
        self._annotate(kind, event)
        if self._is_open(kind, event):
            self.close()
        self._next_metadata = {}

    def close(self) -> None:
        if (block := self._block) is None:
            return
        self._write(mend(block.half_pair))
        end: dict[str, Any] = {"type": f"{block.kind}-end", "id": block.id}
        if block.provider_metadata:
            end["providerMetadata"] = block.provider_metadata
        self._out.append(cast(Part, end))
        self._block = self._plain_type = None
        self._plain_size = 0

    def _write(self, text: str) -> None:
        if text and (part := self.delta_part(text)):
            self._out.append(part)

    def _is_open(self, kind: Kind, event: Fields) -> bool:
        block = self._block
        if block is None or block.kind != kind:
            return False
        return block.event_id is None or event.get("id", block.event_id) == block.event_id

    def _block_for(self, kind: Kind, event: Fields) -> _Block:
        if self._block is None or not self._is_open(kind, event):
            self.close()
            self._steps.before_content()
            self._count += 1
            self.has_reasoned |= kind == "reasoning"
            self._block = _Block(kind, f"{kind}-{self._count}", event.get("id"), {})
            if kind == "text":
                self._block.provider_metadata, self._next_metadata = self._next_metadata, {}
            self._out.append(cast(Part, {"type": f"{kind}-start", "id": self._block.id}))
        return self._block

    def _annotate(self, kind: Kind, event: Fields) -> None:
        """The client replaces provider metadata, so it is gathered and sent with the end."""
        for provider, fields in event.get("providerMetadata", {}).items():
            # Reasoning may be nothing but a signature, which the provider wants back.
            if kind == "reasoning" or self._is_open(kind, event):
                gathered = self._block_for(kind, event).provider_metadata
            else:
                gathered = self._next_metadata
            gathered.setdefault(provider, {}).update(fields)

    def _is_shown(self, text: str) -> bool:
        """Judge text that comes before the answer has begun. Retry notices leave as notices."""
        if text.isspace():
            return not self._after_notice
        if not self.may_hold_notices or _RETRY_NOTICE.sub("", text).strip():
            self.answered = True
            return True
        self._after_notice = True
        for notice in _RETRY_NOTICE.findall(text):
            self._out.append(notice_part("retry", notice))
        return False


def notice_part(kind: str, text: str) -> Part:
    return {"type": "data-agent-notice", "data": {"kind": kind, "text": text}, "transient": True}
