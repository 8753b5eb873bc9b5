"""What the tests of the runner, Claude Agent SDK and ACP sources share."""

import asyncio
import subprocess
from contextlib import aclosing, asynccontextmanager, contextmanager
from typing import get_args

import httpx

from agentstream import ChatApp, allow_all
from agentstream.history import SqlHistory
from tests.servers import serve
from tests.sources.chats import mount

MOUNTS = ("plain", "store", "history")

RATE_LIMIT = (
    '{"type":"error","error":{"type":"rate_limit_error",'
    '"message":"This request would exceed the rate limit for org-secret"}}'
)
PIXEL = {"mediaType": "image/png", "filename": "dot.png", "url": "data:image/png;base64,iVBORw=="}
NOTES = {"mediaType": "text/plain", "filename": "notes.txt", "url": "data:text/plain,buy%20milk"}
LINKED = {"mediaType": "image/png", "filename": "far.png", "url": "https://files.invalid/far.png"}
LEFT_OUT = "[File: {} (image/png). Its content could not be included.]"


@contextmanager
def hosting():
    """One server for many tests. Gives a function from an app to its chat URL."""
    apps = []

    async def latest(scope, receive, send):
        await apps[-1](scope, receive, send)

    with serve(latest, lifespan="off") as url:
        yield lambda app: apps.append(app) or f"{url}/api/chat"


@asynccontextmanager
async def mounted(kind, stream, directory):
    """An app, of one of the `MOUNTS`, that answers with `stream(request)`."""

    def agent(run):
        return stream(run.request)

    if kind == "history":
        async with aclosing(SqlHistory(f"sqlite:///{directory}/chats.db")) as history:
            yield ChatApp(agent, owner=lambda request: "ann", history=history)
    else:
        yield mount(stream) if kind == "plain" else ChatApp(agent, authorize=allow_all)


def http(app):
    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://app.test")


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return state.strip()[:1] not in (b"", b"Z")


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.01)


async def kinds_in(events):
    """The types of a source's events, without the error for a stream that has no ending."""
    return [each["type"] async for each in events if each.get("code") != "stream_truncated"]


def with_subclasses(root):
    return [root, *(each for child in root.__subclasses__() for each in with_subclasses(child))]


def tags_in(annotation, field):
    """The values that `field` may have in the Pydantic models of a union, however it is wrapped."""
    if isinstance(annotation, str):
        return [annotation]
    if hasattr(annotation, "model_fields"):
        return tags_in(annotation.model_fields[field].annotation, field)
    return [tag for each in get_args(annotation) for tag in tags_in(each, field)]
