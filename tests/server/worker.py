"""One worker of a deployment. Its agent does what the user's message names."""

import json
import os

import anyio
import redis
from fastapi import FastAPI

from agentstream import ChatApp, RunConfig, allow_all, events as e, tool
from agentstream.stores import RedisStore

URL = os.environ["TEST_REDIS_URL"]
records = redis.from_url(os.environ.get("TEST_RECORDS_URL", URL))


@tool(manifest=lambda: {"rows": 3})
def drop(table: str):
    records.incr(f"dropped:{table}")
    return "dropped"


def story(run):
    yield e.thought("Hm.", provider_metadata={"p": {"signature": "s"}})
    yield from ["Look", "ing ", "é😀"]
    yield e.tool_input_delta("c0", '{"q":', name="search")
    yield e.tool_input_delta("c0", "1}")
    yield e.tool_result("c0", {"hits": 2})
    yield e.tool_call("c1", "read", {"n": 1}, title="Read", provider_metadata={"p": {"id": 1}})
    yield e.tool_result("c1", "gone", is_error=True)
    yield e.source("https://example.com", title="Example")
    yield e.task("t", "Tidy")
    yield e.usage(input=1, output=2)
    yield e.tool_call("c2", "drop", {"table": run.request.chat_id})
    yield e.browser_call("c3", "locate", {"precise": True}) if "browser" in run.text else "Now."


async def agent(run):
    if not run.request.continued:
        for event in story(run):
            yield event
        if "hang" in run.text:
            yield "Thinking"
            await anyio.sleep_forever()
        await gate(run)
        if "browser" in run.text:
            yield e.tool_result("c2", "skipped")
            return
        async for event in run.call_tools():
            yield event
    yield e.task("t", status="done")
    yield "All "
    await gate(run)
    yield "done."


async def gate(run):
    """Wait while a test holds this chat, so that a resume always finds it running."""
    while records.exists(f"hold:{run.request.chat_id}"):
        await anyio.sleep(0.005)


def save(message, outcome, run):
    records.rpush(f"saved:{run.request.chat_id}", json.dumps([message, outcome]))


app = FastAPI()
for version in (5, 6, 7):
    ChatApp(
        RunConfig(agent, tools=[drop]),
        authorize=allow_all,
        store=RedisStore(URL),
        on_finish=save,
        sdk_version=version,
    ).add_to(app, f"/{version}")
