"""An agent that says only what a test tells it to, and a reader on a real socket."""

import http.client
import queue
import secrets
import time
from urllib.parse import urlsplit

import anyio

from tests.client import frames
from tests.support import JSON, body

TIMEOUT = 20
_PUPPETS = {}


def eventually(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)


async def soon(condition):
    with anyio.fail_after(TIMEOUT):
        while not condition():
            await anyio.sleep(0.002)


class Puppet:
    """One chat. It may be worked from any thread."""

    def __init__(self, id=None):
        self.id = id or secrets.token_hex(4)
        self.body = body(id=self.id)
        self.runs = 0
        self.closed = False
        self.outcomes = []
        self._lines = queue.SimpleQueue()
        _PUPPETS[self.id] = self

    @staticmethod
    def of(request):
        return _PUPPETS[request.chat_id]

    def say(self, *events):
        for event in events:
            self._lines.put(event)

    def end(self):
        self.say(None)

    def finish(self, message, outcome):
        self.outcomes.append(outcome)

    async def events(self):
        self.runs += 1
        try:
            while True:
                if self._lines.empty():
                    await anyio.sleep(0.002)
                elif (event := self._lines.get()) is None:
                    return
                else:
                    yield event
        finally:
            await anyio.sleep(0)
            self.closed = True


def agent(run):
    return Puppet.of(run.request).events()


async def on_finish(message, outcome, run):
    Puppet.of(run.request).finish(message, outcome)


class Reader:
    """One request, which accepts compression as a browser's does. A context manager."""

    def __init__(self, url, content=None):
        address = urlsplit(url)
        self._connection = http.client.HTTPConnection(address.netloc, timeout=TIMEOUT)
        method = "GET" if url.endswith("/stream") else "POST"
        self._connection.request(method, address.path, content, JSON | {"accept-encoding": "gzip"})
        self.response = self._connection.getresponse()
        self._seen = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.response.close()
        self._connection.close()

    def until(self, marker):
        """Read on to the next `marker`."""
        start, deadline = len(self._seen), time.monotonic() + TIMEOUT
        while marker not in self._seen[start:]:
            chunk = self.response.read1()
            assert chunk and time.monotonic() < deadline, f"no {marker} in {self._seen}"
            self._seen += chunk

    def to_the_end(self):
        return frames(self._seen + self.response.read())

    def hear_one_by_one(self, puppet, *tokens):
        """No token exists until the one before it has been read, so none can be held back."""
        for token in tokens:
            puppet.say(token)
            self.until(f'"delta":"{token}"'.encode())
