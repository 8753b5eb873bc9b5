"""What a whole turn with a history costs, beside the least that could store one, and a peer."""

import asyncio
import gc
import tempfile
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from typing import Any
from uuid import uuid4

from . import backends, work
from .asgi import App, read_into, requesting
from .contenders import PYDANTIC_AI, go_offline, peers
from .history import conversation
from .report import Report, Target, figure, ratio
from .timing import Settings, in_turns
from .work import WrongOutput

_ROUNDS = 5
_DELTAS = 20
_NEW_CHATS, _TURNS_IN_LONG_CHAT = 30, 6
"""How many turns one round times together. An agent's turn in the long chat is timed alone."""
_AFTERMATH = 0.02
"""Seconds, so that what a turn does after its last byte is counted too."""

FLOOR, OURS = "plain response and two inserts", "ChatApp"
OURS_WITH_AGENT = "ChatApp, pydantic-ai agent"
BY_HAND, BY_HAND_FASTEST = "by hand, pydantic-ai agent", "by hand, pydantic-ai agent, no keepalive"


class Model:
    """The scripted answer that every backend gives."""

    def __init__(self) -> None:
        self.events = list(work.text(_DELTAS))
        self.messages_seen = 0

    async def deltas(self, messages: Any) -> AsyncIterator[str]:
        self.messages_seen = len(messages)
        for delta in work.deltas_of(self.events):
            yield delta


def turns(settings: Settings) -> Report:
    length, rounds = settings.sized(1_000) * 2, settings.rounds or _ROUNDS
    with tempfile.TemporaryDirectory() as folder:
        new, long = asyncio.run(_measure(folder, settings, length, rounds))

    sizes = {"a new chat": new, f"{length:,} messages": long}
    table = [["Backend"]]
    for size in sizes:
        table[0] += [f"CPU: {size}", "Against plain", "Turns a second a core"]
    for name in new:
        row = [name]
        for times in sizes.values():
            against_floor = f"{figure(times[name] / times[FLOOR])}x"
            row += [f"{figure(times[name] * 1000)} ms", against_floor, figure(1 / times[name])]
        table.append(row)

    targets = [
        Target(f"CPU against plain and two inserts: {size}", t[OURS] / t[FLOOR], "at most", limit)
        for (size, t), limit in zip(sizes.items(), (3, 5), strict=True)
    ]
    for size, times in sizes.items():
        fastest = min(times[BY_HAND], times[BY_HAND_FASTEST]) if BY_HAND in times else None
        share = ratio(times.get(OURS_WITH_AGENT), fastest)
        targets.append(Target(f"CPU against by hand, same agent: {size}", share, "under", 1))
    note = f"Times are the mean of a turn, in the best round of {rounds}."
    return Report(f"A turn of {_DELTAS} deltas, in SQLite", table, targets, note)


async def _measure(
    folder: str, settings: Settings, length: int, rounds: int
) -> list[dict[str, float]]:
    """Each backend's CPU seconds for a turn: in a new chat, and in the long one."""
    makers = {FLOOR: backends.two_inserts, OURS: backends.chat_app}
    if PYDANTIC_AI in peers(settings.peers):
        go_offline()
        makers |= {
            OURS_WITH_AGENT: backends.chat_app_with_agent,
            BY_HAND: backends.by_hand,
            BY_HAND_FASTEST: backends.by_hand_at_its_fastest,
        }
    model, messages = Model(), conversation(length)
    new, long = defaultdict(list), defaultdict(list)
    async with AsyncExitStack() as stack:
        apps = {
            name: await stack.enter_async_context(make(f"{folder}/{n}.db", model.deltas, messages))
            for n, (name, make) in enumerate(makers.items())
        }
        for name, app in apps.items():
            await check_memory(name, app, model, length)
        gc.freeze()
        stack.callback(gc.unfreeze)
        for name in in_turns(list(apps), rounds):
            chat_ids = [uuid4().hex for _ in range(settings.sized(_NEW_CHATS))]
            new[name].append(await _cpu_a_turn(apps[name], model, chat_ids))
            repeats = _TURNS_IN_LONG_CHAT if name in (FLOOR, OURS) else 1
            chat_ids = [backends.LONG_CHAT] * repeats
            long[name].append(await _cpu_a_turn(apps[name], model, chat_ids))
    return [{name: min(times[name]) for name in apps} for times in (new, long)]


async def check_memory(name: str, app: App, model: Model, length: int) -> None:
    """Raise unless the model gets the stored chat, and a turn adds to it. It also warms up."""
    seen = []
    for _ in range(2):
        await _cpu_a_turn(app, model, [backends.LONG_CHAT])
        seen.append(model.messages_seen)
    if name != FLOOR and not length < seen[0] == seen[1] - 2:
        raise WrongOutput(f"{name}: in a chat of {length} messages, two turns saw {seen}")


async def _cpu_a_turn(app: App, model: Model, chat_ids: list[str]) -> float:
    """`process_time` counts every thread, so SQLite's share too."""
    requests = [requesting(app, work.post(each, message_id=uuid4().hex)) for each in chat_ids]
    start = time.process_time()
    bodies = [await read_into([], request) for request in requests]
    await asyncio.sleep(_AFTERMATH)
    seconds = time.process_time() - start
    for body in bodies:
        work.verify(body, model.events)
    return seconds / len(chat_ids)
