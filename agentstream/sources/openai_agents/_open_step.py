"""The main agent's latest step as it goes on, for a session to get if the run is stopped."""

from typing import Any

from agents import ItemHelpers, ModelResponse, RawResponsesStreamEvent
from openai.types.responses import ResponseFunctionToolCall

from ..._wire.answers import Decision, is_subagents
from ..._wire.messages import UNKNOWN_OUTCOME_TEXT, denial_text
from .._shared.fields import Json, as_sent, only

# Without its `id`, for which a provider would ask for the reasoning that led to the call.
_CALL_FIELDS = ("type", "call_id", "name", "namespace", "arguments", "provider_data")


class OpenStep:
    """The run's hooks tell it of calls and results, since the stream's reader may be behind."""

    def __init__(self, decisions: list[Decision]) -> None:
        """The calls that `decisions` answer are in the session already, without their results."""
        self.begin()
        for decision in (each for each in decisions if not is_subagents(each)):
            text = UNKNOWN_OUTCOME_TEXT if decision.approved else denial_text(decision.reason)
            self.settle(decision.call_id, text)

    def begin(self) -> None:
        self._pieces: list[str] = []
        self._texts: list[str] | None = None
        self._calls: list[Json] = []
        self._outputs: dict[str, Any] = {}

    def read(self, event: Any) -> None:
        raw: Any = event.data if isinstance(event, RawResponsesStreamEvent) else None
        if getattr(raw, "type", None) == "response.output_text.delta":
            self._pieces.append(raw.delta)

    def reply(self, response: ModelResponse) -> None:
        self._texts = [ItemHelpers.extract_text(item) or "" for item in response.output]
        for item in map(as_sent, response.output):
            if item.get("type") == "function_call":
                self._calls.append(only(item, *_CALL_FIELDS))
                self.settle(item["call_id"], UNKNOWN_OUTCOME_TEXT)

    def settle(self, call_id: str, output: Any) -> None:
        self._outputs[call_id] = output

    def items(self) -> list[Json]:
        texts = ["".join(self._pieces)] if self._texts is None else self._texts
        said = [{"role": "assistant", "content": text} for text in texts if text.strip()]
        return [*said, *self._calls, *(_result(*each) for each in self._outputs.items())]


def _result(call_id: str, output: Any) -> Json:
    call = ResponseFunctionToolCall(type="function_call", call_id=call_id, name="", arguments="")
    return dict(ItemHelpers.tool_call_output_item(call, output))
