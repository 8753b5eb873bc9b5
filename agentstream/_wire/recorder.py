"""Keeps the message that the translator's parts add up to."""

from typing import Any

from .._base.log import log
from .parts import SdkVersion, UIMessage
from .reducer import OrderError, Reducer


class Recorder:
    def __init__(self, continued: UIMessage | None, sdk_version: SdkVersion) -> None:
        self._reducer = Reducer(continued, sdk_version=sdk_version)
        self._last_delta: Any = None
        self._more_text: list[str] = []
        self.extend = self._more_text.append
        """Add text to the last delta's block, without the cost of a part."""

    @property
    def message(self) -> UIMessage:
        self.record([])
        return self._reducer.message

    def record(self, parts: list[Any]) -> None:
        if self._more_text:
            parts = [{**self._last_delta, "delta": "".join(self._more_text)}, *parts]
            self._more_text.clear()
        for part in parts:
            if "delta" in part:
                self._last_delta = part
            try:
                self._reducer.feed(part)
            except OrderError as error:  # Only a forged message can lead to this.
                log.warning("A part is missing from the recorded message: %s", error)
