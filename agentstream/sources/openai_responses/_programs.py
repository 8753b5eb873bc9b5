"""Programs, which OpenAI runs and which call the application's tools, as they go back."""

from dataclasses import replace

from ..._wire.messages import agent_id
from .._shared.conversation import File, Item, PastCall, Step
from .._shared.fields import Json, mapping, only, string
from .._shared.tools import object_input
from ._calls import PROGRAM_OUTPUT_FIELDS


def metadata_of(item: Item) -> Json:
    return {} if isinstance(item, File) else mapping(item.provider_metadata.get("openai"))


class Programs:
    """OpenAI refuses a program with neither calls nor output, and those without their program."""

    def __init__(self, steps: list[Step]) -> None:
        items = [item for step in steps for item in step.items]
        self._used = {_caller_id(item) for item in items} | {_ended_id(item) for item in items}
        self._sent: set[str] = set()

    def program(self, call: PastCall) -> list[Json]:
        id, fields = agent_id(call.id), only(metadata_of(call), "id", "fingerprint")
        if not id or id not in self._used or "fingerprint" not in fields:
            return []
        self._sent.add(id)
        code = string(object_input(call).get("code"))
        return [{"type": "program", **fields, "call_id": id, "code": code}]

    def caller(self, call: PastCall) -> Json:
        id = _caller_id(call)
        return {"caller": {"type": "program", "caller_id": id}} if id in self._sent else {}

    def output(self, item: Item) -> list[Json]:
        fields = only(mapping(metadata_of(item).get("programOutput")), *PROGRAM_OUTPUT_FIELDS)
        return [{"type": "program_output", **fields}] if _ended_id(item) in self._sent else []


def without_stray_results(steps: list[Step]) -> list[Step]:
    """The output of an earlier message's program is shown as a call, which no model made."""
    calls = (call for step in steps for call in step.calls)
    ids = {agent_id(call.id) for call in calls if metadata_of(call).get("type") == "program"}

    def is_stray(item: Item) -> bool:
        return isinstance(item, PastCall) and agent_id(item.id) in ids and not metadata_of(item)

    return [replace(step, items=[i for i in step.items if not is_stray(i)]) for step in steps]


def _caller_id(item: Item) -> str:
    return string(mapping(metadata_of(item).get("caller")).get("caller_id"))


def _ended_id(item: Item) -> str:
    return string(mapping(metadata_of(item).get("programOutput")).get("call_id"))
