"""`run_agent`: one run, from input to result."""

import copy
import inspect
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, Protocol

from .._base.limits import Limits
from .._base.tasks import logged
from .._base.values import plain
from .._translator import Translator, flatten
from .._turn.turn import TextWriter, Turn
from .._wire.parts import Part
from .config import Agent, RunConfig, as_config
from .input import RunInput, request_of
from .interaction import Interaction
from .result import RunResult, result_of
from .run import Run, run_events
from .source import FULLEST_VERSION


class Signal(Protocol):
    """An anyio or asyncio event."""

    def is_set(self) -> bool: ...

    async def wait(self) -> object: ...


async def run_agent(
    config: RunConfig | Agent,
    input: RunInput,
    *,
    on_progress: Callable[[Any], object] | None = None,
    interaction: Interaction | None = None,
    signal: Signal | None = None,
) -> RunResult:
    """Run an agent to its end, with no HTTP. A failure is returned in the result, not raised.

    `on_progress`, sync or async, gets a copy of each event. `interaction` answers the agent's
    questions and approvals. Setting `signal`, an event, cancels the run.
    """
    if not isinstance(input, RunInput):
        raise TypeError("input must be a RunInput")
    if signal is not None and not inspect.iscoroutinefunction(signal.wait):
        raise TypeError("signal must be an anyio or asyncio event")
    config, request = as_config(config), request_of(input)
    translator = Translator(
        request=request, sdk_version=FULLEST_VERSION, errors=config.errors, limits=config.limits
    )
    run = Run(config, translator, context=input.context, interaction=interaction)
    events = run_events(run)
    if on_progress is not None:
        events = _observed(events, on_progress, config.limits)
    turn = Turn(events, translator)
    await turn.run(_NoPage(turn, signal), *([] if signal is None else [signal.wait]))
    return result_of(translator)


@dataclass(frozen=True, slots=True)
class _NoPage:
    """Drops the parts. It looks at the signal too, since the agent may never suspend."""

    turn: Turn
    signal: Signal | None

    async def write(self, parts: object) -> None:
        if self.signal is not None and self.signal.is_set():
            self.turn.stop()

    def text_writer(self, empty_delta: Part) -> TextWriter:
        return self.write


async def _observed(
    events: AsyncGenerator[Any, None], observer: Callable[[Any], object], limits: Limits
) -> AsyncGenerator[Any, None]:
    async with aclosing(events):
        async for event in events:
            with logged("on_progress"):
                if inspect.isawaitable(seeing := observer(_copy(flatten(event), limits))):
                    await seeing
            yield event


def _copy(event: Any, limits: Limits) -> Any:
    try:
        return copy.deepcopy(event)
    except Exception:  # It holds something like a lock or a socket.
        return plain(event, limits)
