"""The conversation while it is being written, so that a tool loop can hand it to a model."""

from typing import Any

from .._limits import Limits
from .._parts import SdkVersion, UIMessage
from .._recorder import Recorder
from .._request import ChatRequest
from .._translator import Translator

# The one version whose messages can hold an answer that was given on the server.
FULLEST_VERSION: SdkVersion = 7


class Transcript:
    def __init__(self, request: ChatRequest, limits: Limits) -> None:
        self._translator = Translator(
            request=request, sdk_version=FULLEST_VERSION, limits=limits, silent=True
        )
        self._recorder = Recorder(request.continued, FULLEST_VERSION)
        self._recorder.record(self._translator.start())

    def see(self, event: Any) -> None:
        if delta := self._translator.extension(event):
            self._recorder.extend(delta)
        else:
            self._recorder.record(self._translator.feed(event))

    @property
    def answer(self) -> UIMessage:
        return self._recorder.message


def with_answer(request: ChatRequest, answer: UIMessage) -> list[UIMessage]:
    return [*request.history, answer] if answer["parts"] else list(request.history)
