"""JSON text, in and out: orjson for speed, the standard library where orjson is lossy or fails."""

import json
import re
from itertools import accumulate
from typing import Any

import orjson

from ._limits import DEFAULT_LIMITS

_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_PERHAPS_PAST_64_BITS = b"0" * 19
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_STRING = re.compile(rb'"[^"]*"')
_DEPTH_CHANGE = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}
_SLICE = 1 << 16


def dumps(value: Any) -> bytes:
    """Encode a value that is already plain JSON data."""
    try:
        return orjson.dumps(value)
    except TypeError:  # An integer past 64 bits, or a lone surrogate.
        return json.dumps(value, separators=(",", ":")).encode()


def loads(text: bytes | str, *, max_depth: int = DEFAULT_LIMITS.json_depth) -> Any:
    """Decode without loss: long integers and lone surrogates survive. Raises `ValueError`."""
    raw = text.encode(errors="surrogatepass") if isinstance(text, str) else text
    if _nests_deeper(raw, max_depth):
        raise ValueError(f"it nests deeper than the limit of {max_depth} (json_depth)")
    if _PERHAPS_PAST_64_BITS not in raw.translate(_DIGITS_AS_ZERO):
        try:
            return orjson.loads(raw)
        except orjson.JSONDecodeError:
            pass
    try:
        return json.loads(raw.decode(errors="surrogatepass"))
    except RecursionError:
        raise ValueError("it nests deeper than Python can read") from None


def _nests_deeper(raw: bytes, limit: int) -> bool:
    """Measured on the text, so that a hostile document is refused before it costs memory."""
    if len(raw) <= limit:
        return False
    structure = raw.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    depth, open_quote = 0, b""
    for start in range(0, len(structure), _SLICE):
        outside = _STRING.sub(b"", open_quote + structure[start : start + _SLICE])
        brackets, open_quote, _ = outside.partition(b'"')
        depths = list(accumulate(map(_DEPTH_CHANGE.__getitem__, brackets), initial=depth))
        if max(depths) > limit:
            return True
        depth = depths[-1]
    return False
