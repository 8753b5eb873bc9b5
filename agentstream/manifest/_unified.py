"""A unified diff that fits on an approval card."""

import io
from collections.abc import Iterator
from typing import NamedTuple

from ._align import Edit, Lines, equal_run, find_edits
from ._spelling import decode, invisible_characters, quote, reveal

_MAX_LINES = 400
_MAX_CHARACTERS = 256 * 1024
_MAX_LINE_BYTES = 2000
_CONTEXT_LINES = 3
_CONTEXT_BYTES = 200

_NO_NEWLINE = "\\ No newline at end of file\n"
_CUT = "[Cut here. The whole change adds {added} and removes {removed} lines.]\n"
_ALTERED = "[Not an exact patch: long lines are cut, and control characters are spelled out.]\n"
# Without the empty blob's id, `patch` takes the deletion for a reversed patch.
_EMPTY_FILE_GOES = "index e69de29..0000000\n"


class Unified(NamedTuple):
    text: str
    truncated: bool
    added: int
    removed: int


class _Row(NamedTuple):
    text: str
    exact: bool = True


def unified_diff(target: bytes, before: bytes | None, after: bytes | None) -> Unified:
    if before == after:
        return Unified("", False, 0, 0)
    old, new = (io.BytesIO(content or b"").readlines() for content in (before, after))
    edits = list(find_edits(old, new))
    added, removed = sum(len(e.added) for e in edits), sum(len(e.removed) for e in edits)

    rows = [_Row(line) for line in _file_header(target, before, after)]
    size, cut = 0, False
    for row in (row for hunk in _hunks(edits) for row in _hunk_rows(hunk, old, new)):
        size += len(row.text)
        if cut := (len(rows) == _MAX_LINES or size > _MAX_CHARACTERS):
            break
        rows.append(row)

    lines = [row.text for row in rows]
    truncated = cut or not all(row.exact for row in rows)
    if truncated:
        cut = cut or len(lines) == _MAX_LINES
        lines[_MAX_LINES - 1 :] = [_CUT.format(added=added, removed=removed) if cut else _ALTERED]
    return Unified("".join(lines), truncated, added, removed)


def _file_header(target: bytes, before: bytes | None, after: bytes | None) -> list[str]:
    """Git's form: only it can say that an empty file comes or goes, which has no hunk."""
    old, new = quote(b"a/" + target), quote(b"b/" + target)
    if b" " in target and not old.startswith('"'):  # `patch` would end the name at the space.
        old, new = f'"{old}"', f'"{new}"'
    header = [f"diff --git {old} {new}\n"]
    if before is None or after is None:
        header.append(f"{'new' if before is None else 'deleted'} file mode 100644\n")
    if before == b"" and after is None:
        header.append(_EMPTY_FILE_GOES)
    if before or after:
        header.append("--- /dev/null\n" if before is None else f"--- {old}\n")
        header.append("+++ /dev/null\n" if after is None else f"+++ {new}\n")
    return header


def _hunks(edits: list[Edit]) -> Iterator[list[Edit]]:
    hunk: list[Edit] = []
    for edit in edits:
        if hunk and edit.removed.start - hunk[-1].removed.stop > 2 * _CONTEXT_LINES:
            yield hunk
            hunk = []
        hunk.append(edit)
    if hunk:
        yield hunk


def _hunk_rows(hunk: list[Edit], old: Lines, new: Lines) -> Iterator[_Row]:
    first, last = hunk[0], hunk[-1]
    lead = min(_CONTEXT_LINES, first.removed.start)
    trail = min(_CONTEXT_LINES, len(old) - last.removed.stop)
    old_span = _span(first.removed.start - lead, last.removed.stop + trail)
    new_span = _span(first.added.start - lead, last.added.stop + trail)
    blocks = [([old[i] for i in e.removed], [new[j] for j in e.added]) for e in hunk]
    yield _Row(f"@@ -{old_span} +{new_span} @@{_notes(blocks)}\n")

    position = first.removed.start - lead
    for edit, (removed, added) in zip(hunk, blocks, strict=True):
        yield from _rows(" ", old[position : edit.removed.start])
        yield from _rows("-", removed, added)
        yield from _rows("+", added, removed)
        position = edit.removed.stop
    yield from _rows(" ", old[position : position + trail])


def _span(start: int, stop: int) -> str:
    if stop == start:
        return f"{start},0"
    return f"{stop}" if stop == start + 1 else f"{start + 1},{stop - start}"


def _notes(blocks: list[tuple[list[bytes], list[bytes]]]) -> str:
    """What the eye would miss, for the end of the `@@` line, which `patch` ignores."""
    removed, added = (b"".join(map(b"".join, side)) for side in zip(*blocks, strict=True))
    was, now = _line_endings(removed), _line_endings(added)
    notes = []
    if was and now and (was != now or was == "CRLF+LF"):
        notes.append(f" [line endings: {was} to {now}]")
    if found := invisible_characters(decode((removed + b"\0" + added).replace(b"\r\n", b"\n"))):
        notes.append(f" [invisible: {' '.join(found)}]")
    return "".join(notes)


def _line_endings(text: bytes) -> str:
    crlf = text.count(b"\r\n")
    counts = {"CRLF": crlf, "LF": text.count(b"\n") - crlf}
    return "+".join(name for name, count in counts.items() if count)


def _rows(sign: str, lines: Lines, opposites: Lines = ()) -> Iterator[_Row]:
    for number, line in enumerate(lines):
        content = line.removesuffix(b"\n")
        if long := len(content) > _MAX_LINE_BYTES:
            text = _excerpt(content, opposites[number] if number < len(opposites) else b"")
        else:
            text = decode(content)
        shown = reveal(text)
        yield _Row(f"{sign}{shown}\n", exact=not long and shown == text)
        if not line.endswith(b"\n"):
            yield _Row(_NO_NEWLINE)


def _excerpt(line: bytes, opposite: bytes) -> str:
    """The part of a long line where it starts to differ from the one that it is swapped for."""
    start = _character_start(line, max(equal_run(line, opposite) - _CONTEXT_BYTES, 0))
    stop = _character_start(line, start + _MAX_LINE_BYTES)
    return _omitted(start) + decode(line[start:stop]) + _omitted(len(line) - stop)


def _character_start(line: bytes, at: int) -> int:
    for start in range(at, max(at - 4, -1), -1):
        if start >= len(line) or not 0x80 <= line[start] < 0xC0:
            return start
    return at


def _omitted(count: int) -> str:
    return f"[{count} bytes cut]" if count > 0 else ""
