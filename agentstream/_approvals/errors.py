"""How a turn fails when an answer cannot be acted on."""

from .._base.errors import AgentError


def approval_expired() -> AgentError:
    line = "This approval is no longer pending. Ask for the action again."
    return AgentError(line, code="approval_expired")


def approval_unverified(detail: str) -> AgentError:
    line = "The server could not verify this approval, so the call did not run."
    return AgentError(line, code="approval_unverified", detail=detail)
