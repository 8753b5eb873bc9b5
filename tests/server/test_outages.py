"""The database is the authority: one fault at a time, among several workers, in virtual time."""

import asyncio
from contextlib import nullcontext

import pytest

from agentstream import RequestError, RunConfig, events as e, tool
from tests.simulation.world import LEASE, in_virtual_time
from tests.support import error_code, of_type, text_in

from .owned import texts


class Agent:
    """Says `One`, takes so many seconds, and says `two`."""

    def __init__(self, seconds=3):
        self.seconds, self.runs, self.billed = seconds, 0, []

    async def __call__(self, run):
        self.runs += 1
        yield e.usage(input="12")
        yield "One "
        await asyncio.sleep(self.seconds)
        yield "two"

    def workers(self, world, **options):
        return [world.worker(self, on_finish=self.on_finish, **options) for _ in range(2)]

    async def on_finish(self, message, outcome, run):
        self.billed.append((outcome, dict(run.usage), run.usage_complete))


async def said(worker):
    return texts((await worker.load())["messages"])


@pytest.mark.parametrize("has_redis", [False, True])
@in_virtual_time
async def test_another_worker_sees_a_live_turn_and_leaves_it_alone(world, has_redis):
    agent = Agent(3 * LEASE)
    one, other = agent.workers(world, store=world.store if has_redis else None)
    sent = await one.send("A").until("One")
    world.store.flush()
    await asyncio.sleep(2 * LEASE)
    assert ((await other.load())["running"], (await other.send("B").whole()).status) == (True, 409)
    followed = await other.ask("GET", "/chat/stream")
    assert followed.message == (await sent.whole()).message
    assert (await said(other), agent.billed) == (
        ["A", "One two"],
        [("success", {"input": 12}, True)],
    )


@in_virtual_time
async def test_a_stop_on_another_worker_ends_the_turn_before_it_returns(world):
    one, other = (agent := Agent(60)).workers(world)
    await one.send("A").until("One")
    await other.ask("POST", "/chat/stop")
    assert (await said(other), agent.billed) == (
        ["A", "One "],
        [("cancelled", {"input": 12}, False)],
    )


@pytest.mark.parametrize("delay", [0, 1, 10])
@in_virtual_time
async def test_the_same_send_twice_is_one_turn(world, delay):
    one, other = (agent := Agent()).workers(world)
    first = one.send("A")
    await asyncio.sleep(delay)
    again = await other.send("A").whole()
    assert (again.status, again.message, agent.runs) == (200, (await first.whole()).message, 1)


@in_virtual_time
async def test_a_late_repeat_removes_no_later_turn(world):
    worker, _ = Agent().workers(world)
    statuses = [(await worker.send(text).whole()).status for text in "ABA"]
    assert (statuses, (await said(worker))[::2]) == ([200, 200, 409], ["A", "B"])


@pytest.mark.parametrize(("seconds", "code"), [(6, None), (3 * LEASE, "save_failed")])
@in_virtual_time
async def test_a_finished_answer_outlasts_an_outage(world, seconds, code):
    one, other = (agent := Agent()).workers(world)
    sent = await one.send("A").until("One")
    world.database.is_down = True
    await asyncio.sleep(seconds)
    world.database.is_down = False
    await asyncio.sleep(1)
    assert (sent.is_complete, error_code(sent.parts)) == (True, code)
    assert (await said(other), [each[0] for each in agent.billed]) == (
        ["A", "One two"],
        ["success"],
    )


@in_virtual_time
async def test_a_send_that_gets_503_changes_nothing(world):
    worker, _ = (agent := Agent()).workers(world)
    world.database.is_down = True
    assert (await worker.send("A").whole()).status == 503
    world.database.is_down = False
    await asyncio.sleep(LEASE)
    assert ((await worker.ask("GET", "/chat")).status, agent.runs) == (404, 0)


@in_virtual_time
async def test_a_send_whose_commit_lost_its_reply_waits_for_the_database(world, monkeypatch):
    worker, _ = (agent := Agent()).workers(world)
    save = worker.history.save

    async def save_and_go_away(write):
        monkeypatch.undo()
        await save(write)
        world.database.is_down = True
        raise ConnectionError("The reply was lost")

    monkeypatch.setattr(worker.history, "save", save_and_go_away)
    sent = worker.send("A")
    await asyncio.sleep(LEASE / 2)
    world.database.is_down = False
    assert (text_in((await sent.whole()).parts), agent.runs) == ("One two", 1)


@pytest.mark.parametrize(("recover", "outcome"), [(False, "failed"), (True, "success")])
@in_virtual_time
async def test_a_job_that_comes_again_ends_the_turn_of_its_dead_worker(world, recover, outcome):
    one, other = (agent := Agent()).workers(world, recover=recover)
    job = {"id": "job", "role": "user", "content": "A"}
    one.start(one.app.run("chat", job, owner="ann"))
    await asyncio.sleep(2)
    one.freeze()
    await asyncio.sleep(2 * LEASE)
    with nullcontext() if recover else pytest.raises(RequestError, match="sent already"):
        await other.start(other.app.run("chat", job))
    assert [billed[0] for billed in agent.billed] == [outcome]


