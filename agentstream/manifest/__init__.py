"""What a person approves: files and text changes as plain JSON data, under one digest."""

from ._build import Change, Diff, File, Manifest, build, read_file
from ._root import ManifestError

__all__ = ["Change", "Diff", "File", "Manifest", "ManifestError", "build", "read_file"]
