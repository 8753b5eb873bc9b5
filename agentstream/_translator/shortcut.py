"""A quick way to frames for the two commonest events after text: a new call, and its result.

It takes an event only if that has no field but the usual ones, and nothing in the ledger could give
it another meaning. It then gives the very bytes that `calls.py` would, which a test holds it to.
"""

from dataclasses import dataclass
from typing import Any

from orjson import dumps

from .._base.ordinary import OrdinaryEncoder
from .._wire.parts import Part
from .._wire.sse import encode_frames
from .blocks import Blocks
from .call import RUNNING, SETTLED
from .calls import Calls
from .ledger import Ledger
from .pauses import Pauses
from .steps import Steps
from .subagents import Subagents

_LONGEST_NAMES = 128
_NEXT_STEP: list[Part] = [{"type": "finish-step"}, {"type": "start-step"}]
_NEXT_STEP_FRAMES = encode_frames(_NEXT_STEP)
_CALL = (
    b'%bdata: {"type":"tool-input-available","toolCallId":%b,"toolName":%b,"input":%b,'
    b'"providerExecuted":true}\n\n'
)
_RESULT = (
    b'data: {"type":"tool-output-available","toolCallId":%b,"output":%b,'
    b'"providerExecuted":false}\n\n'
)


@dataclass(slots=True)
class Shortcut:
    _out: list[Part]
    _ledger: Ledger
    _steps: Steps
    _blocks: Blocks
    _calls: Calls
    _pauses: Pauses
    _subagents: Subagents
    _encoder: OrdinaryEncoder

    def frames(self, event: Any) -> bytes | None:
        """None, with nothing changed, if the event must go the long way."""
        if type(event) is not dict or self._ledger.held:
            return None
        kind, id = event.get("type"), event.get("id")
        if type(kind) is not str or type(id) is not str:
            return None
        if kind == "tool_call" and len(event) == 4:
            return self._call(id, event.get("name"), event.get("input"))
        if kind == "tool_result" and len(event) == 3:
            return self._result(id, event.get("output"))
        return None

    def _call(self, id: str, name: Any, input: Any) -> bytes | None:
        if not (
            type(name) is str
            and id
            and name
            and (names := id + name).isascii()
            and len(names) < _LONGEST_NAMES
            and type(input) is dict
            and input
            and "server" not in input  # It may be in an MCP envelope.
            and self._ledger.is_new(id)
            and (encoded := self._encoder.encode(input))
        ):
            return None
        self._calls.active = True
        self._blocks.close()
        self._steps.before_call()
        kept = b"{" + encoded[1:]  # A result of orjson takes 4 KB, and a copy only what it needs.
        self._ledger.add_running(id, name, kept, self._steps.current)
        before = _NEXT_STEP_FRAMES if self._out == _NEXT_STEP else encode_frames(self._out)
        self._out.clear()
        return _CALL % (before, dumps(id), dumps(name), encoded)

    def _result(self, id: str, output: Any) -> bytes | None:
        if not (
            (type(output) is dict or type(output) is list)
            and (call := self._ledger.by_id.get(id))
            and call.state is RUNNING
            and call.flagged
            and not (call.approval_id or call.parent_id or call.dynamic or call.provider_executed)
            and not (self._subagents.by_call or self._pauses.has_browser_calls)
            and call.wire_id.isascii()
            and (encoded := self._encoder.encode(output))
        ):
            return None
        self._ledger.move(call, SETTLED)
        call.flagged = False
        self._calls.active = self._steps.due = True
        self._calls.note_output(call, encoded)
        return _RESULT % (dumps(call.wire_id), encoded)
