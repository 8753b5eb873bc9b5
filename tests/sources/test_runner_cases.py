"""Orders of events that runners, and the harnesses in them, are known to send."""

import json

import httpx
import pytest

from agentstream.sources import runner
from agentstream.testing import ChatClient
from tests.sources.agenta_runner import blocks, grants, say, used
from tests.sources.chats import calls, code, mount
from tests.sources.test_runner_approvals import OK, RAN, as_record, ask, call, ran

PAUSED = OK | {"stopReason": "paused"}
BUILD = {"command": "build"}


class Runner:
    """Gives one list of events for each request."""

    def __init__(self, *turns):
        self.turns, self.requests = list(turns), []
        self.client = httpx.AsyncClient(transport=httpx.MockTransport(self.respond))
        self.chat = ChatClient(mount(self.stream))

    def respond(self, request):
        self.requests.append(json.loads(request.content))
        lines = (json.dumps(as_record(item)) + "\n" for item in self.turns.pop(0))
        return httpx.Response(200, text="".join(lines))

    def stream(self, turn):
        return runner.stream("http://runner.invalid", turn, dialect="agenta", client=self.client)


async def test_input_that_comes_after_an_empty_announcement():
    chat = Runner([call("c1") | {"input": {}}, call("c1"), ask("c1"), PAUSED]).chat
    assert [card.input for card in (await chat.send("Hi")).approvals] == [BUILD]


async def test_a_denial_reaches_the_runner_and_ends_the_turn_well():
    agent = Runner([call("c1"), ask("c1"), PAUSED], [say("Very well."), OK])
    await agent.chat.send("Hi")
    reply = await agent.chat.deny()
    assert grants(agent.requests[1]) == [("Bash", BUILD, False)]
    assert (code(reply), calls(reply)) == (None, [("c1", "output-denied", None)])


async def test_parallel_calls_that_are_asked_about_in_turn():
    chat = Runner(
        [call("c1"), call("c2", "lint"), ask("c1"), PAUSED],
        [used("token-c1", "c1"), ran("c1"), call("c2", "lint"), ask("c2"), PAUSED],
        [used("token-c2", "c2"), ran("c2"), say("Done."), OK],
    ).chat
    await chat.send("Hi")
    await chat.approve()
    assert calls(await chat.approve()) == [RAN, ("c2", *RAN[1:])]


async def test_a_stop_with_nothing_said_is_no_success():
    assert code(await Runner([OK | {"stopReason": "stop"}]).chat.send("Hi")) == "no_output"


@pytest.mark.parametrize("reason", ["toolUse", "of_next_year"])
async def test_a_stop_for_a_call_that_never_came_is_not_finished(reason):
    reply = await Runner([say("Next,"), OK | {"stopReason": reason}]).chat.send("Hi")
    assert reply.frames[-1]["finishReason"] != "stop"


async def test_a_failure_after_a_good_call_is_told():
    reply = await Runner([call("c1"), ran("c1"), {"ok": False}]).chat.send("Hi")
    assert (code(reply), calls(reply)) == ("runner_error", [RAN])


async def test_an_empty_output_and_a_result_without_a_call_go_back_in_pairs():
    agent = Runner([call("c1"), ran("c1") | {"output": ""}, ran("c9"), OK], [say("Yes."), OK])
    await agent.chat.send("Hi")
    await agent.chat.send("More")
    sent = agent.requests[1]["messages"]
    made, results = blocks(sent, "tool_call"), blocks(sent, "tool_result")
    assert [each["toolCallId"] for each in made] == [each["toolCallId"] for each in results]
    assert results[0]["output"] == ""
