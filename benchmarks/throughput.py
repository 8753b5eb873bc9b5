"""One long response into a `send` that costs almost nothing: text, and tool calls."""

import asyncio
from collections.abc import AsyncIterator
from statistics import median

from . import work
from .asgi import read_into, source
from .contenders import (
    AGENTA,
    HAND_WRITTEN,
    OURS,
    OURS_SAVING,
    PEERS,
    PYDANTIC_AI,
    UNCHECKED,
    Contender,
    peers,
)
from .report import Report, Target, figure, ratio
from .timing import Settings, Trial, in_turns
from .work import Event

_ROUNDS = 5


def tokens(settings: Settings) -> Report:
    count = settings.sized(30_000)
    events = list(work.text(count))
    report = _race(f"{count:,} text deltas", "Deltas", count, events, settings)
    report.targets.extend(
        [
            _speed(report, UNCHECKED, 0.7),
            _speed(report, PYDANTIC_AI, 20),
            _speed(report, AGENTA, 20),
            _speed_against_peers(report, 2),
            Target("Deltas held back", asyncio.run(_held_back(events)), "at most", 0, ""),
        ]
    )
    return report


def tools(settings: Settings) -> Report:
    count = settings.sized(3_000)
    events = list(work.calls(count))
    report = _race(f"{count:,} calls with results", "Pairs", count, events, settings)
    report.targets.extend([_speed(report, UNCHECKED, 0.25), _speed_against_peers(report, 1)])
    return report


def records(settings: Settings) -> Report:
    count = settings.sized(3_000)
    report = _race(
        f"{count:,} calls of 8 small records", "Pairs", count, list(work.records(count)), settings
    )
    report.targets.extend(
        [
            _speed(report, UNCHECKED, 0.12),
            _speed(report, PYDANTIC_AI, 5),
            _speed_against_peers(report, 0.8),
        ]
    )
    return report


def _race(title: str, unit: str, count: int, events: list[Event], settings: Settings) -> Report:
    contenders = [UNCHECKED, OURS, OURS_SAVING, HAND_WRITTEN, *peers(settings.peers)]
    trials = [_trial(contender, events) for contender in contenders]
    rounds = settings.rounds or _ROUNDS
    for trial in in_turns(trials, rounds):
        trial.time()

    rates = {trial.name: count / min(trial.seconds) for trial in trials}
    table = [["Contender", f"{unit} per CPU second", "agentstream is", "Best", "Median", "Sent"]]
    table += [
        [
            trial.name,
            figure(rates[trial.name]),
            f"{figure(rates[OURS.name] / rates[trial.name])}x",
            f"{figure(min(trial.seconds) * 1000)} ms",
            f"{figure(median(trial.seconds) * 1000)} ms",
            f"{trial.size / 1e6:.1f} MB",
        ]
        for trial in trials
    ]
    return Report(title, table, [], f"Rates are from the best round of {rounds}.", rates)


def _trial(contender: Contender, events: list[Event]) -> Trial:
    respond, native = contender.respond, contender.native(events)
    return Trial(contender.name, lambda: respond(source(native)), events)


def _speed(report: Report, other: Contender, limit: float) -> Target:
    measured = ratio(report.rates[OURS.name], report.rates.get(other.name))
    return Target(f"Speed against {other.name}", measured, "at least", limit)


def _speed_against_peers(report: Report, limit: float) -> Target:
    rates = [report.rates[peer.name] for peer in PEERS if peer.name in report.rates]
    fastest = max(rates) if len(rates) == len(PEERS) else None
    return Target(
        "Speed against the fastest peer", ratio(report.rates[OURS.name], fastest), "at least", limit
    )


async def _held_back(events: list[Event]) -> int:
    """How many deltas had not reached `send` when the source was asked for more."""
    chunks: list[bytes] = []
    held = 0

    async def watched() -> AsyncIterator[Event]:
        nonlocal held
        for event in events:
            before = len(chunks)
            yield event
            sent = work.parts_of(b"".join(chunks[before:]))
            held += work.deltas_of(sent) != work.deltas_of([event])

    await read_into(chunks, OURS.respond(watched()))
    return held
