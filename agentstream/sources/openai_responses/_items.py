"""The output items of one response, and which of them an event means."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from .._shared.fields import Json, integer, string


@dataclass(slots=True, eq=False)
class Item:
    type: str
    key: str
    """Unique in the response, which neither its id nor its index need be."""
    index: int | None
    id: str
    fields: Json
    follows: "Item | None"
    parts: dict[str, list[str]] = field(default_factory=dict)
    """The pieces of each part of its text, or of its input."""
    call_id: str = ""

    @property
    def streamed(self) -> str:
        return "".join(piece for pieces in self.parts.values() for piece in pieces)


class Items:
    """Some servers give each event a new item id, and some give every item the same one.

    So the index decides, and the id only settles a tie or stands in for a missing index.
    """

    def __init__(self) -> None:
        self.all: list[Item] = []
        self.open: list[Item] = []
        self._last_done: tuple[int | None, Json] | None = None

    def add(self, type: str, event: Json, fields: Json) -> Item:
        index, id = _address(event, fields)
        last = self.all[-1] if self.all else None
        item = Item(type, str(len(self.all)), index, id, {**fields, "type": type}, follows=last)
        self.all.append(item)
        self.open.append(item)
        return item

    def find(self, type: str, event: Json, fields: Json) -> Item | None:
        index, id = _address(event, fields)
        alike = [item for item in self.open if item.type == type]
        if len(alike) > 1:
            alike = [item for item in alike if item.index == index] or alike
            alike = [item for item in alike if item.id == id] or alike
        if not alike:
            return None
        item = alike[-1]
        elsewhere = None not in (index, item.index) and index != item.index
        return None if elsewhere and not (id and id == item.id) else item

    def close(self, item: Item, fields: Json) -> None:
        self.open.remove(item)
        self._last_done = item.index, fields
        given = {name: value for name, value in fields.items() if value not in (None, "")}
        item.fields = {**item.fields, **given, "type": item.type}

    def was_done(self, event: Json, fields: Json) -> bool:
        return self._last_done == (integer(event.get("output_index")), fields)

    def unfinished(self, output: list[Json]) -> Iterator[tuple[Item, Json]]:
        """Each item that had no event to end it, with its entry in the whole response, if any."""
        by_type: dict[str, list[Item]] = {}
        for item in self.all:
            by_type.setdefault(item.type, []).append(item)
        passed = Counter[str]()
        for fields in output:
            type = string(fields.get("type"))
            seen, position = by_type.get(type, []), passed[type]
            passed[type] += 1
            item = seen[position] if position < len(seen) else self.add(type, {}, fields)
            if item in self.open:
                yield item, fields
        for item in list(self.open):
            yield item, {}


def _address(event: Json, fields: Json) -> tuple[int | None, str]:
    return integer(event.get("output_index")), string(event.get("item_id") or fields.get("id"))
