"""The exceptions, and the record of a failure as a person may see it."""

import json
from dataclasses import dataclass, field
from typing import Any

from .limits import DEFAULT_LIMITS
from .log import log
from .values import plain


@dataclass(frozen=True, slots=True)
class Failure:
    """Why a turn failed. `code` and `message` are safe to show; `detail` and `error` are not."""

    code: str
    message: str
    retryable: bool = False
    retry_after: float | None = None
    """Seconds to wait before a retry, when the provider said."""
    detail: str | None = field(default=None, repr=False, compare=False)
    exit_code: int = 1
    """For a script that wants to exit with it."""
    error: BaseException | None = field(default=None, repr=False, compare=False)


class AgentError(Exception):
    """Raise it from an agent to end the turn with your own line and code.

    The person reads `message`, and never `detail`. The arguments become those of the `Failure`.
    """

    def __init__(
        self,
        message: str,
        *,
        code: str = "runner_error",
        retryable: bool | None = None,
        retry_after: float | None = None,
        detail: str | None = None,
        exit_code: int = 1,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.retryable = retryable
        self.retry_after = retry_after
        self.detail = detail
        self.exit_code = exit_code


class Abort(AgentError):
    """Raise it from an agent that stops on purpose. The outcome is `aborted`, not `failed`."""

    def __init__(
        self,
        message: str = "The run was aborted.",
        *,
        code: str = "aborted",
        detail: str | None = None,
        exit_code: int = 1,
    ) -> None:
        super().__init__(message, code=code, retryable=False, detail=detail, exit_code=exit_code)


def is_abort(error: BaseException) -> bool:
    """An agent's task group wraps what is raised in it."""
    if isinstance(error, BaseExceptionGroup):
        return error.subgroup(Abort) is not None
    return isinstance(error, Abort)


class ToolError(Exception):
    """A tool's expected failure. The model and the person both read the message and the fields."""

    def __init__(self, message: str, /, **fields: Any) -> None:
        for reserved in ("success", "error"):
            if reserved in fields:
                raise ValueError(f"A ToolError cannot have a field named {reserved!r}")
        super().__init__(message)
        self.message = message
        self.fields = fields

    def to_dict(self) -> dict[str, Any]:
        """The failure as `{"success": False, "error": message, **fields}`."""
        return {"success": False, "error": self.message, **self.fields}

    def to_json(self) -> str:
        """`to_dict()` as JSON text."""
        return json.dumps(plain(self.to_dict(), DEFAULT_LIMITS))


class RequestError(ValueError):
    """A request that cannot be served. Its text is safe to send, with `status_code`."""

    def __init__(self, message: str, *, status_code: int = 400) -> None:
        super().__init__(message)
        self.status_code = status_code


class StoreError(Exception):
    """A store or a history cannot be reached, or is full. A write may or may not have been made."""


def store_unavailable(error: StoreError) -> RequestError:
    log.error("A request was refused: %s", error)
    line = "The chat's store is unavailable right now. Try again in a moment."
    return RequestError(line, status_code=503)


class EventError(ValueError):
    """A malformed or unknown event. Raised only with `strict=True`."""


STEPS = "limit of steps"


def limit_reached(limit: str, detail: str | None = None) -> AgentError:
    line = f"The agent reached its {limit} before it finished."
    return AgentError(line, code="limit_reached", detail=detail)
