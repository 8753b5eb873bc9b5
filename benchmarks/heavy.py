"""The heaviest requests within the limits: how long each blocks the event loop, and its memory."""

import asyncio
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from agentstream import ChatApp, RunConfig, allow_all, tool
from agentstream._base.limits import MOST_PARTS_CONTINUED
from agentstream.history import SqlHistory

from . import work
from .asgi import drain, requesting
from .processes import child_options
from .report import Report, Target, figure
from .timing import Settings

_VALUES, _BYTES = 1_000_000, 31 * 2**20


def _answer(*parts: str) -> str:
    return '{"id":"a","role":"assistant","parts":[%s]}' % ",".join(parts)  # noqa: UP031


def _call(n: int, rest: str = '"state":"input-available","input":{}') -> str:
    return f'{{"type":"tool-t","toolCallId":"c{n}",{rest}}}'


def _output(item: str, count: int) -> str:
    return _answer(
        _call(0, f'"state":"output-available","input":{{}},"output":[{",".join([item] * count)}]')
    )


def _question(part: str) -> str:
    return f'{{"id":"u","role":"user","parts":[{part}]}}'


_FORGED = '"state":"approval-requested","input":{},"approval":{"id":"x"}'

# Each gives the posted messages, at this share of the limits.
_BODIES: dict[str, Callable[[float], str]] = {
    "a continued message of open calls": lambda s: _answer(
        *map(_call, range(int(s * MOST_PARTS_CONTINUED)))
    ),
    "a continued message of forged cards": lambda s: _answer(
        *(_call(n, _FORGED) for n in range(int(s * MOST_PARTS_CONTINUED)))
    ),
    "a continued message past the limit of parts": lambda s: _answer(
        *map(_call, range(int(s * 150_000)))
    ),
    "a continued result of empty objects": lambda s: _output("{}", int(s * _VALUES / 2)),
    "a continued result of long integers": lambda s: _output("1" * 25, int(s * _VALUES)),
    "a history of small messages": lambda s: ",".join(
        [_question('{"type":"text","text":""}')] * int(s * _VALUES / 7)
    ),
    "a history of calls": lambda s: (
        f"{_answer(*map(_call, range(int(s * 150_000))))},{_question('')}"
    ),
    "a question of one long text": lambda s: _question(
        f'{{"type":"text","text":"😀{"x" * int(s * _BYTES)}"}}'
    ),
    "with history: a question of one long text": lambda s: _question(
        f'{{"type":"text","text":"😀{"x" * int(s * _BYTES)}"}}'
    ),
    "with history: a question of many parts": lambda s: _question(
        ",".join(['{"type":"text","text":""}'] * int(s * _VALUES / 3))
    ),
}


def heavy(settings: Settings) -> Report:
    rows = []
    for name, messages in list(_BODIES.items())[: None if settings.scale >= 1 else 1]:
        body = f'{{"id":"chat","messages":[{messages(min(settings.scale, 1))}]}}'.encode()
        report = subprocess.check_output(
            [sys.executable, "-m", __name__, name], input=body, **child_options()
        )
        rows.append((name, len(body) / 1e6, *json.loads(report)))
    table = [["Request", "Body", "Status", "Longest block", "Memory"]]
    table += [
        [name, f"{figure(size)} MB", str(status), f"{figure(block)} s", f"{figure(memory)} MB"]
        for name, size, status, block, memory in rows
    ]
    targets = [
        Target(
            "Longest block of the event loop", max(row[3] for row in rows), "at most", 0.5, " s"
        ),
        Target("Most memory", max(row[4] for row in rows), "at most", 400, " MB"),
    ]
    return Report(
        "The heaviest requests", table, targets, "Each has a process of its own, and runs once."
    )


async def _measure(name: str, folder: str) -> list[float]:
    config = RunConfig(
        lambda run: f"{len(run.messages)} messages", tools=[tool(name="t")(lambda: None)]
    )
    stored = (
        {"history": SqlHistory(f"sqlite:///{folder}/chats.db"), "owner": work.one_user}
        if "with history" in name
        else {}
    )
    app, status = ChatApp(config, authorize=allow_all, **stored), []

    async def watched(scope: Any, receive: Any, send: Any) -> None:
        await app(
            scope, receive, lambda message: status.append(message.get("status")) or send(message)
        )

    await drain(requesting(app, work.post("warm-up")))
    before, longest = _peak_megabytes(), 0.0
    task = asyncio.create_task(drain(requesting(watched, sys.stdin.buffer.read())))
    while not task.done():
        start = time.monotonic()
        await asyncio.sleep(0.001)
        longest = max(longest, time.monotonic() - start)
    await task
    return [status[0], longest, _peak_megabytes() - before]


def _peak_megabytes() -> float:
    """Linux's `getrusage` would count the peak of the parent process too."""
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 1e3
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(asyncio.run(_measure(sys.argv[1], folder))))
