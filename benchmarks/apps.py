"""What the load benchmarks serve. A request's query names the number of tokens that it wants."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator
from functools import cache
from importlib.util import find_spec
from typing import Any

from . import work
from .asgi import App
from .contenders import BY_NAME, OURS, Contender

# A busy uvloop leaves new connections waiting for seconds, and p99 would measure only that.
_LOOP = "asyncio"
_HTTP = "httptools" if find_spec("httptools") else "h11"
SERVER = f"uvicorn on {_LOOP} and {_HTTP}"


async def paced(contender: Contender, tokens: int) -> AsyncIterator[Any]:
    """Like a model, it keeps to its own clock: a server that falls behind finds tokens waiting."""
    events, start = _events(contender, tokens), time.monotonic()
    yield events[0]
    for n in range(1, tokens + 1):
        await asyncio.sleep(start + n / work.TOKENS_PER_SECOND - time.monotonic())
        yield events[n]
    yield events[-1]


@cache
def _events(contender: Contender, tokens: int) -> list[Any]:
    return contender.native(list(work.text(tokens)))


def streams(name: str) -> App:
    """One contender, with no framework around it."""
    contender = BY_NAME[name]
    respond = contender.respond

    async def app(scope: Any, receive: Any, send: Any) -> None:
        await respond(paced(contender, int(scope["query_string"])))(scope, receive, send)

    return app


def chats(redis_url: str, postgres_url: str) -> App:
    """One agent, as a plain stream at /plain and in a `ChatApp` at /memory, /redis, /postgres."""
    # Not at the top, where every contender's server would load them.
    from starlette.applications import Starlette
    from starlette.routing import Route

    from agentstream import ChatApp, UIMessageStreamResponse, allow_all, parse_request
    from agentstream.history import SqlHistory
    from agentstream.stores import MemoryStore, RedisStore

    async def plain(http: Any) -> App:
        request = parse_request(await http.body())
        return UIMessageStreamResponse(paced(OURS, int(http.url.query)), request=request)

    def agent(run: Any) -> AsyncIterator[Any]:
        return paced(OURS, int(run.context.url.query))

    app = Starlette(routes=[Route("/plain", plain, methods=["POST"])])
    for path, store in {"/memory": MemoryStore(), "/redis": RedisStore(redis_url)}.items():
        ChatApp(agent, authorize=allow_all, store=store).add_to(app, path)
    ChatApp(agent, history=SqlHistory(postgres_url), owner=work.one_user).add_to(app, "/postgres")
    return app


def _with_cpu_route(app: App) -> App:
    async def outer(scope: Any, receive: Any, send: Any) -> None:
        if scope["path"] != "/cpu":
            await app(scope, receive, send)
        else:
            await send({"type": "http.response.start", "status": 200})
            await send({"type": "http.response.body", "body": b"%f" % time.process_time()})

    return outer


if __name__ == "__main__":
    import uvicorn

    factory, *arguments, port = sys.argv[1:]
    app = _with_cpu_route({"streams": streams, "chats": chats}[factory](*arguments))
    options = {"loop": _LOOP, "http": _HTTP, "lifespan": "off", "log_level": "warning"}
    uvicorn.run(app, host="127.0.0.1", port=int(port), **options)
