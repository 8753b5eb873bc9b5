"""A runner's protocol lets a call go without an id or a name, and a result without an id."""

import secrets
from collections.abc import Iterator, Mapping
from typing import Any

from .._wire.arguments import input_of, is_placeholder
from .call import UNKNOWN_TOOL
from .interactions import as_approval_request
from .reading import Fields, flatten


class UnnamedCalls:
    """Fills in what one turn's events leave out. Ids are keyed as text, as the ledger has them."""

    def __init__(self) -> None:
        self._names: dict[str, Any] = {}
        """Every call that has a part."""
        self._running: dict[str, Any] = {}
        """The id of each call that has neither a result nor a request."""
        self._without_id: dict[str, Any] = {}
        """The input of each of those whose id was made here, oldest first."""
        self._blank: dict[str, Fields] = {}
        """Calls with only an id so far. They wait, since a part keeps its first name."""

    def complete(self, item: Any) -> Iterator[Any]:
        event = flatten(item)
        match event.get("type") if isinstance(event, Mapping) else None:
            case "tool_call":
                yield from self._call(dict(event))
                return
            case "tool_result":
                item = self._result(dict(event))
            case "interaction_request" if event.get("kind") in ("user_approval", "client_tool"):
                item = self._request(dict(event))
            case "tool-approval-request":
                self._stop_running(event.get("toolCallId"))
            case "tool_input_delta" if event.get("name"):
                self._names.setdefault(str(event.get("id")), None)
                self._blank.pop(str(event.get("id")), None)
            case "error":
                yield from self.release()
        yield item

    def release(self) -> Iterator[Fields]:
        """The blank calls that nothing more was said of."""
        blank, self._blank = self._blank, {}
        return (event | {"name": UNKNOWN_TOOL} for event in blank.values())

    def _call(self, event: Fields) -> Iterator[Fields]:
        name, input = event.get("name"), _input(event)
        if _is_absent(event.get("id")):
            event["id"], name = _new_id(), name or UNKNOWN_TOOL
            self._without_id[event["id"]] = input
        id = str(event["id"])
        if id in self._names:
            if name and self._names[id] == UNKNOWN_TOOL != name:
                event.setdefault("title", name)
            yield event
            return
        self._running[id] = event["id"]
        event = self._blank.pop(id, {}) | event
        if name or input is not None:
            event["name"] = self._names[id] = name or UNKNOWN_TOOL
            yield event
        else:
            self._blank[id] = event

    def _result(self, event: Fields) -> Fields:
        if _is_absent(event.get("id")):
            event["id"] = self._awaiting_result()
        if not event.get("preliminary"):
            self._stop_running(event["id"])
        return event

    def _awaiting_result(self) -> Any:
        """A result that could be any of several calls' with ids gets a part to itself."""
        if self._without_id:
            return next(iter(self._without_id))
        return next(iter(self._running.values())) if len(self._running) == 1 else _new_id()

    def _request(self, event: Fields) -> Fields:
        """A request that names no call is about the one without an id that has its input."""
        asked = as_approval_request(event | {"id": None})
        id = asked["toolCallId"]
        if id is None and isinstance(event.get("payload"), dict):
            input = _input(asked)
            id = next((id for id, own in self._without_id.items() if own == input), None)
            event["payload"] = event["payload"] | {"toolCallId": id}
        self._stop_running(event.get("id") if id is None else id)
        return event

    def _stop_running(self, id: Any) -> None:
        self._names.setdefault(str(id), None)
        for calls in (self._running, self._without_id, self._blank):
            calls.pop(str(id), None)


def _input(event: Fields) -> Any:
    input = input_of(event)
    return None if is_placeholder(input) else input


def _is_absent(id: Any) -> bool:
    return id is None or (isinstance(id, str) and not id)


def _new_id() -> str:
    """Random, so that no call of this turn or an earlier one has it."""
    return f"call-{secrets.token_hex(8)}"
