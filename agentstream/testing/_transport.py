"""What carries a request to the backend, and its response back."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import NamedTuple, Protocol

import anyio
from anyio.abc import TaskGroup


class Request(NamedTuple):
    method: str
    target: str
    """The path and query, percent-encoded."""
    headers: Mapping[str, str]
    body: bytes

    def __str__(self) -> str:
        return f"{self.method} {self.target.partition('?')[0]}"  # A query may hold a token.


class Head(NamedTuple):
    status: int
    headers: Mapping[str, str]


class Connection(Protocol):
    async def head(self) -> Head: ...

    async def read(self) -> bytes | None:
        """The next bytes of the body, or None at its end."""

    async def aclose(self) -> None:
        """Disconnect. In process, also wait for the app, and raise what it raised."""


class Transport(Protocol):
    origin: str

    def running(self) -> AbstractAsyncContextManager[None]: ...

    def connect(self, request: Request, tasks: TaskGroup) -> Connection: ...


@asynccontextmanager
async def task_group() -> AsyncIterator[TaskGroup]:
    """A task group that ends with its block, and leaves the block's exception unwrapped."""
    error: BaseException | None = None
    async with anyio.create_task_group() as tasks:
        try:
            yield tasks
        except anyio.get_cancelled_exc_class():
            raise
        except BaseException as raised:
            error = raised
        tasks.cancel_scope.cancel()
    if error:
        raise error
