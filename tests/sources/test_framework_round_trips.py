"""What Pydantic AI and the OpenAI Agents SDK, whose paused runs we keep, do alike."""

import asyncio
import json
from functools import partial
from pathlib import Path

import pytest
from pydantic_ai import UsageLimits
from redis.asyncio import Redis

from agentstream.sources.paused import InMemory
from tests.programs import RedisServer
from tests.sources import scripted_openai_agents, scripted_pydantic_ai
from tests.sources.chats import calls, code, refusal, restart
from tests.sources.frameworks import (
    DELETE_A,
    DELETE_B,
    OSLO,
    chat_with,
    part_of,
    post_again,
    real_chat,
    stop_during_a_call,
)
from tests.test_docs import python_blocks

PAGE = Path(__file__).parents[2] / "docs/sources-frameworks.md"
FRAMEWORKS = {"pydantic_ai": scripted_pydantic_ai, "openai_agents": scripted_openai_agents}
SIGNED = {"paused": None, "secret": "secret"}


@pytest.fixture(params=FRAMEWORKS)
def framework(request):
    return FRAMEWORKS[request.param]


@pytest.fixture(params=[*FRAMEWORKS, "signed"])
def each_mount(request):
    if request.param == "signed":
        return scripted_pydantic_ai, SIGNED
    return FRAMEWORKS[request.param], {}


async def test_approve_one_and_deny_one(each_mount):
    framework, mount = each_mount
    scripted = framework.Scripted(
        framework.says("Deleting.", c1=DELETE_A, c2=OSLO, c3=DELETE_B), "Done."
    )
    chat = scripted.chat(**mount)
    assert [card.call_id for card in (await chat.send("Hi")).approvals] == ["c1", "c3"]
    assert scripted.deleted == []
    await chat.deny("c1", reason="Keep it")
    reply = await chat.approve("c3")
    assert (reply.text, scripted.deleted) == ("Deleting.Done.", ["b"])
    assert calls(reply) == [
        ("c1", "output-denied", None),
        ("c2", "output-available", {"city": "Oslo"}),
        ("c3", "output-available", "Deleted b."),
    ]
    assert "The call was denied. Reason: Keep it" in scripted.results


async def test_an_approval_posted_twice_does_not_answer_the_next(each_mount):
    framework, mount = each_mount
    scripted = framework.Scripted(
        framework.says("", c1=DELETE_A), framework.says("", c2=DELETE_A), "Done."
    )
    chat = scripted.chat(**mount)
    await chat.send("Hi")
    reply = await chat.approve()
    second_pause = json.dumps(chat.messages)
    assert await refusal(post_again(chat, reply)) == 409
    assert scripted.deleted == ["a"]
    chat.messages = json.loads(second_pause)
    assert (await chat.approve()).text == "Done."
    assert scripted.deleted == ["a", "a"]


async def test_a_changed_card_is_refused_and_the_real_one_still_works(framework):
    scripted = framework.Scripted(framework.says("", c1=DELETE_A), "Done.")
    chat = scripted.chat()
    await chat.send("Hi")
    honest = json.dumps(chat.messages)
    part_of(chat, "c1")["input"] = {"path": "other"}
    assert await refusal(chat.approve()) == 400
    restart()
    assert code(await chat.send()) == "approval_expired"
    chat.messages = json.loads(honest)
    await chat.approve()
    assert scripted.deleted == ["a"]


async def test_an_expired_run(framework):
    chat = framework.Scripted(framework.says("", c1=DELETE_A)).chat(
        paused=InMemory(approval_ttl=1e-9)
    )
    await chat.send("Hi")
    reply = await chat.approve()
    assert code(reply) == "approval_expired"
    assert "Ask for the action again" in reply.error


async def test_a_new_message_closes_a_pending_card(framework):
    scripted = framework.Scripted(framework.says("", c1=DELETE_A), "Fine.")
    chat = scripted.chat()
    await chat.send("Hi")
    before = json.dumps(chat.messages)
    assert (await chat.send("Never mind")).text == "Fine."
    assert scripted.results == ["The call ended without a result."]
    chat.messages = json.loads(before)
    assert await refusal(chat.approve()) == 409
    restart()
    assert code(await chat.send()) == "approval_expired"


async def test_regenerate_while_a_card_is_pending(each_mount):
    framework, mount = each_mount
    scripted = framework.Scripted(
        framework.says("", c1=DELETE_A), framework.says("", c2=DELETE_B), "Done."
    )
    chat = scripted.chat(**mount)
    await chat.send("Hi")
    await chat.regenerate()
    await chat.approve()
    assert (scripted.deleted, scripted.results) == (["b"], ["Deleted b."])


async def test_stop_ends_the_tool_and_the_chat_goes_on(framework):
    started, ended = asyncio.Event(), asyncio.Event()

    async def wait():
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            ended.set()

    chat = framework.Scripted(framework.says("", c1=("wait", {})), "Fine.", tools=[wait]).chat()
    await stop_during_a_call(chat, started)
    assert ended.is_set()
    assert (await chat.send("Go on")).text == "Fine."


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        ("pydantic_ai", {"usage_limits": UsageLimits(request_limit=1)}),
        ("openai_agents", {"max_turns": 1}),
    ],
)
async def test_a_limit_of_steps_has_a_code(name, limit):
    framework = FRAMEWORKS[name]
    chat = framework.Scripted(framework.says("", c1=OSLO), "Mild.").chat(**limit)
    assert code(await chat.send("Hi")) == "limit_reached"


async def test_another_worker_resumes_from_the_docs_redis_store(framework):
    example = {}
    exec(next(block for block in python_blocks(PAGE) if "class InRedis" in block), example)
    first = framework.Scripted(framework.says("", c1=DELETE_A))
    second = framework.Scripted("Done.")
    with RedisServer() as server:
        async with Redis.from_url(server.url) as redis:
            asking = first.chat(paused=example["InRedis"](redis))
            await asking.send("Hi")
            answering = chat_with(
                partial(second.stream, paused=example["InRedis"](redis)), id=asking.id
            )
            answering.messages = asking.messages
            restart()
            reply = await answering.approve()
            assert (reply.text, first.deleted, second.deleted) == ("Done.", [], ["a"])
            restart()
            assert code(await post_again(answering, reply)) == "approval_expired"
            assert await redis.keys() == []


def test_the_real_client(client, target, framework):
    scripted = framework.Scripted(
        framework.says("Deleting.", c1=DELETE_A, c2=OSLO, c3=DELETE_B), "Done."
    )
    chat = real_chat(client, target, scripted.stream)
    chat.send("Hi")
    chat.approve("c1")
    result = chat.deny("c3")
    assert (result.refusal, result.error, len(result.requests)) == (None, None, 2)
    assert (result.text, scripted.deleted) == ("Deleting.Done.", ["a"])
