"""Backends that answer a question and store both, for `turns.py`.

Each takes the path of its SQLite file, the model, and the messages to put in `LONG_CHAT`.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import orjson
from sqlalchemy import Column, Integer, LargeBinary, MetaData, String, Table, insert, select
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine
from starlette.requests import Request

from agentstream import ChatApp, UIMessageStreamResponse, parse_request
from agentstream.history import SqlHistory

from . import work
from .asgi import App
from .history import fill

LONG_CHAT = "long"

Model = Callable[[Any], AsyncIterator[str]]
"""From the chat's messages to the answer's deltas."""

_ROWS = Table(
    "messages",
    MetaData(),
    Column("id", Integer, primary_key=True),
    Column("chat_id", String, index=True),
    Column("json", LargeBinary),
)


@asynccontextmanager
async def two_inserts(path: str, model: Model, messages: list[Any]) -> AsyncIterator[App]:
    """The floor. It commits the question and the answer, and reads nothing."""

    async def app(scope: Any, receive: Any, send: Any) -> None:
        request = parse_request(await Request(scope, receive).body())

        async def save(message: Any, outcome: object = None) -> None:
            await _insert(engine, request.chat_id, [orjson.dumps(message)])

        await save(request.messages[-1])
        answer = model(request.messages)
        await UIMessageStreamResponse(answer, request=request, on_finish=save)(scope, receive, send)

    async with _database(path) as engine:
        await _insert(engine, LONG_CHAT, list(map(orjson.dumps, messages)))
        yield app


def chat_app(path: str, model: Model, messages: list[Any]) -> Any:
    return _chat_app(path, lambda run: model(run.messages), messages)


def chat_app_with_agent(path: str, model: Model, messages: list[Any]) -> Any:
    """The agent of `by_hand`, so that both pay for pydantic-ai's run."""
    from agentstream.sources import pydantic_ai

    agent = _agent(model)
    return _chat_app(path, lambda run: pydantic_ai.stream(agent, run.request), messages)


@asynccontextmanager
async def by_hand(
    path: str, model: Model, messages: list[Any], **options: Any
) -> AsyncIterator[App]:
    """FastAPI and pydantic-ai's adapter, with one read and one write a turn.

    It is kept lean: no ORM, no owner, no lock, and the messages in pydantic-ai's own format.
    """
    from fastapi import FastAPI
    from pydantic_ai import ModelMessagesTypeAdapter as Messages
    from pydantic_ai.ui.vercel_ai import VercelAIAdapter
    from pydantic_ai.ui.vercel_ai.request_types import UIMessage

    app, agent = FastAPI(), _agent(model)

    def rows(messages: list[Any]) -> list[bytes]:
        """Without the brackets of a list, so that a load validates the whole chat in one call."""
        return [Messages.dump_json([message])[1:-1] for message in messages]

    @app.post("/")
    async def chat(request: Request):
        chat_id = (await request.json())["id"]
        query = select(_ROWS.c.json).where(_ROWS.c.chat_id == chat_id).order_by(_ROWS.c.id)
        async with engine.connect() as db:
            earlier = Messages.validate_json(b"[%b]" % b",".join((await db.scalars(query)).all()))

        async def save(result: Any) -> None:
            # The posted question, and the answer.
            await _insert(engine, chat_id, rows(result.all_messages()[-2:]))

        return await VercelAIAdapter.dispatch_request(
            request, agent=agent, message_history=earlier, on_complete=save, **options
        )

    async with _database(path) as engine:
        native = VercelAIAdapter.load_messages(list(map(UIMessage.model_validate, messages)))
        await _insert(engine, LONG_CHAT, rows(native))
        yield app


by_hand_at_its_fastest = partial(by_hand, keepalive_interval=None)


@asynccontextmanager
async def _chat_app(path: str, agent: Any, messages: list[Any]) -> AsyncIterator[App]:
    history = SqlHistory(f"sqlite:///{path}")
    try:
        await fill(history, LONG_CHAT, messages)
        yield ChatApp(agent, history=history, owner=work.one_user)
    finally:
        await history.aclose()


def _agent(model: Model) -> Any:
    from pydantic_ai import Agent
    from pydantic_ai.models.function import FunctionModel

    return Agent(FunctionModel(stream_function=lambda messages, _: model(messages)), name="agent")


@asynccontextmanager
async def _database(path: str) -> AsyncIterator[AsyncEngine]:
    engine = create_async_engine(f"sqlite+aiosqlite:///{path}")
    try:
        async with engine.begin() as db:
            # As `SqlHistory` does. A commit costs more in SQLite's default mode.
            await db.exec_driver_sql("PRAGMA journal_mode = WAL")
            await db.run_sync(_ROWS.metadata.create_all)
        yield engine
    finally:
        await engine.dispose()


async def _insert(engine: AsyncEngine, chat_id: str, rows: list[bytes]) -> None:
    async with engine.begin() as db:
        await db.execute(insert(_ROWS), [{"chat_id": chat_id, "json": row} for row in rows])
