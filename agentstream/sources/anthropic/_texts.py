"""Adjacent text blocks. The page gets one text, and Anthropic gets its own blocks back."""

from collections.abc import Iterator
from typing import Any

from ... import events
from ...events import Event
from .._shared.fields import Json, integer, mappings


class TextRun:
    """Each citation has a block of its own, even in mid-sentence."""

    def __init__(self) -> None:
        self._blocks: list[dict[str, Any]] = []

    def open(self) -> None:
        self._blocks.append({"length": 0})

    def write(self, text: str) -> Event:
        if not self._blocks:
            self.open()
        self._blocks[-1]["length"] += len(text)
        return events.message_delta(text)

    def cite(self, citation: Json) -> None:
        if self._blocks:
            # A reply names the file, but a request may not.
            fields = {name: value for name, value in citation.items() if name != "file_id"}
            self._blocks[-1].setdefault("citations", []).append(fields)

    def close(self, metadata: Json) -> Iterator[Event]:
        blocks, self._blocks = self._blocks, []
        if len(blocks) > 1 or any("citations" in block for block in blocks):
            metadata = {**metadata, "blocks": blocks}
        if blocks:
            yield events.message_end(
                provider_metadata={"anthropic": metadata} if metadata else None
            )


def text_blocks(text: str, metadata: Json, *, is_signed: bool) -> list[Json]:
    """The API refuses a blank block, so one joins its neighbour, unless a signature covers it."""
    layout = mappings(metadata.get("blocks"))
    lengths = [max(integer(block.get("length")) or 0, 0) for block in layout]
    if sum(lengths) != len(text):  # The application has changed the text.
        layout, lengths = [{}], [len(text)]
    blocks: list[dict[str, Any]] = []
    start = end = 0
    for block, length in zip(layout, lengths, strict=True):
        end += length
        if text[start:end].strip() or (is_signed and length):
            cited = {"citations": found} if (found := mappings(block.get("citations"))) else {}
            blocks.append({"type": "text", "text": text[start:end], **cited})
            start = end
    if blocks:
        blocks[-1]["text"] += text[start:]
    return [*blocks]
