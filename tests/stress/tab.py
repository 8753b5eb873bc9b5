"""A request to a `ChatApp` in this process, running beside the test."""

import asyncio

from tests.client import frames

from .puppet import TIMEOUT, soon


async def ticks(count):
    for _ in range(count):
        await asyncio.sleep(0)


class Tab:
    def __init__(self, app, path, content=b""):
        method = "GET" if path.endswith("/stream") else "POST"
        scope = {
            "type": "http",
            "method": method,
            "path": path,
            "headers": [(b"content-type", b"application/json")],
            "query_string": b"",
        }
        self.status = None
        self.body = b""
        self.complete = False
        self._unsent = [{"type": "http.request", "body": content}]
        self.call = asyncio.create_task(app(scope, self._receive, self._send))

    @property
    def parts(self):
        return frames(self.body)

    async def until(self, marker):
        await soon(lambda: marker in self.body)

    async def to_the_end(self):
        await asyncio.wait_for(self.call, TIMEOUT)
        return self.parts

    async def _receive(self):
        return self._unsent.pop() if self._unsent else await asyncio.Future()

    async def _send(self, message):
        if message["type"] == "http.response.start":
            self.status = message["status"]
        else:
            self.body += message["body"]
            self.complete = not message.get("more_body")


async def opened(app, puppet, route=""):
    """Send to the puppet's chat, or ask for `stream` or `stop`. Returns once there is a status."""
    tab = Tab(app, f"/{puppet.id}/{route}" if route else "/", puppet.body)
    await soon(lambda: tab.status)
    return tab


async def status(app, puppet, route=""):
    tab = await opened(app, puppet, route)
    await tab.to_the_end()
    return tab.status
