"""The chat's messages, and which of them a response continues, as in each major's last release."""

from collections.abc import Callable
from typing import Any

from .._wire.messages import MessagePart, is_tool, shown_calls
from .._wire.parts import UIMessage
from ._draft import Draft
from ._javascript import through_javascript


class ChatState:
    def __init__(self, sdk_version: int) -> None:
        self.sdk_version = sdk_version
        self.draft: Draft | None = None
        """The response being read."""
        self.disconnected: Draft | None = None
        """A response whose connection broke, which a resume picks up."""
        self.undelivered: str | None = None
        """The id of a message whose decision no request has carried without an error."""
        self.edits: dict[str, Any] = {}
        """By call id, for the next request that answers the call."""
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

    def take_edits(self) -> dict[str | None, Any]:
        """By approval id."""
        calls = shown_calls(self.last_reply) if self.edits and self.last_reply else ()
        answered = [
            call for call in calls if call.status == "answered" and call.wire_id in self.edits
        ]
        return {call.approval_id: self.edits.pop(call.wire_id) for call in answered}

    def index(self, id: str | None) -> int | None:
        return next((i for i, message in enumerate(self.messages) if message["id"] == id), None)

    def begin(self, trigger: str, message_id: str | None) -> Draft:
        """Start a response on the message that the client would continue, if any."""
        draft, self.disconnected = self.disconnected, None
        if trigger != "resume-stream" or draft is None:
            draft = Draft(self._messages, self._continued(trigger, message_id), self.sdk_version)
        if trigger == "resume-stream":
            draft.expect_replay()
        self.draft = draft
        return draft

    def end(self) -> None:
        if self.draft:
            self.draft.detach()
        self.draft = None

    def note_delivery(self, index: int | None, *, failed: bool) -> None:
        """`index` is where the undelivered message was: the response may have renamed it."""
        if not failed:
            self.undelivered = None
        elif index is not None:
            self.undelivered = self.messages[index]["id"]

    def change_calls(
        self, matches: Callable[[MessagePart], bool], change: Callable[[MessagePart], None]
    ) -> str:
        """Change the calls in the response being read, and in the first message that has any.

        That may be an old one, if the backend uses ids again. Returns that message's id.
        """

        def found(parts: list[MessagePart]) -> list[MessagePart]:
            return [part for part in parts if is_tool(part) and matches(part)]

        index, message = next((i, m) for i, m in enumerate(self.messages) if found(m["parts"]))
        message = self._messages[index] = through_javascript(message)
        for part in found(message["parts"] + (self.draft.lend_parts(index) if self.draft else [])):
            change(part)
        return str(message["id"])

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
