"""Workers that share a database and perhaps a store, either of which can fail at any moment."""

import asyncio
import copy
import json
import random
import time
from dataclasses import dataclass, field
from functools import cache, wraps
from inspect import signature
from types import SimpleNamespace
from unittest.mock import patch

from agentstream import ChatApp, reduce_parts
from agentstream.history import SqlHistory, metadata
from agentstream.history._database import Lane
from agentstream.history._migration import prepare
from agentstream.stores import MemoryStore, StoreError
from tests.client import frames
from tests.support import RAW_JSON

from .clock import Process, VirtualLoop

LEASE = 15
_JULIAN_DAY_OF_1970 = 2440587.5


@cache
def database():
    """One connection serves every run, since making tables and statements takes longest."""
    history = SqlHistory("sqlite://", lease=LEASE)
    runner = history._database.writes.runner
    runner.run(lambda db: prepare(db, creates_tables=True))
    history._is_prepared = True
    return history, runner._connection


class Outage:
    """With `is_down` each call fails, and with `is_flaky` some do, before or after their effect."""

    def __init__(self, rng):
        self._rng, self.is_down, self.is_flaky = rng, False, False

    def fails_before(self):
        return self.is_down or (self.is_flaky and self._rng.random() < 0.25)

    def fails_after(self):
        return self.is_flaky and self._rng.random() < 0.25


class _Connection:
    """Runs a whole transaction, a little later."""

    def __init__(self, world, process):
        self._world, self._process = world, process

    def start(self, work):
        loop, world = asyncio.get_running_loop(), self._world
        reply = loop.create_future()

        def run():
            try:
                if world.database.fails_before():
                    raise ConnectionError("The database is away")
                world.transactions += 1
                result = work(database()[1])
                if world.database.fails_after():
                    raise ConnectionError("The reply was lost")
                loop.call_later(world.delay(), reply.set_result, result)
            except Exception as error:
                reply.set_exception(error)

        loop.call_later(world.delay(), run)
        return reply

    def abandon(self, running):
        pass


class _Store:
    shared, lease = True, LEASE

    def __init__(self, world):
        self._world, self.memory = world, MemoryStore(lease=LEASE)

    def listen(self, *arguments):
        return self.memory.listen(*arguments)

    def __getattr__(self, name):
        getattr(self.memory, name)

        async def call(*arguments, **options):
            await asyncio.sleep(self._world.delay())
            if self._world.redis.fails_before():
                raise StoreError("Redis is away")
            result = await getattr(self.memory, name)(*arguments, **options)
            if self._world.redis.fails_after():
                raise StoreError("The reply was lost")
            return result

        return call

    def flush(self):
        self.memory = MemoryStore(lease=LEASE)


@dataclass
class Response:
    status: int | None = None
    headers: dict = field(default_factory=dict)
    body: bytes = b""
    is_complete: bool = False
    has_left: asyncio.Event = field(default_factory=asyncio.Event)

    def json(self):
        return json.loads(self.body)

    @property
    def parts(self):
        return frames(self.body)

    @property
    def message(self):
        return reduce_parts(self.parts)

    async def until(self, text):
        async with asyncio.timeout(100):
            while text.encode() not in self.body:
                await asyncio.sleep(0.01)
        return self

    async def whole(self):
        async with asyncio.timeout(100):
            while not self.is_complete:
                await asyncio.sleep(0.01)
        return self


class Worker(Process):
    def __init__(self, world, agent, **options):
        super().__init__()
        self.history = copy.copy(database()[0])
        lane = Lane(_Connection(world, self), 4, 10)
        self.history._database = SimpleNamespace(reads=lane, writes=lane, is_sqlite=False)
        self.app = ChatApp(agent, history=self.history, owner=_user, **options)
        self.was_hurt = False

    def start(self, coroutine):
        """As a task of this worker's."""
        task = asyncio.create_task(coroutine)
        asyncio.get_running_loop().owners[task] = self
        return task

    def freeze(self):
        self.was_hurt = True
        super().freeze()

    def open(self, method, path, body=None, **headers):
        """Makes a request, and gives its response while that is still coming."""
        response, unread = Response(), [b"" if body is None else json.dumps(body).encode()]
        path, _, query = path.partition("?")
        given = [(name.replace("_", "-").encode(), text.encode()) for name, text in headers.items()]
        scope = {"type": "http", "method": method, "path": path, "query_string": query.encode()}

        async def receive():
            if unread:
                return {"type": "http.request", "body": unread.pop()}
            await response.has_left.wait()
            return {"type": "http.disconnect"}

        async def send(message):
            if "status" in message:
                response.status = message["status"]
                response.headers = {k.decode(): v.decode() for k, v in message["headers"]}
            elif not response.has_left.is_set():
                response.body += message["body"]
                response.is_complete = not message.get("more_body")

        async def serve():
            await asyncio.sleep(0)  # So that a frozen worker does not begin.
            await self.app(scope | {"headers": RAW_JSON + given}, receive, send)

        response.task = self.start(serve())
        return response

    async def ask(self, method, path, body=None, **headers):
        return await self.open(method, path, body, **headers).whole()

    def send(self, text, chat="chat", id=None, **fields):
        message = {"id": id or text, "role": "user", "parts": [{"type": "text", "text": text}]}
        return self.open("POST", "/", {"id": chat, "message": message, **fields})

    async def load(self, chat="chat"):
        return (await self.ask("GET", f"/{chat}")).json()


async def _user(request):
    return request.headers.get("user", "ann")


class World:
    def __init__(self, seed=0):
        self.rng = random.Random(seed)
        self.database, self.redis = Outage(self.rng), Outage(self.rng)
        self.store, self.workers, self.transactions = _Store(self), [], 0

    def delay(self):
        return self.rng.choice((0.001, 0.002, 0.005, 0.02))

    def worker(self, agent, **options):
        self.workers.append(Worker(self, agent, **options))
        return self.workers[-1]

    def run(self, scenario):
        loop, start, connection = VirtualLoop(), time.time(), database()[1]
        with connection.begin():
            for table in metadata.sorted_tables:
                connection.execute(table.delete())
        connection.connection.create_function(
            "julianday", 1, lambda _: _JULIAN_DAY_OF_1970 + (start + loop.time()) / 86400
        )

        async def main():
            try:
                return await scenario
            finally:  # The dead wake, so that their tasks can be cancelled.
                self.database.is_flaky = self.database.is_down = False
                for worker in self.workers:
                    worker.thaw()

        clock = patch("agentstream.stores._memory.monotonic", loop.time)
        with clock, asyncio.Runner(loop_factory=lambda: loop) as runner:
            return runner.run(main())


def in_virtual_time(test):
    """Runs an async test whose first parameter is a `World`."""

    @wraps(test)
    def run(**arguments):
        world = World()
        world.run(test(world, **arguments))

    run.__signature__ = signature(test).replace(
        parameters=[*signature(test).parameters.values()][1:]
    )
    del run.__wrapped__
    return run
