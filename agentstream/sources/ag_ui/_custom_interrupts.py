"""The interrupts that LangGraph's and Mastra's servers send as `on_interrupt` custom events.

They are answered in `forwardedProps.command`, and not in the protocol's `resume`.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from ..._base.json import dumps, loads
from ..._wire.answers import Decision
from .._shared.fields import Json, mapping, mappings, only, string
from ._calls import Call
from ._dialects import Named
from ._interrupts import Pause


def suspended_calls(said: list[Json]) -> Iterator[Json]:
    """Mastra names a call that waits only in its interrupt. These events announce it."""
    for value in _suspended(said)[:1]:
        arguments = dumps(value.get("args") or {}).decode()
        names = {"toolCallId": value["toolCallId"], "toolCallName": value.get("toolName")}
        yield {"type": "TOOL_CALL_CHUNK", **names, "delta": arguments}


def add_interrupts(pause: Pause, said: list[Json], open: Mapping[str, Call]) -> None:
    """`open` are the calls that the graph may be asking about."""
    free = {id: Named(id, call.name, call.input) for id, call in open.items()}
    if suspended := _suspended(said):
        value = suspended[0]  # Mastra resumes one call in a run.
        shown = _as_object(value.get("suspendPayload") or {})
        pause.add("0", free.get(value["toolCallId"]), shown, shown, "")
        ids = only(value, "toolCallId", "runId")
        pause.custom.append({"id": ids, "form": "mastra", "cards": ["0"]})
    else:
        _add_of_graph(pause, said, free)


def _add_of_graph(pause: Pause, said: list[Json], free: dict[str, Named]) -> None:
    for number, event in enumerate(said):
        value, asker = _value(event), string(event.get("subagentRunId"))
        form, actions = _actions(mapping(value))
        ids = [f"{number}.{index}" for index in range(len(actions) or 1)]
        for id, action in zip(ids, actions, strict=False):
            # LangChain's middleware names no call, so take the next one that looks like this.
            asked = (action["name"], action["args"])
            call = next((each for each in free.values() if each[1:] == asked), None)
            free.pop(call.id if call else "", None)
            pause.add(id, call, only(action, "name", "args"), only(action, "description"), asker)
        if not actions:
            shown = _as_object(value)
            call = next(iter(free.values())) if len(free) == len(said) == 1 else None
            pause.add(ids[0], call, shown, shown, asker)
        own_id = string(mapping(event.get("rawEvent")).get("id"))
        pause.custom.append({"id": own_id, "form": form, "cards": ids})


def with_command(
    props: Any, kept: Json, decisions: list[Decision], payload: Callable[[Decision], Any] | None
) -> dict[str, Any]:
    by_id = {id: each for each in decisions for id in kept["interrupts"][each.call_id]}
    interrupts, first = kept["custom"], kept["custom"][0]
    values = [
        _answer(each["form"], [by_id[id] for id in each["cards"]], payload) for each in interrupts
    ]
    command = dict(mapping(mapping(props).get("command")))
    if first["form"] == "mastra":
        command |= {"resume": values[0], "interruptEvent": first["id"]}
    elif len(interrupts) > 1:  # LangGraph needs the ids only if several interrupts wait.
        command["resume"] = {each["id"]: v for each, v in zip(interrupts, values, strict=True)}
    else:
        command["resume"] = _as_sent(values[0])
    return {**mapping(props), "command": command}


def _answer(form: str, answers: list[Decision], payload: Callable[[Decision], Any] | None) -> Any:
    if form == "batch":
        return {"decisions": [_for_middleware(answer) for answer in answers]}
    if form == "call":
        return _for_middleware(answers[0])
    if payload is not None:
        return payload(answers[0])
    if form == "mastra" and answers[0].approved:
        return {"approved": True}
    # Mastra drops its call on `false`. A graph's `if interrupt(...)` takes any object for a yes.
    return answers[0].approved


def _suspended(said: list[Json]) -> list[Json]:
    values = (mapping(_value(event)) for event in said)
    return [v for v in values if v.get("type") == "mastra_suspend" and string(v.get("toolCallId"))]


def _as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {"value": value}


def _value(event: Json) -> Any:
    value = event.get("value")
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError):
            return loads(value)
    return value


def _actions(value: Json) -> tuple[str, list[Json]]:
    """What the human-in-the-loop middleware asks about, and in which of its two forms."""
    is_one_call = value.get("type") == "tool_approval"
    actions = [value] if is_one_call else mappings(value.get("action_requests"))
    if not actions or not all(string(each.get("name")) and "args" in each for each in actions):
        return "plain", []
    return "call" if is_one_call else "batch", actions


def _for_middleware(answer: Decision) -> Json:
    if answer.approved:
        return {"type": "approve"}
    return {"type": "reject", **({"message": answer.reason} if answer.reason else {})}


def _as_sent(value: Any) -> Any:
    """The server reads a string as JSON if it can, which would turn a typed "42" into a number."""
    if isinstance(value, str):
        with suppress(ValueError):
            loads(value)
            return dumps(value).decode()
    return value
