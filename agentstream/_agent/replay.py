"""An agent starts from its top after a pause. A call that it repeats gets its earlier result.

Those results come back from the browser. So each approval id, which is signed, ends in a receipt
for the results that the server vouches for, and without a matching receipt none is believed.
"""

import hashlib
from collections.abc import Collection, Iterable
from typing import Any

from .._browser import canonical, same_in_browser
from .._limits import Limits
from .._messages import (
    DENIED_TEXT,
    NO_RESULT_TEXT,
    agent_id,
    denial_text,
    is_denied,
    shown_calls,
    tool_name,
)
from .._parts import UIMessage
from .._request import ChatRequest, ToolOutput
from .._values import plain
from .open_calls import ToolCall


class Replay:
    def __init__(self, request: ChatRequest, tool_names: Collection[str], limits: Limits) -> None:
        self._tool_names = tool_names
        self._limits = limits
        self._known: list[ToolOutput] = []
        """What the server vouches for."""
        self._unclaimed: dict[str, list[ToolOutput]] = {}
        shown = self._results_in(request.continued) if request.continued else []
        receipts = {d.approval_id.rpartition(".")[2] for d in request.decisions if d.verified}
        if request._from_caller or (receipts and _receipt(map(self._digest, shown)) in receipts):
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
        return _receipt(d for d in map(self._digest, self._results_in(message)) if d in known)

    def _results_in(self, message: UIMessage) -> list[ToolOutput]:
        results = []
        for call in shown_calls(message):
            part = call.part
            error = denial_text(call.reason) if is_denied(part) else part.get("errorText")
            settled = part["state"].startswith("output-") and not call.is_card
            if settled and error != NO_RESULT_TEXT and tool_name(part) in self._tool_names:
                output = part.get("output") if error is None else None
                id = agent_id(part["toolCallId"])
                results.append(ToolOutput(id, tool_name(part), part.get("input"), output, error))
        return results

    def _digest(self, result: ToolOutput) -> bytes:
        # Not every client keeps a denial's reason.
        denied = result.error is not None and result.error.startswith(DENIED_TEXT)
        values: list[Any] = [result.input, result.output, denied or result.error]
        fields = [result.call_id, result.name, *(plain(value, self._limits) for value in values)]
        return hashlib.sha256(canonical(fields)).digest()


def _receipt(digests: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()[:32]
