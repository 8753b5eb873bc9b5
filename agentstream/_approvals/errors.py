"""What a person is told when an answer cannot be acted on."""

from .._base.errors import AgentError, RequestError
from .._wire.context import TurnContext


def not_this_agents(context: TurnContext, advice: str) -> AgentError:
    """For a source that was given the answers to another agent's cards, and has used none."""
    if context.desk is not None:
        context.desk.give_back()
    return approval_expired(f"Another agent, or another version of this one, asked. {advice}")


def approval_expired(detail: str | None = None) -> AgentError:
    line = "This approval is no longer pending. Ask for the action again."
    return AgentError(line, code="approval_expired", detail=detail)


def approval_unverified(detail: str) -> AgentError:
    line = "The server could not verify this approval, so the call did not run."
    return AgentError(line, code="approval_unverified", detail=detail)


def passed_over() -> RequestError:
    line = "The chat has moved on since that answer, so nothing was run. Reload it to go on."
    return RequestError(line, status_code=409)


def already_answered() -> RequestError:
    return RequestError("This approval was already answered.", status_code=409)


def of_another_agent() -> RequestError:
    line = "Another agent asked for this approval, so nothing was run."
    return RequestError(line, status_code=409)
