"""A chat with a tool loop, on a provider that refuses some requests."""

import json
from contextlib import contextmanager

from agentstream import RunConfig, agent_events, tool
from agentstream.testing import ChatClient
from tests.sources.chats import mount
from tests.sources.pictures import encoded, png
from tests.sources.providers import ANTHROPIC, scripted

SHOT = png(3)
PDF = b"%PDF-1.7 and so on"


def refusal(message, status=400, type="invalid_request_error", **more):
    return status, {"type": "error", "error": {"type": type, "message": message, **more}}


@tool
def screenshot():
    return {"title": "Home", "image": {"mimeType": "image/png", "data": encoded(SHOT)}}


@tool
def dump():
    return "row " * 10_000


def agent_on(model):
    source = model.provider.source

    async def agent(run):
        while True:
            async for event in source.to_events(model.call(source.to_messages(run.messages))):
                yield event
            if not run.open_calls:
                return
            async for event in run.call_tools():
                yield event

    return RunConfig(agent, tools=[screenshot, dump])


@contextmanager
def chat(*replies, provider=ANTHROPIC):
    """A reply that is text is the model's answer."""
    replies = (provider.reply(each) if isinstance(each, str) else each for each in replies)
    with scripted(provider, *replies) as model:
        yield ChatClient(mount(lambda turn: agent_events(agent_on(model), turn))), model


def sent(model, content):
    """For each request, whether it held this."""
    text = content if isinstance(content, str) else encoded(content)
    return [int(text in json.dumps(request)) for request in model.requests]
