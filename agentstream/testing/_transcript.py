"""The chat's messages, and how a response is written into them, as in each major's last release."""

from collections.abc import Callable
from secrets import token_hex
from typing import Any, cast

from .._messages import MessagePart, is_tool
from .._parts import UIMessage
from .._reducer import Reducer
from ._javascript import through_javascript

Frame = dict[str, Any]

_WRITE_IF_THEY_CARRY_SOMETHING = ("start", "finish", "message-metadata")
_NEVER_WRITE = ("start-step", "finish-step", "error", "abort")


def new_id() -> str:
    return token_hex(8)


class Transcript:
    def __init__(self, sdk_version: int) -> None:
        self.sdk_version = sdk_version
        self.draft: Draft | None = None
        """The response being read."""
        self.disconnected: Draft | None = None
        """A response whose connection broke, which a resume picks up."""
        self._messages: list[UIMessage] = []

    @property
    def messages(self) -> list[UIMessage]:
        if self.draft:
            self.draft.flush()
        return self._messages

    @property
    def last_reply(self) -> UIMessage | None:
        messages = self.messages
        return messages[-1] if messages and messages[-1].get("role") == "assistant" else None

    def index(self, id: str | None) -> int | None:
        return next((i for i, message in enumerate(self.messages) if message["id"] == id), None)

    def begin(self, trigger: str, message_id: str | None) -> "Draft":
        """Start a response on the message that the client would continue, if any."""
        draft, self.disconnected = self.disconnected, None
        if trigger != "resume-stream" or draft is None:
            draft = Draft(self._messages, self._continued(trigger, message_id), self.sdk_version)
        draft.rebuilds_at_start = trigger == "resume-stream" and self.sdk_version > 5
        others = [message for message in self._messages if message is not draft.continued]
        # A replay rightly has the id of the partial message.
        draft.others = [] if trigger == "resume-stream" else others
        self.draft = draft
        return draft

    def end(self) -> None:
        if self.draft:
            self.draft.detach()
        self.draft = None

    def change_call(self, call_id: str, index: int, change: Callable[[MessagePart], None]) -> None:
        """Change a call's parts in one message, and in the response being read."""
        parts = [dict(part) for part in self.messages[index]["parts"]]
        self._messages[index] = {**self._messages[index], "parts": parts}
        live = cast(list[MessagePart], self.draft.reducer.live_parts) if self.draft else []
        for part in parts + live:
            if is_tool(part) and part["toolCallId"] == call_id:
                change(part)

    def _continued(self, trigger: str, message_id: str | None) -> UIMessage | None:
        last = self.last_reply
        if trigger == "resume-stream":
            return last if last and any(map(self._survives_resume, last["parts"])) else None
        if trigger == "regenerate-message":
            return last if self.sdk_version == 5 else None
        index = self.index(message_id)
        message = last if index is None else self._messages[index]
        return message if message and message["role"] == "assistant" else None

    def _survives_resume(self, part: MessagePart) -> bool:
        state = part.get("state") if is_tool(part) else None
        runs_on_server = state == "input-available" and bool(part.get("providerExecuted"))
        return state == "input-streaming" or (
            self.sdk_version == 7 and (runs_on_server or state == "approval-responded")
        )


class Draft:
    """The message that a response builds. It is rendered into the list only when that is read."""

    def __init__(
        self, messages: list[UIMessage], continued: UIMessage | None, sdk_version: int
    ) -> None:
        self.continued = continued
        self.others: list[UIMessage] = []
        """The messages whose ids the response must not take."""
        self.reducer = Reducer(continued, sdk_version=sdk_version)
        self.rebuilds_at_start = False
        self.id: str = continued["id"] if continued else new_id()
        self._messages = messages
        self._sdk_version = sdk_version
        self._index: int | None = None
        self._just_added = False
        self._stale = False
        self._earlier_id = self.id if continued and continued is not messages[-1] else None

    def feed(self, frame: Frame) -> None:
        rebuilds = frame["type"] == "start" and self.rebuilds_at_start
        if frame["type"] == "start":
            self._start(frame.get("messageId", self.id))
        self.reducer.feed(frame)
        if rebuilds or _writes(frame):
            self._just_added = False
            if self._index is None:
                self._index = self._place()
        self._stale = True

    def flush(self) -> None:
        if self._stale and self._index is not None and self._index < len(self._messages):
            self._messages[self._index] = through_javascript(self.reducer.message | {"id": self.id})
        self._stale = False

    def detach(self) -> None:
        """The list may change before this is written to again."""
        self.flush()
        self._index, self._just_added = None, False

    def _start(self, id: str) -> None:
        # The write that adds a message hands over the object itself, so a new id renames it.
        if id != self.id and not self._just_added:
            self.flush()
            self._index = None
        self.id = id
        if self.rebuilds_at_start:
            self.rebuilds_at_start, self.continued = False, None
            self.reducer = Reducer(sdk_version=self._sdk_version)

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
