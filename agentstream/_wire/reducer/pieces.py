"""Text that arrives in pieces, joined and parsed only when the message is read."""

from typing import Any, NamedTuple

from .partial_json import parse_partial


def join(pieces: list[str]) -> str:
    text = "".join(pieces)
    if text.isascii():
        return text
    # In JavaScript, the halves of a surrogate pair make one character when they meet.
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


class TextSoFar(NamedTuple):
    """The first pieces of a list that may grow."""

    pieces: list[str]
    length: int

    def __str__(self) -> str:
        return join(self.pieces[: self.length])


class JsonSoFar(NamedTuple):
    text: TextSoFar


def resolve(part: dict[str, Any], major: int) -> dict[str, Any]:
    """A copy of a message's part, as plain JSON."""
    plain = part.copy()
    for key, value in part.items():
        if isinstance(value, TextSoFar):
            plain[key] = str(value)
        elif isinstance(value, JsonSoFar):
            try:
                plain[key] = parse_partial(str(value.text), major)
            except ValueError:
                del plain[key]
    return plain
