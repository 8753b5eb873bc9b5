import json
from base64 import b64decode
from dataclasses import dataclass


def frames(body: bytes) -> list[dict]:
    """The parts in an SSE body, without `[DONE]` or a last line that was cut short."""
    lines = body.split(b"\n")[:-1]
    data = (line.removeprefix(b"data:").strip() for line in lines if line.startswith(b"data:"))
    return [json.loads(item) for item in data if item != b"[DONE]"]


@dataclass(frozen=True)
class Request:
    """What the client sent, and as much of the response as it read."""

    method: str
    url: str
    body: dict | None
    status: int | None
    headers: dict[str, str]
    """Of the response."""
    response: bytes

    @property
    def frames(self) -> list[dict]:
        return frames(self.response)


@dataclass(frozen=True)
class Result:
    """What the page shows now, and all that happened since the chat was opened."""

    messages: list[dict]
    status: str
    error: str | None
    """The message of `useChat`'s `error`, whatever caused it."""
    refusal: str | None
    """Why the client first rejected a stream. An `error` part, an HTTP error or a lost
    connection is not a refusal."""
    looped: bool
    """The auto-send helpers kept sending, and were cut off."""
    wants_to_send: bool
    """An auto-send helper accepts `messages`, whether or not the helpers are on."""
    requests: list[Request]
    tool_calls: list[dict]
    """Each call of `onToolCall`."""
    data: list[dict]
    """Each call of `onData`."""

    @classmethod
    def from_report(cls, report: dict) -> "Result":
        requests = [
            Request(**{**request, "response": b64decode(request["response"])})
            for request in report["requests"]
        ]
        return cls(**{**report, "requests": requests})

    @property
    def message(self) -> dict | None:
        """The last message, if it is the assistant's."""
        if self.messages and self.messages[-1]["role"] == "assistant":
            return self.messages[-1]
        return None

    @property
    def parts(self) -> list[dict]:
        return self.message["parts"] if self.message else []

    @property
    def tool_parts(self) -> list[dict]:
        return [part for part in self.parts if "toolCallId" in part]

    @property
    def text(self) -> str:
        return "".join(part["text"] for part in self.parts if part["type"] == "text")
