"""A runner's `interaction_request` payloads, respelled as the flat events that they stand for."""

from typing import Any

from .._wire.messages import as_object
from .reading import Fields

_SPEC_KEYS = ("spec", "toolSpec", "resolvedTool", "tool")


def as_approval_request(event: Fields) -> Fields:
    payload, call = _payload_and_call(event)
    return {
        "approvalId": event.get("id"),
        "toolCallId": _call_id(event, payload, call),
        "toolName": _name(call) or payload.get("toolName"),
        "input": _input(call.get("rawInput"), call.get("input"), payload.get("input")),
        "manifest": payload.get("manifest"),
    }


def as_tool_call(event: Fields) -> Fields:
    payload, call = _payload_and_call(event)
    return {
        "id": _call_id(event, payload, call),
        "name": payload.get("toolName") or _name(call),
        "input": _input(payload.get("input"), call.get("rawInput"), call.get("input")),
        "render": payload.get("render"),
    }


def _payload_and_call(event: Fields) -> tuple[Fields, Fields]:
    payload = event["payload"] if isinstance(event.get("payload"), dict) else {}
    return payload, payload["toolCall"] if isinstance(payload.get("toolCall"), dict) else {}


def _call_id(event: Fields, payload: Fields, call: Fields) -> Any:
    ids = (payload.get("toolCallId"), call.get("toolCallId"), call.get("id"), event.get("id"))
    return next((id for id in ids if id not in (None, "")), None)


def _name(call: Fields) -> Any:
    """The runner finds an answer by the tool's own name, and a harness's titles change."""
    specs = (as_object(call.get(key)) for key in _SPEC_KEYS)
    in_spec = next((spec["name"] for spec in specs if spec.get("name")), None)
    return call.get("resolvedName") or in_spec or call.get("name") or call.get("title")


def _input(*candidates: Any) -> Any:
    return next((input for input in candidates if input not in (None, {})), None)
