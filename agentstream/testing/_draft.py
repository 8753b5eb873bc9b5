"""The message that one response builds, and when the page sees it."""

from secrets import token_hex
from typing import Any, cast

from .._wire.messages import MessagePart
from .._wire.parts import UIMessage
from .._wire.reducer import Reducer
from ._javascript import through_javascript

Frame = dict[str, Any]

_WRITE_IF_THEY_CARRY_SOMETHING = ("start", "finish", "message-metadata")
_NEVER_WRITE = ("start-step", "finish-step", "error", "abort")


def new_id() -> str:
    return token_hex(8)


class Draft:
    """It is rendered into `messages` only at `flush`, so that a long stream costs linear time."""

    def __init__(
        self, messages: list[UIMessage], continued: UIMessage | None, sdk_version: int
    ) -> None:
        self.continued = continued
        self.others = [message for message in messages if message is not continued]
        """The messages whose ids the response must not take."""
        self.reducer = Reducer(continued, sdk_version=sdk_version)
        self.id: str = continued["id"] if continued else new_id()
        self._messages = messages
        self._sdk_version = sdk_version
        self._index: int | None = None
        self._just_added = False
        self._unwritten_steps = 0
        self._stale = False
        self._rebuilds = False
        self._started = False
        self._earlier_id = self.id if continued and continued is not messages[-1] else None

    def expect_replay(self) -> None:
        self.others = []  # A replay rightly has the id of the partial message.
        self._rebuilds, self._started = self._sdk_version > 5, False

    def feed(self, frame: Frame) -> None:
        rebuilds = frame["type"] == "start" and self._start(frame.get("messageId", self.id))
        self.reducer.feed(frame)
        if rebuilds or _writes(frame):
            self._stale, self._just_added, self._unwritten_steps = True, False, 0
            if self._index is None:
                self._index = self._place()
        elif frame["type"] == "start-step":
            self._unwritten_steps += 1
        self._stale |= self._just_added

    def flush(self) -> None:
        if self._stale and self._index is not None and self._index < len(self._messages):
            # Which steps the page sees depends on the whole chat, which the reducer does not know.
            message = self.reducer.message
            parts = message["parts"] + [{"type": "step-start"}] * self.reducer.hidden_steps
            seen = parts[: len(parts) - (0 if self._just_added else self._unwritten_steps)]
            message |= {"id": self.id, "parts": seen}
            self._messages[self._index] = through_javascript(message)
        self._stale = False

    def lend_parts(self, replaced: int) -> list[MessagePart]:
        """The parts, to change in place, as the page replaces its message at this index."""
        self._stale = self._just_added = self._just_added and replaced != self._index
        return cast(list[MessagePart], self.reducer.live_parts)

    def detach(self) -> None:
        """The list may change before this is written to again."""
        self.flush()
        self._index, self._just_added = None, False

    def _start(self, id: str) -> bool:
        """Returns whether the message is rebuilt from nothing."""
        rebuilds = self._rebuilds and (not self._started or id != self.id)
        # The write that adds a message hands over the object itself, so a new id renames it.
        if id != self.id and (rebuilds or not self._just_added):
            self.detach()
        self.id, self._started = id, True
        if rebuilds:
            self.continued, self.reducer = None, Reducer(sdk_version=self._sdk_version)
        return rebuilds

    def _place(self) -> int:
        ids = [message["id"] for message in self._messages]
        for id in (self.id, self._earlier_id):
            if id in ids:
                return len(ids) - 1 - ids[::-1].index(id)
        self._messages.append({"id": self.id})
        self._just_added = True
        return len(ids)


def _writes(frame: Frame) -> bool:
    """Whether the page sees the message after this frame."""
    if frame["type"] in _WRITE_IF_THEY_CARRY_SOMETHING:
        return frame.get("messageId") is not None or frame.get("messageMetadata") is not None
    transient = frame["type"].startswith("data-") and frame.get("transient")
    return not (transient or frame["type"] in _NEVER_WRITE)
