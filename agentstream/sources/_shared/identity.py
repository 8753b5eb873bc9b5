"""Tells the agent that paused a run from any other, though each is built anew for each request."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..._agent.tools import refuse_if_gated
from ..._base.json import dumps
from ..._wire.request import ChatRequest, context_of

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
        refuse_if_gated(function)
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


def is_named_after_chat(key: object, request: ChatRequest) -> bool:
    """Whether a thread or a session is one chat's. One that is named after its user is not."""
    home, chat_id, name = context_of(request).home, request.chat_id, str(key)
    if home and home.owner and name != chat_id:  # User 7 may have a chat 7.
        name = _as_word(home.owner).sub("\0", name, count=1)
    return bool(chat_id and _as_word(chat_id).search(name))


def _as_word(text: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![^\W_]){re.escape(text)}(?![^\W_])")


def _qualified(function: object) -> str:
    return getattr(function, "__qualname__", "")
