"""Stop, a retry and the server's own cancellation, at each turn of the event loop."""

import asyncio

from agentstream import ChatApp, RunConfig, allow_all, events as e, reduce_parts, tool
from agentstream._chat.running import worker
from agentstream.testing._checker import assert_conforms
from tests.support import body, error_code

from .tab import Tab, ticks

MOMENTS = range(45)


class Chat:
    """A short run, whose clean-up and `on_finish` each take a few turns."""

    def __init__(self, last_event="Done."):
        self.saved = []
        self._last_event = last_event
        self.app = ChatApp(self._agent, authorize=allow_all, on_finish=self._save)

    async def _agent(self, run):
        for event in [e.thought("Hm."), "Look", e.tool_call("c1", "ls"), e.tool_result("c1", 1)]:
            await ticks(1)
            yield event
        yield self._last_event

    async def _save(self, message, outcome):
        await ticks(3)
        self.saved.append((message, outcome))


async def test_whenever_stop_comes_the_page_holds_what_was_saved():
    async def race(moment):
        chat = Chat()
        sender = Tab(chat.app, "/", body())
        while not await chat.app.is_running("chat"):
            await ticks(1)
        await ticks(moment)
        follower = Tab(chat.app, "/chat/stream")
        stops = [Tab(chat.app, "/chat/stop") for _ in range(2)]
        await asyncio.gather(*map(Tab.to_the_end, stops))
        [(message, outcome)] = chat.saved
        again = Tab(chat.app, "/", body())

        parts = await sender.to_the_end()
        assert_conforms(sender.body)
        assert reduce_parts(parts) == message
        assert await follower.to_the_end() == (parts if follower.status == 200 else [])
        await again.to_the_end()
        assert (again.status, chat.saved[1][1]) == (200, "success")
        return outcome

    assert set(await asyncio.gather(*map(race, MOMENTS))) == {"cancelled", "success"}


async def test_a_stop_that_races_an_error_leaves_one_ending():
    async def race(moment):
        chat = Chat(e.error("It broke.", code="broken"))
        sender = Tab(chat.app, "/", body())
        await ticks(moment)
        await Tab(chat.app, "/chat/stop").to_the_end()
        code = error_code(await sender.to_the_end())
        assert_conforms(sender.body)
        [(_, outcome)] = chat.saved
        return outcome, code

    endings = set(await asyncio.gather(*map(race, MOMENTS)))
    assert endings == {("cancelled", None), ("failed", "broken")}


async def test_whenever_the_server_cancels_no_cut_answer_looks_whole(monkeypatch):
    monkeypatch.setattr(worker, "_SECONDS_FOR_DRAIN_TO_BEGIN", 0)

    async def race(moment):
        chat = Chat()
        sender = Tab(chat.app, "/", body())
        await ticks(1 + moment)
        follower = Tab(chat.app, "/chat/stream")
        await ticks(1)
        sender.call.cancel()
        await asyncio.wait([sender.call])
        await follower.to_the_end()
        assert len(chat.saved) == 1
        for tab in (sender, follower):
            if tab.complete and tab.status == 200:
                assert_conforms(tab.body)
        await (again := Tab(chat.app, "/", body())).to_the_end()
        assert again.status == 200
        return error_code(follower.parts)

    assert set(await asyncio.gather(*map(race, MOMENTS))) == {"producer_lost", None}


async def test_whenever_stop_comes_an_approved_tool_runs_at_most_once():
    async def race(moment):
        orders = []

        @tool(needs_approval=True)
        async def order():
            orders.append(1)
            await ticks(3)

        async def agent(run):
            if not run.request.continued:
                yield e.tool_call("c1", "order")
                async for event in run.call_tools():
                    yield event
            yield "Done."

        app = ChatApp(RunConfig(agent, tools=[order]), authorize=allow_all)
        message = reduce_parts(await Tab(app, "/", body()).to_the_end())
        message["parts"][1]["state"] = "approval-responded"
        message["parts"][1]["approval"]["approved"] = True
        tabs = [Tab(app, "/", body(message)) for _ in range(2)]
        await ticks(moment)
        await Tab(app, "/chat/stop").to_the_end()
        await asyncio.gather(*map(Tab.to_the_end, [*tabs, Tab(app, "/", body(message))]))
        return len(orders)

    assert max(await asyncio.gather(*map(race, MOMENTS))) == 1
