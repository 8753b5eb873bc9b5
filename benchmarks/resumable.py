"""What `ChatApp` costs over a plain stream, with each store, a history, and pages reloading."""

import asyncio
import random
import time
import uuid
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from statistics import median

import redis

from tests.programs import PostgresServer, RedisServer, sql

from . import work
from .apps import SERVER
from .load import Usage, summary
from .processes import Server, allow_many_sockets, postgres_cpu_seconds, uvicorn
from .readers import WARM_UP, Crowd, Reading, fetch, lost, p99, send
from .report import Report, Target, figure
from .timing import Settings, in_turns

_ROUNDS = 3
_PLAIN, _ELSEWHERE = "plain stream", "RedisStore, all resume on a second worker"
_MEMORY, _POSTGRES = "MemoryStore", "history on PostgreSQL"
_WITH_TARGETS = [_PLAIN, _MEMORY, _POSTGRES, _ELSEWHERE]


def resumable(settings: Settings) -> Report:
    allow_many_sockets()
    crowd, rounds = Crowd(settings.sized(500), settings.sized(200)), settings.rounds or _ROUNDS
    runs, in_service, late = defaultdict(list), defaultdict(list), defaultdict(int)
    with (
        RedisServer() as store,
        redis.from_url(store.url) as client,
        PostgresServer() as postgres,
        uvicorn("chats", store.url, database := postgres.new_database()) as first,
        uvicorn("chats", store.url, database) as second,
    ):
        rng = random.Random(0)
        scenarios: dict[str, Callable[[Crowd], Awaitable[Reading]]] = {
            _PLAIN: partial(send, first.port, "/plain"),
            _MEMORY: partial(send, first.port, "/memory"),
            "MemoryStore, all resume": partial(_reload, first.port, first.port, "/memory", rng),
            "RedisStore": partial(send, first.port, "/redis"),
            _ELSEWHERE: partial(_reload, first.port, second.port, "/redis", rng),
            _POSTGRES: partial(send, first.port, "/postgres"),
        }

        def cpu_seconds(name: str) -> tuple[float, float]:
            """The workers', and that of the service which the scenario uses."""
            workers = first.cpu_seconds() + second.cpu_seconds()
            if name == _POSTGRES:
                return workers, postgres_cpu_seconds(database)
            used = client.info("cpu")
            return workers, used["used_cpu_sys"] + used["used_cpu_user"]

        async def warm_up() -> None:
            await asyncio.gather(*map(WARM_UP.gather, scenarios.values()))

        asyncio.run(warm_up())
        others = [name for name in scenarios if name not in _WITH_TARGETS]
        for name in [*in_turns(_WITH_TARGETS, rounds), *others]:
            before = cpu_seconds(name)
            readings = asyncio.run(crowd.gather(scenarios[name]))
            after = cpu_seconds(name)
            cpu = after[0] - before[0]
            runs[name].append(Usage(lost(readings, crowd.tokens), p99(readings), cpu))
            in_service[name].append(after[1] - before[1])
            late[name] += sum(not reading.whole for reading in readings)
            if name == _POSTGRES:
                _check_stored(second, crowd)
        postgres_version = sql(database, "SHOW server_version")[0][0].split()[0]
        versions = f"Redis {client.info('server')['redis_version']}, PostgreSQL {postgres_version}"

    usages = {name: summary(runs[name]) for name in scenarios}
    plain = usages[_PLAIN].cpu
    table = [["Set-up", "Deltas lost", "p99", "Workers' CPU", "Against plain", "Service's CPU"]]
    table += [
        [
            name,
            figure(usage.lost),
            f"{usage.p99:.2f} s",
            f"{usage.cpu:.2f} s",
            f"{figure(usage.cpu / plain)}x",
            f"{median(in_service[name]):.2f} s" if "Redis" in name or name == _POSTGRES else "",
        ]
        for name, usage in usages.items()
    ]
    targets = [
        Target("Deltas lost", sum(usage.lost for usage in usages.values()), "at most", 0, ""),
        Target("Readers too late to resume", sum(late.values()), "at most", 0, ""),
        Target("CPU against plain: MemoryStore", usages[_MEMORY].cpu / plain, "at most", 1.5),
        Target(
            "CPU against plain: Redis, all resume", usages[_ELSEWHERE].cpu / plain, "at most", 2.2
        ),
        Target("CPU against plain: PostgreSQL", usages[_POSTGRES].cpu / plain, "at most", 2),
    ]
    note = f"Under {SERVER}; {versions}. Judged rows are medians of {rounds}, others one run."
    return Report(f"{crowd.title}, resumable", table, targets, note)


def _check_stored(server: Server, crowd: Crowd) -> None:
    """Raise unless the latest chats hold the whole answer."""
    answer = "".join(work.deltas_of(work.text(crowd.tokens)))
    for chat in server.get(f"/postgres?limit={min(crowd.size, 20)}")["chats"]:
        parts = server.get(f"/postgres/{chat['id']}")["messages"][-1]["parts"]
        if "".join(part.get("text", "") for part in parts) != answer:
            raise work.WrongOutput("an answer in PostgreSQL is not the one that was sent")


async def _reload(
    port: int, next_port: int, path: str, rng: random.Random, crowd: Crowd
) -> Reading:
    """Leave at a random point, as a reloaded page does, and read the answer from its start."""
    chat_id, start = uuid.uuid4().hex, time.monotonic()
    leave_after = rng.uniform(0.1, 0.7) * crowd.seconds
    left = await send(port, path, crowd, chat_id=chat_id, leave_after=leave_after)
    resumed = await fetch(next_port, f"GET {path}/{chat_id}/stream")
    seconds = time.monotonic() - start
    # 204 says that nothing is running, which cannot be true before the agent's last token.
    if left.status == 200 and resumed.status == 204 and seconds >= crowd.seconds:
        return replace(left, seconds=seconds)
    return replace(resumed, seconds=seconds, before_leaving=left)
