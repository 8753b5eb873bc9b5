"""Any bytes, spelled so that a person can read them and JSON can carry them.

The sets are written out because `str.isprintable` changes with Python's Unicode tables, and a
manifest must come out the same on every server.
"""

import re

# Terminal controls, bidirectional overrides, tag characters, and bytes that are not UTF-8.
_DECEPTIVE = (
    r"\x00-\x08\x0e-\x1b\x1f\x7f-\x84\x86-\x9f\u202a-\u202e\u2066-\u2069"
    r"\U000e0000-\U000e007f\ud800-\udfff"
)
# Found in honest text, but with no glyph: line separators other than LF, and zero-width marks.
_INVISIBLE = r"\v\f\r\x1c-\x1e\x85\u2028\u2029\xad\u061c\u200b\u200e\u200f\u2060-\u2064\ufeff"

_ESCAPED_IN_TEXT = re.compile(f"[{_DECEPTIVE}]")
_NOTED_IN_TEXT = re.compile(f"[{_INVISIBLE}]")
_ESCAPED_IN_NAME = re.compile(rf'[{_DECEPTIVE}{_INVISIBLE}\t\n"\\]')
_NAME_ESCAPE = re.compile(rb'\\(?:[0-3][0-7]{2}|[tnr"\\])')
_SHORT_ESCAPES = {"\t": r"\t", "\n": r"\n", "\r": r"\r", '"': r"\"", "\\": r"\\"}


def decode(raw: bytes) -> str:
    return raw.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    """UTF-8. Unlike `surrogateescape`, this never gives two strings the same bytes."""
    return text.encode(errors="surrogatepass")


def quote(name: bytes) -> str:
    """The name itself, or git's C-style quoting of an odd one. No two names share a spelling."""
    escaped, count = _ESCAPED_IN_NAME.subn(_c_escape, decode(name))
    return f'"{escaped}"' if count else escaped


def unquote(spelling: str) -> bytes | None:
    """The name that `quote` puts in quotes in exactly this way, if there is one."""
    if not spelling.startswith('"'):
        return None
    name = _NAME_ESCAPE.sub(
        lambda escape: escape[0].decode("unicode_escape").encode("latin-1"), encode(spelling[1:-1])
    )
    return name if quote(name) == spelling else None


def reveal(text: str) -> str:
    """The text, with a stand-in for each character that could make it read as something else."""
    return _ESCAPED_IN_TEXT.sub(lambda match: f"<{_label(match[0])}>", text)


def invisible_characters(text: str) -> list[str]:
    return [_label(character) for character in sorted(set(_NOTED_IN_TEXT.findall(text)))]


def _c_escape(match: re.Match[str]) -> str:
    raw = match[0].encode(errors="surrogateescape")
    return _SHORT_ESCAPES.get(match[0]) or "".join(f"\\{byte:03o}" for byte in raw)


def _label(character: str) -> str:
    point = ord(character)
    return f"0x{point - 0xDC00:02X}" if 0xDC80 <= point <= 0xDCFF else f"U+{point:04X}"
