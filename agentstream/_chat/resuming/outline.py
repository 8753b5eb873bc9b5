"""What a log leaves open, so that it can be ended, kept without keeping the log."""

import re
from collections.abc import Iterator
from typing import Any

from ..._base.json import loads
from ..._wire.messages import MessagePart
from ..._wire.parts import Part, UIMessage

_TOKENS = (b'data: {"type":"text-delta"', b'data: {"type":"reasoning-delta"')
_FRAME = re.compile(
    rb'data: \{"type":"(start|start-step|(?:text|reasoning)-(?:start|end)'
    rb'|tool-(?!input-delta)[a-z-]+)"(?:,"toolCallId":("(?:[^"\\]|\\.)*+"))?'
)
_ANY_DEPTH = 1000
_TAIL_BYTES = 100


class Outline:
    def __init__(self) -> None:
        self._message_id: str | None = None
        self._block_end: Any = None
        self._open_calls: dict[str, MessagePart] = {}
        self._step_has_calls = False

    def follow(self, frames: bytes) -> None:
        for line in frames.split(b"\n"):
            if not line or line.startswith(_TOKENS) or not (frame := _FRAME.match(line)):
                continue
            type, id = frame.groups()
            if type == b"start-step":
                self._step_has_calls = False
            elif (
                type.startswith(b"tool-output")
                and id
                and b'"preliminary"' not in line[-_TAIL_BYTES:]
            ):
                self._open_calls.pop(loads(id), None)  # Outputs are large, and need no parsing.
            else:
                self._take(_part(line))

    def end_block(self) -> list[Part]:
        end, self._block_end = self._block_end, None
        return [end] if end else []

    @property
    def message(self) -> UIMessage | None:
        """As much of it as a translator needs to end it."""
        if self._message_id is None:
            return None
        parts = list(self._open_calls.values())
        if self._step_has_calls and not parts:
            parts.append({"type": "tool-any", "toolCallId": "", "state": "output-available"})
        return {"id": self._message_id, "role": "assistant", "parts": parts}

    def _take(self, part: dict[str, Any]) -> None:
        kind, _, edge = part["type"].partition("-")
        id = part.get("toolCallId", "")
        if kind == "start":
            self._message_id = part["messageId"]
        elif kind != "tool":
            self._block_end = {"type": f"{kind}-end", "id": part["id"]} if edge == "start" else None
        elif edge.startswith("input"):
            self._step_has_calls = True
            # Only a card, or a call for the browser, is stated as not the server's own.
            waits = edge == "input-available" and not part.get("providerExecuted")
            self._open_calls[id] = {
                "type": "dynamic-tool" if part.get("dynamic") else "tool-any",
                "toolName": "any",
                "toolCallId": id,
                "state": "approval-requested" if waits else "input-available",
                "providerExecuted": part.get("providerExecuted"),
            }
        elif edge.startswith("output") and not part.get("preliminary"):
            self._open_calls.pop(id, None)
        elif edge == "approval-response":
            for call in self._open_calls.values():
                call["state"] = "input-available"


def parts_in(frames: bytes) -> Iterator[Any]:
    return (_part(line) for line in frames.split(b"\n") if line.startswith(b"data: {"))


def _part(frame: bytes) -> Any:
    return loads(frame.removeprefix(b"data: "), max_depth=_ANY_DEPTH)
