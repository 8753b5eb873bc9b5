"""What a person is told when an answer cannot be acted on."""

from .._base.errors import AgentError, RequestError


def approval_expired() -> AgentError:
    line = "This approval is no longer pending. Ask for the action again."
    return AgentError(line, code="approval_expired")


def approval_unverified(detail: str) -> AgentError:
    line = "The server could not verify this approval, so the call did not run."
    return AgentError(line, code="approval_unverified", detail=detail)


def passed_over() -> RequestError:
    line = "The chat has moved on since that answer, so nothing was run. Reload it to go on."
    return RequestError(line, status_code=409)


def already_answered() -> RequestError:
    return RequestError("This approval was already answered.", status_code=409)
