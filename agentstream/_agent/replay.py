"""An agent starts from its top after a pause. A call that it repeats gets its earlier result.

Those results come back from the browser. So each pause carries a signed receipt for the results
that the server produced, and without a matching receipt none is believed. At a card, the receipt
ends the approval id. At a pause for the browser, it is in the message's metadata.
"""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from .._approvals.ids import unsigned
from .._base.errors import RequestError
from .._base.limits import Limits
from .._base.values import plain
from .._wire.arguments import unedited
from .._wire.browser import canonical, same_in_browser
from .._wire.messages import DENIED_TEXT, ShownCall, as_object, shown_calls
from .._wire.parts import UIMessage
from .._wire.request import Card, ChatRequest, ToolOutput
from .open_calls import ToolCall
from .tools import Tool

_ASKING = "It waits for the answer to its question."


class Replay:
    def __init__(
        self, request: ChatRequest, tools: Sequence[Tool[..., Any]], limits: Limits
    ) -> None:
        self._request = request
        self._tool_names = {tool.name for tool in tools if not tool._is_in_browser}
        self._editable = {tool.name: tool._editable for tool in tools}
        self._limits = limits
        self._known: list[ToolOutput] = []
        """Results that this server produced."""
        self._unclaimed: dict[str, list[ToolOutput]] = {}
        self.asking: list[ShownCall] = []
        """The calls whose tools paused on a question, and so must run again."""

        calls = request._calls
        shown, asking = self._results_in(calls), self._asking_in(calls)
        if request._trusted:
            shown += (_output(call) for call in calls if call.status == "interrupted")
        self.believed = request._trusted or self._has_receipt([*shown, *map(_as_asking, asking)])
        if self.believed:
            self.asking = asking
            for result in shown:
                self.keep(result, replayable=True)
        in_browser = {tool.name for tool in tools} - self._tool_names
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

    def signed(self, receipt: str, message_id: str) -> str | None:
        signer = self._request._signer
        return signer.sign(receipt, _subject(message_id)) if signer else None

    def _has_receipt(self, results: list[ToolOutput]) -> bool:
        request, message = self._request, self._request.continued
        receipts = {d.approval_id.rpartition(".")[2] for d in request.decisions if d.verified}
        signed = as_object(message.get("metadata")).get("receipt") if message else None
        if message and request._signer and isinstance(signed, str):
            with suppress(RequestError):
                request._signer.verify(signed, _subject(message["id"]))
                receipts.add(unsigned(signed))
        return bool(receipts) and _receipt(map(self._digest, results)) in receipts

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


def _subject(message_id: str) -> Card:
    """No call has an empty name, so a receipt cannot pass for an approval."""
    return Card(message_id, "", None, "receipt")


def _receipt(digests: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()[:32]
