"""Encodes ordinary JSON data at C speed, and declines whatever needs a closer look.

Nearly all data needs no change for the client. To walk it in Python and make sure costs several
times as much as to encode it, so the checks are made on the encoded bytes.
"""

import math
import pickle
import re
from typing import Any

import orjson

from .json import check_structure
from .limits import Limits
from .values import deepest_value

_MOST_BYTES = 1024 * 1024
_BYTES_BESIDE_A_VALUE = 256
# What is left is the shape of each number, and where containers open and values end.
_AS_SHAPE = bytes.maketrans(b"123456789+{]}", b"0000000000[,,")
_LONG_FLOAT, _EXPONENT = b"0" * 16 + b".0", re.compile(rb"0e0{2,4},")
"""The two shapes of a float that is so large that a browser spells it another way."""


class _Declined(Exception):
    pass


class _Meter:
    """A file that only counts. Pickle writes to it at least every 64 KB."""

    room = 0

    def write(self, data: bytes) -> None:
        self.room -= len(data)
        if self.room < 0:
            raise _Declined


class _Walker(pickle.Pickler):
    """Nothing is ever unpickled. It is the one walk in C that can be stopped at a size.

    orjson would spell out shared references without end, and has its own ways with other classes.
    """

    def __init__(self) -> None:
        self.meter = _Meter()
        super().__init__(self.meter, protocol=4)
        self.fast = True  # A shared reference then counts each time, as in JSON.

    def reducer_override(self, obj: Any) -> Any:
        raise _Declined


class OrdinaryEncoder:
    def __init__(self, limits: Limits) -> None:
        self._max_depth = deepest_value(limits)
        # `Copier` measures in its own way, so it judges any value that is near the limit.
        self._most_bytes = limits.event_bytes // 2 - _BYTES_BESIDE_A_VALUE
        self._walker: _Walker | None = None

    def encode(self, value: Any) -> bytes | None:
        """None unless the client takes this object or array as it is, and it is within limits."""
        # A walk that fails is left halfway through its value, so that walker is not put back.
        walker, self._walker = self._walker or _Walker(), None
        walker.meter.room = _MOST_BYTES
        try:
            walker.dump(value)
            self._walker = walker
            encoded = orjson.dumps(value, None, orjson.OPT_STRICT_INTEGER)
        except (_Declined, RecursionError, TypeError, ValueError, pickle.PicklingError):
            return None
        shape, size, depth = encoded.translate(_AS_SHAPE), len(encoded), self._max_depth
        # `find` is twice as fast as `in`, which first tries its argument as a number.
        if (
            size > self._most_bytes
            or encoded.find(b'__proto__"') >= 0
            or encoded.find(b'constructor"') >= 0
            or shape.find(_LONG_FLOAT) >= 0
            or (shape.find(b"0e00") >= 0 and _EXPONENT.search(shape))
            or (size > 2 * depth and shape.count(b"[") > depth and self._is_too_deep(encoded))
        ):
            return None
        return encoded

    def _is_too_deep(self, encoded: bytes) -> bool:
        try:
            check_structure(encoded, self._max_depth, math.inf)
        except ValueError:
            return True
        return False
