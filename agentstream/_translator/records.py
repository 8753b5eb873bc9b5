"""A runner's records, `{"kind": "event"}` closed by one `{"kind": "result"}`, as events."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from .reading import flatten
from .unnamed import UnnamedCalls


class Records:
    def __init__(self, has_answer: Callable[[], bool]) -> None:
        self._has_answer = has_answer
        self._calls = UnnamedCalls()
        self.seen = False
        """The source is a runner."""
        self.unfinished = False
        """Event records came, and no result yet."""

    def unpack(self, record: Mapping[Any, Any]) -> Iterable[Any] | None:
        """The events that a record stands for, or None if it is no record."""
        kind = record.get("kind")
        if kind == "event":
            self.seen = self.unfinished = True
            return self._event(record.get("event"))
        if kind == "result" and isinstance(record.get("result"), Mapping):
            return self._result(record["result"])
        return self._result(record) if kind is None and "ok" in record else None

    def _event(self, item: Any) -> Iterator[Any]:
        event = flatten(item)
        if isinstance(event, Mapping) and event.get("type") == "usage":
            item = _spent(event)
        return self._calls.complete(item)

    def _result(self, result: Mapping[Any, Any]) -> Iterator[Any]:
        """Lazy, since what a result adds depends on what its events have produced."""
        streamed, self.seen, self.unfinished = self.unfinished, True, False
        if result.get("sessionId") is not None:
            yield {"type": "metadata", "metadata": {"sessionId": result["sessionId"]}}
        last_word = [
            {
                "type": "done",
                "stopReason": result.get("stopReason"),
                "traceId": result.get("traceId"),
            }
        ]
        if isinstance(result.get("usage"), Mapping):
            last_word.append(_spent(result["usage"]))

        # After each replayed event too, since any of them may end the turn.
        yield from last_word
        if not streamed and isinstance(result.get("events"), list):
            for event in result["events"]:
                yield from self._event(event)
                yield from last_word
        yield from self._calls.release()
        if isinstance(result.get("output"), str) and not self._has_answer():
            yield {"type": "message", "text": result["output"]}
        if not result.get("ok", not result.get("error")):
            yield {
                "type": "error",
                "message": result.get("error"),
                "code": result.get("code"),
                "detail": result.get("errorDetail"),
            }


def _spent(usage: Mapping[Any, Any]) -> dict[Any, Any]:
    """Until its harness has counted tokens, Agenta's runner gives the context's size as `total`."""
    is_uncounted = usage.get("input") == 0 and usage.get("output") == 0 and "total" in usage
    return {**usage, "type": "usage", **({"total": 0} if is_uncounted else {})}
