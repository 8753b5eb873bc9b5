"""The manifest's format, and the functions that fill it."""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field
from typing import Literal, TypedDict

from .._base.limits import MIB
from ._root import MAX_NAME_BYTES, AnyPath, Entry, ManifestError, Root, refusal
from ._spelling import decode, encode, quote, reveal
from ._unified import unified_diff


class File(TypedDict):
    """One file of a manifest, described by its size and digest."""

    path: str
    bytes: int
    digest: str
    executable: bool


class Diff(TypedDict):
    """One `Change` of a manifest, as a unified diff."""

    target: str
    baseRevision: str | None
    diff: str
    truncated: bool
    """`diff` is not the whole, exact patch. The counts and digests still are exact."""
    addedLines: int
    removedLines: int
    beforeDigest: str | None
    afterDigest: str | None


class Manifest(TypedDict):
    """What `agentstream.manifest.build` returns. An agent may send a manifest of another shape."""

    version: Literal[1]
    files: list[File]
    totalBytes: int
    diffs: list[Diff]
    digest: str


@dataclass(frozen=True, slots=True)
class Change:
    """New content for `target`, which is only a label. `None` means that it does not exist."""

    target: str
    before: str | bytes | None = field(repr=False)
    after: str | bytes | None = field(repr=False)
    base_revision: str | None = None

    def __post_init__(self) -> None:
        for name, kinds, expected in _CHANGE_FIELDS:
            if not isinstance(value := getattr(self, name), kinds):
                raise TypeError(f"Change.{name} must be {expected}, not {type(value).__name__}")


_CHANGE_FIELDS = (
    ("target", str, "a str"),
    ("before", str | bytes | None, "a str, bytes or None"),
    ("after", str | bytes | None, "a str, bytes or None"),
    ("base_revision", str | None, "a str or None"),
)


def build(
    *,
    root: AnyPath | None = None,
    files: Iterable[AnyPath] = (),
    changes: Iterable[Change] = (),
    max_files: int = 10_000,
) -> Manifest:
    """Describe `files`, which are confined to `root`, and `changes`. Raises `ManifestError`.

    A folder stands for the files below it. This blocks while it reads and compares.
    """
    if isinstance(files, str | bytes | os.PathLike):
        raise TypeError("files must be a list of paths, not one path")
    described = sorted(_describe_files(root, list(files), max_files).items())
    changes = list(changes)
    if not all(isinstance(change, Change) for change in changes):
        raise TypeError("changes must be a list of Change(target, before, after)")
    changes.sort(key=_target)
    diffs = [_describe_change(change) for change in changes]
    return {
        "version": 1,
        "files": [file for _, file in described],
        "totalBytes": sum(file["bytes"] for _, file in described),
        "diffs": diffs,
        "digest": _overall_digest(described, zip(changes, diffs, strict=True)),
    }


def read_file(root: AnyPath, path: AnyPath, *, max_bytes: int = 64 * MIB) -> bytes:
    """The content of one file, confined as in `build`. Raises `ManifestError`."""
    with closing(Root(root)) as folder, folder.open(folder.parse(path)) as entry:
        if entry.is_folder:
            raise refusal(entry.names, "it is a folder")
        if entry.status.st_size > max_bytes:
            problem = f"it is larger than the limit of {max_bytes} bytes (max_bytes)"
            raise refusal(entry.names, problem)
        return b"".join(entry.chunks())


def _describe_files(
    root: AnyPath | None, paths: list[AnyPath], max_files: int
) -> dict[bytes, File]:
    if not paths:
        return {}
    if root is None:
        raise ValueError("files needs a root, the folder that they are confined to")
    with closing(Root(root)) as folder, closing(folder.walk(paths, max_files)) as entries:
        return dict(map(_describe_file, entries))


def _describe_file(entry: Entry) -> tuple[bytes, File]:
    path, digest = b"/".join(entry.names), hashlib.sha256()
    for chunk in entry.chunks():
        digest.update(chunk)
    return path, {
        "path": quote(path),
        "bytes": entry.status.st_size,
        "digest": digest.hexdigest(),
        "executable": bool(entry.status.st_mode & 0o111),
    }


def _describe_change(change: Change) -> Diff:
    target, revision = _target(change), _bytes(change.base_revision)
    if not target:
        raise ManifestError("A change needs a target.")
    if max(len(target), len(revision or b"")) > MAX_NAME_BYTES:
        raise ManifestError(
            f"A target or base revision is longer than the limit of {MAX_NAME_BYTES} bytes."
        )
    before, after = _bytes(change.before), _bytes(change.after)
    diff = unified_diff(target, before, after)
    return {
        "target": quote(target),
        "baseRevision": None if revision is None else reveal(decode(revision)),
        "diff": diff.text,
        "truncated": diff.truncated,
        "addedLines": diff.added,
        "removedLines": diff.removed,
        "beforeDigest": None if before is None else _sha256(before),
        "afterDigest": None if after is None else _sha256(after),
    }


def _overall_digest(files: list[tuple[bytes, File]], diffs: Iterable[tuple[Change, Diff]]) -> str:
    """A stored format. It rests on the content alone, never on how that is shown."""
    file_rows = [[path.hex(), file["digest"], file["executable"]] for path, file in files]
    change_rows = [
        [_hex(change.target), _hex(change.base_revision), diff["beforeDigest"], diff["afterDigest"]]
        for change, diff in diffs
    ]
    subject = ["agentstream manifest", 1, file_rows, change_rows]
    return _sha256(json.dumps(subject, separators=(",", ":")).encode())


def _target(change: Change) -> bytes:
    return encode(change.target)


def _bytes(content: str | bytes | None) -> bytes | None:
    return encode(content) if isinstance(content, str) else content


def _hex(text: str | None) -> str | None:
    return None if text is None else encode(text).hex()


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
