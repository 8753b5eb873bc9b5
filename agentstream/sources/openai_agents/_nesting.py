"""Where in a paused run each sub-agent is. The SDK tells that only in the run's saved state."""

from collections.abc import Iterator

from .._shared.fields import Json, mapping, mappings
from .._shared.subagents import Path


def waiting_calls(state: Json, path: Path = ()) -> Iterator[tuple[Path, Json]]:
    """Each call that waits for a sub-agent, at any depth, with the path of its own agent."""
    for call, inner in _subagents(state):
        yield path, call
        yield from waiting_calls(inner, (*path, call["call_id"]))


def paths_of_interruptions(state: Json, path: Path = ()) -> list[Path]:
    """For each of the run's interruptions, in their order, the path of the agent that asks."""
    nested = [
        pair
        for call, inner in _subagents(state)
        for pair in zip(
            _interruptions(inner),
            paths_of_interruptions(inner, (*path, call["call_id"])),
            strict=True,
        )
    ]
    paths = []
    for item in _interruptions(state):
        at = next((index for index, (each, _) in enumerate(nested) if each == item), None)
        paths.append(path if at is None else nested.pop(at)[1])
    return paths


def _subagents(state: Json) -> Iterator[tuple[Json, Json]]:
    for run in mappings(mapping(state.get("last_processed_response")).get("functions")):
        if inner := run.get("agent_run_state"):
            yield run["tool_call"], inner


def _interruptions(state: Json) -> list[tuple[Json, str]]:
    items = mapping(mapping(state.get("current_step")).get("data")).get("interruptions")
    return [(item["raw_item"], item["agent"]["name"]) for item in mappings(items)]
