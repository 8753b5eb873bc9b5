"""A chat for an agent that takes no model's history: as plain messages, or as one prompt."""

import base64
import binascii
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote_to_bytes

from .._json import dumps
from ._conversation import Call, File, History, Step, Text, read_steps

_PREFACE = (
    "This conversation began elsewhere. Its earlier messages follow as JSON, one a line. "
    "Continue it by answering the user's message that comes after them."
)


@dataclass(frozen=True, slots=True)
class Attachment:
    """A file that the browser sent whole."""

    name: str
    media_type: str
    content: bytes

    @property
    def base64(self) -> str:
        return base64.b64encode(self.content).decode()

    def as_text(self) -> str:
        """For an agent that takes no file of this type."""
        try:
            if b"\0" not in self.content:
                return f"[The file {self.name}:]\n{self.content.decode('utf-8-sig')}"
        except UnicodeDecodeError:
            pass
        return _left_out(self.name)


def plain_messages(history: History, *, keep_system: bool) -> list[dict[str, Any]]:
    messages = (
        _plain(step, with_files=True) for step in read_steps(history, keep_system=keep_system)
    )
    return [message for message in messages if message["content"]]


def prompt(history: History, *, keep_system: bool = False) -> list[str | Attachment]:
    """The last user message, after a transcript of all that came before it."""
    steps = read_steps(history, keep_system=keep_system)
    last = max((i for i, step in enumerate(steps) if step.role == "user"), default=None)
    if last is None:
        return []
    pieces: list[str | Attachment] = []
    if earlier := steps[:last]:
        lines = (dumps(_plain(step, with_files=False)).decode() for step in earlier)
        pieces.append("\n".join([_PREFACE, *lines]))
        files = (item for step in earlier for item in step.items if isinstance(item, File))
        pieces += filter(None, map(_attachment, files))
    for item in steps[last].items:
        if isinstance(item, Text):
            pieces.append(item.text)
        elif isinstance(item, File):
            pieces.append(_attachment(item) or _left_out(_name(item)))
    return pieces


def _plain(step: Step, *, with_files: bool) -> dict[str, Any]:
    return {"role": step.role, "content": list(_content(step, with_files))}


def _content(step: Step, with_files: bool) -> Iterator[dict[str, Any]]:
    for item in step.items:
        if isinstance(item, Text):
            yield {"type": "text", "text": item.text}
        elif isinstance(item, File):
            file = _attachment(item)
            if file is None:
                yield {"type": "text", "text": _left_out(_name(item))}
            else:
                data = {"data": file.base64} if with_files else {}
                yield {"type": "file", "filename": file.name, "mediaType": file.media_type, **data}
        elif isinstance(item, Call) and item.status != "pending":
            yield {"type": "tool_call", "id": item.id, "name": item.name, "input": item.input}
            flags = {"isError": item.status == "failed", "denied": item.status == "denied"}
            yield {"type": "tool_result", "id": item.id, "output": item.output, **flags}


def _attachment(file: File) -> Attachment | None:
    """None for any URL but `data:`, which the agent would have to fetch on the browser's word."""
    head, comma, payload = file.url.partition(",")
    if not (comma and head.lower().startswith("data:")):
        return None
    try:
        content = unquote_to_bytes(payload)
        if head.lower().endswith(";base64"):
            content = base64.b64decode(content, validate=True)
    except (binascii.Error, UnicodeError):
        return None
    return Attachment(_name(file), file.media_type.partition(";")[0].strip().lower(), content)


def _name(file: File) -> str:
    return file.filename or "attachment"


def _left_out(name: str) -> str:
    return f"[The file {name} could not be passed on.]"
