"""`on_finish` gets the message that the person saw, once, however the turn ends."""

import asyncio

import anyio
import pytest

from agentstream import (
    Abort,
    UIMessageStreamResponse,
    events as e,
    parse_request,
    reduce_events,
    sse_stream,
    ui_message_stream,
)
from golden import SCENARIOS
from tests.support import Browser, on_each_backend, text_in


class Database:
    def __init__(self):
        self.saved = []

    async def save(self, message, outcome):
        await anyio.sleep(0.005)
        self.saved.append((message, outcome))


async def unfinished():
    yield "Half"
    yield e.tool_call("c1", "search", {"q": 1})
    await anyio.sleep_forever()


def assert_saved_as_stopped(database):
    [(message, outcome)] = database.saved
    _, text, call, *_ = message["parts"]
    assert (outcome, text["text"], text["state"]) == ("cancelled", "Half", "done")
    assert (call["state"], message["metadata"]) == ("output-error", {"cancelled": True})


@pytest.mark.parametrize("major", [5, 6, 7])
@pytest.mark.parametrize("name", SCENARIOS)
def test_the_saved_message_is_the_real_clients(client, name, major):
    scenario, saved, from_log = SCENARIOS[name], [], []
    turns = iter(scenario.turns)

    def server(body):
        log, options = next(turns), {"request": parse_request(body), "sdk_version": major}
        from_log.append(reduce_events(log, message_id="m", **options))
        parts = ui_message_stream(
            log, message_id="m", on_finish=lambda message, _: saved.append(message), **options
        )
        return sse_stream(parts)

    chat = client.chat(f"{major}-last", server)
    result = chat.send("Hi")
    assert saved[0] == result.message
    for arguments in scenario.actions:
        result = getattr(chat, arguments.pop("do"))(**arguments)
    assert saved[-1] == result.message
    assert saved == from_log


@pytest.mark.parametrize(
    ("ending", "outcome"),
    [
        (e.done("stop"), "success"),
        (e.approval_request("c1", "drop", {}), "paused"),
        (e.error("No."), "failed"),
        (Abort(), "aborted"),
        (KeyError(), "crashed"),
    ],
)
@on_each_backend
async def test_each_outcome_is_reported_once(ending, outcome):
    async def source():
        yield "Hi"
        yield " there"
        if isinstance(ending, Exception):
            raise ending
        yield ending

    database = Database()
    await Browser().get(UIMessageStreamResponse(source(), on_finish=database.save))
    assert [(m["parts"][1]["text"], o) for m, o in database.saved] == [("Hi there", outcome)]


@on_each_backend
async def test_it_can_await_during_a_disconnect():
    database = Database()
    response = UIMessageStreamResponse(unfinished(), on_finish=database.save)
    await Browser(leave_at=b"search").get(response)
    assert_saved_as_stopped(database)


@pytest.mark.parametrize("layer", ["response", "generator"])
@on_each_backend
async def test_it_can_await_in_a_cancelled_scope(layer):
    database = Database()
    with anyio.CancelScope() as scope:

        async def source():
            yield "Half"
            yield e.tool_call("c1", "search", {"q": 1})
            scope.cancel()
            await anyio.sleep_forever()

        if layer == "response":
            await Browser().get(UIMessageStreamResponse(source(), on_finish=database.save))
        else:
            [part async for part in ui_message_stream(source(), on_finish=database.save)]
    assert scope.cancelled_caught
    assert_saved_as_stopped(database)


async def test_it_is_called_when_the_server_cancels_the_request():
    database, browser = Database(), Browser()
    response = UIMessageStreamResponse(unfinished(), on_finish=database.save)
    task = asyncio.create_task(browser.get(response))
    while b"search" not in b"".join(browser.chunks):
        await asyncio.sleep(0)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert_saved_as_stopped(database)


@on_each_backend
async def test_its_own_failure_is_logged_and_harms_nothing(caplog):
    def save(message, outcome):
        raise ConnectionError("the database is down")

    browser = await Browser().get(UIMessageStreamResponse(["Hi"], on_finish=save))
    assert (text_in(browser.parts), browser.complete) == ("Hi", True)
    assert "the database is down" in caplog.text


@on_each_backend
async def test_the_response_ends_only_once_the_turn_is_saved():
    browser, seen = Browser(), []
    response = UIMessageStreamResponse(["Hi"], on_finish=lambda *_: seen.append(browser.complete))
    await browser.get(response)
    assert (seen, browser.complete) == ([False], True)
