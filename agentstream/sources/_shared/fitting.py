"""A history within a provider's documented limits. The newest files are the ones that stay."""

import math
from base64 import b64decode
from dataclasses import dataclass, replace

from ..._base.images import longest_side
from ..._base.limits import MIB
from .attachments import read_file
from .conversation import File, Item, PastCall, Step, Text
from .tool_media import LARGEST_IMAGE, without_images


@dataclass(frozen=True, slots=True, kw_only=True)
class MediaLimits:
    """Sizes are those of the base64 that is sent."""

    image_size: int
    total_size: int
    images: int
    side: float = math.inf
    """An image's width or height, in pixels."""
    many_images: float = math.inf
    side_among_many: float = math.inf
    """In place of `side`, in a request with more than `many_images`."""
    takes_tool_images: bool = True


# Anthropic takes 32 MB in a request, of which some must be left for text.
ANTHROPIC = MediaLimits(
    image_size=LARGEST_IMAGE,
    total_size=28 * MIB,
    images=100,
    side=8000,
    many_images=20,
    side_among_many=2000,
)
OPENAI = MediaLimits(image_size=20 * MIB * 4 // 3, total_size=50 * MIB, images=500)

_TOO_LARGE = "left out, because it is too large for the model's provider"
_TOO_MANY = "left out, because the model's provider takes no more files in one request"


def fitted(steps: list[Step], limits: MediaLimits) -> list[Step]:
    room, kept = _Room(limits), []
    for step in reversed(steps):
        items = [room.fit(item, step.role) for item in reversed(step.items)]
        kept.append(replace(step, items=items[::-1]))
    return kept[::-1]


class _Room:
    def __init__(self, limits: MediaLimits) -> None:
        self._limits = limits
        self._size = self._images = self._longest_side = 0

    def fit(self, item: Item, role: str) -> Item:
        if isinstance(item, File) and role == "user":
            file, why = read_file(item, allow_url=lambda url: True), None
            if file.is_image:
                why = self._take_image(file.content or b"")
            elif file.is_pdf:
                why = self._take(_as_base64(file.content or b""))
            return Text(f"[The file {file.name} was {why}.]") if why else item
        if isinstance(item, PastCall) and self._limits.takes_tool_images:
            for image in item.output_images:
                if why := self._take_image(b64decode(image.base64)):
                    item = replace(item, output=without_images(item.output, why, only=image))
        return item

    def _take_image(self, content: bytes) -> str | None:
        """Why it does not fit, if it does not."""
        limits, size, side = self._limits, _as_base64(content), longest_side(content)
        if size > limits.image_size or side > limits.side:
            return _TOO_LARGE
        side = max(side, self._longest_side)
        is_crowded = self._images >= limits.many_images and side > limits.side_among_many
        if is_crowded or self._images >= limits.images:
            return _TOO_MANY
        if why := self._take(size):
            return why
        self._images, self._longest_side = self._images + 1, side
        return None

    def _take(self, size: int) -> str | None:
        if self._size + size > self._limits.total_size:
            return _TOO_LARGE if size > self._limits.total_size else _TOO_MANY
        self._size += size
        return None


def _as_base64(content: bytes) -> int:
    return (len(content) + 2) // 3 * 4
