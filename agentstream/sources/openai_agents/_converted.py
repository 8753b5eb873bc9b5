"""Replies that the SDK converted from Chat Completions, whose items hold more than they show."""

from collections.abc import Iterator
from typing import Any

from ...events import Event
from .._shared.fields import Json, as_sent, only
from ._history import NAMESPACE, REASONING_FIELDS


class Converted:
    """Puts a reply's reasoning items and signatures in the metadata of its calls or its text."""

    def __init__(self) -> None:
        self._reasoning: list[Json] = []
        self._calls: dict[str, Json] = {}

    def annotate(self, raw: Any, mapped: list[Event]) -> Iterator[Event]:
        """`mapped` are the events of the model's event `raw`."""
        type, item = getattr(raw, "type", None), getattr(raw, "item", None)
        if type == "response.created":
            self._reasoning, self._calls = [], {}
        is_ours = type == "response.output_item.done" and getattr(item, "provider_data", None)
        if is_ours:
            self._keep(as_sent(item))
        for event in mapped:
            if event["type"] == "tool_call" and event["id"] in self._calls:
                self._attach(event, self._calls[event["id"]])
            elif event["type"] == "message_end" and is_ours and not self._calls:
                self._attach(event, {"converted": True})
            elif event["type"] == "thought_end" and is_ours:
                continue  # It may come after the text, and a signature would end that early.
            yield event

    def _keep(self, item: Json) -> None:
        if item["type"] == "reasoning":
            self._reasoning.append(only(item, *REASONING_FIELDS))
        elif item["type"] == "function_call":
            self._calls[item["call_id"]] = only(item, "provider_data")

    def _attach(self, event: Any, fields: Json) -> None:
        reasoning, self._reasoning = self._reasoning, []
        own = {**fields, "reasoning": reasoning} if reasoning else fields
        event["providerMetadata"] = {**event.get("providerMetadata", {}), NAMESPACE: own}
