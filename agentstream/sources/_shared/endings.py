"""What ends a model call: its citations, its usage and why it stopped."""

from collections.abc import Iterable, Iterator
from typing import Any

from ... import events
from ..._base.values import as_number
from ..._wire.stop_reasons import finish_reason_of
from ...events import Event
from .errors import failed
from .fields import integer, string

# Anthropic stops for these between two blocks, and goes on when it is sent the reply.
_BREAKS = ("pause_turn", "compaction")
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


class Meter:
    """Reports a model call's usage as it grows, so that a Stop loses none of it."""

    def __init__(self) -> None:
        self._reported: dict[str, Any] = {}

    def news(self, so_far: Iterable[Event]) -> Iterator[Event]:
        """`so_far` is what `usage` gives for the call's latest figures."""
        for event in so_far:
            figures: dict[str, Any] = {
                name: n for name, n in event.items() if name not in ("type", "incremental")
            }
            more = {
                name: n - self._reported.get(name, 0)
                for name, n in figures.items()
                if n != self._reported.get(name)
            }
            self._reported |= figures
            if more:
                yield events.usage(**more, incremental=True)


def stopped(reason: str, *, answered: bool) -> Event:
    if finish_reason_of(reason) == "content-filter" and not answered:
        return failed("content_filtered")
    return events.done(reason or None)


def forbids_calls(stop_reason: str) -> bool:
    """Even a call that looks whole may lack arguments, or the calls that were to follow it."""
    has_finished = finish_reason_of(stop_reason) in ("stop", "tool-calls")
    return not (has_finished or stop_reason in ("", *_BREAKS))


def deferred(call_id: str) -> Event:
    """Left open, a call would draw later model calls into its step, and then show as failed."""
    return events.tool_result(call_id, dict(DEFERRED))


def cut_off(call_id: str, name: str) -> Event:
    """Settles a call that the model did not finish, so that no tool loop runs it."""
    return {**events.tool_result(call_id, _NOT_RUN, is_error=True), "name": name}
