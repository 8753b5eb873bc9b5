"""JSON text, in and out: orjson for speed, the standard library where orjson is lossy or fails."""

import json
import math
import re
from itertools import accumulate
from typing import Any

import orjson

from .limits import DEFAULT_LIMITS

_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_PERHAPS_PAST_64_BITS = b"0" * 19
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},'))
_STRING = re.compile(rb'"[^"]*"')
_DEPTH_CHANGE = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}
_SLICE = 1 << 16


class TooManyValues(ValueError):
    """The text has more commas and opening brackets than `max_values`."""


def dumps(value: Any) -> bytes:
    """Encode a value that is already plain JSON data."""
    try:
        return orjson.dumps(value)
    except TypeError:  # An integer past 64 bits, or a lone surrogate.
        return json.dumps(value, separators=(",", ":")).encode()


def loads(
    text: bytes | str, *, max_depth: int = DEFAULT_LIMITS.json_depth, max_values: float = math.inf
) -> Any:
    """Decode without loss: long integers and lone surrogates survive. Raises `ValueError`."""
    raw = text.encode(errors="surrogatepass") if isinstance(text, str) else text
    if len(raw) > min(max_depth, max_values):
        check_structure(raw, max_depth, max_values)
    if _PERHAPS_PAST_64_BITS not in raw.translate(_DIGITS_AS_ZERO):
        try:
            return orjson.loads(raw)
        except orjson.JSONDecodeError:
            pass
    try:
        return json.loads(raw.decode(errors="surrogatepass"))
    except RecursionError:
        raise ValueError("it nests deeper than Python can read") from None


def check_structure(raw: bytes, max_depth: int, max_values: float) -> None:
    """Measured on the text, so that a hostile document is refused before it costs memory."""
    structure = raw.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    depth, values, open_quote = 0, 0, b""
    for start in range(0, len(structure), _SLICE):
        piece = (open_quote + structure[start : start + _SLICE]).replace(b'""', b"")
        outside, open_quote, _ = _STRING.sub(b"", piece).partition(b'"')
        brackets = outside.replace(b",", b"")
        depths = list(accumulate(map(_DEPTH_CHANGE.__getitem__, brackets), initial=depth))
        if max(depths) > max_depth:
            raise ValueError(f"it nests deeper than the limit of {max_depth} (json_depth)")
        values += sum(map(outside.count, b"[{,"))
        if values > max_values:
            raise TooManyValues
        if (depth := depths[-1]) < 0:  # The parser stops there, and says why.
            return
