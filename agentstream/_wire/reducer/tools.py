"""The tool parts of a message: which one a part refers to, and how it changes."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from .order import OrderError
from .pieces import JsonSoFar, TextSoFar

Incoming = Mapping[str, Any]
ToolPart = dict[str, Any]

_EITHER = None
_OF_ONE_STATE = ("input", "rawInput", "inputEncoding", "output", "errorText", "preliminary")
_APPROVAL_KEYS = {"approvalDescriptor": "descriptor", "signature": "signature"}
_APPROVAL_KEYS_7 = {**_APPROVAL_KEYS, "reason": "requestReason"}


def is_tool(part: Incoming) -> bool:
    kind: str = part["type"]
    return kind == "dynamic-tool" or kind.startswith("tool-")


def pick(part: Incoming, *keys: str) -> dict[str, Any]:
    return {key: part[key] for key in keys if key in part}


class _Arguments(NamedTuple):
    """What each delta restates about its call, and the deltas so far."""

    call: Incoming
    pieces: list[str]


class Tools:
    """Appends to the message's `parts`, and indexes what it appends."""

    def __init__(self, parts: list[dict[str, Any]], major: int, *, by_step: bool) -> None:
        self.changed: ToolPart | None = None
        """The part that the latest tool part with a `toolCallId` changed or added."""
        self._parts = parts
        self._major = major
        self._by_step = by_step
        # Keyed by call id and whether the part is dynamic, or `_EITHER`.
        self._in_step: dict[tuple[str, bool | None], ToolPart] = {}
        self._in_message: dict[tuple[str, bool | None], list[ToolPart]] = defaultdict(list)
        self._approvals: dict[str, dict[int, ToolPart]] = defaultdict(dict)
        self._positions: dict[int, int] = {}
        self._arguments: dict[str, _Arguments] = {}

        for position, part in enumerate(parts):
            if part["type"] == "step-start":
                self.start_step()
            elif is_tool(part):
                self._index(part, position)
        for (call_id, dynamic), part in self._in_step.items() if by_step else ():
            if dynamic is not _EITHER and part.get("state") == "input-streaming":
                name = part.get("toolName") if dynamic else part["type"].removeprefix("tool-")
                call = {**pick(part, "inputEncoding"), "toolName": name, "dynamic": dynamic}
                text = part.get("rawInput")
                pieces = [text] if isinstance(text, str) else []
                self._arguments[call_id] = _Arguments({**call, "toolCallId": call_id}, pieces)

    def start_step(self) -> None:
        if self._by_step:
            self._in_step = {}

    def forget(self, removed: list[dict[str, Any]]) -> None:
        """The current step's parts were taken out of the message."""
        self._in_step, self._arguments = {}, {}
        for part in filter(is_tool, removed):
            for key in _keys(part):
                self._in_message[key].pop()
            self._drop_approval(part)

    def find(self, call_id: str, dynamic: bool | None = _EITHER) -> ToolPart | None:
        """The part that an output for this call would change."""
        key = call_id, dynamic
        earlier = self._in_message.get(key)
        return self._in_step.get(key) or (earlier[-1] if earlier else None)

    def input_start(self, part: Incoming) -> None:
        keys = ["toolCallId", "toolName", "dynamic", "title", "toolMetadata"]
        call = pick(part, *keys, "inputEncoding") if self._major > 5 else pick(part, *keys)
        self._arguments[part["toolCallId"]] = _Arguments(call, [])
        stated = part if self._major > 5 else {**call, **pick(part, "providerExecuted")}
        self._set(self._announce(part), "input-streaming", stated, pick(call, "inputEncoding"))

    def input_delta(self, part: Incoming) -> None:
        if part["toolCallId"] not in self._arguments:
            raise OrderError(part, "toolCallId", "tool-input-start for it")
        call, pieces = self._arguments[part["toolCallId"]]
        pieces.append(part["inputTextDelta"])
        text = TextSoFar(pieces, len(pieces))
        value = text if call.get("inputEncoding") == "text" else JsonSoFar(text)
        fields = {**pick(call, "inputEncoding"), "input": value, "rawInput": text}
        is_new = (call["toolCallId"], bool(call.get("dynamic"))) not in self._in_step
        if is_new and call.get("dynamic"):
            del fields["rawInput"]
        self._set(self._announce(call), "input-streaming", call, fields)

    def input_available(self, part: Incoming) -> None:
        self._set(self._announce(part), "input-available", part, pick(part, "input"))

    def input_error(self, part: Incoming) -> None:
        stated = {key: value for key, value in part.items() if key != "title"}
        existing = self._in_step.get((part["toolCallId"], _EITHER))
        if existing and self._major > (5 if self._by_step else 6):
            stated["dynamic"] = existing["type"] == "dynamic-tool"
        fields = pick(part, "input", "errorText")
        if self._major < 7 and not stated.get("dynamic") and "input" in fields:
            fields["rawInput"] = fields.pop("input")
        if self._major == 5 and (part["toolCallId"], bool(part.get("dynamic"))) in self._in_step:
            stated.pop("providerMetadata", None)
        self._set(self._announce(stated), "output-error", stated, fields)

    def output_available(self, part: Incoming) -> None:
        tool = self._require(part)
        fields = pick(tool, "input") | pick(part, "output", "preliminary")
        self._set(tool, "output-available", self._of_result(part), fields)

    def output_error(self, part: Incoming) -> None:
        tool = self._require(part)
        kept = ("input",) if tool["type"] == "dynamic-tool" else ("input", "rawInput")
        fields = pick(tool, *kept) | pick(part, "errorText")
        self._set(tool, "output-error", self._of_result(part), fields)

    def output_denied(self, part: Incoming) -> None:
        self._require(part)["state"] = "output-denied"

    def approval_request(self, part: Incoming) -> None:
        tool = self._require(part)
        names = _APPROVAL_KEYS_7 if self._major == 7 else _APPROVAL_KEYS
        approval = {"id": part["approvalId"], **pick(part, "inputSchemaInput")}
        approval |= {name: part[key] for key, name in names.items() if part.get(key) is not None}
        if self._major == 7 and part.get("isAutomatic"):
            approval["isAutomatic"] = True
        self._drop_approval(tool)
        tool.update(state="approval-requested", approval=approval)
        self._approvals[approval["id"]][self._positions[id(tool)]] = tool

    def approval_response(self, part: Incoming) -> None:
        asked = self._approvals.get(part["approvalId"])
        if not asked:
            raise OrderError(part, "approvalId", "tool-approval-request for it")
        tool = asked[min(asked)]
        approval = tool["approval"] | pick(part, "approved", "reason")
        tool.update(pick(part, "providerExecuted"), state="approval-responded", approval=approval)
        if "providerMetadata" in part:
            tool["callProviderMetadata"] = part["providerMetadata"]

    def _require(self, part: Incoming) -> ToolPart:
        # Version 5 looks among the dynamic calls or among the others, never both.
        dynamic = bool(part.get("dynamic")) if self._major == 5 else _EITHER
        if tool := self.find(part["toolCallId"], dynamic):
            self.changed = tool
            return tool
        if self.find(part["toolCallId"]):
            raise OrderError(part, "toolCallId", "such call with the same `dynamic`")
        raise OrderError(part, "toolCallId", "such call")

    def _of_result(self, part: Incoming) -> Incoming:
        if self._major > 5:
            return pick(part, "providerExecuted", "providerMetadata", "toolMetadata")
        ignored = part.get("dynamic") and part["type"] == "tool-output-available"
        return {} if ignored else pick(part, "providerExecuted")

    def _announce(self, call: Incoming) -> ToolPart:
        """The current step's part for this call, which is added if there is none."""
        call_id, name, dynamic = call["toolCallId"], call["toolName"], bool(call.get("dynamic"))
        naming = {"type": "dynamic-tool", "toolName": name} if dynamic else {"type": f"tool-{name}"}
        tool = self._in_step.get((call_id, dynamic))
        if tool is None:
            tool = {**naming, "toolCallId": call_id}
            self._index(tool, len(self._parts))
            self._parts.append(tool)
        elif dynamic or self._major > 5:
            tool.update(naming)
        self.changed = tool
        return tool

    def _set(self, tool: ToolPart, state: str, stated: Incoming, fields: Incoming) -> None:
        for key in _OF_ONE_STATE:
            tool.pop(key, None)
        tool.update(state=state, **fields, **pick(stated, "providerExecuted"))
        if self._major > 5:
            tool.update(pick(stated, "title", "toolMetadata"))
        if "providerMetadata" in stated:
            side = "result" if self._major > 5 and state.startswith("output") else "call"
            tool[f"{side}ProviderMetadata"] = stated["providerMetadata"]

    def _index(self, tool: ToolPart, position: int) -> None:
        self._positions[id(tool)] = position
        for key in _keys(tool):
            self._in_step.setdefault(key, tool)
            self._in_message[key].append(tool)
        if approval_id := _approval_id(tool):
            self._approvals[approval_id][position] = tool

    def _drop_approval(self, tool: ToolPart) -> None:
        if (approval_id := _approval_id(tool)) is not None:
            self._approvals[approval_id].pop(self._positions[id(tool)], None)


def _keys(tool: ToolPart) -> tuple[tuple[str, bool | None], ...]:
    call_id = str(tool.get("toolCallId"))
    return (call_id, tool["type"] == "dynamic-tool"), (call_id, _EITHER)


def _approval_id(tool: ToolPart) -> str | None:
    approval = tool.get("approval")
    return str(approval.get("id")) if isinstance(approval, dict) else None
