"""Seeded streams: well-made turns, the same with faults put in, and parts in any order."""

import json
from copy import deepcopy
from dataclasses import dataclass
from itertools import count
from random import Random

from agentstream._wire.reducer import reduce_parts
from tests.support import USER

VALUES = [
    None,
    0,
    -1.5,
    True,
    "",
    "é😀\u2028",
    [],
    [1, {"a": None}],
    {},
    {"q": 'say "hi"', "n": [2]},
]
METADATA = [None, {}, {"a": 1}, {"a": {"b": 1}}, {"a": {"c": [2]}, "d": None}, {"prototype": 1}]
TEXTS = ["Hi", " there", "", "\n", "é", "\ud83d", "\ude00", "data: x"]
PROVIDER = [{"acme": {"n": 1}}, {"other": {}}]

# For each type, its optional keys: the major whose first release knows it, and its values.
_META = {"providerMetadata": (5, PROVIDER)}
_CALL = {"providerExecuted": (5, [True, False]), "toolMetadata": (7, [{"k": 1}, {}])}
_INPUT = {**_CALL, **_META, "title": (6, ["Look", "Find"])}
_OUTPUT = {**_CALL, "providerMetadata": (7, PROVIDER)}
OPTIONAL = {
    **{f"{kind}-{at}": _META for kind in ("text", "reasoning") for at in ("start", "delta", "end")},
    "start": {"messageMetadata": (5, METADATA)},
    "finish": {"messageMetadata": (5, METADATA), "finishReason": (6, ["stop", "tool-calls"])},
    "abort": {"reason": (7, ["stopped"])},
    "tool-input-start": {**_INPUT, **_OUTPUT, "inputEncoding": (8, ["json", "text"])},
    "tool-input-available": _INPUT,
    "tool-input-error": _INPUT,
    "tool-output-available": {**_OUTPUT, "preliminary": (6, [False])},
    "tool-output-error": _OUTPUT,
    "tool-approval-request": {
        "isAutomatic": (7, [True, False]),
        "signature": (7, ["s"]),
        "reason": (8, ["risky"]),
        "approvalDescriptor": (8, VALUES),
        "inputSchemaInput": (8, VALUES),
    },
    "tool-approval-response": {"reason": (7, ["no"]), "providerExecuted": (7, [True]), **_META},
    "file": _META,
    "source-url": {"title": (5, ["A page"]), **_META},
    "source-document": {"filename": (5, ["a.pdf"]), **_META},
    "data-note": {"id": (5, ["d1", "d2"]), "transient": (5, [True, False])},
}
# Parts that refer to no other, under the major whose first release knows them.
LOOSE = [
    (5, {"type": "data-note", "data": 1}),
    (5, {"type": "data-note", "id": "d1", "data": {"done": True}}),
    (5, {"type": "data-", "data": None}),
    (5, {"type": "file", "url": "data:,", "mediaType": "text/plain"}),
    (5, {"type": "source-url", "sourceId": "s", "url": "https://example.com"}),
    (5, {"type": "source-document", "sourceId": "s", "mediaType": "text/plain", "title": "A"}),
    *((5, {"type": "message-metadata", "messageMetadata": value}) for value in METADATA),
    (7, {"type": "custom", "kind": "acme.mark"}),
    (7, {"type": "reasoning-file", "url": "data:,", "mediaType": "image/png"}),
    (8, {"type": "steering-message", "id": "s1", "parts": [{"type": "text", "text": "Faster"}]}),
    (8, {"type": "reset-step"}),
]
STRAYS = [
    {"type": "finish-step"},
    {"type": "start-step"},
    {"type": "error", "errorText": "Failed"},
    {"type": "abort"},
    {"type": "start", "messageId": "m2"},
    {"type": "reasoning", "text": "Hm"},
    {"type": "tool-call"},
    *({"type": "finish", "finishReason": why} for why in ("stop", "unknown", "interrupted")),
    *({"type": "message-metadata", "messageMetadata": value} for value in ("ab", 1, [1], True)),
    *({"type": "data-x", "data": [{"constructor": v}]} for v in (None, 1, {}, {"prototype": 1})),
    {"type": "data-x", "data": {"a": {"__proto__": 1}}},
    {"type": "data-x", "data": float("nan")},
    {"type": "file", "url": "", "mediaType": "", "providerMetadata": {"acme": 1}},
]
RAW_FRAMES = [
    *("", "null", "[]", '"Hi"', "{}", '{"type":1}', "{'type':'finish'}", '{"type":"finish"'),
    *("[DONE]", "[DONE] ", ' {"type":"start-step"} ', '{"type":\ndata: "start-step"}'),
    '{"type":"start-step"}\ndata: {"type":"finish-step"}',
    '{"type":"data-x","data":{"\\u0063onstructor":null}}',
    '{"type":"data-x","data":{"\\u005f_proto__":1}}',
]


