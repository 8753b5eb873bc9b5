"""Django on ASGI, behind its own `GZipMiddleware`."""

import gc

import pytest
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.http import StreamingHttpResponse
from django.urls import path

from agentstream import SSE_HEADERS, parse_request, sse_stream, ui_message_stream
from tests.servers import serve
from tests.support import text_in

from .puppet import Puppet, Reader, eventually


async def chat(request, keepalive):
    turn = parse_request(request.body)
    puppet = Puppet.of(turn)
    parts = ui_message_stream(puppet.events(), request=turn, on_finish=puppet.finish)
    headers = {**SSE_HEADERS, "content-encoding": "identity"}
    return StreamingHttpResponse(sse_stream(parts, keepalive=keepalive), headers=headers)


urlpatterns = [path("chat", chat, {"keepalive": 0.02}), path("quiet", chat, {"keepalive": None})]


@pytest.fixture(scope="module")
def url():
    settings.configure(
        ROOT_URLCONF=__name__,
        ALLOWED_HOSTS=["127.0.0.1"],
        MIDDLEWARE=["django.middleware.gzip.GZipMiddleware"],
        LOGGING_CONFIG=None,
    )
    with serve(get_asgi_application(), lifespan="off") as url:
        yield url


@pytest.fixture
def without_the_collector():
    gc.disable()
    yield
    gc.enable()


def test_tokens_come_one_by_one_with_keepalives_between(url):
    puppet = Puppet()
    with Reader(f"{url}/chat", puppet.body) as reader:
        for token in "abc":
            reader.hear_one_by_one(puppet, token, token.upper())
            reader.until(b": keepalive\n\n")
        puppet.end()
        assert text_in(reader.to_the_end()) == "aAbBcC"
    assert puppet.outcomes == ["success"]


def test_the_real_client_reads_it(url, client):
    puppet = Puppet()
    puppet.say("Hello")
    puppet.end()
    result = client.chat("6-last", f"{url}/chat", id=puppet.id).send("Hi")
    assert (result.text, result.status) == ("Hello", "ready")


@pytest.mark.parametrize("view", ["chat", "quiet"])
@pytest.mark.parametrize("flood", [0, 400], ids=["while idle", "while sending"])
def test_a_disconnect_cancels_the_agent(url, view, flood, without_the_collector):
    puppet = Puppet()
    with Reader(f"{url}/{view}", puppet.body) as reader:
        reader.hear_one_by_one(puppet, "a")
        puppet.say(*["x" * 2**18] * flood)
        if flood:
            reader.until(b"xxx")
    eventually(lambda: puppet.outcomes)
    assert (puppet.outcomes, puppet.closed) == (["cancelled"], True)
