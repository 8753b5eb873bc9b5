"""What becomes of an approved card, by what Agenta's runner does in the next turn."""

import json

import httpx
import pytest

from agentstream import parse_request, ui_message_stream
from agentstream._wire.messages import NO_RESULT_TEXT, UNKNOWN_OUTCOME_TEXT
from agentstream._wire.sse import encode_frames
from agentstream.sources import runner
from tests.sources.agenta_runner import say, used
from tests.sources.chats import calls

OK = {"ok": True}
FAILED = {"ok": False, "error": "The sandbox went away."}
ERROR = {"type": "error", "message": "The sandbox went away."}
RAN = ("c1", "output-available", "ran")
NOT_RUN = ("c1", "output-error", NO_RESULT_TEXT)
IN_DOUBT = ("c1", "output-error", UNKNOWN_OUTCOME_TEXT)


def call(id, command="build", name="Bash", **more):
    return {"type": "tool_call", "id": id, "name": name, "input": {"command": command, **more}}


def ask(id):
    request = {"type": "interaction_request", "kind": "user_approval"}
    return request | {"id": f"token-{id}", "payload": {"toolCallId": id}}


def ran(id):
    return {"type": "tool_result", "id": id, "output": "ran"}


def as_record(item):
    return (
        {"kind": "event", "event": item} if "type" in item else {"kind": "result", "result": item}
    )


@pytest.fixture
def chat_with(client, target):
    """Opens a chat whose runner gives these turns, and sends its first message."""

    def open(*turns, dialect="agenta"):
        bodies = ("".join(json.dumps(as_record(item)) + "\n" for item in turn) for turn in turns)
        transport = httpx.MockTransport(lambda _: httpx.Response(200, text=next(bodies)))

        async def server(body):
            turn = parse_request(body)
            async with httpx.AsyncClient(transport=transport) as http:
                records = runner.stream("http://runner.invalid", turn, dialect=dialect, client=http)
                parts = ui_message_stream(records, request=turn, sdk_version=target.sdk_version)
                return encode_frames([part async for part in parts])

        chat = client.chat(target.release, server)
        chat.send("Build it")
        return chat

    return open


PAUSE = [call("c1"), ask("c1"), OK]
REWORDED = call("c2", description="Compile")
USED = used("token-c1", "c2")
NEXT_TURNS = {
    "reworded": ([REWORDED, USED, ran("c2"), OK], [RAN]),
    "reworded, and refreshed": ([REWORDED, USED, REWORDED, ran("c2"), OK], [RAN]),
    "named before it is announced": ([USED, REWORDED, ran("c2"), OK], [RAN]),
    "beside another call of its tool": (
        [REWORDED, call("c3", "ls"), ran("c3"), USED, ran("c2"), OK],
        [RAN, ("c3", "output-available", "ran")],
    ),
    "repeated with no word on the approval": ([call("c2"), ran("c2"), OK], [RAN]),
    "named once it has a part": (
        [call("c2", name="Shell"), USED, ran("c2"), OK],
        [NOT_RUN, ("c2", "output-available", "ran")],
    ),
    "passed over": ([say("Never mind."), OK], [NOT_RUN]),
    "passed over for another command": (
        [call("c2", "ls"), ran("c2"), OK],
        [NOT_RUN, ("c2", "output-available", "ran")],
    ),
    "the turn is refused": ([FAILED], [NOT_RUN]),
    "the turn fails first": ([say("So"), ERROR, FAILED], [NOT_RUN]),
    "the turn is stopped first": ([OK | {"stopReason": "cancelled"}], [NOT_RUN]),
    "the turn fails once it is announced": ([call("c2"), ERROR, FAILED], [IN_DOUBT]),
    "the turn fails while it runs": ([REWORDED, USED, ERROR, FAILED], [IN_DOUBT]),
    "the turn fails before it is named": (
        [REWORDED, ERROR, FAILED],
        [IN_DOUBT, ("c2", "output-error", NO_RESULT_TEXT)],
    ),
    "the output is cut off": ([say("So")], [IN_DOUBT]),
    "a result that holds its events": ([OK | {"events": [REWORDED, USED, ran("c2")]}], [RAN]),
}


@pytest.mark.parametrize("case", NEXT_TURNS)
def test_an_approved_card_ends_as_its_call_did(chat_with, case):
    turn, expected = NEXT_TURNS[case]
    result = chat_with(PAUSE, turn).approve()
    assert (calls(result), result.refusal, len(result.requests)) == (expected, None, 2)


def test_an_approval_that_another_card_overtakes_can_be_asked_for_again(chat_with):
    chat = chat_with(
        PAUSE,
        [call("c2", "lint"), ask("c2"), OK],
        [call("c3", "lint"), used("token-c2", "c3"), ran("c3"), call("c4"), ask("c4"), OK],
        [call("c5"), used("token-c4", "c5"), ran("c5"), say("Done."), OK],
    )
    results = [chat.approve(id) for id in ("c1", "c2", "c4")]
    assert calls(results[-1]) == [NOT_RUN, ("c2", *RAN[1:]), ("c4", *RAN[1:])]
    assert results[-1].text == "Done."


def test_a_held_call_keeps_its_place_before_later_text(chat_with):
    result = chat_with(PAUSE, [call("c2", "ls"), say("Listing."), ran("c2"), OK]).approve()
    kinds = [part["type"] for part in result.parts if part["type"] in ("tool-Bash", "text")]
    assert kinds == ["tool-Bash", "tool-Bash", "text"]


def test_another_runner_may_have_run_a_call_that_it_never_mentioned(chat_with):
    assert calls(chat_with(PAUSE, [FAILED], dialect=None).approve()) == [IN_DOUBT]
