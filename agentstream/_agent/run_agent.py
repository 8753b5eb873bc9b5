"""`run_agent`: one run, from input to result."""

import copy
import inspect
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any, Protocol

import anyio.lowlevel

from .._limits import Limits
from .._parts import UIMessage
from .._tasks import CHUNKS_PER_CHECKPOINT, Job, logged
from .._translator import Outcome, Translator, flatten
from .._turn import Turn
from .._values import plain
from .config import Agent, RunConfig, RunInput, as_config
from .result import RunResult, Snapshot
from .run import Run
from .source import run_events
from .transcript import FULLEST_VERSION, with_answer


class Signal(Protocol):
    """An anyio or asyncio event."""

    def is_set(self) -> bool: ...

    async def wait(self) -> object: ...


async def run_agent(
    config: RunConfig | Agent,
    input: RunInput,
    *,
    on_progress: Callable[[Any], object] | None = None,
    interaction: object = None,
    signal: Signal | None = None,
) -> RunResult:
    """Run an agent to its end. Whatever the agent does, this returns.

    `on_progress`, sync or async, gets a copy of each event. `interaction` may have the methods
    `ask`, `confirm`, `approve` and `withdraw`. Setting `signal` cancels the run.
    """
    if not isinstance(input, RunInput):
        raise TypeError("input must be a RunInput")
    if signal is not None and not inspect.iscoroutinefunction(signal.wait):
        raise TypeError("signal must be an anyio or asyncio event")
    config, request, job = as_config(config), input._request, Job()
    translator = Translator(
        request=request, sdk_version=FULLEST_VERSION, errors=config.errors, limits=config.limits
    )
    events = run_events(config, Run(config, request, input.context, interaction))
    if on_progress is not None:
        events = _observed(events, on_progress, config.limits)
    endings: list[tuple[UIMessage, Outcome]] = []

    async def keep(message: UIMessage, outcome: Outcome) -> None:
        endings.append((message, outcome))

    turn = Turn(events, translator, keep)

    async def work() -> None:
        frames, count = turn.frames(), 0
        try:
            async for _ in frames:
                if signal is not None and signal.is_set():
                    break
                if (count := count + 1) % CHUNKS_PER_CHECKPOINT == 0:
                    await anyio.lowlevel.checkpoint()
        except BaseException as error:
            if not job.is_stray(error):
                raise
            await turn.rescue()
        finally:
            job.protect()
            await frames.aclose()
            await turn.close()

    await job.run(work, *([] if signal is None else [signal.wait]))
    [(message, outcome)] = endings
    return RunResult(
        outcome=outcome,
        failure=translator.failure,
        message=message,
        messages=with_answer(request, message),
        pending_approvals=translator.pending_approvals(),
        snapshot=Snapshot._of(message, translator.usage),
    )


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