@dataclass
class Case:
    seed: int
    frames: list
    """Parts, and as strings the data of frames that were written by hand."""
    history: list
    well_made: bool

    @property
    def body(self):
        texts = (f if isinstance(f, str) else json.dumps(f) for f in self.frames)
        return "".join(f"data: {text}\n\n" for text in texts).encode()

    @property
    def request(self):
        return {"messages": self.history} if self.history else None


class Writer:
    """Uses what the first release of the major `knows` accepts. 8 is what only late ones do."""

    def __init__(self, rng, knows):
        self.rng = rng
        self.knows = knows
        self.ids = count(1)

    def part(self, type, **fields):
        optional = OPTIONAL.get(type, {})
        extra = {
            key: self.rng.choice(values)
            for key, (since, values) in optional.items()
            if since <= self.knows and self.rng.random() < 0.2
        }
        return {"type": type, **extra, **fields}

    def block(self, id=None):
        kind, id = self.rng.choice(["text", "reasoning"]), id or f"b{next(self.ids)}"
        deltas = self.rng.choices(TEXTS, k=self.rng.randrange(3))
        return [
            self.part(f"{kind}-start", id=id),
            *(self.part(f"{kind}-delta", id=id, delta=delta) for delta in deltas),
            self.part(f"{kind}-end", id=id),
        ]

    def call(self, id=None, *, pause=False):
        rng, input = self.rng, self.rng.choice(VALUES)
        id = id or f"c{next(self.ids)}"
        of = {"toolCallId": id, **({"dynamic": True} if rng.random() < 0.25 else {})}
        named = {**of, "toolName": rng.choice(["search", "delete"])}
        parts = []
        if rng.random() < 0.4:
            text = json.dumps(input)
            cut = rng.randrange(len(text))
            parts.append(self.part("tool-input-start", **named))
            for piece in text[:cut], text[cut:]:
                parts.append(self.part("tool-input-delta", toolCallId=id, inputTextDelta=piece))
        if self.knows > 5 and rng.random() < 0.1:
            return [*parts, self.part("tool-input-error", **named, input=input, errorText="Bad")]
        parts.append(self.part("tool-input-available", **named, input=input))
        if self.knows > 5 and rng.random() < (0.7 if pause else 0.2):
            parts.append(self.part("tool-approval-request", toolCallId=id, approvalId=f"a-{id}"))
            if self.knows > 6 and not pause:
                parts.append(
                    self.part("tool-approval-response", approvalId=f"a-{id}", approved=True)
                )
        elif pause:
            parts[-1]["providerExecuted"] = False
        return parts if pause else parts + self.result(of)

    def result(self, of):
        done = self.part("tool-output-available", **of, output=self.rng.choice(VALUES))
        options = [[done], [done], [self.part("tool-output-error", **of, errorText="Failed")]]
        if self.knows > 5:
            options.append([{**done, "preliminary": True}, done])
            options.append([self.part("tool-output-denied", toolCallId=of["toolCallId"])])
        return self.rng.choice(options)

    def loose(self):
        return [self.part(**self.rng.choice([p for since, p in LOOSE if since <= self.knows]))]

    def step(self, *, pause):
        makers = self.rng.choices([self.block, self.call, self.loose], k=self.rng.randrange(4))
        threads = [make() for make in makers] + ([self.call(pause=True)] if pause else [])
        parts = []
        while threads := [thread for thread in threads if thread]:
            parts.append(self.rng.choice(threads).pop(0))
        return [{"type": "start-step"}, *parts, {"type": "finish-step"}]

    def turn(self, *, pause, opening=()):
        parts = [self.part("start", messageId="m1"), *opening]
        for left in reversed(range(self.rng.randrange(not opening, 3))):
            parts += self.step(pause=pause and not left)
        return [*parts, self.part("finish")]

    def jumble(self):
        """Fragments of blocks and calls that share their ids, across steps."""
        rng, parts = self.rng, []
        for _ in range(rng.randrange(2, 7)):
            whole = rng.choice([self.block, self.call, self.call])(rng.choice(["c1", "c2"]))
            parts += whole[: rng.randrange(len(whole)) + 1]
            parts += rng.choice([[], [], STRAYS[:2], self.loose()])
            parts += whole[rng.randrange(len(whole)) :] if rng.random() < 0.3 else []
        return [*parts, self.part("finish")]

    def spoil(self, frames):
        rng = self.rng
        at = rng.randrange(len(frames))
        part = frames[at] if isinstance(frames[at], dict) else {"type": "finish"}
        key = rng.choice(list(part) or ["type"])
        edits = [
            [],
            [],
            [part, part],
            [rng.choice(frames), part],
            [rng.choice(frames), part],
            [rng.choice(STRAYS), part],
            [rng.choice(STRAYS), part],
            [rng.choice(STRAYS[:3]), part],
            [rng.choice(RAW_FRAMES), part],
            [{k: v for k, v in part.items() if k != key}],
            [{**part, rng.choice([key, "extra", "dynamic"]): rng.choice(VALUES)}],
        ]
        if rng.random() < 0.1:
            return frames[: at + 1]
        return frames[:at] + rng.choice(edits) + frames[at + 1 :] or frames


