"""The error for a part that does not fit what the client holds."""

from collections.abc import Mapping
from typing import Any


class OrderError(ValueError):
    """The client would refuse this part here, though its shape is valid."""

    def __init__(self, part: Mapping[str, Any], key: str, missing: str) -> None:
        super().__init__(f"{part['type']} has the {key} {part[key]!r}, but there is no {missing}")
        self.key = key
        self.missing = missing
