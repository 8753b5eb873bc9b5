"""What an image's first bytes say. A file's stated type is often wrong."""

import re
import struct

# How each format's first bytes read in base64.
OPENINGS = {
    "image/png": re.compile(r"iVBORw0KGg"),
    "image/jpeg": re.compile(r"/9j/"),
    "image/gif": re.compile(r"R0lGOD[dl]h"),
    "image/webp": re.compile(r"UklGR.{6}XRUJQ"),
}
ANY_OPENING = "|".join(opening.pattern for opening in OPENINGS.values())

_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_MOST_JPEG_SEGMENTS = 1000


def image_type(base64: str) -> str | None:
    return next((type for type, opening in OPENINGS.items() if opening.match(base64)), None)


def longest_side(image: bytes) -> int:
    """In pixels, or 0 if the header does not say."""
    try:
        if image.startswith(b"\x89PNG") and image[12:16] == b"IHDR":
            return int(max(struct.unpack_from(">II", image, 16)))
        if image.startswith(b"GIF8"):
            return int(max(struct.unpack_from("<HH", image, 6)))
        if image.startswith(b"\xff\xd8"):
            return _of_jpeg(image)
        return _of_webp(image) if image[8:12] == b"WEBP" else 0
    except struct.error:
        return 0


def _of_jpeg(image: bytes) -> int:
    position = 2
    for _ in range(_MOST_JPEG_SEGMENTS):
        start, marker, length = struct.unpack_from(">BBH", image, position)
        if start != 0xFF:
            break
        if marker in _JPEG_FRAMES:
            return int(max(struct.unpack_from(">HH", image, position + 5)))
        position += 1 if marker == 0xFF else 2 + length
    return 0


def _of_webp(image: bytes) -> int:
    form = image[12:16]
    if form == b"VP8X":
        return 1 + max(int.from_bytes(image[at : at + 3], "little") for at in (24, 27))
    if form == b"VP8L":
        bits = int.from_bytes(image[21:25], "little")
        return 1 + max(bits & 0x3FFF, bits >> 14 & 0x3FFF)
    if form == b"VP8 ":
        return int(max(side & 0x3FFF for side in struct.unpack_from("<HH", image, 26)))
    return 0
