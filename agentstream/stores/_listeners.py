"""Who waits for news of what."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Wake = Callable[[], object]


class Listeners:
    def __init__(self) -> None:
        self.by_channel: dict[str, dict[Wake, None]] = {}

    @contextmanager
    def added(self, channel: str, wake: Wake) -> Iterator[None]:
        self.by_channel.setdefault(channel, {})[wake] = None
        try:
            yield
        finally:
            del self.by_channel[channel][wake]
            if not self.by_channel[channel]:
                del self.by_channel[channel]

    def wake(self, channel: str) -> None:
        for wake in self.by_channel.get(channel, ()):
            wake()
