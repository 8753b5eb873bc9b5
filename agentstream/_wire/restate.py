"""The parts that rebuild a continued message, since a resuming client starts from nothing.

The message may be forged, so a field of the wrong type is left out.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

from .._base.json import dumps
from .._base.limits import Limits
from .._base.values import Copier
from .messages import MessagePart, ShownCall, shown_calls, tool_name
from .parts import SdkVersion, UIMessage

# The required keys of each plain kind of part, and then its optional ones.
_STRING_KEYS = {
    "file": (("url", "mediaType"), ()),
    "source-url": (("sourceId", "url"), ("title",)),
    "source-document": (("sourceId", "mediaType", "title"), ("filename",)),
}


def restated(message: UIMessage | None, sdk_version: SdkVersion, limits: Limits) -> Iterator[Any]:
    return _copied(_parts(message, sdk_version) if message else (), limits)


def _copied(parts: Iterable[dict[str, Any]], limits: Limits) -> Iterator[Any]:
    # The request's own limit has bounded it, and its depth is no longer that of one value.
    roomy = replace(
        limits,
        event_bytes=4 * (limits.request_bytes + limits.stream_bytes),
        json_depth=2 * limits.json_depth,
    )
    copy = Copier(roomy).copy
    for part in parts:
        # Strings stay as they are: an id must match the one in the parts that follow.
        yield {key: item if isinstance(item, str) else copy(item) for key, item in part.items()}


def _parts(message: UIMessage, sdk_version: SdkVersion) -> Iterator[dict[str, Any]]:
    if isinstance(message.get("metadata"), dict):
        yield {"type": "message-metadata", "messageMetadata": message["metadata"]}
    calls = {id(call.part): call for call in shown_calls(message)}
    in_step = False
    for part in message["parts"]:
        type = part["type"]
        if type == "step-start":
            if in_step:
                yield {"type": "finish-step"}
            in_step = True
            yield {"type": "start-step"}
        elif type in ("text", "reasoning"):
            block = {"id": "earlier"} | _fields(part, str, "id")
            yield {"type": f"{type}-start", **block}
            yield {"type": f"{type}-delta", **block, "delta": part["text"]}
            yield {"type": f"{type}-end", **block, **_provider_metadata(part, "providerMetadata")}
        elif type in _STRING_KEYS:
            required, optional = _STRING_KEYS[type]
            if len(_fields(part, str, *required)) == len(required):
                yield {"type": type, **_fields(part, str, *required, *optional)}
        elif type.startswith("data-"):
            yield {"type": type, **_fields(part, str, "id"), "data": part.get("data")}
        elif id(part) in calls:
            yield from _call(calls[id(part)], sdk_version)
    if in_step:
        yield {"type": "finish-step"}


def _call(call: ShownCall, sdk_version: SdkVersion) -> Iterator[dict[str, Any]]:
    part, state = call.part, call.part["state"]
    which = {"toolCallId": part["toolCallId"]}
    kind = which | ({"dynamic": True} if part["type"] == "dynamic-tool" else {})
    named = kind | {"toolName": tool_name(part)}
    named |= _fields(part, str, "title") if sdk_version > 5 else {}
    flag = _fields(part, bool, "providerExecuted")
    input, metadata = part.get("input"), _provider_metadata(part, "callProviderMetadata")

    # `tool-input-available` would run a browser tool again, unless it is marked as the provider's.
    if call.status == "asking":
        yield {"type": "tool-input-available", **named, "input": input, **metadata, **flag}
    else:
        if flag or metadata:
            flag = {"providerExecuted": False} | flag
            hidden = metadata | {"providerExecuted": True}
            yield {"type": "tool-input-available", **named, "input": input, **hidden}
        if not flag or state not in ("output-available", "output-error"):
            yield {"type": "tool-input-start", **named, **flag}
            yield {"type": "tool-input-delta", **which, "inputTextDelta": dumps(input).decode()}

    approval = _fields(part, dict, "approval").get("approval", {})
    answer = _fields(approval, bool, "approved") if sdk_version >= 7 else {}
    if call.approval_id and sdk_version > 5 and (answer or state == "approval-requested"):
        yield {"type": "tool-approval-request", "approvalId": call.approval_id, **which}
        if answer:
            answer |= _fields(approval, str, "reason")
            yield {"type": "tool-approval-response", "approvalId": call.approval_id, **answer}

    yield from _result(call, sdk_version, flag)


def endings(calls: Iterable[ShownCall], sdk_version: SdkVersion, limits: Limits) -> Iterator[Any]:
    """The parts that tell a page how these calls of its message have ended."""
    flag = {"providerExecuted": False}
    parts = (_result(c, sdk_version, flag | _fields(c.part, bool, *flag)) for c in calls)
    return _copied(chain.from_iterable(parts), limits)


def _result(
    call: ShownCall, sdk_version: SdkVersion, flag: dict[str, Any]
) -> Iterator[dict[str, Any]]:
    part, state = call.part, call.part["state"]
    which = {"toolCallId": part["toolCallId"]}
    kind = which | ({"dynamic": True} if part["type"] == "dynamic-tool" else {})
    if sdk_version >= 7:
        flag |= _provider_metadata(part, "resultProviderMetadata")
    if state == "output-available":
        yield {"type": "tool-output-available", **kind, "output": part.get("output"), **flag}
    elif state == "output-error":
        error = part.get("errorText") or ""
        yield {"type": "tool-output-error", **kind, "errorText": error, **flag}
    elif state == "output-denied" and sdk_version > 5:
        yield {"type": "tool-output-denied", **which}


def _fields(part: MessagePart, kind: type, *names: str) -> dict[str, Any]:
    return {name: part[name] for name in names if isinstance(part.get(name), kind)}


def _provider_metadata(part: MessagePart, name: str) -> dict[str, Any]:
    value = part.get(name)
    valid = isinstance(value, dict) and all(isinstance(item, dict) for item in value.values())
    return {"providerMetadata": value} if valid else {}
