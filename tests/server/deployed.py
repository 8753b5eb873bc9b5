"""One worker of a deployment with a history: an ASGI app, and a task queue's broker."""

import os
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
from fastapi import FastAPI
from taskiq_redis import ListQueueBroker

from agentstream.history import SqlHistory
from agentstream.stores import MemoryStore, RedisStore

from .errand import errand_config
from .ledger_agent import ledger_config
from .owned import owned

FOLDER, REDIS = Path(os.environ["TEST_FOLDER"]), os.environ.get("TEST_REDIS_URL")
history = SqlHistory(os.environ["TEST_DATABASE_URL"])
store = RedisStore(REDIS) if REDIS else MemoryStore()


def note(text):
    with (FOLDER / "notes").open("a") as notes:
        print(text, file=notes)


async def wait_while_held(place):
    """A test holds every run at a place by making a file of that name."""
    if (FOLDER / place).exists():
        note(f"held:{place}")
    while (FOLDER / place).exists():
        await anyio.sleep(0.005)


def on_finish(message, outcome, run):
    note(f"{outcome}:{run.request.chat_id}")


errand = errand_config(note, wait_while_held)
backends = {
    "errand": owned(errand, history, store=store, recover=True),
    "plain": owned(errand, history, store=store, on_finish=on_finish, when_busy="interrupt"),
    **{
        f"ledger/{v}": owned(ledger_config(FOLDER), history, store=store, sdk_version=v)
        for v in (5, 6, 7)
    },
}


@asynccontextmanager
async def lifespan(app):
    yield
    async with anyio.create_task_group() as group:
        for backend in backends.values():
            group.start_soon(backend.drain, float(os.environ.get("TEST_DRAIN", 0.1)))


app = FastAPI(lifespan=lifespan)
for path, backend in backends.items():
    app.include_router(backend.router(), prefix=f"/{path}")

broker = ListQueueBroker(REDIS or "redis://unused", socket_timeout=None)


@broker.task(task_name="ask")
async def ask(path, chat_id, text):
    result = await backends[path].run(chat_id, text, owner="ann")
    note(f"job:{chat_id}:{result.outcome}")
