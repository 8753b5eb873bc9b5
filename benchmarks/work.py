"""What the agents emit, and the check that all of it arrived."""

import json
import random
from collections.abc import Iterable, Iterator
from typing import Any

Event = dict[str, Any]

TOKENS_PER_SECOND = 20
"""The pace of a stream under load."""

_WORDS = (
    "the of and to in is that for it as with on be by this from or are not can an which each "
    "when stream model tool result message file request before answer function returns value"
)
_TOKENS = [
    *(f" {word}" for word in _WORDS.split()),
    *[".", ",", "ing", "ed", " 42", "`", ' "', "\n", ".\n\n", "\n-", " café", " —", "数据", " 🙂"],
]


class WrongOutput(Exception):
    """A contender's stream does not hold what its source emitted."""


def text(count: int) -> Iterator[Event]:
    """One block of `count` deltas, with line breaks, quotes and a little that is not ASCII."""
    pick = random.Random(0).choice
    yield {"type": "message_start", "id": "t"}
    for _ in range(count):
        yield {"type": "message_delta", "id": "t", "delta": pick(_TOKENS)}
    yield {"type": "message_end", "id": "t"}


def calls(count: int) -> Iterator[Event]:
    """Searches, each followed by its result. A pair is about 1 KB of nested JSON."""
    rng = random.Random(0)

    def prose(tokens: int) -> str:
        return "".join(rng.choices(_TOKENS, k=tokens))

    for n in range(count):
        input = {"query": prose(20), "limit": 4, "filter": {"tags": ["docs", "api"]}}
        hits = [
            {"path": f"docs/{n}/{k}.md", "score": round(rng.random(), 3), "text": prose(35)}
            for k in range(4)
        ]
        yield {"type": "tool_call", "id": f"call-{n}", "name": "search", "input": input}
        yield {"type": "tool_result", "id": f"call-{n}", "output": {"hits": hits, "next": None}}


def records(count: int) -> Iterator[Event]:
    """Calls whose input and result each hold 8 small records: many values, and few bytes."""
    for n in range(count):
        rows = [
            {"id": n + k, "name": f"item {k}", "price": k + 0.5, "sold": k % 2 == 0}
            for k in range(16)
        ]
        yield {
            "type": "tool_call",
            "id": f"call-{n}",
            "name": "update",
            "input": {"rows": rows[:8]},
        }
        yield {"type": "tool_result", "id": f"call-{n}", "output": {"rows": rows[8:]}}


def post(chat_id: str = "chat", text: str = "Go on.", message_id: str = "u") -> bytes:
    """What `useChat` sends for a question."""
    question = {"id": message_id, "role": "user", "parts": [{"type": "text", "text": text}]}
    return json.dumps({"id": chat_id, "messages": [question], "trigger": "submit-message"}).encode()


async def one_user(request: object) -> str:
    return "user"


def deltas_of(items: Iterable[Event]) -> list[str]:
    """Of events or of parts."""
    return [item["delta"] for item in items if item["type"] in ("message_delta", "text-delta")]


def parts_of(body: bytes) -> list[Event]:
    """The parts in a body's whole frames."""
    frames = body.split(b"\n\n")[:-1]
    return [json.loads(frame[6:]) for frame in frames if frame.startswith(b"data: {")]


def verify(body: bytes, events: list[Event]) -> None:
    """Raise unless the stream ends well, with every delta, call and result, in order."""
    parts = parts_of(body)
    if not body.endswith(b"data: [DONE]\n\n") or not _fields(parts, "finish", "type"):
        raise WrongOutput("the stream has no ending")
    if errors := _fields(parts, "error", "errorText"):
        raise WrongOutput(f"the stream holds an error: {errors[0][0]!r}")
    comparisons = {
        "deltas": (deltas_of(events), deltas_of(parts)),
        "calls": (
            _fields(events, "tool_call", "id", "name", "input")
            + _fields(events, "tool-approval-request", "toolCallId", "toolName", "input"),
            _fields(parts, "tool-input-available", "toolCallId", "toolName", "input"),
        ),
        "results": (
            _fields(events, "tool_result", "id", "output"),
            _fields(parts, "tool-output-available", "toolCallId", "output"),
        ),
        "manifests": (
            [event["manifest"] for event in events if "manifest" in event],
            [data["manifest"] for (data,) in _fields(parts, "data-approval-manifest", "data")],
        ),
    }
    for name, (emitted, arrived) in comparisons.items():
        if emitted != arrived:
            raise WrongOutput(f"its {len(arrived)} {name} are not the {len(emitted)} emitted")


def _fields(items: list[Event], kind: str, *names: str) -> list[tuple[Any, ...]]:
    return [tuple(map(item.get, names)) for item in items if item["type"] == kind]
