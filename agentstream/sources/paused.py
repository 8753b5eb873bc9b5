"""Where a framework's run waits while a person decides."""

from .._base.expiring import MAX_BYTES, MAX_ENTRIES, Expiring
from .._base.limits import DEFAULT_APPROVAL_TTL, check_positive
from .._wire.context import PausedRuns

__all__ = ["InMemory", "PausedRuns"]


class InMemory:
    """Keeps paused runs in this process for `approval_ttl` seconds.

    Past `max_paused` runs or `max_bytes`, the oldest is dropped.
    """

    def __init__(
        self,
        *,
        approval_ttl: float = DEFAULT_APPROVAL_TTL,
        max_paused: int = MAX_ENTRIES,
        max_bytes: int = MAX_BYTES,
    ) -> None:
        check_positive(approval_ttl=approval_ttl, max_paused=max_paused, max_bytes=max_bytes)
        self._runs = Expiring[bytes](approval_ttl, max_paused, max_bytes)

    async def put(self, key: str, run: bytes, /) -> None:
        self._runs.put(key, run, len(run))

    async def take(self, key: str, /) -> bytes | None:
        return self._runs.take(key)
