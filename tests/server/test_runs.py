"""Runs apart from their requests: jobs, interruptions, Stop, usage and shutdown, on one process."""

import asyncio
import logging
import threading

import pytest
from fastapi import Depends, FastAPI, HTTPException

from agentstream import ChatApp, RequestError, RunConfig, allow_all, events as e, tool
from agentstream._chat.running import producer
from agentstream._wire.messages import UNKNOWN_OUTCOME_TEXT, shown_calls
from agentstream.stores import MemoryStore
from agentstream.testing import ChatClient, HTTPError
from tests.support import body

from .ledger_agent import ledger_config, paid
from .owned import http, owned, stored, tab, texts


class Slow:
    def __init__(self):
        self.began, self.go_on, self.outcomes = asyncio.Event(), asyncio.Event(), []

    async def __call__(self, run):
        yield f"{run.text}:"
        if run.text == "slow":
            self.began.set()
            await self.go_on.wait()
        yield f"{run.context if isinstance(run.context, str) else 'end'}"

    def on_finish(self, message, outcome):
        self.outcomes.append((texts([message])[0], outcome))

    async def running(self, app):
        job = asyncio.create_task(app.run("chat", "slow", owner="ann"))
        await self.began.wait()
        return job


async def test_a_job_needs_no_request_and_a_page_answers_its_card(history, tmp_path):
    app = owned(ledger_config(tmp_path), history)
    result = await app.run("chat", "pay", owner="ann")
    assert (result.outcome, len(result.pending_approvals)) == ("paused", 1)
    await (chat := tab(app)).load()
    assert chat.messages == result.messages
    assert (await chat.approve()).text.endswith("Done.") and len(paid(tmp_path)) == 1


async def test_a_job_is_refused_as_a_page_would_be(history):
    app = owned(slow := Slow(), history)
    with pytest.raises(ValueError, match="needs an owner"):
        await app.run("chat", "Hi")
    job = await slow.running(app)
    with pytest.raises(RequestError, match="still answering"):
        await app.run("chat", "Hi")
    slow.go_on.set(), await job
    with pytest.raises(RequestError, match="may not"):
        await app.run("chat", "Hi", owner="bob")
    assert (
        await app.run("chat", {"role": "user", "content": "Hi"}, context="mine")
    ).text == "Hi:mine"


@pytest.mark.parametrize("same_worker", [True, False])
async def test_a_send_interrupts_the_answer_which_is_saved_first(history, same_worker):
    options = {"store": MemoryStore(), "when_busy": "interrupt"}
    app = owned(slow := Slow(), history, **options)
    job = await slow.running(app)
    assert (
        await tab(app if same_worker else owned(slow, history, **options)).send("now")
    ).text == "now:end"
    assert (await job).outcome == "cancelled"
    assert texts((await stored(app))["messages"]) == ["slow", "slow:", "now", "now:end"]


async def test_a_repeated_approval_does_not_interrupt_its_own_run(history, tmp_path):
    await (one := tab(app := owned(ledger_config(tmp_path), history, when_busy="interrupt"))).send(
        "pay hang"
    )
    other = tab(app, one)
    async with one.approve():
        with pytest.raises(HTTPError, match="409"):
            await other.approve()
        assert await app.is_running("chat")
        await other.stop(on_server=True)


@pytest.mark.parametrize(
    ("timeout", "ending"), [(5, ("slow:end", "success")), (0.01, ("slow:", "failed"))]
)
async def test_drain_refuses_new_runs_waits_and_then_saves_the_rest(history, timeout, ending):
    slow = Slow()
    job = await slow.running(app := owned(slow, history, on_finish=slow.on_finish))
    draining = asyncio.create_task(app.drain(timeout))
    await asyncio.sleep(0)
    with pytest.raises(HTTPError, match="503"):
        await ChatClient(app).send("Hi")
    if timeout > 1:
        slow.go_on.set()
    await draining
    assert (slow.outcomes, texts((await stored(app))["messages"])[1]) == ([ending], ending[0])
    assert (await job).outcome == ending[1]


async def test_a_run_whose_request_the_server_cancels_goes_on_under_drain(history):
    slow = Slow()
    job = await slow.running(app := owned(slow, history, on_finish=slow.on_finish))
    job.cancel()
    asyncio.get_running_loop().call_later(0.3, slow.go_on.set)
    await app.drain(5)
    assert slow.outcomes == [("slow:end", "success")]


async def test_a_stop_overtakes_the_send_that_it_names_and_no_other(history):
    store, slow = MemoryStore(), Slow()
    one, other = (owned(slow, history, store=store, on_finish=slow.on_finish) for _ in range(2))
    async with http(one) as stopper, http(other) as sender:
        await stopper.post("/chat/stop", json={"messageId": "u1"})
        await sender.post("/", content=body())
        await sender.post("/", content=body())  # A browser's own resend does not undo the Stop.
        job = await slow.running(other)
        await stopper.post("/chat/stop", json={"messageId": "u1"})
        slow.go_on.set(), await job
    assert slow.outcomes == [("", "cancelled"), ("slow:end", "success")]


async def test_a_stop_that_names_nothing_stops_only_a_send_that_has_arrived():
    slow, arrived, admitted = Slow(), asyncio.Event(), asyncio.Event()

    async def authorize(request, chat_id):
        if request.url.path == "/":
            arrived.set(), await admitted.wait()
        return True

    async with http(ChatApp(slow, authorize=authorize, on_finish=slow.on_finish)) as client:
        send = asyncio.create_task(client.post("/", content=body()))
        await arrived.wait(), await client.post("/chat/stop")
        admitted.set(), await send
        await client.post("/chat/stop"), await client.post("/", content=body())
    assert slow.outcomes == [("", "cancelled"), ("Hi:end", "success")]


