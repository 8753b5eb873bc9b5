"""Files as people attach them. A browser takes the media type from the name alone."""

import struct

import pytest

from agentstream.sources import anthropic
from tests.sources.pictures import attached, png

TABLE = "city;sales\r\nZürich;4711\r\n"


def sent(*file):
    question = {"id": "u", "role": "user", "parts": [attached(*file)]}
    return anthropic.to_messages([question])[0]["content"][0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "type",
    ["text/csv", "application/vnd.ms-excel", "application/octet-stream", "", "video/mp2t"],
)
def test_text_is_read_whatever_its_type(type, encoding):
    assert sent("sales", TABLE.encode(encoding), type)["text"] == f"[File: sales]\n{TABLE}"


def test_text_that_is_not_unicode_still_reaches_the_model():
    text = sent("sales", TABLE.encode("cp1252"), "application/vnd.ms-excel")["text"]
    assert text.endswith("Z\ufffdrich;4711\r\n")


@pytest.mark.parametrize("opening", [b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0\0", b"PK\3\4"])
def test_a_workbook_is_only_named(opening):
    assert "4711" not in sent("a.xls", opening + TABLE.encode(), "application/vnd.ms-excel")["text"]


def test_an_image_or_a_pdf_is_known_by_its_content():
    assert sent("scan", png(), "application/octet-stream")["source"]["media_type"] == "image/png"
    assert sent("scan", b"%PDF-1.7", "application/x-pdf")["type"] == "document"


def webp(form, header):
    return b"RIFF\0\0\0\0WEBP" + form + bytes(4) + header


@pytest.mark.parametrize(
    "image",
    [
        lambda side: png(side, 1),
        lambda side: b"GIF89a" + struct.pack("<HH", 1, side) + bytes(9),
        lambda side: b"\xff\xd8\xff\xe1\0\4ab\xff\xc2\0\x11\x08" + struct.pack(">HH", side, 1),
        lambda side: webp(b"VP8X", bytes(7) + (side - 1).to_bytes(3, "little")),
        lambda side: webp(b"VP8L", b"/" + (side - 1 << 14).to_bytes(4, "little")),
        lambda side: webp(b"VP8 ", bytes(6) + struct.pack("<HH", side, 1)),
    ],
)
def test_an_images_size_is_read_from_its_header(image):
    assert [sent("a", image(side))["type"] for side in (8000, 8001)] == ["image", "text"]
    assert sent("a", image(1)[:14])["type"] == "image"
