"""A real model behind `transformers serve`, read by the real client. See `.ci/compat-model`."""

import os
import signal
from contextlib import aclosing
from unittest.mock import patch

import openai
import pytest

from agentstream.sources import openai_chat
from tests import programs
from tests.client import RELEASES
from tests.servers import serve
from tests.sources.chats import mount

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXT_TOKENS = 8192
SECONDS_TO_LOAD = 300


class ModelServer:
    def __init__(self):
        port = programs.free_port()
        self.url = f"http://127.0.0.1:{port}/v1"
        options = ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu"]
        command = [os.environ["TRANSFORMERS"], "serve", MODEL, *options, "--dtype", "float32"]
        with patch.object(programs, "TIMEOUT", SECONDS_TO_LOAD):
            self._process = programs.start(command, port, start_new_session=True)

    def kill(self):
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)  # The model runs in a child process.
        self._process.wait()


@pytest.fixture(scope="module")
def model():
    server = ModelServer()
    yield server
    server.kill()


async def answer(model, turn, max_tokens=24):
    http = openai.DefaultAsyncHttpxClient(trust_env=False)
    async with openai.AsyncOpenAI(
        api_key="unused", base_url=model.url, max_retries=0, http_client=http
    ) as gpt:
        request = gpt.chat.completions.create(
            model=MODEL,
            messages=openai_chat.to_messages(turn),
            stream=True,
            stream_options={"include_usage": True},
            temperature=0,
            max_tokens=max_tokens,
        )
        async with aclosing(openai_chat.to_events(request)) as events:
            async for event in events:
                yield event


def chat_at(client, url):
    return client.chat(list(RELEASES)[-1], f"{url}/api/chat")


def failure(result):
    assert result.refusal is None
    error = result.message["metadata"]["error"]
    return error["code"], error["retryable"]


def test_the_second_turn_knows_the_first(client, model):
    with serve(mount(lambda turn: answer(model, turn))) as url:
        chat = chat_at(client, url)
        first = chat.send("My dog is called Biscuit.")
        second = chat.send("What is my dog called?")
    assert (second.error, second.refusal) == (None, None)
    assert first.text and "Biscuit" in second.text
    before, after = (result.message["metadata"]["usage"] for result in (first, second))
    assert after["input"] > before["total"]


def test_a_prompt_that_is_too_long(client, model):
    with serve(mount(lambda turn: answer(model, turn))) as url:
        result = chat_at(client, url).send("word " * CONTEXT_TOKENS)
    assert failure(result) == ("context_length_exceeded", False)


def test_the_server_is_killed_mid_answer_and_stays_down(client):
    model = ModelServer()

    async def killed_after_a_word(turn):
        async for event in answer(model, turn, max_tokens=500):
            yield event
            if event["type"] == "message_delta":
                model.kill()

    try:
        with serve(mount(killed_after_a_word)) as url:
            chat = chat_at(client, url)
            cut_off = chat.send("Tell me a long story about a lighthouse.")
            down = chat.send("Go on.")
    finally:
        model.kill()
    assert cut_off.text
    assert failure(cut_off) == ("stream_truncated", True)
    assert failure(down) == ("provider_unavailable", True)