@in_virtual_time
async def test_stop_works_while_the_database_is_away(world):
    worker, _ = Agent(8).workers(world)
    sent = await worker.send("A").until("One")
    world.database.is_down = True
    assert (await worker.ask("POST", "/chat/stop")).status == 204
    await asyncio.sleep(5)
    world.database.is_down = False
    assert (text_in((await sent.whole()).parts), await said(worker)) == ("One ", ["A", "One "])


@in_virtual_time
async def test_a_frozen_workers_turn_keeps_its_text_and_is_billed_once(world):
    one, other = (agent := Agent(5)).workers(world)
    sent = await one.send("A").until("One")
    await asyncio.sleep(2)
    one.freeze()
    await asyncio.sleep(LEASE + 1)
    assert await said(other) == ["A", "One "]
    one.thaw()
    assert error_code((await sent.whole()).parts) in ("producer_lost", "save_failed")
    assert agent.billed == [("failed", {"input": 12}, False)]


@pytest.mark.parametrize("where", ["body", "finally"])
@in_virtual_time
async def test_an_agent_that_never_ends_frees_its_chat(world, where):
    is_over = asyncio.Event()

    async def cling():
        while not is_over.is_set():
            try:
                await is_over.wait()
            except asyncio.CancelledError:
                await asyncio.shield(asyncio.sleep(0.1))

    async def agent(run):
        try:
            yield run.text
            if run.text == "A":
                await (cling() if where == "body" else is_over.wait())
        finally:
            if (run.text, where) == ("A", "finally"):
                await cling()

    await (worker := world.worker(agent)).send("A").until('"A"')
    await worker.ask("POST", "/chat/stop")
    assert (await worker.send("B").whole()).status == 200
    is_over.set()


@in_virtual_time
async def test_no_tool_starts_after_its_chat_is_deleted(world):
    ran = []

    @tool
    async def pay():
        ran.append(1)

    async def agent(run):
        yield "One"
        await asyncio.sleep(1)
        yield e.tool_call("c", "pay")
        async for event in run.call_tools():
            yield event

    one, other = (world.worker(RunConfig(agent, tools=[pay])) for _ in range(2))
    sent = await one.send("A").until("One")
    one.freeze()
    assert (await other.ask("DELETE", "/chat")).status == 204
    one.thaw()
    await sent.whole()
    assert (ran, (await other.ask("GET", "/chat")).status) == ([], 404)


@in_virtual_time
async def test_what_a_turn_writes_grows_in_step_with_its_size(world, monkeypatch):
    results, written = [world.rng.randbytes(10_000).hex() for _ in range(50)], []

    async def agent(run):
        for number, result in enumerate(results):
            yield e.tool_call(f"c{number}", "read")
            yield e.tool_result(f"c{number}", result)
        for _ in range(500):
            yield "word "

    worker = world.worker(agent)
    save, renew = worker.history.save, worker.history.renew

    def counted_save(write):
        written.append(
            sum(len(m.body) for m in write.messages) + sum(len(c.data) for c in write.chunks)
        )
        return save(write)

    def counted_renew(holders, chunks):
        written.append(sum(len(chunk.data) for chunk in chunks.values()))
        return renew(holders, chunks)

    monkeypatch.setattr(worker.history, "save", counted_save)
    monkeypatch.setattr(worker.history, "renew", counted_renew)
    assert len(of_type((await worker.send("A").whole()).parts, "tool-output-available")) == 50
    assert sum(written) < 2 * sum(map(len, results))
    by_the_clock = asyncio.get_running_loop().time()
    assert world.transactions <= 3 + 2 * len(results) + by_the_clock


@in_virtual_time
async def test_any_number_of_waiting_loads_cost_one_query_a_second(world):
    one, other = Agent(0).workers(world)
    waiting = []
    for number in range(30):
        await one.send("A", f"chat{number}").whole()
        tag = (await other.ask("GET", f"/chat{number}")).headers["etag"]
        waiting.append((f"/chat{number}", {"if_none_match": tag, "prefer": "wait=600"}))
    loads = [other.open("GET", path, **headers) for path, headers in waiting]
    await asyncio.sleep(1.5)
    before = world.transactions
    await asyncio.sleep(10)
    assert world.transactions - before <= 10
    await one.send("B", "chat0").whole()
    await asyncio.sleep(1.5)
    assert [load.status for load in loads] == [200] + [None] * 29
    await asyncio.sleep(13)
    assert [load.status for load in loads] == [200] + [304] * 29
