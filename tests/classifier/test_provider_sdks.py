"""Exceptions as the real SDKs raise them, from a server on loopback."""

import json
import socket
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer

import anthropic
import httpx
import openai
import pytest

from agentstream._classifier import ErrorPolicy, classify_error

MESSAGES = [{"role": "user", "content": "hi"}]


class Refuser(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        status, body, headers = self.server.reply
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in {"content-length": len(content), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


def caller(sdk, port, scheme="http://", **options):
    """A function that streams a reply with `sdk` and returns what it raised."""
    client = sdk.Client(
        api_key="test",
        base_url=f"{scheme}127.0.0.1:{port}",
        max_retries=0,
        http_client=sdk.DefaultHttpxClient(trust_env=False, verify=False),
    )
    endpoint = client.chat.completions if sdk is openai else client.messages

    def call():
        with client, pytest.raises(Exception) as raised:
            list(
                endpoint.create(model="m", messages=MESSAGES, max_tokens=1, stream=True, **options)
            )
        return raised.value

    return call


@pytest.fixture(scope="module")
def refused():
    with HTTPServer(("127.0.0.1", 0), Refuser) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

        def refused(sdk, status, body, headers=()):
            server.reply = status, body, dict(headers)
            return caller(sdk, server.server_port)()

        yield refused
        server.shutdown()


def body(type, message="No.", code=None):
    return {"type": "error", "error": {"type": type, "message": message, "code": code}}


@pytest.mark.parametrize(
    ("sdk", "status", "reply", "code"),
    [
        (openai, 429, body("insufficient_quota"), "provider_billing"),
        (openai, 429, body("tokens", code="rate_limit_exceeded"), "rate_limited"),
        (openai, 429, body("budget_exceeded"), "starter_credits_exhausted"),
        (openai, 429, body("budget_exceeded", "Team=t1"), "starter_credits_program_paused"),
        (openai, 429, body("unheard_of"), "runner_error"),
        (openai, 429, "", "runner_error"),
        (openai, 401, body("invalid_request_error", code="invalid_api_key"), "auth_failed"),
        (openai, 400, body(None, code="context_length_exceeded"), "context_length_exceeded"),
        (openai, 400, body(None, code="content_filter"), "content_filtered"),
        (openai, 400, body("invalid_request_error"), "runner_error"),
        (openai, 404, body(None, code="model_not_found"), "model_not_found"),
        (openai, 500, body("server_error"), "provider_unavailable"),
        (openai, 502, "<h1>Bad Gateway</h1>", "provider_unavailable"),
        (anthropic, 400, body("", "Your credit balance is too low"), "provider_billing"),
        (anthropic, 400, body("", "Could not process image"), "invalid_image"),
        (anthropic, 401, body("authentication_error"), "auth_failed"),
        (anthropic, 404, body("not_found_error", "model: m"), "model_not_found"),
        (anthropic, 429, body("rate_limit_error"), "rate_limited"),
        (anthropic, 429, body("unheard_of"), "runner_error"),
        (anthropic, 529, body("overloaded_error"), "provider_unavailable"),
    ],
)
def test_the_body_decides(refused, sdk, status, reply, code):
    error = refused(sdk, status, reply)
    wrapper = RuntimeError("The step failed")
    wrapper.__cause__ = error
    assert classify_error(error).code == code
    assert classify_error(ExceptionGroup("tasks", [KeyError(), wrapper])).code == code


@pytest.mark.parametrize("sdk", [openai, anthropic])
def test_an_error_in_the_middle_of_a_stream(refused, sdk):
    frame = f"event: error\ndata: {json.dumps(body('overloaded_error'))}\n\n"
    error = refused(sdk, 200, frame, {"content-type": "text/event-stream"})
    assert classify_error(error).code == "provider_unavailable"


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "7"}, 7),
        ({"Retry-After": "1", "retry-after-ms": "250"}, 0.25),
        ({"Retry-After": formatdate(0, usegmt=True)}, 0),
        ({"Retry-After": formatdate(time.time() + 86400, usegmt=True)}, 86400),
        ({"Retry-After": "soon"}, 3),
    ],
    ids=["seconds", "milliseconds", "past date", "future date", "junk"],
)
def test_headers_give_the_wait_before_the_body_does(refused, headers, seconds):
    error = refused(openai, 429, body("rate_limit_error", "Try again in 3s."), headers)
    assert classify_error(error).retry_after == pytest.approx(seconds, rel=0.05)


@pytest.mark.parametrize("sdk", [openai, anthropic])
def test_a_refused_connection_is_the_providers_unless_it_was_to_the_proxy(sdk):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        port = not_listening.getsockname()[1]
        error = caller(sdk, port)()
        with pytest.raises(httpx.ConnectError) as unknown:
            httpx.get(f"http://127.0.0.1:{port}", trust_env=False)
    assert outcome(error) == ("provider_unavailable", True)
    assert outcome(unknown.value) == ("runner_error", False)
    policy = ErrorPolicy(proxy_names=[f"127.0.0.1:{port}"])
    assert classify_error(error, policy).code == "starter_credits_unavailable"


@pytest.mark.parametrize("sdk", [openai, anthropic])
def test_a_server_that_never_answers(sdk):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        error = caller(sdk, silent.getsockname()[1], timeout=0.05)()
    assert outcome(error) == ("provider_unavailable", True)


@pytest.mark.parametrize("sdk", [openai, anthropic])
def test_a_connection_that_drops_in_the_middle_of_a_stream(refused, sdk):
    headers = {"content-type": "text/event-stream", "content-length": 1000}
    assert outcome(refused(sdk, 200, ": ping\n\n", headers)) == ("stream_truncated", True)


@pytest.mark.parametrize("sdk", [openai, anthropic])
def test_waiting_does_not_mend_an_address_without_a_scheme(sdk):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        error = caller(sdk, listener.getsockname()[1], scheme="")()
    assert outcome(error) == ("provider_unavailable", False)


def outcome(error):
    failure = classify_error(error)
    return failure.code, failure.retryable
