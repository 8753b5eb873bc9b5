"""The entry points, and the rules about the stream as a whole."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..._wire.parts import check_version
from ..._wire.request import ChatRequest, read_body
from .ending import FinalState
from .follower import Follower
from .releases import RELEASES
from .report import describe, tally
from .rules import Violation, quote, violation
from .shape import read_frame
from .wire import DONE, check_headers, split_frames

Stream = bytes | str | Mapping[str, Any] | Iterable[Any]
Request = ChatRequest | bytes | str | Mapping[str, Any]
Frame = str | Violation
"""A frame's data, or why a part could not become any."""

_HARMLESS_AFTER_ERROR = ("finish", "finish-step", "abort")


def check_stream(
    part_or_stream: Stream,
    *,
    sdk_version: int = 6,
    request: Request | None = None,
    headers: Mapping[str, str] | None = None,
) -> list[Violation]:
    """Everything that a release of this major would refuse or show wrongly, in frame order.

    Give a response's body (bytes, text or their chunks), its parts, or one part, of which only the
    shape is checked. A body is read as a browser reads it, so NDJSON or UTF-16 is an error.
    `request` is what `useChat` posted: a continuation needs it. `headers` are the response's.
    Raises `ValueError` for a frame too large or too deeply nested to read.
    """
    check_version(sdk_version)
    if request is not None and not isinstance(request, ChatRequest):
        request = read_body(request)
    found = [] if headers is None else list(check_headers(headers))
    try:
        if isinstance(part_or_stream, Mapping):
            return found + _read(_encode(part_or_stream, 1), 1, sdk_version)[1]
        frames, framing = _frames(part_or_stream)
        found += framing
        if frames:
            found += _check_frames(frames, sdk_version, request)
    except RecursionError:
        raise ValueError("a frame nests deeper than Python can read") from None
    return sorted(found, key=lambda violation: violation.frame or 0)


def assert_conforms(
    part_or_stream: Stream, *, sdk_version: int = 6, request: Request | None = None
) -> None:
    """Raise an `AssertionError` that lists all that `check_stream` finds, if any is an error."""
    __tracebackhide__ = True
    found = check_stream(part_or_stream, sdk_version=sdk_version, request=request)
    if any(violation.severity == "error" for violation in found):
        heading = f"Not sound for AI SDK {sdk_version}: {tally(found)}."
        raise AssertionError(f"{heading}\n\n{describe(found)}")


def _frames(stream: Stream) -> tuple[Sequence[Frame], list[Violation]]:
    if isinstance(stream, bytes | bytearray | memoryview | str):
        stream = [stream]
    if not isinstance(stream, Iterable):
        raise TypeError(
            f"expected a part, a list of parts or an SSE body, not {type(stream).__name__}:"
            " collect an async stream first, and give a response's content"
        )
    items: list[Any] = list(stream)
    if all(isinstance(item, bytes | bytearray | memoryview | str) for item in items):
        chunks = (i.encode(errors="surrogatepass") if isinstance(i, str) else i for i in items)
        return split_frames(b"".join(chunks))
    return [_encode(item, number) for number, item in enumerate(items, 1)], []


def _encode(part: Any, number: int) -> Frame:
    try:
        return DONE if part == DONE else json.dumps(part, default=_as_dict)
    except (TypeError, ValueError) as error:
        return violation("not-json", number, f"The part cannot be written as JSON: {error}.")


def _as_dict(value: Any) -> dict[Any, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it holds a value of type {type(value).__name__}")


def _read(frame: Frame, number: int, major: int) -> tuple[dict[str, Any] | None, list[Violation]]:
    if isinstance(frame, Violation):
        return None, [frame]
    return (None, []) if frame == DONE else read_frame(frame, number, major)


def _check_frames(
    frames: Sequence[Frame], major: int, request: ChatRequest | None
) -> Iterator[Violation]:
    continued = request.continued if request else None
    earlier = request.history if request else []
    taken_ids = {message["id"] for message in earlier if isinstance(message.get("id"), str)}
    followers = [Follower(release, continued) for release in RELEASES if release.major == major]
    finished, last = False, 1
    for number, frame in enumerate(frames, 1):
        part, faults = _read(frame, number, major)
        yield from faults
        if part is None:
            continue
        last, finished = number, finished or part["type"] in ("finish", "abort", "error")
        if part.get("messageId") in taken_ids:
            problem = f"An earlier message of the chat has the id {quote(part['messageId'])}."
            yield violation("message-id-reused", number, problem)
        yield from _combine({f.release.name: list(f.feed(part, number)) for f in followers})
        if part["type"] == "error":
            yield from _check_unread(frames, number, major)
            break
    if not finished:
        yield violation("no-finish", last, "The stream ends without `finish`.")
    yield from _combine(
        {
            f.release.name: list(FinalState(f, last, finished=finished).violations())
            for f in followers
        }
    )


def _check_unread(frames: Sequence[Frame], error_at: int, major: int) -> Iterator[Violation]:
    lost = []
    for number, frame in enumerate(frames[error_at:], error_at + 1):
        part = _read(frame, number, major)[0] or {}
        harmless = part.get("type") in _HARMLESS_AFTER_ERROR and not part.get("messageMetadata")
        if frame != DONE and not harmless:
            lost.append(number)
    if lost:
        what = "this frame" if len(lost) == 1 else f"this frame and {len(lost) - 1} more"
        problem = f"The client stops at the error in frame {error_at}, before {what}."
        yield violation("after-error", lost[0], problem)


def _combine(by_release: dict[str, list[Violation]]) -> Iterator[Violation]:
    """What both releases find, once. What only one finds says so."""
    if not any(by_release.values()):
        return
    shared = set.intersection(*map(set, by_release.values()))
    for position, (name, found) in enumerate(by_release.items()):
        for one in found:
            if one not in shared:
                yield replace(one, problem=f"{one.problem.removesuffix('.')} (on {name}).")
            elif position == 0:
                yield one
