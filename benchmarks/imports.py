"""From a new interpreter to the end of a first response, so that no lazy import is missed."""

import subprocess
import sys

from .contenders import (
    AGENTA,
    AI_SDK_STREAM,
    HAND_WRITTEN,
    OURS,
    PYDANTIC_AI,
    VERCEL_AI,
    Contender,
    peers,
)
from .processes import child_options
from .report import Report, Target, figure, ratio
from .timing import Settings, in_turns

_ROUNDS = 3
_FIRST_RESPONSE = """
import sys, time
from benchmarks import work
start = time.process_time()
import asyncio
from benchmarks import asgi, contenders
contender, events = contenders.BY_NAME[sys.argv[1]], list(work.text(1))
app = contender.respond(asgi.source(contender.native(events)))
body = asyncio.run(asgi.read_into([], app))
seconds = time.process_time() - start
work.verify(body, events)
print(seconds, len(sys.modules))
"""


def imports(settings: Settings) -> Report:
    present = peers(settings.peers)
    others = [peer for peer in (PYDANTIC_AI, VERCEL_AI, AGENTA, AI_SDK_STREAM) if peer in present]
    runs = {contender: [] for contender in [OURS, HAND_WRITTEN, *others]}
    rounds = settings.rounds or _ROUNDS
    for contender in in_turns(list(runs), rounds):
        runs[contender].append(_first_response(contender))

    # The best round is never one that had to compile the modules.
    best = {contender: min(results) for contender, results in runs.items()}
    times = {contender: seconds for contender, (seconds, _) in best.items()}
    table = [["Contender", "CPU time", "agentstream takes", "Modules loaded"]]
    for contender, (seconds, modules) in best.items():
        share = f"{figure(times[OURS] / seconds)}x"
        table.append([contender.name, f"{figure(seconds * 1000)} ms", share, figure(modules)])
    share = ratio(times[OURS], times.get(PYDANTIC_AI))
    target = Target("Time against pydantic-ai", share, "under", 1 / 3)
    return Report("Import and first response", table, [target], f"Times are the best of {rounds}.")


def _first_response(contender: Contender) -> tuple[float, int]:
    command = [sys.executable, "-c", _FIRST_RESPONSE, contender.name]
    *_, seconds, modules = subprocess.check_output(command, **child_options()).split()
    return float(seconds), int(modules)
