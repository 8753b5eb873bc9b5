import asyncio
import sys
import threading

import anyio
import pytest

from agentstream import (
    Abort,
    AgentError,
    ErrorPolicy,
    RunConfig,
    RunInput,
    events as e,
    run_agent,
)
from tests.support import on_each_backend

HI = RunInput("Hi")


def saying(*items):
    async def agent(run):
        for item in items:
            if isinstance(item, BaseException):
                raise item
            yield item

    return agent


@pytest.mark.parametrize(
    ("items", "outcome", "code"),
    [
        (["Hello"], "success", None),
        ([e.approval_request("c1", "drop", {})], "paused", None),
        ([e.browser_call("c1", "locate")], "paused", None),
        ([Abort("Nothing to do.")], "aborted", "aborted"),
        ([e.error("Full.", code="sold_out")], "failed", "sold_out"),
        ([AgentError("No.")], "failed", "runner_error"),
        ([RuntimeError("Rate limit reached for requests")], "failed", "rate_limited"),
        ([], "failed", "no_output"),
        ([KeyError("hunter2")], "crashed", "runner_error"),
        ([ExceptionGroup("", [Abort()])], "aborted", "aborted"),
        ([BaseExceptionGroup("", [SystemExit(3)])], "crashed", "runner_error"),
        ([SystemExit(3)], "crashed", "runner_error"),
    ],
)
@on_each_backend
async def test_each_ending(items, outcome, code):
    result = await run_agent(RunConfig(saying(*items)), HI)
    assert (result.outcome, result.failure and result.failure.code) == (outcome, code)
    assert "hunter2" not in str(result.message)


async def test_a_failure_keeps_its_exception_and_the_text_so_far():
    error = AgentError("Disk full.", code="disk_full", detail="/dev/sda1", exit_code=28)
    result = await run_agent(RunConfig(saying("So far", error)), HI)
    failure = result.failure
    assert (failure.message, failure.detail, failure.exit_code) == ("Disk full.", "/dev/sda1", 28)
    assert (failure.error, result.text) == (error, "So far")


async def test_the_configs_error_policy_applies():
    agent = saying(e.error("Budget has been exceeded! Current cost: 5.1, Max budget: 5.0"))
    result = await run_agent(RunConfig(agent, errors=ErrorPolicy(product="Acme")), HI)
    assert result.failure.message.startswith("Your free Acme credits are used up.")


async def returns_text(run):
    return run.text


def sync_generator(run):
    yield run.text


@pytest.mark.parametrize("agent", [returns_text, sync_generator, lambda run: [run.text]])
async def test_other_shapes_of_agent(agent):
    history = [{"role": "assistant", "content": "Hello"}, {"role": "user", "content": "Echo"}]
    result = await run_agent(agent, RunInput(history))
    assert (result.text, len(result.messages)) == ("Echo", 3)


async def test_an_agent_with_the_wrong_signature_crashes():
    assert (await run_agent(RunConfig(sys.getrecursionlimit), HI)).outcome == "crashed"


@on_each_backend
async def test_the_signal_cancels_mid_await():
    signal, closed = anyio.Event(), []

    async def agent(run):
        try:
            yield "Half"
            signal.set()
            await anyio.sleep_forever()
        finally:
            closed.append(True)

    async def idle(run):
        signal.set()
        await anyio.sleep_forever()
        yield "never"

    result = await run_agent(RunConfig(agent), HI, signal=signal)
    assert (result.outcome, result.text, closed) == ("cancelled", "Half", [True])
    signal = anyio.Event()
    assert (await run_agent(RunConfig(idle), HI, signal=signal)).outcome == "cancelled"


async def test_a_signal_that_is_already_set_starts_nothing():
    signal, started = asyncio.Event(), []
    signal.set()
    result = await run_agent(RunConfig(started.append), HI, signal=signal)
    assert (result.outcome, started) == ("cancelled", [])


