"""CPU time, taken in turns so that a change in the machine's speed falls on all alike."""

import asyncio
import gc
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from .asgi import App, drain, read_into
from .work import Event, WrongOutput, verify

T = TypeVar("T")


@dataclass(frozen=True)
class Settings:
    peers: bool = False
    scale: float = 1.0
    """The share of the full work to do."""
    rounds: int | None = None

    @property
    def is_quick(self) -> bool:
        """Such a run shows that all works, but its figures are no evidence."""
        return self.scale != 1 or self.rounds is not None

    def sized(self, count: int) -> int:
        return max(2, round(count * self.scale))


def in_turns(items: Sequence[T], rounds: int) -> Iterator[T]:
    """Each item once a round, and every other round backwards."""
    for n in range(rounds):
        yield from reversed(items) if n % 2 else items


class Trial:
    """A response that is verified once, and can then be timed."""

    def __init__(self, name: str, respond: Callable[[], App], events: list[Event]) -> None:
        self.name = name
        self.seconds: list[float] = []
        self._respond = respond
        body = asyncio.run(read_into([], respond()))
        try:
            verify(body, events)
        except WrongOutput as error:
            raise WrongOutput(f"{name}: {error}") from None
        self.size = len(body)

    def time(self, repeats: int = 1) -> None:
        async def respond() -> list[int]:
            return [await drain(self._respond()) for _ in range(repeats)]

        seconds, sizes = cpu_time(lambda: asyncio.run(respond()))
        if any(size != self.size for size in sizes):
            raise WrongOutput(f"{self.name}: sent {sizes} bytes, but {self.size} were verified")
        self.seconds.append(seconds / repeats)


def cpu_time(work: Callable[[], Any]) -> tuple[float, Any]:
    """The collector stays on, but does not walk the others' modules and prepared events."""
    gc.freeze()
    try:
        start = time.process_time()
        result = work()
        return time.process_time() - start, result
    finally:
        gc.unfreeze()
