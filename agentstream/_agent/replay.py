"""An agent starts from its top after a pause. A call that it repeats gets its earlier result.

Those results come back from the browser. So each approval id, which is signed, ends in a receipt
for the results that the server produced, and without a matching receipt none is believed.
"""

import hashlib
from collections.abc import Collection, Iterable
from typing import Any

from .._base.limits import Limits
from .._base.values import plain
from .._wire.browser import canonical, same_in_browser
from .._wire.messages import DENIED_TEXT, ShownCall, shown_calls
from .._wire.parts import UIMessage
from .._wire.request import ChatRequest, ToolOutput
from .open_calls import ToolCall


class Replay:
    def __init__(self, request: ChatRequest, tool_names: Collection[str], limits: Limits) -> None:
        self._tool_names = tool_names
        self._limits = limits
        self._known: list[ToolOutput] = []
        """Results that this server produced."""
        self._unclaimed: dict[str, list[ToolOutput]] = {}
        shown = self._results_in(request._calls)
        if request._trusted:
            lost = (call for call in request._calls if call.status == "interrupted")
            shown += (ToolOutput(c.id, c.name, c.input, error=c.error) for c in lost)
        receipts = {d.approval_id.rpartition(".")[2] for d in request.decisions if d.verified}
        if request._trusted or (receipts and _receipt(map(self._digest, shown)) in receipts):
            for result in shown:
                self.keep(result, replayable=True)

    def keep(self, result: ToolOutput, *, replayable: bool) -> None:
        self._known.append(result)
        if replayable:
            self._unclaimed.setdefault(result.call_id, []).append(result)

    def take(self, call: ToolCall) -> ToolOutput | None:
        """The result that this call already has, once."""
        results = self._unclaimed.get(call.call_id, [])
        for index, result in enumerate(results):
            inputs = plain([result.input, call.input], self._limits)
            if result.name == call.name and same_in_browser(*inputs):
                return results.pop(index)
        return None

    def receipt(self, message: UIMessage) -> str:
        known = set(map(self._digest, self._known))
        shown = map(self._digest, self._results_in(shown_calls(message)))
        return _receipt(digest for digest in shown if digest in known)

    def _results_in(self, calls: Iterable[ShownCall]) -> list[ToolOutput]:
        ours = (call for call in calls if call.has_result and call.name in self._tool_names)
        return [ToolOutput(c.id, c.name, c.input, c.output, c.error) for c in ours]

    def _digest(self, result: ToolOutput) -> bytes:
        # Not every client keeps a denial's reason.
        denied = result.error is not None and result.error.startswith(DENIED_TEXT)
        values: list[Any] = [result.input, result.output, denied or result.error]
        fields = [result.call_id, result.name, *(plain(value, self._limits) for value in values)]
        return hashlib.sha256(canonical(fields)).digest()


def _receipt(digests: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()[:32]
