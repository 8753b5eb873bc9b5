"""The shortcut gives what the long way gives."""

import random
from collections import OrderedDict

import pytest

from agentstream import Limits, events as e
from agentstream._base.ordinary import OrdinaryEncoder
from agentstream._translator import Translator
from agentstream._wire.sse import encode_frames


def nested(depth):
    return [nested(depth - 1)] if depth else 0


VALUES = [
    {"q": "tides"},
    {"rows": [{"n": n, "price": n / 7, "id": "3e42-a"} for n in range(130)]},
    {"pair": (1, float("nan")), "text": "数据\n"},
    {"n": 2**53},
    {"n": -(2**70)},
    *({"n": [number]} for number in (9.1e15, 1e16, -1.5e300, 1e-20)),
    {"a": {"__proto__": 1}},
    {"constructor": None},
    {1: "one"},
    {"half": "\ud83d"},
    {"set": {1}, "bytes": b"x", "ordered": OrderedDict(a=1)},
    *({"deep": nested(depth)} for depth in (119, 120, 300)),
    {"server": "s", "tool": "t", "arguments": {"q": 1}},
    {"approved": True},
    {},
    [],
    "text",
]


def random_events(rng):
    for _ in range(12):
        id, value = (
            rng.choice(["a", "b", "c", "d", "a__use2"]),
            rng.choice(rng.choice([VALUES[:3], VALUES])),
        )
        yield rng.choice(
            [
                *[e.tool_call(id, rng.choice(["find", "pay"]), value)] * 4,
                *[e.tool_result(id, value)] * 4,
                e.tool_result(id, value, preliminary=True),
                e.tool_input_delta(id, "{}", name="find"),
                e.approval_request(id, "pay", value, approval_id="card"),
                e.browser_call(id, "find", value),
                e.subagent(id, "Working"),
                "Text. ",
            ]
        )


def frames(events, sdk_version):
    """The stream, and how many events took the shortcut."""
    translator = Translator(message_id="m", sdk_version=sdk_version)
    chunks, shortcut, taken = [encode_frames(translator.start())], translator.shortcut(), 0
    for event in events:
        quick = shortcut(event)
        chunks.append(quick or encode_frames(translator.feed(event)))
        taken += bool(quick)
    return b"".join([*chunks, encode_frames(translator.finish())]), taken


@pytest.mark.parametrize("sdk_version", [5, 7])
def test_the_stream_is_the_same_without_it(sdk_version, monkeypatch):
    plays = [list(random_events(random.Random(seed))) for seed in range(250)]
    quick = [frames(events, sdk_version) for events in plays]
    monkeypatch.setattr(OrdinaryEncoder, "encode", lambda *_: None)
    assert sum(taken for _, taken in quick) > 200
    for seed, events in enumerate(plays):
        assert (quick[seed][0], 0) == frames(events, sdk_version), f"seed {seed}"


def test_a_value_that_changes_later_was_sent_as_it_stood():
    translator, input = Translator(), {"q": ["tides"]}
    assert translator.shortcut()(e.tool_call("c", "find", input))
    input["q"].append("changed")
    assert translator.feed(e.approval_request("c", "find", None))[0]["input"] == {"q": ["tides"]}


def test_shared_references_are_not_spelled_out_without_end():
    value = ["x" * 100]
    for _ in range(13):
        value = [value] * 9
    assert OrdinaryEncoder(Limits()).encode(value) is None
