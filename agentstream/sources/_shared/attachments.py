"""A file that a user attached, decoded."""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import unquote_to_bytes

from .conversation import File
from .tool_media import image_type

AllowUrl = Callable[[str], bool] | None

_TEXT_TYPE = re.compile(r"text/.+|.+[/+](json|xml|yaml|x-yaml|x-ndjson|toml|javascript|sql)")
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


@dataclass(frozen=True, slots=True)
class Attachment:
    name: str
    media_type: str
    content: bytes | None
    link: str | None
    """A URL that the provider may fetch."""

    @property
    def kind(self) -> str:
        return self.media_type.partition("/")[0]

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

    @property
    def is_recording(self) -> bool:
        return self.kind in ("audio", "video") and bool(self.content or self.link)

    def as_text(self) -> str:
        """A text file's content. Of any other, a line from which the model can tell the person."""
        if self.content is not None and _TEXT_TYPE.fullmatch(self.media_type):
            encoding = json.detect_encoding(self.content)
            return f"[File: {self.name}]\n{self.content.decode(encoding, errors='replace')}"
        return f"[File: {self.name} ({self.media_type}). Its content could not be included.]"


def read_file(file: File, allow_url: AllowUrl = None) -> Attachment:
    """The browser names the URL, so a provider gets it only if the application vouches for it."""
    fetchable = file.url.startswith(("https://", "http://")) and allow_url and allow_url(file.url)
    media_type = file.media_type.partition(";")[0].strip().lower()
    content = _content(file.url)
    if content and media_type.startswith("image/"):
        media_type = image_type(b64encode(content[:12]).decode()) or media_type
    return Attachment(
        name=file.filename or "attachment",
        media_type="image/jpeg" if media_type == "image/jpg" else media_type,
        content=content,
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
