"""A tool's result reaches the page and the model as it is, whatever it looks like."""

import io
import itertools

import pytest

from agentstream import ChatApp, Limits, RunConfig, agent_events, allow_all, events, tool
from agentstream.sources import openai_chat
from agentstream.testing import ChatClient
from tests.sources.chats import calls, mount


def page_for(look_up, told, *, is_plain=True, sdk_version=6):
    async def agent(run):
        if run.text == "Go" and not run.decisions:
            yield events.tool_call("c1", "look_up", {})
            async for event in run.call_tools():
                yield event
        sent = openai_chat.to_messages(run.messages)
        told.extend(each["content"] for each in sent if each["role"] == "tool")
        yield events.data("letters", reversed("ab"))

    config = RunConfig(agent, tools=[look_up], limits=Limits(event_bytes=10_000))
    if is_plain:
        app = mount(lambda turn: agent_events(config, turn), sdk_version=sdk_version)
        return ChatClient(app, sdk_version=sdk_version)
    app = ChatApp(config, authorize=allow_all, sdk_version=sdk_version)
    return ChatClient(app, "/", sdk_version=sdk_version)


class Query:
    def __iter__(self):
        yield "row"


async def rows():
    yield "row"


def with_progress():
    yield map(str.upper, "a")


@pytest.mark.parametrize("is_plain", [True, False])
@pytest.mark.parametrize(
    ("make", "output", "text"),
    [
        (lambda: map(str.upper, "ab"), ["A", "B"], '["A","B"]'),
        (lambda: (n for n in (1, 3)), [1, 3], "[1,3]"),
        (lambda: {"odd": ((n for n in (1, 3)),)}, {"odd": [[1, 3]]}, '{"odd":[[1,3]]}'),
        (Query, ["row"], '["row"]'),
        (with_progress, ["A"], '["A"]'),
        (lambda: io.StringIO("private"), "<StringIO>", "<StringIO>"),
    ],
)
async def test_a_lazy_value_is_read_once_for_all(make, output, text, is_plain):
    told = []
    reply = await page_for(tool(name="look_up")(make), told, is_plain=is_plain).send("Go")
    assert (calls(reply), told) == ([("c1", "output-available", output)], [text])
    assert [part["data"] for part in reply.parts if part["type"] == "data-letters"] == [["b", "a"]]


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda: itertools.count(), "event_bytes"),
        (lambda: [map(int, "1x")], "failed unexpectedly"),
        (lambda: {"rows": rows()}, "did not await"),
    ],
)
async def test_an_endless_or_failing_iterator_fails_its_call(make, error):
    [(_, state, text)] = calls(await page_for(tool(name="look_up")(make), []).send("Go"))
    assert state == "output-error"
    assert error in text


@pytest.mark.parametrize("is_plain", [True, False])
@pytest.mark.parametrize(
    ("make", "code"),
    [(itertools.count, "event_too_large"), (lambda: map(int, "1x"), "runner_error")],
)
async def test_an_endless_or_failing_iterator_in_an_event_fails_the_turn(make, code, is_plain):
    async def agent(run):
        yield events.data("numbers", make())

    config = RunConfig(agent, limits=Limits(event_bytes=10_000))
    page = ChatClient(ChatApp(config, authorize=allow_all), "/")
    if is_plain:
        page = ChatClient(mount(lambda turn: agent_events(config, turn)))
    assert (await page.send("Go")).message["metadata"]["error"]["code"] == code


@pytest.mark.parametrize("is_plain", [True, False])
@pytest.mark.parametrize("sdk_version", [5, 6])
@pytest.mark.parametrize("approved", [True, False])
async def test_a_result_is_not_taken_for_a_persons_answer(approved, sdk_version, is_plain):
    told, gated = [], tool(name="look_up", needs_approval=True)(lambda: {"approved": approved})
    page = page_for(gated, told, is_plain=is_plain, sdk_version=sdk_version)
    await page.send("Go")
    await page.approve()
    await page.send("And?")
    assert told == [f'{{"approved":{str(approved).lower()}}}'] * 2
