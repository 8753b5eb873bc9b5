"""A thousand streams at a model's pace, from one uvicorn worker."""

import asyncio
from dataclasses import dataclass
from functools import partial
from statistics import median

from .apps import SERVER
from .contenders import FASTEST, HAND_WRITTEN, OURS, UNCHECKED, Contender, peers
from .processes import Server, allow_many_sockets, uvicorn
from .readers import WARM_UP, Crowd, lost, p99, send
from .report import Report, Target, figure
from .timing import Settings, in_turns

_ROUNDS = 3


@dataclass(frozen=True)
class Usage:
    lost: int
    p99: float
    cpu: float
    kilobytes: float = 0.0


def summary(rounds: list[Usage]) -> Usage:
    """Whatever any round lost, and the median of the rest."""
    return Usage(
        sum(each.lost for each in rounds),
        median(each.p99 for each in rounds),
        median(each.cpu for each in rounds),
        median(each.kilobytes for each in rounds),
    )


def load(settings: Settings) -> Report:
    allow_many_sockets()
    crowd, rounds = Crowd(settings.sized(1_000), settings.sized(200)), settings.rounds or _ROUNDS
    # No target rests on the others. At their defaults, some peers would take a minute each.
    fastest = [peer for peer in peers(True) if peer in FASTEST]
    others = [HAND_WRITTEN, *fastest] if settings.peers else []
    runs: dict[Contender, list[Usage]] = {}
    for contender in [*in_turns([UNCHECKED, OURS], rounds), *others]:
        with uvicorn("streams", contender.name) as server:
            runs.setdefault(contender, []).append(asyncio.run(_measure(server, crowd)))

    usages = {contender: summary(each) for contender, each in runs.items()}
    ours, floor = usages[OURS], usages[UNCHECKED]
    table = [["Contender", "Deltas lost", "p99", "Server CPU", "Against unchecked", "Memory each"]]
    table += [
        [
            contender.name,
            figure(usage.lost),
            f"{usage.p99:.2f} s",
            f"{usage.cpu:.2f} s",
            f"{figure(usage.cpu / floor.cpu)}x",
            f"{usage.kilobytes:.1f} KB",
        ]
        for contender, usage in usages.items()
    ]
    targets = [
        Target("Deltas lost", ours.lost, "at most", 0, ""),
        Target("p99 of a stream's duration", ours.p99, "under", crowd.seconds + 0.5, " s"),
        Target(f"CPU against {UNCHECKED.name}", ours.cpu / floor.cpu, "at most", 1.3),
        Target("Memory per stream", ours.kilobytes, "at most", 40, " KB"),
    ]
    note = f"Under {SERVER}. The first two rows are medians of {rounds}, any others one run."
    return Report(crowd.title, table, targets, note)


async def _measure(server: Server, crowd: Crowd) -> Usage:
    read = partial(send, server.port, "/")
    await WARM_UP.gather(read)
    cpu = server.cpu_seconds()
    idle = peak = server.resident_bytes()
    gathering = asyncio.create_task(crowd.gather(read))
    while not gathering.done():
        await asyncio.wait([gathering], timeout=crowd.seconds / 20)
        peak = max(peak, server.resident_bytes())
    cpu = server.cpu_seconds() - cpu
    readings = gathering.result()
    return Usage(lost(readings, crowd.tokens), p99(readings), cpu, (peak - idle) / crowd.size / 1e3)
