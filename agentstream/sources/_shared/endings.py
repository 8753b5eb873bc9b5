"""What ends a model call: its citations, its usage and why it stopped."""

import re
from collections.abc import Iterator
from typing import Any

from ... import events
from ..._base.values import as_number
from ...events import Event
from .errors import failed
from .fields import integer, string

# Matched at the start of a stop reason, since Gemini adds the cause: `content_filter: OTHER`.
_FILTERED = re.compile(
    r"refusal|content_filter|guardrail_intervened|safety|recitation|prohibited_content|blocklist",
    re.IGNORECASE,
)
_CUT_SHORT = re.compile(
    r"length|max_tokens|max_output_tokens|model_length|model_context_window_exceeded", re.IGNORECASE
)
_NOT_RUN = "The call did not run, since the model's reply was cut off or refused."

DEFERRED = {"status": "deferred"}
"""The output of a hosted call that the provider takes up only in a later request."""


class Citations:
    """Held until the text ends, since a source part would cut its Markdown in two."""

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._held: list[Event] = []

    def page(self, url: Any, title: Any = None) -> None:
        if string(url).lower().startswith(("https://", "http://")):
            self._hold(url, events.source(url, title=string(title) or None))
        else:  # A page would make a link of it, `javascript:` and all.
            self.document(string(title) or url, "text/plain")

    def document(self, title: Any, media_type: str, filename: str | None = None) -> None:
        if string(title):
            self._hold(title, events.source(title=title, media_type=media_type, filename=filename))

    def release(self) -> list[Event]:
        held, self._held = self._held, []
        return held

    def _hold(self, key: str, source: Event) -> None:
        if key not in self._seen:
            self._seen.add(key)
            self._held.append(source)


def usage(input: Any, output: Any, total: Any = None, **more: Any) -> Iterator[Event]:
    """One model call's figures, if it gave any."""
    input, output, total = integer(input), integer(output), integer(total)
    if total is None and input is not None and output is not None:
        total = input + output
    figures = {"input": input, "output": output, "total": total, **more}
    given: Any = {name: n for name, raw in figures.items() if (n := as_number(raw)) is not None}
    if given:
        yield events.usage(**given, incremental=True)


def stopped(reason: str, *, answered: bool) -> Event:
    if _FILTERED.match(reason) and not answered:
        return failed("content_filtered")
    return events.done(reason or None)


def forbids_calls(stop_reason: str) -> bool:
    """Even a call that looks whole may lack arguments, or the calls that were to follow it."""
    return bool(_FILTERED.match(stop_reason) or _CUT_SHORT.match(stop_reason))


def deferred(call_id: str) -> Event:
    """Left open, a call would draw later model calls into its step, and then show as failed."""
    return events.tool_result(call_id, dict(DEFERRED))


def cut_off(call_id: str, name: str) -> Event:
    """Settles a call that the model did not finish, so that no tool loop runs it."""
    return {**events.tool_result(call_id, _NOT_RUN, is_error=True), "name": name}
