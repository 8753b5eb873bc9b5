"""A quick way for the two commonest events after text: a new call, and its result.

It takes an event only if that has no field but the usual ones, and nothing in the ledger could give
it another meaning. It then writes the very parts that `calls.py` would, which a test holds it to.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import orjson

from .._base.ordinary import OrdinaryEncoder
from .blocks import Blocks
from .call import RUNNING, SETTLED
from .calls import Calls
from .ledger import Ledger
from .reading import SHORT
from .steps import Steps


@dataclass(slots=True)
class Shortcut:
    """Each method returns False, and has changed nothing, if the event must go the long way."""

    _out: list[Any]
    _ledger: Ledger
    _steps: Steps
    _blocks: Blocks
    _calls: Calls
    _encoder: OrdinaryEncoder
    _room: int
    as_field: Callable[[bytes], Any] = orjson.loads
    """Makes a part's field of a value's JSON."""

    def call(self, event: dict[Any, Any]) -> bool:
        id, name, input = event.get("id"), event.get("name"), event.get("input")
        if not (
            len(event) == 4
            and type(id) is type(name) is str
            and 0 < len(id) < SHORT > len(name) > 0
            and (id + name).isascii()
            and type(input) is dict
            and input
            and "server" not in input  # It may be in an MCP envelope.
            and self._ledger.is_new(id)
            and (encoded := self._encoder.encode(input, self._room))
        ):
            return False
        self._calls.active = True
        self._blocks.close()
        self._steps.before_call()
        kept = b"{" + encoded[1:]  # A result of orjson takes 4 KB, and a copy only what it needs.
        self._ledger.add_running(id, name, kept, self._steps.current)
        self._out.append(
            {
                "type": "tool-input-available",
                "toolCallId": id,
                "toolName": name,
                "input": self.as_field(encoded),
                "providerExecuted": True,
            }
        )
        return True

    def result(self, event: dict[Any, Any]) -> bool:
        id, output, ledger = event.get("id"), event.get("output"), self._ledger
        if not (
            len(event) == 3
            and type(id) is str
            and (type(output) is dict or type(output) is list)
            and (call := ledger.by_id.get(id))
            and call.state is RUNNING
            and call.flagged
            and not (call.approval_id or call.parent_id or call.dynamic or call.provider_executed)
            and not ledger.held
            and (encoded := self._encoder.encode(output, self._room))
        ):
            return False
        ledger.move(call, SETTLED)
        call.flagged = False
        self._calls.active = self._steps.due = True
        self._calls.note_output(call, encoded)
        self._out.append(
            {
                "type": "tool-output-available",
                "toolCallId": call.wire_id,
                "output": self.as_field(encoded),
                "providerExecuted": False,
            }
        )
        return True
