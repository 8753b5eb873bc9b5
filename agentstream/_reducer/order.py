"""The error for a part that refers to something the client does not hold."""

from collections.abc import Mapping
from typing import Any


class OrderError(ValueError):
    """The client would refuse this part: what it refers to has not been sent, or is closed."""

    def __init__(self, part: Mapping[str, Any], key: str, missing: str) -> None:
        super().__init__(f"{part['type']} has the {key} {part[key]!r}, but there is no {missing}")
