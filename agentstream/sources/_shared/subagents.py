"""A sub-agent's events: all of them, or only those that the turn cannot do without."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ... import events
from ..._wire.answers import Decision, is_subagents
from ...events import Event

Path = tuple[str, ...]
"""The ids of the calls that lead to an agent, the main agent's first. Empty for that one."""


def within(path: Sequence[str], event: Event, name: str | None = None) -> Event:
    for id in reversed(path):
        event, name = events.subagent(id, event, name=name), None
    return event


def innermost(event: Any) -> Any:
    while event["type"] == "subagent":
        event = event["event"]
    return event


class SubagentFilter:
    """Unless their work is `shown`, it keeps only their cards, those cards' results and usage."""

    def __init__(self, shown: bool, decisions: Iterable[Decision] = ()) -> None:
        self._shown = shown
        self._answered = {each.call_id for each in decisions if is_subagents(each)}

    def __call__(self, mapped: Iterable[Event]) -> Iterator[Event]:
        for event in mapped:
            if self._shown or event["type"] != "subagent":
                yield event
            elif self._is_needed(inner := innermost(event)):
                # The calls in between are not on the page, so it goes under the outermost.
                yield events.subagent(event["toolCallId"], inner)

    def _is_needed(self, event: Event) -> bool:
        if event["type"] == "tool_result":
            return event["id"] in self._answered
        return event["type"] in ("tool-approval-request", "interaction_request", "usage")
