"""Both ways to serve, on real sockets, behind what people put in front of them."""

import http.client
import re
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest
from starlette.applications import Starlette
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.routing import Route

from agentstream import ChatApp, UIMessageStreamResponse, allow_all, parse_request
from tests.servers import serve
from tests.support import error_code, text_in

from .nginx import nginx
from .puppet import Puppet, Reader, agent, eventually, on_finish

pytestmark = pytest.mark.programs

KEEPALIVE = b": keepalive\n\n"
# More than the buffers of two connections hold.
FLOOD = ["x" * 2**18] * 96

MIDDLEWARE = {
    "gzip": partial(GZipMiddleware, minimum_size=1),
    "base-http": partial(BaseHTTPMiddleware, dispatch=lambda request, then: then(request)),
}


class Backend:
    """It counts the disconnects that it has seen, and the ASGI calls that have yet to return."""

    def __init__(self, middleware):
        self.disconnects = self.calls = 0
        app = Starlette()
        for path, options in {"": {"keepalive": 0.02}, "/hasty": {"send_timeout": 0.1}}.items():
            chat = ChatApp(agent, authorize=allow_all, on_finish=on_finish, **options)
            chat.add_to(app, f"{path}/api/chat")
            app.routes.append(Route(f"{path}/plain", partial(plain, options), methods=["POST"]))
        self._app = middleware(app) if middleware else app

    async def __call__(self, scope, receive, send):
        async def watched():
            message = await receive()
            self.disconnects += message["type"] == "http.disconnect"
            return message

        self.calls += 1
        try:
            await self._app(scope, watched, send)
        finally:
            self.calls -= 1


async def plain(options, request):
    puppet = Puppet.of(parse_request(await request.body()))
    return UIMessageStreamResponse(puppet.events(), on_finish=puppet.finish, **options)


@pytest.fixture(scope="module", params=["alone", "gzip", "base-http", "nginx"])
def deployed(request):
    backend = Backend(MIDDLEWARE.get(request.param))
    with ExitStack() as stack:
        backend.url = stack.enter_context(serve(backend, lifespan="off"))
        if request.param == "nginx":
            backend.url = stack.enter_context(nginx(backend.url))
        yield backend


@pytest.fixture
def backend(deployed):
    deployed.disconnects = 0
    yield deployed
    eventually(lambda: not deployed.calls)


@pytest.mark.parametrize("path", ["/plain", "/api/chat"])
def test_tokens_come_one_by_one_with_keepalives_between(backend, path):
    puppet = Puppet()
    with Reader(backend.url + path, puppet.body) as reader:
        reader.until(b'"start"')
        for token in "abc":
            reader.hear_one_by_one(puppet, token, token.upper())
            reader.until(KEEPALIVE)
        puppet.end()
        assert text_in(reader.to_the_end()) == "aAbBcC"
    assert puppet.outcomes == ["success"]


def test_a_disconnect_cancels_a_plain_response(backend):
    puppet = Puppet()
    with Reader(f"{backend.url}/plain", puppet.body) as reader:
        reader.hear_one_by_one(puppet, "a")
    eventually(lambda: puppet.outcomes)
    assert (puppet.outcomes, puppet.closed) == (["cancelled"], True)


@pytest.mark.parametrize("outcome", ["success", "cancelled"])
def test_a_chat_survives_disconnects_until_it_ends_or_is_stopped(backend, outcome):
    puppet, url = Puppet(), f"{backend.url}/api/chat"
    with Reader(url, puppet.body) as reader:
        reader.hear_one_by_one(puppet, "a")
    eventually(lambda: backend.disconnects)
    puppet.say("b")
    with Reader(f"{url}/{puppet.id}/stream") as reader:
        reader.until(b'"b"')
    with Reader(f"{url}/{puppet.id}/stream") as reader:
        reader.hear_one_by_one(puppet, "c", "d")
        reader.until(KEEPALIVE)
        if outcome == "success":
            puppet.end()
        else:
            with Reader(f"{url}/{puppet.id}/stop") as stop:
                assert stop.response.status == 204
        parts = reader.to_the_end()
    assert (text_in(parts), error_code(parts), parts[-1]["type"]) == ("abcd", None, "finish")
    assert (puppet.outcomes, puppet.runs, puppet.closed) == ([outcome], 1, True)


def test_a_reader_that_never_reads_is_dropped_and_its_agent_cancelled(backend, caplog):
    puppet = Puppet()
    puppet.say(*FLOOD * 4)
    puppet.end()
    with Reader(f"{backend.url}/hasty/plain", puppet.body):
        eventually(lambda: puppet.outcomes)
    assert (puppet.outcomes, puppet.closed) == (["cancelled"], True)
    assert "send_timeout" in caplog.text


def test_readers_that_never_read_are_dropped_and_the_chat_goes_on(backend, caplog):
    puppet, url = Puppet(), f"{backend.url}/hasty/api/chat"
    puppet.say(*FLOOD)
    with Reader(url, puppet.body), Reader(f"{url}/{puppet.id}/stream"):
        eventually(lambda: caplog.text.count("send_timeout") == 2)
        puppet.end()
        eventually(lambda: puppet.outcomes)
    assert puppet.outcomes == ["success"]


def documented_location():
    page = (Path(__file__).parents[2] / "docs/deployment.md").read_text(encoding="utf-8")
    [location] = re.findall(r"```nginx\n(.*?)```", page, re.S)
    return location.replace("http://127.0.0.1:8000", "UPSTREAM")


@pytest.mark.parametrize("path", ["/plain", "/api/chat"])
@pytest.mark.parametrize(
    ("parser", "location"),
    [("h11", [documented_location()]), ("httptools", [])],
    ids=["the documented nginx", "uvicorn[standard] behind nginx's defaults"],
)
def test_a_cut_answer_does_not_look_whole(parser, location, path):
    puppet, options = Puppet(), {"lifespan": "off", "timeout_graceful_shutdown": 0}
    with ExitStack() as server:
        url = server.enter_context(serve(Backend(None), http=parser, **options))
        with nginx(url, *location) as proxy, Reader(proxy + path, puppet.body) as reader:
            reader.hear_one_by_one(puppet, "a")
            server.close()
            with pytest.raises(http.client.IncompleteRead):
                reader.to_the_end()
    assert puppet.outcomes == ["cancelled"]
