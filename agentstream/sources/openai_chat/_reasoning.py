"""The reasoning of one chat completion. OpenAI sends none, so each server has its own spelling."""

from collections.abc import Iterator
from typing import Any

from ... import events
from ...events import Event
from .._shared.fields import Json, mappings, string
from ._calls import PROVIDER

TEXT_FIELDS = ("reasoning_content", "reasoning", "reasoning_text")
SIGNED_FIELDS = ("reasoning_details", "thinking_blocks")
"""OpenRouter's and LiteLLM's lists of blocks, which they want back as they were."""

IN_CONTENT = "content"
"""Stands for a field where, as with Mistral, reasoning is an entry of the content."""

_STREAMED = ("text", "summary", "thinking")


class ChatReasoning:
    def __init__(self) -> None:
        self._open = False
        self._field = ""
        self._signed: dict[str, list[dict[str, Any]]] = {}
        self._unsent = False
        self._came_empty = False

    @property
    def if_empty(self) -> Json:
        """DeepSeek wants even empty reasoning back. That has no part, so others carry its field."""
        return {"field": "reasoning_content"} if self._came_empty and not self._field else {}

    def add(self, delta: Json) -> Iterator[Event]:
        """Servers send one text under several names, so the first is taken."""
        field = next((name for name in TEXT_FIELDS if string(delta.get(name))), "")
        in_blocks = ""
        for name in SIGNED_FIELDS:
            for fragment in mappings(delta.get(name)):
                in_blocks += self._join(self._signed.setdefault(name, []), fragment)
                self._unsent = True
        self._came_empty = self._came_empty or delta.get("reasoning_content") == ""
        yield from self.say(delta[field] if field else in_blocks, field)

    def say(self, text: str, field: str) -> Iterator[Event]:
        if text:
            self._field = self._field or field
            self._open = True
            yield events.thought_delta(text)

    def close(self, *, last: bool = False) -> Iterator[Event]:
        """A signature that comes late waits for the end, where it cuts no text in two."""
        if self._open or (last and self._unsent):
            metadata: dict[str, Any] = {"field": self._field} if self._field else {}
            metadata |= {name: list(map(dict, blocks)) for name, blocks in self._signed.items()}
            self._open = self._unsent = False
            yield events.thought_end(provider_metadata={PROVIDER: metadata} if metadata else None)

    @staticmethod
    def _join(blocks: list[dict[str, Any]], fragment: Json) -> str:
        """A signature is over a block's whole text. Returns the text that is new."""
        given = {name: value for name, value in fragment.items() if value not in (None, "")}
        streamed = next((name for name in _STREAMED if string(given.get(name))), "")
        text: str = given[streamed] if streamed else ""
        last = blocks[-1] if blocks else None
        if (
            last is None
            or "data" in given
            or (last.get("signature") and text)
            or any(last.get(name) != given.get(name) for name in ("type", "index"))
        ):
            blocks.append({name: value for name, value in fragment.items() if value is not None})
            return text
        if text and given.get("signature") and text == last.get(streamed):
            text = ""  # The signature came with the whole text again.
        elif text:
            given[streamed] = string(last.get(streamed)) + text
        last |= given
        return text
