"""The real `useChat` client, driven from Python.

One Node process holds the first and last release of `ai` 5, 6 and 7. Use the `client` fixture,
and the `target` fixture to run a test once for each row of `TARGETS`:

    def test_approval(client, target):
        def server(body):
            turn = parse_request(body)
            parts = ui_message_stream(agent(turn), request=turn, sdk_version=target.sdk_version)
            return sse_stream(parts)

        chat = client.chat(target.release, server)  # or a URL, such as f"{base}/api/chat"
        assert chat.send("Delete it").tool_parts[0]["toolCallId"] == "c1"
        result = chat.approve()
        assert result.refusal is None and len(result.requests) == 2

`Chat` has a method for each thing a person can do: `send`, `approve`, `deny`, `answer`,
`regenerate`, `resume`, `stop` and `replace_messages`. Each blocks until the client is idle,
automatic requests included, and returns a `Result`. To get between the frames of a response:

    chat.cut(frames=3).send("Hi")   # the network fails there; or `bytes=100`
    chat.hold(frames=3).send("Hi")  # returns there, connected; then `chat.stop()` or `chat.wait()`

A reload is a new chat: `client.chat(release, url, id=chat.id, messages=history).resume()`.

To judge streams that already exist, `client.read(release, bodies)` returns a `Result` for each.

Every call blocks, so a server on a socket needs a thread or process of its own: `tests.servers`.
"""

from ._chat import Chat, Client
from ._node import ClientError
from ._results import Request, Result, frames
from ._targets import RELEASES, TARGETS, Target

__all__ = [
    "RELEASES",
    "TARGETS",
    "Chat",
    "Client",
    "ClientError",
    "Request",
    "Result",
    "Target",
    "frames",
]
