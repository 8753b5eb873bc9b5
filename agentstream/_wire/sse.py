"""Parts as server-sent events."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType

from .._base.json import dumps
from .parts import Part

SSE_HEADERS: Mapping[str, str] = MappingProxyType(
    {
        "content-type": "text/event-stream",
        "cache-control": "no-cache, no-transform",
        "x-accel-buffering": "no",
        "x-vercel-ai-ui-message-stream": "v1",
    }
)
"""The response headers for a stream. They also keep a proxy from holding it back."""

DONE = b"data: [DONE]\n\n"
KEEPALIVE = b": keepalive\n\n"


def encode_frames(parts: Sequence[Part]) -> bytes:
    if len(parts) == 1:
        return b"data: %b\n\n" % dumps(parts[0])
    # Each is copied at once, since a result of orjson takes 4 KB however short it is.
    return b"".join([b"data: %b\n\n" % dumps(part) for part in parts])


def delta_template(empty_delta: Part) -> bytes:
    """The frame of a part that ends in `"delta": ""`, with `%b` in place of that string."""
    return encode_frames([empty_delta]).replace(b'""}', b"%b}")
