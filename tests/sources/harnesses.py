"""What the tests of the runner, Claude Agent SDK and ACP sources share."""

import asyncio
import subprocess
from contextlib import contextmanager

from tests.servers import serve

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


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return state.strip()[:1] not in (b"", b"Z")


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.01)
