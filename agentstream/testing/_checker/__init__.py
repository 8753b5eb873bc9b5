"""The real client's judgement of a stream, from any backend.

A stream is split into frames (`wire`), each frame is held against the schema (`shape`), and the
parts are followed as the first and the last release of a major follow them (`follower`).
"""

from .check import assert_conforms, check_stream
from .rules import Violation

__all__ = ["Violation", "assert_conforms", "check_stream"]
