"""A response's body and headers, read as the client reads them."""

import re
from collections.abc import Iterator, Mapping

from ..._base.limits import MIB, Limits
from ..._base.sse_decoder import SSEDecoder
from ..._wire.sse import SSE_HEADERS
from .rules import Violation, quote, violation

DONE = "[DONE]"
LIMITS = Limits(event_bytes=64 * MIB, json_depth=512)
"""Late releases of the client stop at a frame of this size too."""
OLD_PROTOCOL = re.compile(rb'^[0-9a-k]:["\[{]', re.MULTILINE)

_SECOND_PART = re.compile(r"\}\s*\n(?:\{|\[DONE\])")


def split_frames(body: bytes) -> tuple[list[str], list[Violation]]:
    """The data of each frame that the client reads, and what is wrong with the rest."""
    decoder = SSEDecoder(limits=LIMITS)
    frames = decoder.feed(body)
    unended = decoder.close()
    number = len(frames) + 1
    if unended is not None and runs_together(unended):
        problem = "The data lines from here on have no blank line after them."
        return frames, [violation("no-blank-line", number, problem)]
    if not frames:
        return [], [_no_frames(body)]
    if unended not in (None, DONE):
        return frames, [violation("unended-frame", number, "No blank line ends this frame.")]
    return frames, []


def runs_together(data: str) -> bool:
    """Whether one frame seems to hold several parts."""
    return _SECOND_PART.search(data) is not None


def _no_frames(body: bytes) -> Violation:
    if OLD_PROTOCOL.search(body):
        problem = 'This is the old data stream protocol of AI SDK 4, with lines like 0:"text".'
        return violation("old-protocol", None, problem)
    problem = "The body has no complete `data:` frame." if body else "The body is empty."
    return violation("not-sse", None, problem)


def check_headers(headers: Mapping[str, str]) -> Iterator[Violation]:
    """The client reads none of them, but proxies do."""
    sent = {name.lower(): value for name, value in headers.items()}
    for name, wanted in SSE_HEADERS.items():
        if name not in sent:
            yield violation("header", None, f"The header `{name}: {wanted}` is missing.")
        elif lacking := _words(wanted) - _words(sent[name]):
            listed = " and ".join(f"`{word}`" for word in sorted(lacking))
            yield violation("header", None, f"`{name}` is {quote(sent[name])}, without {listed}.")
    if _words(encoding := sent.get("content-encoding", "")) - {"identity", "none"}:
        yield violation("header", None, f"`content-encoding` is {quote(encoding)}.")


def _words(value: str) -> set[str]:
    return set(re.findall(r"[^\s,;]+", value.lower()))
