"""What an action gives a test."""

from collections.abc import Coroutine, Generator, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from .._agent.open_calls import ToolCall
from .._wire.messages import ShownCall, shown_calls, text_of, tool_name
from .._wire.parts import UIMessage
from ._checker import Violation
from ._draft import Frame


@dataclass(frozen=True, slots=True)
class Approval:
    """A card that waits for the person's answer."""

    call_id: str
    name: str
    input: Any
    manifest: Any


class _Source(Protocol):
    @property
    def message(self) -> UIMessage | None: ...

    async def next_frame(self) -> Frame | None: ...


class Reply:
    """What one action led to, with the requests that followed it automatically."""

    def __init__(self, source: _Source) -> None:
        self.error: str | None = None
        """The text of `useChat`'s `error`. An `error` part sets it, and raises nothing."""
        self.status: int | None = None
        """The last response's status. None if the action sent nothing."""
        self.headers: Mapping[str, str] = {}
        """The last response's headers."""
        self.frames: list[Frame] = []
        """The stream's parts as they arrived, up to the one at which the client stopped reading."""
        self.requests: list[dict[str, Any]] = []
        """Each JSON body that was posted."""
        self.violations: list[Violation] = []
        """What the checker found in each response, warnings included."""
        self._source = source

    def __repr__(self) -> str:
        return f"Reply(error={self.error!r}, parts={self.parts!r})"

    @property
    def message(self) -> UIMessage | None:
        """The chat's last message, if it is the assistant's."""
        return self._source.message

    @property
    def parts(self) -> list[dict[str, Any]]:
        """The message's parts."""
        return message["parts"] if (message := self.message) else []

    @property
    def text(self) -> str:
        """The message's text."""
        return text_of(message) if (message := self.message) else ""

    @property
    def approvals(self) -> list[Approval]:
        """The cards that wait for `approve` or `deny`."""
        return [
            Approval(*_identify(call), call.manifest)
            for call in self._calls
            if call.status == "asking"
        ]

    @property
    def browser_calls(self) -> list[ToolCall]:
        """The calls that wait for `answer`."""
        return [ToolCall(*_identify(call)) for call in self._calls if call.awaits_output]

    @property
    def _calls(self) -> list[ShownCall]:
        return list(shown_calls(message)) if (message := self.message) else []

    def __aiter__(self) -> "Reply":
        return self

    async def __anext__(self) -> Frame:
        """Read one more frame, inside `async with` an action."""
        __tracebackhide__ = True
        frame = await self._source.next_frame()
        if frame is None:
            raise StopAsyncIteration
        return frame


def _identify(call: ShownCall) -> tuple[str, str, Any]:
    return call.part["toolCallId"], tool_name(call.part), call.part.get("input")


class Action(Coroutine[Any, Any, Reply]):
    """What a method of `ChatClient` returns. Await it for the whole `Reply`.

    Or enter it with `async with`, and read the reply frame by frame. Leaving the block before the
    last frame disconnects.
    """

    def __init__(self, connection: AbstractAsyncContextManager[Reply]) -> None:
        self._connection = connection
        self._whole = _read_whole_reply(connection)

    async def __aenter__(self) -> Reply:
        self._whole.close()
        return await self._connection.__aenter__()

    async def __aexit__(self, *raised: Any) -> None:
        await self._connection.__aexit__(*raised)

    # A full coroutine, so that `asyncio.run`, `create_task` and task groups accept it.
    def __await__(self) -> Generator[Any, None, Reply]:
        return self._whole.__await__()

    def send(self, value: Any) -> Any:
        """Part of the coroutine protocol, for the event loop."""
        return self._whole.send(value)

    def throw(self, *raised: Any) -> Any:
        """Part of the coroutine protocol, for the event loop."""
        return self._whole.throw(*raised)

    def close(self) -> None:
        """Part of the coroutine protocol, for the event loop."""
        self._whole.close()


async def _read_whole_reply(connection: AbstractAsyncContextManager[Reply]) -> Reply:
    __tracebackhide__ = True
    async with connection as reply:
        async for _ in reply:
            pass
    return reply
