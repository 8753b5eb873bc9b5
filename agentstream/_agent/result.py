"""How a run ended, and what it left."""

from dataclasses import dataclass
from typing import Any, Self

from .._base.errors import Failure
from .._translator import Outcome, Translator
from .._wire.answers import PendingApproval
from .._wire.messages import text_of
from .._wire.parts import AgentLinkData, AgentTaskData, UIMessage


@dataclass(frozen=True, slots=True, kw_only=True)
class Snapshot:
    """The progress that a page would show at the end of the run."""

    tasks: list[AgentTaskData]
    status_lines: list[str]
    stage: str | None
    links: list[AgentLinkData]
    input_tokens: int
    output_tokens: int
    total_tokens: int
    cost: Any
    """As the agent reported it, or None."""

    @classmethod
    def _of(cls, message: UIMessage, usage: dict[str, Any]) -> Self:
        def data(name: str, key: str) -> list[Any]:
            parts = (part for part in message["parts"] if part["type"] == f"data-agent-{name}")
            return [
                p["data"] for p in parts if isinstance(p.get("data"), dict) and key in p["data"]
            ]

        input, output = usage.get("input", 0), usage.get("output", 0)
        return cls(
            tasks=data("task", "id"),
            status_lines=[status["text"] for status in data("status", "text")],
            stage=next((stage["name"] for stage in data("stage", "name")), None),
            links=data("link", "url"),
            input_tokens=input,
            output_tokens=output,
            total_tokens=usage.get("total", input + output),
            cost=usage.get("cost"),
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class RunResult:
    """How a run ended, and the answer that it gave."""

    outcome: Outcome
    failure: Failure | None
    """Set if the outcome is `aborted`, `failed` or `crashed`."""
    message: UIMessage
    """The answer, as a page would hold it."""
    messages: list[UIMessage]
    """The input's messages and the answer: the history for the next run."""
    pending_approvals: list[PendingApproval]
    """The calls that wait for a decision, if the outcome is `paused`."""
    snapshot: Snapshot

    @property
    def text(self) -> str:
        """The text of the answer."""
        return text_of(self.message)


def result_of(ended: Translator) -> RunResult:
    assert ended.outcome is not None and ended.request is not None
    message, history = ended.record().message, ended.request.history
    return RunResult(
        outcome=ended.outcome,
        failure=ended.failure,
        message=message,
        messages=[*history, message] if message["parts"] else list(history),
        pending_approvals=ended.pending_approvals(),
        snapshot=Snapshot._of(message, ended.usage),
    )
