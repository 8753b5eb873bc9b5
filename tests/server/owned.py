"""A `ChatApp` with a history, and tabs on it."""

import copy

import httpx

from agentstream import ChatApp
from agentstream.stores import StoreError
from agentstream.testing import ChatClient
from tests.support import JSON


def user_of(request):
    return request.headers.get("user", "ann") or None


def owned(agent, history, **options):
    return ChatApp(agent, history=history, owner=user_of, **options)


def tab(app, like=None, **options):
    return ChatClient(
        app, id="chat", messages=copy.deepcopy(like.messages) if like else (), **options
    )


def http(app, headers=None):
    transport, headers = httpx.ASGITransport(app), JSON | (headers or {})
    return httpx.AsyncClient(transport=transport, base_url="http://test", headers=headers)


async def stored(app, id="chat"):
    async with http(app) as client:
        return (await client.get(f"/{id}")).raise_for_status().json()


def texts(messages):
    return ["".join(part.get("text", "") for part in message["parts"]) for message in messages]


class Faulty:
    """A history or a store. `fault(method)` is asked before each call, and again after it."""

    def __init__(self, inner, fault):
        self._inner, self._fault = inner, fault

    def __getattr__(self, name):
        method = getattr(self._inner, name)
        if name in ("lease", "shared", "listen", "paused"):
            return method

        async def call(*arguments, **options):
            if self._fault(name):
                raise StoreError("down")
            result = await method(*arguments, **options)
            if self._fault(f"after {name}"):
                raise StoreError("the reply was lost")
            return result

        return call
