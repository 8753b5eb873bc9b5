"""A file that a user attached, decoded."""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import unquote_to_bytes

from ..._base.images import image_type
from .conversation import File

AllowUrl = Callable[[str], bool] | None

_TEXT_TYPE = re.compile(r"text/.+|.+[/+](json|xml|yaml|x-yaml|x-ndjson|toml|javascript|sql)")
_NOT_IN_TEXT = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")
# Browsers take a file's type from its name, so TypeScript is a video to them.
_ALSO_TYPESCRIPT = ("video/mp2t", "video/vnd.dlna.mpeg-tts")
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
        if self.content is not None and not (self.is_image or self.is_pdf or self.is_recording):
            # The type is only the browser's guess: with Excel installed, a CSV file has Excel's.
            text = _decoded(self.content)
            if _TEXT_TYPE.fullmatch(self.media_type) or (text and not _NOT_IN_TEXT.search(text)):
                return f"[File: {self.name}]\n{text}"
        return f"[File: {self.name} ({self.media_type}). Its content could not be included.]"


def read_file(file: File, allow_url: AllowUrl = None) -> Attachment:
    """The browser names the URL, so a provider gets it only if the application vouches for it."""
    fetchable = file.url.startswith(("https://", "http://")) and allow_url and allow_url(file.url)
    media_type = file.media_type.partition(";")[0].strip().lower()
    content = _content(file.url)
    if content and not _TEXT_TYPE.fullmatch(media_type):
        media_type = _type_by_content(content, media_type)
    return Attachment(
        name=file.filename or "attachment",
        media_type="image/jpeg" if media_type == "image/jpg" else media_type,
        content=content,
        link=file.url if fetchable else None,
    )


def _type_by_content(content: bytes, stated: str) -> str:
    if content.startswith(b"%PDF-"):
        return "application/pdf"
    if stated in _ALSO_TYPESCRIPT and not _NOT_IN_TEXT.search(_decoded(content)):
        return "text/plain"
    return image_type(b64encode(content[:12]).decode()) or stated


def _decoded(content: bytes) -> str:
    return content.decode(json.detect_encoding(content), errors="replace")


def _content(url: str) -> bytes | None:
    if url[:5].lower() != "data:":
        return None
    head, _, data = url.partition(",")
    try:
        content = unquote_to_bytes(data)
        return b64decode(content + b"==") if head.lower().endswith(";base64") else content
    except ValueError:
        return None
