"""Keeps the message that the translator's parts add up to."""

from ._log import log
from ._parts import Part, SdkVersion, UIMessage
from ._reducer import OrderError, Reducer


class Recorder:
    def __init__(self, continued: UIMessage | None, sdk_version: SdkVersion) -> None:
        self._reducer = Reducer(continued, sdk_version=sdk_version)

    @property
    def message(self) -> UIMessage:
        return self._reducer.message

    def record(self, parts: list[Part]) -> None:
        for part in parts:
            try:
                self._reducer.feed(part)
            except OrderError as error:  # Only a forged message can lead to this.
                log.warning("A part is missing from the recorded message: %s", error)
