from base64 import b64encode
from collections.abc import Callable, Iterable
from typing import Self

from ._node import Node
from ._results import Result


class Chat:
    """One tab's `useChat`."""

    def __init__(self, node: Node, tab: int, id: str):
        self.id = id
        self._node = node
        self._tab = tab

    def send(self, text=None, *, files=None, headers=None, body=None) -> Result:
        """Send a message; without `text`, submit the messages as they stand."""
        return self._act("send", text=text, files=files, headers=headers, body=body)

    def send_now(self, text) -> Result:
        """The queue's "send now", on a response that `hold` has kept open."""
        return self._act("sendNow", text=text)

    def approve(self, call_id=None, *, reason=None, edits=None) -> Result:
        """Approve a call, by default the only one waiting. Version 5's fallback works too."""
        return self._act("decide", callId=call_id, approved=True, reason=reason, edits=edits)

    def deny(self, call_id=None, *, reason=None) -> Result:
        return self._act("decide", callId=call_id, approved=False, reason=reason)

    def answer(self, call_id, output=None, *, error=None) -> Result:
        """Give a browser tool's output, or its error text (which 5.0.0 cannot send)."""
        return self._act("answer", callId=call_id, output=output, errorText=error)

    def regenerate(self, message_id=None) -> Result:
        return self._act("regenerate", messageId=message_id)

    def resume(self) -> Result:
        return self._act("resume")

    def stop(self) -> Result:
        """Press stop on a response that `hold` has kept open."""
        return self._act("stop")

    def wait(self) -> Result:
        """Read the rest of a held response, if there is one."""
        return self._act("release")

    def replace_messages(self, messages) -> Result:
        return self._act("replace", messages=messages)

    def cut(self, *, frames=None, bytes=None) -> Self:
        """Break the next response's connection after this many data frames, or bytes."""
        return self._interrupt("cut", frames, bytes)

    def hold(self, *, frames=None, bytes=None) -> Self:
        """Stop reading the next response at that point, and return from the action."""
        return self._interrupt("hold", frames, bytes)

    def close(self) -> None:
        """Close the tab, and so any connection it holds."""
        self._act("close")

    def _interrupt(self, kind, frames, bytes):
        if (frames is None) == (bytes is None):
            raise TypeError("give either frames or bytes")
        self._act("interrupt", kind=kind, frames=frames, bytes=bytes)
        return self

    def _act(self, action, **options):
        return Result.from_report(self._node.call("act", tab=self._tab, action=action, **options))


class Client:
    """Every release in `RELEASES`, in one Node process. A context manager."""

    def __init__(self):
        self._node = Node()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_):
        self._node.close()

    def chat(
        self,
        release: str,
        server: str | Callable,
        *,
        id: str | None = None,
        messages: list[dict] | None = None,
        headers: dict | None = None,
        body: dict | None = None,
        auto_send: bool = True,
        tools: dict | None = None,
        queue: bool = False,
    ) -> Chat:
        """Open a chat with a URL, or with a function from request body to SSE body.

        The function may be async, and may return bytes or an async iterable of them. For a resume
        it is given `b""`, and None means 204. If it raises, so does the action that called it.

        `headers` and `body` are added to every request. `auto_send` turns on both stock helpers.
        `tools` maps a browser tool's name to the output that `onToolCall` gives at once.
        """
        opened = self._node.call(
            "open",
            release=release,
            url=None if callable(server) else server,
            id=id,
            messages=messages,
            headers=headers,
            body=body,
            autoSend=auto_send,
            tools=tools,
            queue=queue,
        )
        self._node.servers[opened["tab"]] = server
        return Chat(self._node, **opened)

    def read(
        self, release: str, streams: Iterable[bytes | tuple[bytes, list[dict]]]
    ) -> list[Result]:
        """Read each SSE body, or `(body, messages to continue)`, in a chat of its own.

        Nothing is sent automatically (see `Result.wants_to_send`), and `requests` is left empty.
        """
        pairs = ((item, []) if isinstance(item, bytes) else item for item in streams)
        batch = [
            {"body": b64encode(body).decode(), "messages": messages or []}
            for body, messages in pairs
        ]
        reports = self._node.call("read", release=release, streams=batch)
        return [Result.from_report(report) for report in reports]
