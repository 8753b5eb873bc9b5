from typing import NamedTuple


class Target(NamedTuple):
    """A release of the client (see package.json), and an `sdk_version` that must suit it."""

    release: str
    sdk_version: int

    def __str__(self):
        return f"{self.release}-sdk{self.sdk_version}"


TARGETS = (
    Target("5-first", 5),
    Target("5-last", 5),
    Target("6-first", 6),
    Target("6-last", 6),
    Target("7-first", 6),
    Target("7-last", 6),
    Target("7-first", 7),
    Target("7-last", 7),
)
RELEASES = tuple(dict.fromkeys(target.release for target in TARGETS))
