"""Tools that report as they work, run side by side, or are described by a schema."""

import asyncio
import threading
from contextlib import aclosing

import anyio
import pytest

from agentstream import (
    Abort,
    Run,
    RunConfig,
    RunInput,
    Tool,
    ToolError,
    agent_events,
    events as e,
    parse_request,
    run_agent,
    tool,
)
from tests.support import body, on_each_backend


def calling(tools, *calls, concurrency=1):
    async def agent(run):
        for n, (name, input) in enumerate(calls):
            yield e.tool_call(f"c{n}", name, input)
        async for event in run.call_tools(concurrency=concurrency):
            yield event
        yield str([run.results[f"c{n}"].output for n in range(len(calls))])

    return RunConfig(agent, tools=tools)


def counts(to: int):
    yield from range(1, to + 1)


async def counts_async(to: int):
    for n in counts(to):
        yield n


@pytest.mark.parametrize("function", [counts, counts_async])
def test_a_generators_values_are_preliminary_and_the_last_is_its_result(page_for, target, function):
    page = page_for(
        calling([tool(name="count", needs_approval=True)(function)], ("count", {"to": "3"}))
    )
    page.send("Go")
    result = page.approve()
    shown = [f["output"] for f in result.requests[-1].frames if f.get("preliminary")]
    assert (result.text, shown) == ("[3]", [] if target.sdk_version == 5 else [1, 2, 3])
    assert (result.tool_parts[0]["output"], result.tool_parts[0].get("preliminary")) == (3, None)


@on_each_backend
async def test_an_emitted_event_goes_out_before_its_tool_goes_on():
    seen = []

    @tool
    def in_thread(run: Run):
        run.emit(e.status(run.call_id))
        return seen[-1]["text"]

    @tool
    async def in_task(run: Run):
        await run.emit(e.status(run.call_id))
        return seen[-1]["text"]

    config = calling([in_thread, in_task], ("in_thread", {}), ("in_task", {}))
    assert (await run_agent(config, RunInput("Go"), on_progress=seen.append)).text == "['c0', 'c1']"


@pytest.mark.parametrize("kind", ["sync", "async"])
@on_each_backend
async def test_a_tool_that_emits_is_slowed_by_its_reader_and_ends_with_it(kind):
    emitted, ended = [], threading.Event()

    def in_thread(run: Run):
        try:
            while True:
                emitted.append(run.emit(e.status("Busy")))
        finally:
            ended.set()

    async def in_task(run: Run):
        try:
            while True:
                emitted.append(await run.emit(e.status("Busy")))
        finally:
            ended.set()

    config = calling([tool(name="t")(in_thread if kind == "sync" else in_task)], ("t", {}))
    async with aclosing(agent_events(config, parse_request(body()))) as events:
        for _ in range(4):
            await anext(events)
        while len(emitted) < 2:
            await anyio.sleep(0.001)
        await anyio.sleep(0.02)  # Time for a tool that nothing slows to emit more.
        assert len(emitted) == 2
    assert await anyio.to_thread.run_sync(ended.wait, 15)


@on_each_backend
async def test_calls_run_side_by_side_and_one_failure_spares_the_others():
    running, most, pair = set(), [], anyio.Event()

    @tool
    async def work(n: int):
        running.add(n), most.append(len(running))
        if len(running) == 2:
            pair.set()
        await pair.wait()
        running.remove(n)
        if n == 1:
            raise ToolError("No.")
        return n

    calls = [("work", {"n": n}) for n in (0, 1, "x", 3, 4)]
    result = await run_agent(calling([work], *calls, concurrency=2), RunInput("Go"))
    assert (result.text, max(most)) == ("[0, None, None, 3, 4]", 2)


@pytest.mark.parametrize("ending", ["cancelled", "aborted"])
@on_each_backend
async def test_the_runs_end_cancels_every_call_and_waits_for_it(ending):
    signal, begun, cleaned = anyio.Event(), [], []

    @tool
    async def wait(n: int):
        try:
            begun.append(n)
            if len(begun) == 3:
                if ending == "aborted":
                    raise Abort
                signal.set()
            await anyio.sleep_forever()
        finally:
            cleaned.append(n)

    config = calling([wait], *(("wait", {"n": n}) for n in range(4)), concurrency=3)
    result = await run_agent(config, RunInput("Go"), signal=signal)
    assert (result.outcome, sorted(cleaned)) == (ending, [0, 1, 2])


def test_a_gate_holds_among_parallel_calls(page_for):
    tools = [tool(name="free")(lambda: 1), tool(name="gated", needs_approval=True)(lambda: 2)]
    page = page_for(calling(tools, ("gated", {}), ("free", {}), concurrency=2))
    assert [part.get("output") for part in page.send("Go").tool_parts] == [None, 1]
    assert page.approve().text == "[2, 1]"


async def test_slow_sync_tools_leave_the_threads_of_routes_and_callbacks_free():
    began, release = threading.Semaphore(0), threading.Event()
    slow = tool(name="slow")(lambda: began.release() or release.wait(20))
    run = asyncio.create_task(
        run_agent(calling([slow], *[("slow", {})] * 50, concurrency=50), RunInput("Go"))
    )
    assert await anyio.to_thread.run_sync(lambda: all(began.acquire(timeout=10) for _ in range(50)))
    release.set()
    assert (await run).outcome == "success"


def test_set_up_errors():
    with pytest.raises(ValueError, match="not a JSON Schema"):
        Tool.from_schema("t", print, input_schema={"required": 1})
    schema = {"properties": {"a": {"items": {"$ref": "#/$defs/row"}}}}
    Tool.from_schema("t", print, input_schema=schema | {"$defs": {"row": True}})
    with pytest.raises(ValueError, match=r"refers to #/\$defs/row"):
        Tool.from_schema("t", print, input_schema=schema)
    with pytest.raises(ValueError, match="no argument 'b'"):
        tool(editable=["b"])(lambda a: a)
