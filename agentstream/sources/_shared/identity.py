"""Tells the agent that paused a run from any other, though each is built anew for each request."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..._base.json import dumps

Traits = dict[str, str]
Functions = Mapping[str, Callable[..., Any] | None]
"""An agent's tools, by name."""

NAME_IT = "An agent without a name is known by its instructions and tools, so give it a name."


def traits_of(name: str | None, instructions: Iterable[object], tools: Functions) -> Traits:
    texts = [each if isinstance(each, str) else _qualified(each) for each in instructions]
    traits = {"makeup": hashlib.sha256(dumps([texts, sorted(tools)])).hexdigest()[:32]}
    if name:
        traits["name"] = name
    for tool, function in tools.items():
        if qualified := _qualified(function):
            traits[f"tool {tool}"] = f"{function.__module__}.{qualified}"
            traits[f"makeup of {tool}"] = qualified.rpartition(".")[2]
    return traits


def lasting(traits: Traits) -> Traits:
    """For a store that outlives a deploy, which may move a tool's function."""
    return {key: trait for key, trait in traits.items() if not key.startswith("tool ")}


def is_same_agent(asked: Traits, answered: Traits) -> bool:
    """A trait that one side lacks proves nothing: a name may be set as an agent runs."""
    is_named = "name" in asked and "name" in answered
    shared = asked.keys() & answered.keys()
    compared = (key for key in shared if not (is_named and key.startswith("makeup")))
    return all(asked[key] == answered[key] for key in compared)


def mark_of(traits: Traits) -> str:
    """Twelve hex digits, for a card that no paused run vouches for."""
    identity = traits.get("name") or sorted(lasting(traits).items())
    return hashlib.sha256(dumps(identity)).hexdigest()[:12]


def is_named_after(key: object, chat_id: str | None) -> bool:
    """Whether a thread or a session is one chat's. One that is named after a user is not."""
    return bool(chat_id and re.search(rf"(?<![^\W_]){re.escape(chat_id)}(?![^\W_])", str(key)))


def _qualified(function: object) -> str:
    return getattr(function, "__qualname__", "")
