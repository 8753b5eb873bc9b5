"""Opens paths below one folder, and nowhere else.

The kernel is never left to follow a link or `..`. Each name is opened relative to its folder's
descriptor with `O_NOFOLLOW`, so what was checked is what is read, whatever is renamed meanwhile.
"""

import os
import stat
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from .._base.errors import ToolError
from ._spelling import quote, unquote

AnyPath = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Names = tuple[bytes, ...]
"""A path relative to the root."""

MAX_NAME_BYTES = 4096
_MAX_DEPTH = 128
_MAX_LINKS = 40
_CHUNK_BYTES = 256 * 1024


class ManifestError(ToolError):
    """A path or change that is refused. The message is safe to show: it holds no absolute path."""


def refusal(names: Names, problem: str) -> ManifestError:
    return ManifestError(f"Cannot read {quote(b'/'.join(names) or b'.')}: {problem}.")


class Entry(NamedTuple):
    """An open file or folder."""

    names: Names
    descriptor: int
    status: os.stat_result

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.status.st_mode)

    def chunks(self) -> Iterator[bytes]:
        # Bounded by the size, or a file that keeps growing would never end.
        left = self.status.st_size
        with _refusing(self.names):
            while left >= 0 and (chunk := os.read(self.descriptor, min(left + 1, _CHUNK_BYTES))):
                left -= len(chunk)
                yield chunk
            if left or os.fstat(self.descriptor).st_mtime_ns != self.status.st_mtime_ns:
                raise refusal(self.names, "it changed while it was being read")

    def children(self) -> list[Names]:
        with _refusing(self.names):
            names = sorted(map(os.fsencode, os.listdir(self.descriptor)))
        return [(*self.names, name) for name in names]


class Root:
    def __init__(self, path: AnyPath) -> None:
        if not hasattr(os, "O_NOFOLLOW"):
            raise NotImplementedError("Confining paths to a root needs a POSIX system")
        try:
            self._descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        except OSError as error:
            raise ManifestError(f"Cannot open the root folder: {error.strerror}.") from error
        given = Path(os.fsdecode(path))
        self._prefixes = [_split(bytes(form)) for form in (given.absolute(), given.resolve())]

    def close(self) -> None:
        os.close(self._descriptor)

    def parse(self, path: AnyPath) -> Names:
        """A caller's path, which may be absolute, or quoted as a manifest spells it."""
        try:
            raw = (unquote(path) if isinstance(path, str) else None) or os.fsencode(path)
        except UnicodeEncodeError:
            raise ManifestError("A path holds a character that no file name can have.") from None
        if not raw or b"\0" in raw:
            raise ManifestError("A path cannot be empty or hold a NUL character.")
        if len(raw) > MAX_NAME_BYTES:
            raise ManifestError(f"A path is longer than the limit of {MAX_NAME_BYTES} bytes.")
        names = self._relative(raw)
        if names is None:
            raise ManifestError("An absolute path is outside the root. Give a relative one.")
        return names

    @contextmanager
    def open(self, names: Names) -> Iterator[Entry]:
        trail: list[tuple[bytes, int]] = []
        try:
            with _refusing(names):
                self._follow(names, trail)
                descriptor = trail[-1][1] if trail else self._descriptor
                status = os.fstat(descriptor)
            _require_ordinary(names, status)
            # After a link, `..` cannot be cancelled on paper: name the place that was reached.
            reached = tuple(name for name, _ in trail)
            yield Entry(reached if b".." in names else names, descriptor, status)
        finally:
            for _, descriptor in trail:
                os.close(descriptor)

    def walk(self, paths: Iterable[AnyPath], max_files: int) -> Generator[Entry, None, None]:
        """Each file that the paths stand for, once. It stays open until the next is asked for."""
        pending: list[tuple[Names, tuple[os.stat_result, ...]]]
        pending = [(self.parse(path), ()) for path in paths]
        pending.sort(reverse=True)
        seen: set[Names] = set()
        while pending:
            names, ancestors = pending.pop()
            with self.open(names) as entry:
                if entry.names in seen:
                    continue
                seen.add(entry.names)
                if len(seen) > max_files:
                    raise ManifestError(
                        f"There are more files and folders than the limit of {max_files} "
                        "(max_files)."
                    )
                if not entry.is_folder:
                    yield entry
                elif any(os.path.samestat(entry.status, folder) for folder in ancestors):
                    raise refusal(names, "it links to a folder that contains it")
                else:
                    ancestors += (entry.status,)
                    pending += [(child, ancestors) for child in reversed(entry.children())]

    def _follow(self, names: Names, trail: list[tuple[bytes, int]]) -> None:
        """Fill `trail` with the name and descriptor of each real step from the root to `names`."""
        ahead, links = list(reversed(names)), 0
        while ahead:
            name = ahead.pop()
            if name == b"..":
                if not trail:
                    raise refusal(names, "it leads outside the root")
                os.close(trail.pop()[1])
                continue
            folder = trail[-1][1] if trail else self._descriptor
            status = os.lstat(name, dir_fd=folder)
            if stat.S_ISLNK(status.st_mode):
                if (links := links + 1) > _MAX_LINKS:
                    raise refusal(names, "it leads through too many links")
                target = os.readlink(name, dir_fd=folder)
                if (rest := self._relative(target)) is None:
                    raise refusal(names, "it leads outside the root")
                if target.startswith(b"/"):
                    rest = (b"..",) * len(trail) + rest
                ahead += reversed(rest)
                continue
            if len(trail) == _MAX_DEPTH:
                raise refusal(names, f"it is more than {_MAX_DEPTH} folders deep")
            # Merely opening a device can act on it. The flags cover one swapped in after this.
            _require_ordinary(names, status)
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
            flags |= os.O_DIRECTORY if ahead else 0
            trail.append((name, os.open(name, flags, dir_fd=folder)))

    def _relative(self, path: bytes) -> Names | None:
        """None for an absolute path that does not start with the root."""
        names = _split(path)
        if not path.startswith(b"/"):
            return names
        for prefix in self._prefixes:
            if names[: len(prefix)] == prefix:
                return names[len(prefix) :]
        return None


def _split(path: bytes) -> Names:
    return tuple(name for name in path.split(b"/") if name not in (b"", b"."))


def _require_ordinary(names: Names, status: os.stat_result) -> None:
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
        raise refusal(names, "it is not a regular file or a folder")


@contextmanager
def _refusing(names: Names) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise refusal(names, os.strerror(error.errno or 0).lower()) from error
