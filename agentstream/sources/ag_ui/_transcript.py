"""The thread's messages as the server saw them, so that a resumed run needs none of the page's."""

from collections.abc import Iterable
from uuid import uuid4

from ._history import Message


class Transcript:
    def __init__(self, earlier: Iterable[Message]) -> None:
        self._messages = list(earlier)
        self._reply: Message | None = None
        self._text: list[str] = []

    def add_text(self, delta: str) -> None:
        self._open_reply()
        self._text.append(delta)

    def add_call(self, call: Message) -> None:
        self._open_reply().setdefault("toolCalls", []).append(call)

    def add(self, message: Message) -> None:
        """A result, or reasoning. Either ends the assistant's message."""
        self._messages = self.messages()
        self._messages.append({"id": str(uuid4()), **message})

    def name_of(self, call_id: str) -> str:
        calls = (call for each in reversed(self._messages) for call in each.get("toolCalls", ()))
        return next((call["function"]["name"] for call in calls if call.get("id") == call_id), "")

    def messages(self) -> list[Message]:
        if self._reply is not None and self._text:
            self._reply["content"] = "".join(self._text)
        self._reply, self._text = None, []
        return self._messages

    def _open_reply(self) -> Message:
        if self._reply is None:
            self._reply = {"id": str(uuid4()), "role": "assistant"}
            self._messages.append(self._reply)
        return self._reply
