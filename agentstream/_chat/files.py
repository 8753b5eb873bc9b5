"""A stored file's address, and the response that serves it."""

import binascii
import re
from base64 import b64decode
from urllib.parse import quote, unquote, unquote_to_bytes

from starlette.responses import Response

from .._base.errors import RequestError
from .._wire.parts import UIMessage
from ..history._rows import FILE_REFERENCE, with_urls

FILE_ID = re.compile(r"[0-9a-f]{64}")

_LONGEST_ADDRESS = 8192
_MEDIA_TYPE = re.compile(r"[a-z0-9][\w.+-]{0,99}/[a-z0-9][\w.+-]{0,99}", re.ASCII)
_SHOWN_IN_PLACE = re.compile(r"image/(png|jpeg|gif|webp|avif)|(audio|video)/[\w.-]+|text/plain")
# With one of these types, a page of the site could load the file as its own script or style.
_CODE = re.compile(r"script|css|wasm")


def with_addresses(message: UIMessage, chat_path: str) -> UIMessage:
    """For a page. `chat_path` is where the chat itself is loaded from."""

    def address(url: str) -> str:
        id = url.removeprefix(FILE_REFERENCE)
        return f"{quote(chat_path)}/files/{id}" if id != url and FILE_ID.fullmatch(id) else url

    return with_urls(message, address)


def with_references(message: UIMessage, chat_id: str) -> UIMessage:
    """From a page, which posts a file back under the address that a load gave it."""

    def reference(url: str) -> str:
        if len(url) > _LONGEST_ADDRESS or url[:5].lower() == "data:":
            return url
        chat_path, _, id = url.rpartition("/files/")
        is_ours = FILE_ID.fullmatch(id) and unquote(chat_path).endswith(f"/{chat_id}")
        return FILE_REFERENCE + id if is_ours else url

    return with_urls(message, reference)


def file_response(url: bytes) -> Response:
    """Anyone in the chat may have sent it, so it must not run as a page of this site."""
    head, _, data = url[len(b"data:") :].partition(b",")
    kind, *parameters = head.decode(errors="replace").lower().split(";")
    content = unquote_to_bytes(data)
    try:
        content = b64decode(content + b"==") if "base64" in parameters else content
    except binascii.Error:
        raise RequestError("That file's data: URL is not valid base64.", status_code=422) from None
    if not _MEDIA_TYPE.fullmatch(kind) or _CODE.search(kind):
        kind = "application/octet-stream"
    headers = {
        "cache-control": "private, no-cache",
        "content-disposition": "inline" if _SHOWN_IN_PLACE.fullmatch(kind) else "attachment",
        "content-security-policy": "sandbox; default-src 'none'",
        "x-content-type-options": "nosniff",
    }
    return Response(content, headers=headers, media_type=kind)