@on_each_backend
async def test_outside_cancellation_propagates():
    with anyio.CancelScope() as scope:

        async def agent(run):
            yield "Half"
            scope.cancel()
            await anyio.sleep_forever()

        await run_agent(RunConfig(agent), HI)
    assert scope.cancelled_caught


async def test_progress_feeds_the_snapshot():
    agent = saying(
        e.stage("plan"),
        e.task("t", "Build"),
        e.status("Compiling"),
        e.status("2 warnings", id="lint"),
        e.task("t", status="done"),
        e.stage("ship"),
        e.link("https://example.com/1", "Preview"),
        e.usage(input=3, output=4, cost=0.5),
        "Done.",
    )
    snapshot = (await run_agent(RunConfig(agent), HI)).snapshot
    assert snapshot.tasks == [{"id": "t", "title": "Build", "status": "done"}]
    assert (snapshot.status_lines, snapshot.stage) == (["Compiling", "2 warnings"], "ship")
    assert snapshot.links == [{"url": "https://example.com/1", "title": "Preview"}]
    assert (snapshot.total_tokens, snapshot.cost) == (7, 0.5)


async def test_an_observer_sees_copies_in_order_and_cannot_harm_the_run(caplog):
    seen = []

    def observer(event):
        seen.append(event["type"])
        event.get("data", []).clear()
        raise RuntimeError("a broken screen")

    agent = saying("Hi", e.data("list", [1]), e.data("lock", [threading.Lock()]))
    result = await run_agent(RunConfig(agent), HI, on_progress=observer)
    assert seen == ["message_delta", "data", "data"]
    assert [part["data"] for part in result.message["parts"][2:]] == [[1], ["<lock>"]]
    assert (result.outcome, caplog.text.count("on_progress raised")) == ("success", 3)


async def curious(run):
    answer = await run.ask("Which region?", choices=["eu", "us"])
    yield f"{answer.status} {answer.value} {await run.confirm('Add a cache?')}"


class Person:
    def ask(self, question):
        return question.choices[0]

    async def confirm(self, question):
        return question.text == "Add a cache?"


class Broken:
    def ask(self, question):
        raise EOFError

    def confirm(self, question):
        return "no"


class Absent:
    def __init__(self):
        self.asked, self.withdrawn = [], []
        self.waiting = anyio.Event()

    async def ask(self, question):
        self.asked.append(question)
        self.waiting.set()
        await anyio.sleep_forever()

    confirm = ask

    async def withdraw(self, question):
        await anyio.sleep(0.001)
        self.withdrawn.append(question)


@pytest.mark.parametrize(
    ("interaction", "text"),
    [
        (None, "unavailable None False"),
        (object(), "unavailable None False"),
        (Broken(), "unavailable None False"),
        (Person(), "answered eu True"),
    ],
)
async def test_asking(interaction, text):
    assert (await run_agent(RunConfig(curious), HI, interaction=interaction)).text == text


@on_each_backend
async def test_a_question_is_withdrawn_on_timeout():
    absent = Absent()
    result = await run_agent(RunConfig(curious, answer_timeout=0.01), HI, interaction=absent)
    assert (result.text, len(absent.asked)) == ("timeout None False", 2)
    assert absent.withdrawn == absent.asked


@on_each_backend
async def test_a_question_is_withdrawn_on_cancel():
    absent = Absent()
    result = await run_agent(RunConfig(curious), HI, interaction=absent, signal=absent.waiting)
    assert (result.outcome, len(absent.withdrawn)) == ("cancelled", 1)


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: RunConfig("agent"), "agent must"),
        (lambda: RunConfig(curious, tools=[len]), "@tool"),
        (lambda: RunInput([{"role": "user"}]), r"messages\[0\].parts"),
    ],
)
def test_wrong_set_up_is_named(make, named):
    with pytest.raises((TypeError, ValueError), match=named):
        make()
