"""One sub-agent's stream of parts, as data parts that are each updated in place."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .._base.json import dumps
from .._wire.messages import MessagePart, is_tool
from .._wire.reducer import OrderError, Reducer

# Each update sends its whole part again. So text is cut into short parts, and an update waits until
# the text has earned its bytes: this many times what it would have cost as the main answer.
_PIECE_CHARACTERS = 500
_BYTES_ALLOWED_PER_BYTE = 2.5
_BYTES_PER_DELTA, _BYTES_PER_UPDATE = 50, 140

_OF_A_CALL = (
    "type",
    "toolName",
    "toolCallId",
    "state",
    "title",
    "input",
    "output",
    "preliminary",
    "errorText",
)
_NOT_SHOWN = ("data-approval-manifest", "data-agent-error")

Put = Callable[[str, Any, str], None]


class SubagentParts:
    def __init__(self, call_id: str, earlier: dict[str, MessagePart], put: Put) -> None:
        """`earlier` are its parts in a continued message, by the ids of their data parts."""
        self.name: str | None = None
        self._call_id = call_id
        self._put = put
        self._count = len(earlier)
        self._ids = {_key(part): id for id, part in earlier.items() if _key(part)}
        calls = [part for part in earlier.values() if is_tool(part)]
        self._calls = Reducer({"role": "assistant", "parts": calls}, sdk_version=7)
        self._unended = {
            id: part for id, part in earlier.items() if part.get("state") == "streaming"
        }
        self._kind, self._text, self._text_id = "text", "", ""
        self._credit = 0.0

    def shows(self, call_id: str) -> bool:
        return ("tool", call_id) in self._ids

    def add(self, parts: list[Any]) -> None:
        for part in parts:
            type = part["type"]
            if type in ("text-delta", "reasoning-delta"):
                self._extend(type.removesuffix("-delta"), part["delta"])
            elif type in ("text-end", "reasoning-end"):
                self.end_text()
            elif type.startswith("tool-") and type not in (
                "tool-input-delta",
                "tool-approval-request",
                "tool-approval-response",
            ):
                # A card, or a call for the browser, is stated in the message itself.
                is_for_page = type == "tool-input-available" and not part.get("providerExecuted")
                self._add_call(part, is_hidden=is_for_page)
            elif type.startswith(("data-", "source-", "file")) and type not in _NOT_SHOWN:
                self._show(part, _key(part))

    def end_text(self) -> None:
        if self._text:
            self._send_text("done")
            self._text = ""
        for id, part in self._unended.items():
            self._send(id, part | {"state": "done"})
        self._unended = {}

    def _extend(self, kind: str, delta: str) -> None:
        if is_first := not self._text:
            self._kind, self._text_id = kind, self._new_id()
        self._text += delta
        self._credit += _BYTES_ALLOWED_PER_BYTE * (_BYTES_PER_DELTA + len(dumps(delta)))
        if len(self._text) >= _PIECE_CHARACTERS:
            self.end_text()
        elif self._credit >= self._cost() or (is_first and self._count == 1):
            self._send_text("streaming")

    def _cost(self) -> int:
        return (
            _BYTES_PER_UPDATE
            + 2 * len(self._call_id)
            + len(self.name or "")
            + len(dumps(self._text))
        )

    def _send_text(self, state: str) -> None:
        self._credit -= self._cost()
        self._send(self._text_id, {"type": self._kind, "text": self._text, "state": state})

    def _add_call(self, part: MessagePart, *, is_hidden: bool) -> None:
        with suppress(OrderError):  # Only a forged message leads to that.
            self._calls.feed(part)
            call = self._calls.tools.changed
            if call is not None and not is_hidden:
                self._show({key: call[key] for key in _OF_A_CALL if key in call}, _key(call))

    def _show(self, part: MessagePart, key: tuple[str, str] | None) -> None:
        id = self._ids.get(key) or self._new_id()
        if key is not None:
            self._ids[key] = id
        self._send(id, part)

    def _new_id(self) -> str:
        self._count += 1
        return f"{self._call_id}/{self._count}"

    def _send(self, id: str, part: MessagePart) -> None:
        named = {"name": self.name} if self.name else {}
        self._put("subagent", {"toolCallId": self._call_id, **named, "part": part}, id)


def _key(part: MessagePart) -> tuple[str, str] | None:
    """What a later part has in common with the one that it updates."""
    if is_tool(part):
        return "tool", part["toolCallId"]
    return (part["type"], part["id"]) if isinstance(part.get("id"), str) else None
