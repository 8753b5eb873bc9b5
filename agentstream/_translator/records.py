"""A runner's records, `{"kind": "event"}` closed by one `{"kind": "result"}`, as events."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from .unnamed import UnnamedCalls


class Records:
    def __init__(self, has_answer: Callable[[], bool]) -> None:
        self._has_answer = has_answer
        self._calls = UnnamedCalls()
        self.unfinished = False
        """Event records came, and no result yet."""

    def unpack(self, record: Mapping[Any, Any]) -> Iterable[Any] | None:
        """The events that a record stands for, or None if it is no record."""
        kind = record.get("kind")
        if kind == "event":
            self.unfinished = True
            return self._calls.complete(record.get("event"))
        if kind == "result" and isinstance(record.get("result"), Mapping):
            return self._result(record["result"])
        return self._result(record) if kind is None and "ok" in record else None

    def _result(self, result: Mapping[Any, Any]) -> Iterator[Any]:
        """Lazy, since what a result adds depends on what its events have produced."""
        streamed, self.unfinished = self.unfinished, False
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
            last_word.append({**result["usage"], "type": "usage"})

        # After each replayed event too, since any of them may end the turn.
        yield from last_word
        if not streamed and isinstance(result.get("events"), list):
            for event in result["events"]:
                yield from self._calls.complete(event)
                yield from last_word
        yield from self._calls.release()
        if isinstance(result.get("output"), str) and not self._has_answer():
            yield {"type": "message", "text": result["output"]}
        if not result.get("ok", not result.get("error")):
            yield {"type": "error", "message": result.get("error"), "code": result.get("code")}
