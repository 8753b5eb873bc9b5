"""Turns whatever went wrong into a code and a line that is safe to show."""

from .blame import Blame, blame_for
from .classify import classify_error, classify_event, failure_for
from .policy import DEFAULT_POLICY, ErrorPolicy, ErrorRule
from .scrub import scrub

__all__ = [
    "DEFAULT_POLICY",
    "Blame",
    "ErrorPolicy",
    "ErrorRule",
    "blame_for",
    "classify_error",
    "classify_event",
    "failure_for",
    "scrub",
]
