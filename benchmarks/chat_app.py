"""What `ChatApp` costs for each token, for an agent that waits for each, as one on a model does."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any
from uuid import uuid4

from agentstream import ChatApp, UIMessageStreamResponse, allow_all
from agentstream.history import SqlHistory

from . import work
from .asgi import App, requesting
from .contenders.agentstream import discard
from .report import Report, Target, figure
from .timing import Settings, Trial, in_turns

_ROUNDS = 5


def chat_app(settings: Settings) -> Report:
    count, rounds = settings.sized(50_000), settings.rounds or _ROUNDS
    events = list(work.text(count))

    async def agent(run: object = None) -> AsyncIterator[Any]:
        for event in events:
            await asyncio.sleep(0)
            yield event

    def trial(name: str, app: App) -> Trial:
        return Trial(name, lambda: requesting(app, work.post(uuid4().hex)), events)

    history = SqlHistory("sqlite://")
    plain, posted, stored = trials = [
        Trial("plain response", lambda: UIMessageStreamResponse(agent()), events),
        trial("ChatApp with on_finish", ChatApp(agent, authorize=allow_all, on_finish=discard)),
        trial("ChatApp with history", ChatApp(agent, history=history, owner=work.one_user)),
    ]
    for each in in_turns(trials, rounds):
        each.time()
    asyncio.run(history.aclose())

    floor = min(plain.seconds)
    table = [["Set-up", "CPU a token", "Against plain"]]
    table += [
        [t.name, f"{figure(min(t.seconds) / count * 1e6)} µs", f"{figure(min(t.seconds) / floor)}x"]
        for t in trials
    ]
    targets = [
        Target(f"CPU against plain: {t.name}", min(t.seconds) / floor, "at most", 1.5)
        for t in (posted, stored)
    ]
    return Report(f"{count:,} awaited tokens", table, targets, f"Times are the best of {rounds}.")
