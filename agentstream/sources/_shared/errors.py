"""The errors that sources give. Each code has a row in docs/errors.md."""

from typing import Any

from ..._base.errors import AgentError
from ..._base.lines import InputError
from ...events import Event


def failed(code: str) -> Event:
    """Without a message, so that the line is the error policy's."""
    return {"type": "error", "code": code}


def refused(error: Any) -> Event:
    """In its envelope, which tells the classifier that a model's API is speaking."""
    return {"type": "error", "message": {"error": error}}


def invalid_request(line: str) -> AgentError:
    return AgentError(line, code="invalid_request")


def invalid_output(line: str) -> AgentError:
    return AgentError(line, code="invalid_output")


def unreadable(error: InputError) -> AgentError:
    return invalid_output(f"The agent's output cannot be read at {error}.")


def runner_unavailable(detail: str) -> AgentError:
    line = "The agent is not available right now. Try again in a moment."
    return AgentError(line, code="runner_unavailable", retryable=True, detail=detail)


def as_event(error: AgentError) -> Event:
    """For a mapper, which must not raise: the events before it would be lost."""
    return {"type": "error", "message": error.message, "code": error.code}
