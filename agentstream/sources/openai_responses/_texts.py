"""The messages and reasoning of one response, with their citations."""

import mimetypes
from collections.abc import Iterator

from ... import events
from ...events import Event
from .._shared.endings import Citations
from .._shared.fields import Json, mappings, string
from ._items import Item

_REFUSAL = "response.refusal"
_SUMMARY = "response.reasoning_summary_text"

# Where a whole item keeps each kind of part: the list, and the field of its entries.
_PARTS = {
    "message": {"response.output_text": ("content", "text"), _REFUSAL: ("content", "refusal")},
    "reasoning": {"response.reasoning_text": ("content", "text"), _SUMMARY: ("summary", "text")},
}


class Texts:
    def __init__(self) -> None:
        self.citations = Citations()
        self.answered = False
        self.refused = False

    def write(self, item: Item, part: str, text: str) -> Event:
        first = part not in item.parts
        item.parts.setdefault(part, []).append(text)
        if item.type == "message":
            self.answered = self.answered or not text.isspace()
            self.refused = self.refused or part.startswith(_REFUSAL)
            return events.message_delta(text, id=item.key)
        delta = events.thought_delta(text, id=f"{item.key} {part}")
        if first and not part.startswith(_SUMMARY):
            delta["providerMetadata"] = {"openai": {"type": "reasoning_text"}}
        return delta

    def close(self, item: Item) -> Iterator[Event]:
        yield from self._catch_up(item)
        if item.type == "reasoning":
            encrypted = string(item.fields.get("encrypted_content"))
            metadata = {"openai": {"reasoningEncryptedContent": encrypted}} if encrypted else None
            last_block = f"{item.key} {next(reversed(item.parts), '')}"
            yield events.thought_end(last_block, provider_metadata=metadata)
            return
        phase = string(item.fields.get("phase"))
        metadata = {"openai": {"phase": phase}} if phase else None
        yield events.message_end(item.key, provider_metadata=metadata)
        for entry in mappings(item.fields.get("content")):
            for annotation in mappings(entry.get("annotations")):
                self.cite(annotation)
        yield from self.citations.release()

    def cite(self, annotation: Json) -> None:
        if annotation.get("url"):
            self.citations.page(annotation["url"], annotation.get("title"))
        else:
            name = string(annotation.get("filename") or annotation.get("file_id"))
            media_type = mimetypes.types_map.get(f".{name.rpartition('.')[2].lower()}")
            self.citations.document(name, media_type or "application/octet-stream", filename=name)

    def _catch_up(self, item: Item) -> Iterator[Event]:
        parts = {
            f"{stem} {index}": text
            for stem, (entries, field) in _PARTS[item.type].items()
            for index, entry in enumerate(mappings(item.fields.get(entries)))
            if (text := string(entry.get(field)))
        }
        if not item.parts:
            for part, text in parts.items():
                yield self.write(item, part, text)
            return
        # Some servers give one text as both the content and its summary.
        of_one_kind = len({part.partition(" ")[0] for part in parts}) == 1
        if of_one_kind and (rest := unstreamed("".join(parts.values()), item.streamed)):
            yield self.write(item, next(reversed(item.parts)), rest)


def unstreamed(whole: str, streamed: str) -> str:
    """What a server left out of its deltas."""
    return whole[len(streamed) :] if whole.startswith(streamed) else ""
