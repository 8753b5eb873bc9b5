"""Turns whatever went wrong into a code and a line that is safe to show."""

from agentstream._classifier.classify import classify_error, classify_event, failure_for
from agentstream._classifier.policy import DEFAULT_POLICY, ErrorPolicy, ErrorRule

__all__ = [
    "DEFAULT_POLICY",
    "ErrorPolicy",
    "ErrorRule",
    "classify_error",
    "classify_event",
    "failure_for",
]
