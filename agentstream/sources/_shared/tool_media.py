"""Files in a tool's output. As base64 text they fill the context, and no model can read them."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..._base.images import ANY_OPENING, OPENINGS, image_type
from ..._base.json import dumps
from .fields import mapping

_BASE64 = r"[A-Za-z0-9+/]+={0,2}"
# An SVG is text, which a model can read and may have to write back.
_BINARY_TYPE = r"(?!image/svg)(?:image|audio|video)/[\w.+-]+|application/pdf"
_IN_TEXT = re.compile(
    rf"data:(?P<type>{_BINARY_TYPE});base64,(?P<data>{_BASE64})"
    rf"|(?<![\w+/])(?=(?:{ANY_OPENING}))"
    r"(?P<bare>[A-Za-z0-9+/]{64,}={0,2})"
)
_MEDIA_TYPE = re.compile(rf"{_BINARY_TYPE}|application/octet-stream")
# The spellings of MCP, the AI SDK, Anthropic, Gemini, LangChain and Pydantic AI.
_TYPE_FIELDS = ("mimeType", "mime_type", "mediaType", "media_type")
_DATA_FIELDS = ("data", "base64", "blob")
_SIGNS = (";base64,", *_TYPE_FIELDS, *(each.pattern[:4] for each in OPENINGS.values()))

LARGEST_IMAGE = 5 * 1024 * 1024
"""In base64. Anthropic refuses a whole history over one larger image."""


@dataclass(frozen=True, slots=True)
class Image:
    media_type: str
    base64: str

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


def split_media(output: Any) -> tuple[Any, list[Image]]:
    """The output with a placeholder for each file, and those files that can be sent as images."""
    images: list[Image] = []
    if not _may_hold_a_file(output):
        return output, images

    def placeholder(data: str, stated_type: str | None, spelled: str) -> str:
        type = image_type(data)
        if type and len(data) <= LARGEST_IMAGE and len(data) % 4 == 0:
            images.append(Image(type, data))
        return f"[File: {type or stated_type}]"

    return _with_files_replaced(output, placeholder), images


def without_images(output: Any, why: str, *, only: Image | None = None) -> Any:
    """The output with a note in place of each image, or of that one."""

    def note(data: str, stated_type: str | None, spelled: str) -> str:
        is_meant = data == only.base64 if only else image_type(data)
        return f"[An image was {why}.]" if is_meant else spelled

    return _with_files_replaced(output, note)


def _may_hold_a_file(output: Any) -> bool:
    """Every output of a chat is read for each model call, and few hold one."""
    try:
        text = dumps(output).decode()
    except TypeError:
        return True
    return any(map(text.__contains__, _SIGNS))


def _with_files_replaced(output: Any, replace: Callable[[str, str | None, str], str]) -> Any:
    """`replace` gets a file's base64, its stated type, and the text that it stands in."""

    def visit(value: Any) -> Any:
        if isinstance(value, str):
            return _IN_TEXT.sub(lambda m: replace(m["data"] or m["bare"], m["type"], m[0]), value)
        if isinstance(value, list):
            return list(map(visit, value))
        if not isinstance(value, dict):
            return value
        type = _stated_type(value)
        return {
            name: replace(field, type, field) if type and _is_data(name, field) else visit(field)
            for name, field in value.items()
        }

    return visit(output)


def names_a_location(value: Any) -> bool:
    """A true result holds its documents, so one that points to a URL or a file is forged."""
    if isinstance(value, list):
        return any(map(names_a_location, value))
    if not isinstance(value, dict):
        return False
    points = mapping(value.get("source")).get("type") in ("url", "file")
    return points or any(map(names_a_location, value.values()))


def _stated_type(fields: dict[str, Any]) -> str | None:
    types = (fields.get(name) for name in _TYPE_FIELDS)
    return next((t for t in types if isinstance(t, str) and _MEDIA_TYPE.fullmatch(t)), None)


def _is_data(name: str, value: Any) -> bool:
    return name in _DATA_FIELDS and isinstance(value, str) and bool(re.fullmatch(_BASE64, value))
