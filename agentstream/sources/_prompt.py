"""What the providers' histories share: attached files, and calls that a provider will accept."""

import re
from base64 import b64decode, b64encode
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol
from urllib.parse import unquote_to_bytes

from .._json import dumps
from ._conversation import Call, File

AllowUrl = Callable[[str], bool] | None

_TEXT_TYPE = re.compile(r"text/.+|.+[/+](json|xml|yaml|x-yaml|x-ndjson|toml|javascript|sql)")
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_NOT_IN_NAME = re.compile(r"[^a-zA-Z0-9_-]")
_LONGEST_NAME = 64


class Tool(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def description(self) -> str | None: ...
    @property
    def input_schema(self) -> Any: ...


def describe(tool: Tool, schema_field: str) -> dict[str, Any]:
    description = {"description": tool.description} if tool.description else {}
    return {"name": tool.name, **description, schema_field: tool.input_schema}


@dataclass(frozen=True, slots=True)
class Attachment:
    name: str
    media_type: str
    content: bytes | None
    link: str | None
    """A URL that the provider may fetch."""

    @property
    def base64(self) -> str:
        return b64encode(self.content or b"").decode()

    @property
    def url(self) -> str:
        return self.link or f"data:{self.media_type};base64,{self.base64}"

    @property
    def is_image(self) -> bool:
        return self.media_type in _IMAGE_TYPES and bool(self.content or self.link)

    @property
    def is_pdf(self) -> bool:
        return self.media_type == "application/pdf" and bool(self.content or self.link)

    def as_text(self) -> str:
        """A text file's content. Of any other, a line from which the model can tell the person."""
        if self.content is not None and _TEXT_TYPE.fullmatch(self.media_type):
            encoding = "utf-16" if self.content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
            return f"[File: {self.name}]\n{self.content.decode(encoding, errors='replace')}"
        return f"[File: {self.name} ({self.media_type}). Its content could not be included.]"


def read_file(file: File, allow_url: AllowUrl) -> Attachment:
    """The browser names the URL, so a provider gets it only if the application vouches for it."""
    fetchable = file.url.startswith(("https://", "http://")) and allow_url and allow_url(file.url)
    media_type = file.media_type.partition(";")[0].strip().lower()
    return Attachment(
        name=file.filename or "attachment",
        media_type="image/jpeg" if media_type == "image/jpg" else media_type,
        content=_content(file.url),
        link=file.url if fetchable else None,
    )


def _content(url: str) -> bytes | None:
    if url[:5].lower() != "data:":
        return None
    head, _, data = url.partition(",")
    try:
        content = unquote_to_bytes(data)
        return b64decode(content + b"==") if head.lower().endswith(";base64") else content
    except ValueError:
        return None


def arguments_of(call: Call) -> str:
    return dumps(input_of(call)).decode()


def input_of(call: Call) -> dict[str, Any]:
    """Providers refuse a whole history over one input that is not an object, such as cut JSON."""
    return call.input if isinstance(call.input, dict) else {"input": call.input}


def legal_name(name: str) -> str:
    """Another provider, or an MCP server, may have allowed what this one does not."""
    return _NOT_IN_NAME.sub("_", name)[:_LONGEST_NAME] or "_"


class CallIds:
    """Legal ids that are unique in a history. A pending call keeps the id that its decision has."""

    def __init__(self, calls: list[Call]) -> None:
        self._taken = {call.id for call in calls if call.status == "pending"}
        self._renamed = 0

    def take(self, call: Call) -> str:
        if call.status == "pending":
            return call.id
        id = stem = legal_name(call.id)
        while id in self._taken:
            self._renamed += 1
            suffix = f"_{self._renamed}"
            id = stem[: _LONGEST_NAME - len(suffix)] + suffix
        self._taken.add(id)
        return id
