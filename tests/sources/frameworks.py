"""What the tests of the frameworks share: chats, and a provider that fails."""

import json

import httpx2
import openai

from agentstream import parse_request, sse_stream, ui_message_stream
from agentstream.testing import ChatClient
from tests.sources.chats import mount

RESPONSE = {"id": "r", "object": "response", "created_at": 1, "model": "gpt-test", "output": []}
OSLO = ("weather", {"city": "Oslo"})
DELETE_A, DELETE_B = ("delete", {"path": "a"}), ("delete", {"path": "b"})
PNG = {"mediaType": "image/png", "url": "data:image/png;base64,aGk="}
ELSEWHERE = {"mediaType": "image/png", "url": "https://files.example/a.png", "filename": "a.png"}


def chat_with(stream, *, secret=None, **options):
    return ChatClient(mount(stream, secret=secret), **options)


def real_chat(client, target, stream):
    def server(body):
        turn = parse_request(body, secret="secret")
        return sse_stream(
            ui_message_stream(stream(turn), request=turn, sdk_version=target.sdk_version)
        )

    return client.chat(target.release, server)


def throttled_openai():
    """The real SDK, whose every request is answered with a 429."""
    error = {
        "message": "Rate limit reached for gpt-test in organization org-7 on tokens per min.",
        "type": "tokens",
        "code": "rate_limit_exceeded",
    }
    return openai_that_answers(httpx2.Response(429, json={"error": error}))


def cut_off_openai(*ending):
    """The real SDK, whose response has one word, and then only the events in `ending`."""
    message = {"type": "message", "id": "m", "role": "assistant", "content": []}
    where = {"item_id": "m", "output_index": 0, "content_index": 0}
    sent = [
        {"type": "response.created", "response": {**RESPONSE, "status": "in_progress"}},
        {"type": "response.output_item.added", "output_index": 0, "item": message},
        {"type": "response.output_text.delta", "delta": "So", **where},
        *ending,
    ]
    return openai_that_answers(streamed(sent))


def streamed(events):
    text = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    return httpx2.Response(200, text=text, headers={"content-type": "text/event-stream"})


def openai_that_answers(*responses):
    remaining = iter(responses)
    transport = httpx2.MockTransport(lambda request: next(remaining))
    return openai.AsyncOpenAI(
        api_key="test",
        base_url="http://127.0.0.1/v1",
        max_retries=0,
        http_client=httpx2.AsyncClient(transport=transport),
    )


def part_of(chat, call_id):
    return next(part for part in chat.messages[-1]["parts"] if part.get("toolCallId") == call_id)


async def stop_during_a_call(chat, started):
    async with chat.send("Hi") as reply:
        async for frame in reply:
            if frame["type"] == "tool-input-available":
                await started.wait()
                break


async def post_again(chat, reply):
    """Send the last request of a reply once more."""
    chat.messages = reply.requests[-1]["messages"]
    return await chat.send()