async def test_an_agent_that_swallows_its_cancellation_is_cancelled_again(monkeypatch):
    monkeypatch.setattr(producer, "_SECONDS_TO_CANCEL_AGAIN", 0.01)
    began, swallowed = asyncio.Event(), []

    async def agent(run):
        began.set()
        while len(swallowed) < 3:
            try:
                await asyncio.Future()
            except asyncio.CancelledError:
                swallowed.append(1)
        yield "Never shown"

    job = asyncio.create_task((app := ChatApp(agent, authorize=allow_all)).run("chat", "Go"))
    await began.wait(), await tab(app).stop(on_server=True)
    assert ((await job).outcome, (await job).text, len(swallowed)) == ("cancelled", "", 3)


async def test_a_stopped_sync_tool_is_not_said_to_have_had_no_effect():
    loop, began, release = asyncio.get_running_loop(), asyncio.Event(), threading.Event()

    @tool
    def slow():
        loop.call_soon_threadsafe(began.set), release.wait(20)

    async def agent(run):
        yield e.tool_call("c", "slow")
        async for event in run.call_tools():
            yield event

    app = ChatApp(RunConfig(agent, tools=[slow]), authorize=allow_all)
    job = asyncio.create_task(app.run("chat", "Go"))
    await began.wait(), await tab(app).stop(on_server=True), release.set()
    assert [call.error for call in shown_calls((await job).message)] == [UNKNOWN_OUTCOME_TEXT]


async def test_each_turns_usage_stands_alone_and_adds_to_the_total():
    turns = [
        [e.usage(input=10, cached={"read": 4}), e.approval_request("c", "t", {})],
        [e.error("It broke.")],
        [e.usage(input=1, incremental=True), e.usage(input=2, incremental=True), "Done."],
    ]
    billed = []

    def bill(message, outcome, run):
        billed.append((dict(run.usage), run.failure and run.failure.code))

    chat = ChatClient(ChatApp(lambda run: turns.pop(0), authorize=allow_all, on_finish=bill))
    replies = [await chat.send("Go"), await chat.approve(), await chat.send()]
    shown = [
        [reply.message["metadata"].get(key) for key in ("usage", "totalUsage")] for reply in replies
    ]
    assert shown == [
        [{"input": 10, "cached": {"read": 4}}, None],
        [{"input": 0, "cached": {"read": 0}}, {"input": 10, "cached": {"read": 4}}],
        [{"input": 3, "cached": {"read": 0}}, {"input": 13, "cached": {"read": 4}}],
    ]
    assert billed == [(shown[0][0], None), ({}, "runner_error"), ({"input": 3}, None)]


async def test_every_log_record_of_a_run_has_its_ids(caplog):
    @tool
    def broken():
        raise KeyError

    async def agent(run):
        yield 42
        yield e.tool_call("c", "broken")
        async for event in run.call_tools():
            yield event
        raise RuntimeError

    app = ChatApp(RunConfig(agent, tools=[broken]), authorize=allow_all, on_finish=lambda *_: 1 / 0)
    await app.run("chat", "Go")
    logging.getLogger("agentstream").error("Of no run")
    *ours, other = [(record.chat_id, record.run_id) for record in caplog.records]
    assert (len(ours), len(set(ours)), ours[0][0], other) == (4, 1, "chat", (None, None))


async def test_a_send_that_is_refused_interrupts_nothing(history):
    job = await (slow := Slow()).running(app := owned(slow, history, when_busy="interrupt"))
    with pytest.raises(RequestError, match="may not"):
        await app.run("chat", "Hi", owner="bob")
    slow.go_on.set()
    assert (await job).outcome == "success"


async def test_drain_ends_a_run_that_was_still_starting(history, monkeypatch):
    save, saving = history.save, asyncio.Event()

    async def slow_save(*arguments):
        saving.set(), await asyncio.sleep(0.05)
        return await save(*arguments)

    monkeypatch.setattr(history, "save", slow_save)
    job = asyncio.create_task((app := owned(Slow(), history)).run("chat", "slow", owner="ann"))
    await saving.wait(), await app.drain(0)
    assert (await job).failure.code == "producer_lost"


async def test_a_response_that_the_framework_drops_begins_no_run(history):
    def fails_to_commit():
        yield
        raise HTTPException(500)

    api, app = FastAPI(), owned(Slow(), history)
    api.include_router(
        app.router(), prefix="/api/chat", dependencies=[Depends(fails_to_commit, scope="function")]
    )
    with pytest.raises(HTTPError, match="500"):
        await ChatClient(api, id="chat").send("Hi")
    assert (await tab(app).send("Hi")).text == "Hi:end"


async def test_a_stop_from_afar_is_heard_right_after_a_token():
    store, slow = MemoryStore(), Slow()
    key = "app\0Slow\0chat"
    one, other = (
        ChatApp(slow, authorize=allow_all, store=store, on_finish=slow.on_finish) for _ in range(2)
    )
    async with ChatClient(one, id="chat").send("slow"), http(other) as stopper:
        # The copy to the store pauses after each append, and a Stop must outlast that pause.
        while not (await store.read(key, await store.running(key), 1)).chunks:
            await asyncio.sleep(0.001)
        await stopper.post("/chat/stop")
        assert slow.outcomes == [("slow:", "cancelled")]
