"""An agent starts from its top after a pause. A call that it repeats gets its earlier result.

Without a history, those results come back from the browser. So at each pause the record is given a
receipt, a digest of the results that the server produced, and without a match none is believed.
"""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

from .._base.limits import Limits
from .._base.values import plain
from .._wire.answers import ToolOutput
from .._wire.arguments import unedited
from .._wire.browser import canonical, same_in_browser
from .._wire.messages import DENIED_TEXT, ShownCall, shown_calls
from .._wire.parts import UIMessage
from .._wire.request import ChatRequest, calls_of, context_of
from .open_calls import ToolCall
from .tools import ToolSpec

_ASKING = "It waits for the answer to its question."


class Replay:
    def __init__(self, request: ChatRequest, tools: Mapping[str, ToolSpec], limits: Limits) -> None:
        self._tool_names = {name for name, tool in tools.items() if not tool.is_in_browser}
        self._editable = {name: tool.editable for name, tool in tools.items()}
        self._limits = limits
        self._known: list[ToolOutput] = []
        """Results that this server produced."""
        self._unclaimed: dict[str, list[ToolOutput]] = {}
        self.asking: list[ShownCall] = []
        """The calls whose tools paused on a question, and so must run again."""

        calls, context = calls_of(request), context_of(request)
        shown, asking = self._results_in(calls), self._asking_in(calls)
        if context.is_trusted:
            shown += (_output(call) for call in calls if call.status == "interrupted")
        claimed = map(self._digest, [*shown, *map(_as_asking, asking)])
        self.believed = context.is_trusted or bool(
            context.receipt and context.receipt == _receipt(claimed)
        )
        if self.believed:
            self.asking = asking
            for result in shown:
                self.keep(result, replayable=True)
        in_browser = tools.keys() - self._tool_names
        self.from_browser = [_output(c) for c in calls if c.has_result and c.name in in_browser]
        for result in self.from_browser:
            self._unclaimed.setdefault(result.call_id, []).append(result)

    def keep(self, result: ToolOutput, *, replayable: bool) -> None:
        self._known.append(result)
        if replayable:
            self._unclaimed.setdefault(result.call_id, []).append(result)

    def take(self, call: ToolCall) -> ToolOutput | None:
        """The result that this call already has, once."""
        results = self._unclaimed.get(call.call_id, [])
        for index, result in enumerate(results):
            editable = self._editable.get(call.name)
            inputs = plain(
                [unedited(each, editable) for each in (result.input, call.input)], self._limits
            )
            if result.name == call.name and same_in_browser(*inputs):
                return results.pop(index)
        return None

    def receipt(self, message: UIMessage, asking: Iterable[ToolCall]) -> str:
        known = set(map(self._digest, self._known))
        shown = map(self._digest, self._results_in(shown_calls(message)))
        waiting = (
            self._digest(ToolOutput(c.call_id, c.name, c.input, error=_ASKING)) for c in asking
        )
        return _receipt([*(digest for digest in shown if digest in known), *waiting])

    def _results_in(self, calls: Iterable[ShownCall]) -> list[ToolOutput]:
        ours = (call for call in calls if call.name in self._tool_names and not call.parent_id)
        return [_output(call) for call in ours if call.has_result]

    def _asking_in(self, calls: list[ShownCall]) -> list[ShownCall]:
        askers = {call.parent_id for call in calls if call.is_question and call.in_last_step}
        unfinished = (call for call in calls if call.status in ("running", "answered"))
        return [
            call for call in unfinished if call.wire_id in askers and call.name in self._tool_names
        ]

    def _digest(self, result: ToolOutput) -> bytes:
        # Not every client keeps a denial's reason.
        denied = result.error is not None and result.error.startswith(DENIED_TEXT)
        values: list[Any] = [result.input, result.output, denied or result.error]
        fields = [result.call_id, result.name, *(plain(value, self._limits) for value in values)]
        return hashlib.sha256(canonical(fields)).digest()


def _output(call: ShownCall) -> ToolOutput:
    return ToolOutput(call.id, call.name, call.input, call.output, call.error)


def _as_asking(call: ShownCall) -> ToolOutput:
    return ToolOutput(call.id, call.name, call.input, error=_ASKING)


def _receipt(digests: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()[:32]
