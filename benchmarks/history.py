"""How the cost of a turn, a listing and the inbox grows with what a history holds."""

import asyncio
import json
import sqlite3
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

from agentstream import ChatApp, RunConfig, reduce_events
from agentstream._chat.stored_chat import ChatRecord, StoredChat
from agentstream.history import Chat, SqlHistory
from agentstream.history._rows import new_row

from . import work
from .asgi import read_into, requesting
from .report import Report, Target, figure
from .timing import Settings, in_turns
from .work import WrongOutput

_ROUNDS = 15


def history(settings: Settings) -> Report:
    rounds = settings.rounds or _ROUNDS
    lengths = settings.sized(200), settings.sized(2_000)
    counts = settings.sized(1_000), settings.sized(100_000)
    with tempfile.TemporaryDirectory() as folder:
        turns = asyncio.run(_turns(folder, lengths, rounds))
        lists, inboxes = asyncio.run(_pages(folder, counts, rounds))
    table = [["Work", "Size", "CPU time", "Size", "CPU time", "Growth"]]
    for name, (few, many), (small, large) in (
        ("A turn, by messages", lengths, turns),
        ("A listing, by chats", counts, lists),
        ("`pending()`, by chats", counts, inboxes),
    ):
        times = [f"{figure(seconds * 1000)} ms" for seconds in (small, large)]
        table.append(
            [name, figure(few), times[0], figure(many), times[1], f"{figure(large / small)}x"]
        )
    targets = [
        Target("A turn, at ten times the messages", turns[1] / turns[0], "at most", 12),
        Target("A listing, at a hundred times the chats", lists[1] / lists[0], "at most", 2),
        Target("`pending()`, at a hundred times the chats", inboxes[1] / inboxes[0], "at most", 2),
    ]
    return Report("A history in SQLite", table, targets, f"Times are the best of {rounds}.")


def conversation(length: int) -> list[dict[str, Any]]:
    """Questions of a few words, and answers of one call with its result and 100 tokens."""
    question = json.dumps(json.loads(work.post())["messages"][0])
    answer = json.dumps(reduce_events([*work.calls(1), *work.text(100)]))
    return [
        json.loads(answer.replace("call-0", f"call-{n}") if n % 2 else question) | {"id": f"m{n}"}
        for n in range(length)
    ]


async def fill(stored: SqlHistory, chat_id: str, messages: list[Any]) -> None:
    now, rows, parent_id = datetime.now(UTC), [], None
    for position, message in enumerate(messages):
        rows.append((row := new_row(message, parent_id, position, now), message))
        parent_id = row.id
    chat = StoredChat(stored, len, chat_id, None, [], ChatRecord())
    await chat.write(chat.change(chat.record, rows, new=Chat(chat_id, "user", "", now, "", "")))


async def _turns(folder: str, lengths: tuple[int, int], rounds: int) -> list[float]:
    stored, events = SqlHistory(f"sqlite:///{folder}/turns.db"), list(work.text(100))
    app = ChatApp(lambda run: events, history=stored, owner=work.one_user)
    for n, length in enumerate(lengths):
        await fill(stored, str(n), conversation(length))

    async def turn(n: int) -> bytes:
        return await read_into([], requesting(app, work.post(str(n), message_id=uuid4().hex)))

    times = await _best(turn, lambda _, body: work.verify(body, events), rounds)
    await stored.aclose()
    return times


async def _pages(folder: str, counts: tuple[int, int], rounds: int) -> list[list[float]]:
    """All the chats are one user's, and each has a card that waits, which is the worst case."""
    histories = [SqlHistory(f"sqlite:///{folder}/list-{n}.db") for n in (0, 1)]
    for n, count in enumerate(counts):
        await histories[n].find(["none"])  # It makes the tables.
        rows = [(uuid4().hex, time) for time in range(count)]
        with closing(sqlite3.connect(f"{folder}/list-{n}.db")) as database, database:
            for values in (
                "agentstream_chats VALUES (?, 'user', 'A title', ?, '', '', NULL, 0, 0, '{}')",
                f"agentstream_cards VALUES (?, 'key', 'user', 'agent', ?, {2**55}, '{{}}')",
            ):
                database.executemany(f"INSERT INTO {values}", rows)
    config = RunConfig(list, name="agent")
    apps = [ChatApp(config, history=each, owner=work.one_user) for each in histories]

    def check(n: int, page: dict[str, Any]) -> None:
        if len(page.get("chats") or page["approvals"]) != min(counts[n], 50):
            raise WrongOutput("a page is not full")

    lists = await _best(lambda n: apps[n].chats.list("user"), check, rounds)
    inboxes = await _best(lambda n: apps[n].pending(), check, rounds)
    for each in histories:
        await each.aclose()
    return [lists, inboxes]


async def _best(
    act: Callable[[int], Awaitable[Any]], check: Callable[[int, Any], None], rounds: int
) -> list[float]:
    """For the small case, 0, and the large one."""
    times: list[list[float]] = [[], []]
    for n in in_turns([0, 1], rounds):
        start = time.process_time()
        result = await act(n)
        times[n].append(time.process_time() - start)
        check(n, result)
    return list(map(min, times))
