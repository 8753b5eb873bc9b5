"""`parse_request` raises only `RequestError`, and what it accepts harms nothing further on.

A decision is accepted only for the card that the server showed.
"""

import json
import zlib

from agentstream import (
    ChatApp,
    Limits,
    RequestError,
    allow_all,
    events as e,
    parse_request,
    reduce_parts,
    repair_history,
)
from agentstream._chat.resuming.follower import ending_of_lost_run
from agentstream._chat.resuming.outline import Outline
from agentstream._translator import Translator
from agentstream._wire.recorder import Recorder
from agentstream._wire.reducer import OrderError
from agentstream._wire.restate import restated
from agentstream._wire.sse import encode_frames

from .forgery import INPUT, KEYS, MANIFEST, VALUES, honest_bodies, mutate

__all__ = ["SEEDS", "WORDS", "check", "mutate"]

SEEDS = list(honest_bodies())
WORDS = [json.dumps(word).encode() for word in [*KEYS, *VALUES] if isinstance(word, str)]
ANSWERS = [
    ["Done."],
    [e.error("It broke.")],
    [e.tool_result(id, "ok") for id in ("c0", "c1", "c2", "c3")],
    [e.tool_input_delta("c1", "{", name="drop"), e.tool_call("c9", "drop", INPUT), e.task("n1")],
    [e.manifest("c1", 1), e.approval_request("c1", "drop", INPUT), e.browser_call("c2", "locate")],
    [e.interaction_response("a1", {"approved": False}), e.usage(input=1), e.data("note", 1)],
]
SETTINGS = {
    v: ChatApp(list, authorize=allow_all, sdk_version=v)._worker._settings for v in (5, 6, 7)
}
FINISHED = ("output-available", "output-error", "output-denied")


def check(data):
    try:
        request = parse_request(data)
    except RequestError as error:
        assert error.status_code in (400, 409)
        str(error).encode()
        return
    before = repr(request.messages)
    assert isinstance(request.text, str)
    for decision in request.decisions:
        ids = request.chat_id, decision.call_id, decision.approval_id, decision.name
        assert (ids, decision.manifest) == (("chat", "c1", "a1", "drop"), MANIFEST)
        assert json.dumps(decision.input, sort_keys=True) == json.dumps(INPUT, sort_keys=True)
    check_repair(request.messages)
    choice = zlib.crc32(data)
    check_turn(request, 5 + choice % 3, ANSWERS[choice // 3 % len(ANSWERS)])
    assert repr(request.messages) == before


def check_repair(messages):
    repaired = repair_history(messages)
    assert repr(repair_history(repaired)) == repr(repaired)
    parse_request({"messages": repaired})
    for message in repaired[:-1]:
        for part in message["parts"]:
            if part["type"] == "dynamic-tool" or part["type"].startswith("tool-"):
                assert part["state"] in FINISHED


def check_turn(request, version, answer):
    translator = Translator(request=request, sdk_version=version)
    start, *parts = translator.start()
    for event in answer:
        parts += translator.feed(event)
    parts += translator.finish()
    types = [part["type"] for part in parts]
    assert (start["type"], types.count("finish"), types[-1]) == ("start", 1, "finish")
    encode_frames([start, *parts]).decode()

    recorder = Recorder(request.continued, version)
    recorder.record([start, *parts])
    assert recorder.message["id"] == start["messageId"]

    # A reader that resumes starts from nothing, and its producer may be lost at once.
    opening = [start, *restated(request.continued, version, Limits())]
    outline = Outline()
    outline.follow(encode_frames(opening))
    ending = ending_of_lost_run(SETTINGS[version], outline)
    reduce_parts([*opening, *ending], sdk_version=version)
    try:
        reduce_parts([start, *parts], request.continued, sdk_version=version)
    except OrderError:
        return  # The page that forged the message refuses the answer too.
    reduce_parts([*opening, *parts], sdk_version=version)
