"""The SDK runs a call that comes in a reply that was cut off or refused."""

from typing import Any

from agents import ModelBehaviorError, ModelRefusalError, ModelResponse
from openai.types.responses import ResponseIncompleteEvent
from openai.types.responses.response import IncompleteDetails

from ..._wire.arguments import is_whole
from .._shared.endings import forbids_calls
from .._shared.fields import as_sent, mappings, string


class CutCall(ModelBehaviorError):
    def __init__(self) -> None:
        super().__init__("The model's reply ended in the middle of a call.")


def broke_off(response: Any, finish_reason: str) -> bool:
    """Some compatible servers never give a reason, so there the arguments must tell."""
    return not finish_reason and not all(is_whole(call.arguments) for call in _calls(response))


def with_ending(completed: Any, finish_reason: str) -> Any:
    """The last event of a converted reply, which the SDK calls completed however it ended."""
    response = completed.response
    if not finish_reason or not forbids_calls(finish_reason):
        return completed
    response.incomplete_details = IncompleteDetails.model_construct(reason=finish_reason)
    if not _calls(response):  # The text is still the run's output.
        return completed
    response.status = "incomplete"
    return ResponseIncompleteEvent.model_construct(
        type="response.incomplete", response=response, sequence_number=completed.sequence_number
    )


def _calls(response: Any) -> list[Any]:
    return [item for item in response.output if item.type == "function_call"]


def objection_to_calls(response: ModelResponse) -> Exception | None:
    """What to raise before any of a reply's calls starts, if they must not run."""
    items = [as_sent(item) for item in response.output]
    calls = [item for item in items if "call_id" in item]
    for block in (block for item in items for block in mappings(item.get("content"))):
        if calls and block.get("type") == "refusal":
            return ModelRefusalError(string(block.get("refusal")))
    statuses = [call.get("status") for call in calls if call["type"] == "function_call"]
    return CutCall() if "incomplete" in statuses else None
