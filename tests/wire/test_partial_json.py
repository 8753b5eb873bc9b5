"""The input that a call shows while its arguments stream, beside the real client's."""

import json
from random import Random

import pytest

from agentstream._wire.reducer import reduce_parts
from agentstream._wire.sse import encode_frames

DOCUMENTS = [
    '{"a": [1, -2.5e-3, true, null], "b": {"c": "x\\n\\u00e9\\ud83d\\ude00"}, "d": false}',
    '[ -1, [], {}, 1e+2 , {"k\\"ey": 2E+1, "z": ""}]',
    '{"__proto__": {"a": 1}}',
]
SCRAPS = [*'{}[]",: \\-+.e01ax', "true", "nul", '"a"', '"a":', "\\u00", "\n"]


def texts():
    rng = Random(0)
    yield from (document[:end] for document in DOCUMENTS for end in range(len(document) + 1))
    for _ in range(300):
        document = rng.choice(DOCUMENTS[:2])
        start = document[: rng.randrange(len(document))] if rng.random() < 0.7 else ""
        yield start + "".join(rng.choices(SCRAPS, k=rng.randint(1, 5)))


def streaming(text):
    call = {"toolCallId": json.dumps(text)}
    return [
        {"type": "tool-input-start", "toolName": "search", **call},
        {"type": "tool-input-delta", "inputTextDelta": text, **call},
    ]


@pytest.mark.parametrize("major", [5, 6, 7])
def test_every_prefix_and_broken_json(client, major):
    parts = [part for text in dict.fromkeys(texts()) for part in streaming(text)]
    streams = [parts[start : start + 20] for start in range(0, len(parts), 20)]
    results = client.read(f"{major}-last", map(encode_frames, streams))
    for stream, result in zip(streams, results, strict=True):
        assert reduce_parts(stream, sdk_version=major)["parts"] == result.parts


def test_input_too_deep_for_python_is_left_out():
    (part,) = reduce_parts(streaming("[" * 100_000))["parts"]
    assert part["state"] == "input-streaming"
    assert "input" not in part
