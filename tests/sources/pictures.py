"""Files as a page attaches them. An image here is only a header, which is all that we read."""

import struct
from base64 import b64encode


def png(width=1, height=1, padding=60):
    return b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height) + bytes(padding)


def encoded(content):
    return b64encode(content).decode()


def attached(name, content, media_type="image/png"):
    url = f"data:{media_type};base64,{encoded(content)}"
    return {"type": "file", "filename": name, "mediaType": media_type, "url": url}
