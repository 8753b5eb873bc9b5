"""The errors that sources give. Each code has a row in docs/errors.md."""

from typing import Any

from ..._errors import AgentError
from ..._text import InputError
from ...events import Event


def failed(code: str) -> Event:
    """Without a message, so that the line is the error policy's."""
    return {"type": "error", "code": code}


def refused(error: Any) -> Event:
    """In its envelope, which tells the classifier that a model's API is speaking."""
    return {"type": "error", "message": {"error": error}}


def expired() -> AgentError:
    return AgentError(
        "This approval is no longer pending. Ask for the action again.", code="approval_expired"
    )


def unavailable(detail: str) -> AgentError:
    line = "The agent is not available right now. Try again in a moment."
    return AgentError(line, code="runner_unavailable", retryable=True, detail=detail)


def unreadable(error: InputError) -> AgentError:
    line = f"The agent's output cannot be read at {error}."
    return AgentError(line, code="runner_output_invalid")
