"""The conversation while it is being written, so that a tool loop can hand it to a model."""

from typing import Any

from .._browser import same_in_browser
from .._limits import Limits
from .._messages import agent_id, denial_text, is_denied, shown_calls, tool_name
from .._parts import SdkVersion, UIMessage
from .._recorder import Recorder
from .._request import ChatRequest, ToolOutput
from .._translator import Translator
from .._values import plain
from .open_calls import ToolCall

# The one version whose messages can hold an answer that was given on the server.
FULLEST_VERSION: SdkVersion = 7


class Transcript:
    def __init__(self, request: ChatRequest, limits: Limits) -> None:
        self._request = request
        self._limits = limits
        self._translator = Translator(
            request=request, sdk_version=FULLEST_VERSION, limits=limits, silent=True
        )
        self._recorder = Recorder(request.continued, FULLEST_VERSION)
        self._recorder.record(self._translator.start())
        self._earlier: dict[str, list[ToolOutput]] = {}

    def see(self, event: Any) -> None:
        self._recorder.record(self._translator.feed(event))

    @property
    def messages(self) -> list[UIMessage]:
        return with_answer(self._request, self._recorder.message)

    def remember_results(self) -> None:
        """An agent starts again from its top after a pause, and may repeat these calls."""
        for call in shown_calls(self._recorder.message):
            part = call.part
            if part["state"].startswith("output-") and not call.is_card:
                error = denial_text(call.reason) if is_denied(part) else part.get("errorText")
                output = part.get("output") if error is None else None
                id = agent_id(part["toolCallId"])
                result = ToolOutput(id, tool_name(part), part.get("input"), output, error)
                self._earlier.setdefault(id, []).append(result)

    def take_result(self, call: ToolCall) -> ToolOutput | None:
        """The result that this call already has, once."""
        for result in (results := self._earlier.get(call.call_id, [])):
            if result.name == call.name and same_in_browser(
                result.input, plain(call.input, self._limits)
            ):
                results.remove(result)
                return result
        return None


def with_answer(request: ChatRequest, answer: UIMessage) -> list[UIMessage]:
    return [*request.history, answer] if answer["parts"] else list(request.history)
