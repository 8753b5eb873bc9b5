"""The tool calls of one chat completion, from their fragments.

OpenAI numbers them by `index`, and gives the id and name once. Other servers leave out the index or
the id, give every call the same one, or repeat the name in each fragment.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ... import events
from ..._base.json import dumps
from ..._wire.arguments import parse_arguments
from ...events import Event
from .._shared.endings import cut_off
from .._shared.fields import Json, integer, mapping, string
from .._shared.tools import new_call_id, own_name

PROVIDER = "openaiChat"


@dataclass(slots=True)
class _Call:
    index: int | None
    given_id: str
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    id: str = ""
    """Set once it is shown."""
    custom: bool = False
    """Its input is plain text."""
    signatures: dict[str, Any] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    @property
    def is_whole(self) -> bool:
        text = self.text
        return text.rstrip().endswith("}") and isinstance(parse_arguments(text), dict)


class ChatCalls:
    def __init__(self) -> None:
        self._calls: list[_Call] = []

    def __bool__(self) -> bool:
        return bool(self._calls)

    def add(self, fragment: Json) -> Iterator[Event]:
        index, id = integer(fragment.get("index")), string(fragment.get("id"))
        function = mapping(fragment.get("function") or fragment.get("custom"))
        name, text = string(function.get("name")), function.get("arguments", function.get("input"))
        text = dumps(text).decode() if isinstance(text, dict) and text else string(text)

        call = self._continued(index, id, name, text)
        if call is None:
            if not (id or name or text):
                return
            call = _Call(index, id, custom=bool(fragment.get("custom")))
            self._calls.append(call)
        elif name and text.startswith("{") and text == call.text and call.is_whole:
            text = ""  # The whole call, sent again.
        call.given_id = call.given_id or id
        call.signatures |= thought_signatures(fragment.get("extra_content"))
        if not call.id and name != call.name:
            call.name = name if name.startswith(call.name) else call.name + name
        if text:
            call.pieces.append(text)
            if call.id and not call.custom:
                yield events.tool_input_delta(call.id, text)
        if call.name and call.pieces and not call.id:
            # Only now is its name sure to be whole. Calls before it are shown first.
            for earlier in self._calls:
                if earlier.name and not earlier.id:
                    yield self._show(earlier)

    def end(self, shared: Json, *, may_run: bool) -> Iterator[Event]:
        """`shared` is metadata of the whole completion."""
        for call in self._calls:
            if not may_run:
                yield cut_off(call.id or self._unique_id(call), own_name(call.name))
                continue
            metadata = {**shared, "type": "custom"} if call.custom else dict(shared)
            if call.signatures:
                metadata["extraContent"] = call.signatures
            yield events.tool_call(
                call.id or self._unique_id(call),
                own_name(call.name) or "unknown",
                call.text if call.custom else _input(call.text),
                provider_metadata={PROVIDER: metadata} if metadata else None,
            )

    def _continued(self, index: int | None, id: str, name: str, text: str) -> _Call | None:
        """The call that a fragment adds to, or None if it begins one."""
        here = [call for call in self._calls if index is None or call.index == index]
        call = next(
            (c for c in reversed(here) if id and c.given_id == id), here[-1] if here else None
        )
        if call is None:
            last = self._calls[-1] if self._calls else None
            is_stray = last and not name and id in ("", last.given_id)
            return last if last and is_stray and not (text and last.is_whole) else None
        if not name:
            is_new = id and id != call.given_id and call.is_whole
            return None if is_new else call
        if id and call.given_id and id != call.given_id:
            is_midway = name == call.name and text and call.pieces and not call.is_whole
            return call if is_midway else None
        is_resent = id and name == call.name and text == call.text
        opens = call.name not in ("", name) or text.lstrip().startswith("{")
        return None if opens and not is_resent and call.is_whole else call

    def _show(self, call: _Call) -> Event:
        text = "" if call.custom else call.text
        return events.tool_input_delta(self._unique_id(call), text, name=own_name(call.name))

    def _unique_id(self, call: _Call) -> str:
        id = call.given_id
        if not id or any(other.id == id for other in self._calls):
            id = new_call_id()
        call.id = id
        return id


def thought_signatures(extra_content: Any) -> dict[str, Any]:
    """Gemini refuses a call in the history that comes without its signature."""
    return {
        vendor: {"thought_signature": signature}
        for vendor, fields in mapping(extra_content).items()
        if (signature := string(mapping(fields).get("thought_signature")))
    }


def _input(text: str) -> Any:
    input = parse_arguments(text)
    # Some proxies open with `{}`, and then stream the real arguments.
    if isinstance(input, str) and isinstance(
        rest := parse_arguments(text.removeprefix("{}")), dict
    ):
        return rest
    return input
