"""Where in a paused run each sub-agent is. The SDK tells that only in the run's saved state."""

from collections.abc import Iterator

from .._shared.fields import Json
from .._shared.subagents import Path
from ._internals import interruptions_in, subagents_in


def waiting_calls(state: Json, path: Path = ()) -> Iterator[tuple[Path, Json]]:
    """Each call that waits for a sub-agent, at any depth, with the path of its own agent."""
    for call, inner in subagents_in(state):
        yield path, call
        yield from waiting_calls(inner, (*path, call["call_id"]))


def paths_of_interruptions(state: Json, path: Path = ()) -> list[Path]:
    """For each of the run's interruptions, in their order, the path of the agent that asks."""
    nested = [
        pair
        for call, inner in subagents_in(state)
        for pair in zip(
            interruptions_in(inner),
            paths_of_interruptions(inner, (*path, call["call_id"])),
            strict=True,
        )
    ]
    paths = []
    for item in interruptions_in(state):
        at = next((index for index, (each, _) in enumerate(nested) if each == item), None)
        paths.append(path if at is None else nested.pop(at)[1])
    return paths
