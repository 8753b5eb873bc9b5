"""How a turn's cost grows with its chat, and a listing's with the number of chats."""

import asyncio
import json
import sqlite3
import tempfile
import time
from contextlib import closing
from uuid import uuid4

from agentstream import ChatApp, reduce_events
from agentstream._server.stored_chat import StoredChat, TurnRecord
from agentstream.history import SqlHistory

from . import work
from .asgi import App, read_into, requesting
from .report import Report, Target, figure
from .timing import Settings, in_turns
from .work import WrongOutput

_ROUNDS = 15


def history(settings: Settings) -> Report:
    rounds = settings.rounds or _ROUNDS
    lengths, counts = (
        (settings.sized(200), settings.sized(2_000)),
        (settings.sized(1_000), settings.sized(100_000)),
    )
    with tempfile.TemporaryDirectory() as folder:
        turns, lists = (
            asyncio.run(_turns(folder, lengths, rounds)),
            asyncio.run(_lists(folder, counts, rounds)),
        )
    table = [["Work", "Size", "CPU time", "Size", "CPU time", "Growth"]]
    for name, sizes, (small, large) in (
        ("A turn, by messages", lengths, turns),
        ("A listing, by chats", counts, lists),
    ):
        cells = [
            figure(sizes[0]),
            f"{figure(small * 1000)} ms",
            figure(sizes[1]),
            f"{figure(large * 1000)} ms",
        ]
        table.append([name, *cells, f"{figure(large / small)}x"])
    targets = [
        Target("A turn, at ten times the messages", turns[1] / turns[0], "at most", 12),
        Target("A listing, at a hundred times the chats", lists[1] / lists[0], "at most", 2),
    ]
    return Report("A history in SQLite", table, targets, f"Times are the best of {rounds}.")


async def _turns(folder: str, lengths: tuple[int, int], rounds: int) -> list[float]:
    stored, events = SqlHistory(f"sqlite:///{folder}/turns.db"), list(work.text(100))
    app = ChatApp(lambda run: events, history=stored, owner=work.one_user)
    pair = [json.loads(work.post())["messages"][0], reduce_events([*work.calls(1), *events])]
    times: list[list[float]] = [[], []]
    for n, length in enumerate(lengths):
        messages = [pair[position % 2] | {"id": f"m{position}"} for position in range(length)]
        await StoredChat(stored, str(n), None, []).write(
            0, messages, TurnRecord(), in_place=False, owner="user"
        )
    for n in in_turns([0, 1], rounds):
        seconds, body = await _timed(requesting(app, work.post(str(n), message_id=uuid4().hex)))
        work.verify(body, events)
        times[n].append(seconds)
    await stored.aclose()
    return list(map(min, times))


async def _lists(folder: str, counts: tuple[int, int], rounds: int) -> list[float]:
    """All the chats are one user's, which is the worst case."""
    histories, times = [SqlHistory(f"sqlite:///{folder}/list-{n}.db") for n in (0, 1)], [[], []]
    for n, count in enumerate(counts):
        await histories[n].chat("none")  # It makes the tables.
        with closing(sqlite3.connect(f"{folder}/list-{n}.db")) as database, database:
            rows = ((uuid4().hex, time) for time in range(count))
            database.executemany(
                "INSERT INTO agentstream_chats VALUES (?, 'user', 'A title', ?, '', '{}')", rows
            )
    apps = [ChatApp(list, history=each, owner=work.one_user) for each in histories]
    for n in in_turns([0, 1], rounds):
        seconds, body = await _timed(requesting(apps[n], line="GET /"))
        if len(json.loads(body)["chats"]) != min(counts[n], 50):
            raise WrongOutput("a listing is not a full page")
        times[n].append(seconds)
    for each in histories:
        await each.aclose()
    return list(map(min, times))


async def _timed(app: App) -> tuple[float, bytes]:
    start = time.process_time()
    body = await read_into([], app)
    return time.process_time() - start, body