def _answered(message, writer):
    """The paused message as the page posts it, and the results that the server then owes."""
    owed = []
    for part in message["parts"]:
        if part.get("state") == "approval-requested":
            part["state"] = "approval-responded"
            part["approval"]["approved"] = writer.rng.random() < 0.5
            dynamic = {"dynamic": True} if part["type"] == "dynamic-tool" else {}
            owed += writer.result({"toolCallId": part["toolCallId"], **dynamic})
        elif part.get("state") == "input-available":
            part.update(state="output-available", output="from the page")
    return owed


def generate(seed, major):
    rng = Random(f"{major}-{seed}")
    style = rng.choice(["well made", "spoiled", "spoiled", "jumbled", "too new"])
    writer = Writer(rng, major)
    history, owed = [], []
    if rng.random() < 0.35:
        earlier = writer.turn(pause=True)
        if style != "well made" and rng.random() < 0.3:  # The person pressed stop.
            earlier = earlier[: rng.randrange(len(earlier)) + 1]
        message = deepcopy(reduce_parts(earlier, sdk_version=major))
        history, owed = [USER, message], _answered(message, writer)
    if style == "too new":
        writer.knows = rng.choice([major + 1, 8])
    if style == "jumbled":
        frames = writer.jumble()
    else:
        frames = writer.turn(pause=rng.random() < 0.3, opening=owed)
    for _ in range(rng.randint(1, 2) if style == "spoiled" else 0):
        frames = writer.spoil(frames)
    return Case(seed, frames, history, well_made=style == "well made")
