"""Ten times the work: how much longer it takes, and whether memory grows with the tokens."""

import asyncio
import json
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

from agentstream import UIMessageStreamResponse, parse_request, reduce_events
from agentstream._approvals.keepers import in_process
from agentstream.events import approval_request
from agentstream.manifest import Change, build

from . import work
from .asgi import drain, source
from .contenders.agentstream import discard
from .report import Report, Target, figure
from .timing import Settings, Trial, cpu_time, in_turns
from .work import Event, WrongOutput

_ROUNDS = 5
_FACTOR = 10
_USER = {"id": "u", "role": "user", "parts": [{"type": "text", "text": "Go on."}]}

Exchange = tuple[list[Any], list[Event]]
"""The messages that are posted, and the events that answer them."""


def _history(count: int) -> Exchange:
    answer = reduce_events([*work.calls(1), *work.text(100)])
    messages = [{**(answer if n % 2 else _USER), "id": f"m{n}"} for n in range(count)]
    return [*messages, _USER], list(work.text(1))


def _continued(count: int) -> Exchange:
    return [_USER, reduce_events(work.calls(count))], list(work.text(1))


def _manifest(count: int) -> Exchange:
    files = [
        {"path": f"src/{n}.py", "bytes": n, "digest": f"{n:064x}", "executable": False}
        for n in range(count)
    ]
    return [_USER], [approval_request("c", "deploy", {}, manifest={"files": files})]


_EXCHANGES: dict[str, tuple[int, Callable[[int], Exchange]]] = {
    "tokens": (10_000, lambda count: ([_USER], list(work.text(count)))),
    "calls": (1_000, lambda count: ([_USER], list(work.calls(count)))),
    "messages of history": (500, _history),
    "calls in a continued message": (500, _continued),
    "files in a manifest": (1_000, _manifest),
}


def scaling(settings: Settings) -> Report:
    rounds = settings.rounds or _ROUNDS
    times = {}
    for name, (count, exchange) in _EXCHANGES.items():
        count = settings.sized(count)
        exchanges = exchange(count), exchange(count * _FACTOR)
        times[name, count] = _responding(name, exchanges, None, rounds)
        times[f"{name}, on_finish", count] = _responding(name, exchanges, discard, rounds)
    lines = settings.sized(2_000)
    times["lines in a manifest's diff", lines] = _comparing(lines, rounds)

    tokens = settings.sized(10_000)
    less, more = _peak_memory(tokens), _peak_memory(tokens * _FACTOR)

    table = [["What grows", "From", "Before", "At ten times", "Growth"]]
    for (name, count), (small, large) in times.items():
        cells = [f"{figure(seconds * 1000)} ms" for seconds in (small, large)]
        table.append([name, figure(count), *cells, f"{figure(large / small)}x"])
    cells = [f"{figure(size / 1000)} KB" for size in (less, more)]
    table.append(["tokens: peak memory", figure(tokens), *cells, f"{figure(more / less)}x"])

    growth, worst = max((large / small, name) for (name, _), (small, large) in times.items())
    targets = [
        Target(f"Time, at worst ({worst})", growth, "at most", 12),
        Target("Memory for tokens, without on_finish", more / less, "at most", 1.1),
    ]
    return Report("Ten times the work", table, targets, f"Times are the best of {rounds}.")


def _responding(
    name: str, exchanges: tuple[Exchange, Exchange], on_finish: Any, rounds: int
) -> tuple[float, float]:
    def trial(messages: list[Any], events: list[Event]) -> Trial:
        body = json.dumps({"id": "chat", "messages": messages}).encode()

        def respond() -> UIMessageStreamResponse:
            in_process.clear()  # Or each card would get a longer id than the one before.
            request = parse_request(body)
            return UIMessageStreamResponse(source(events), request=request, on_finish=on_finish)

        return Trial(name, respond, events)

    small, large = (trial(*exchange) for exchange in exchanges)
    # The small one is repeated, or its best time would profit from short quiet spells.
    for each, repeats in in_turns([(small, _FACTOR), (large, 1)], rounds):
        each.time(repeats)
    return min(small.seconds), min(large.seconds)


def _comparing(lines: int, rounds: int) -> tuple[float, float]:
    def compare(changes: list[Change], changed: int) -> None:
        for change in changes:
            if (added := build(changes=[change])["diffs"][0]["addedLines"]) != changed:
                raise WrongOutput(f"a diff of {changed} changed lines shows {added}")

    seconds: dict[int, list[float]] = {lines: [], lines * _FACTOR: []}
    for count, repeats in in_turns([(lines, _FACTOR), (lines * _FACTOR, 1)], rounds):
        before = [f"line {n}\n" for n in range(count)]
        after = [line if n % 50 else line.upper() for n, line in enumerate(before)]
        change = Change("file", "".join(before), "".join(after))
        taken, _ = cpu_time(partial(compare, [change] * repeats, len(before[::50])))
        seconds[count].append(taken / repeats)
    return min(seconds[lines]), min(seconds[lines * _FACTOR])


def _peak_memory(tokens: int) -> int:
    """Each event is made as it is asked for, so one that is kept shows."""

    async def measure() -> int:
        tracemalloc.start()
        try:
            await drain(UIMessageStreamResponse(source(work.text(tokens))))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    return asyncio.run(measure())
