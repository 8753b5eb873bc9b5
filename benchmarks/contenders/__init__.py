"""Who is measured. Each module is imported only when it is needed."""

import os
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from ..asgi import App
from ..work import Event

# No tracing, no version check, and no download of LiteLLM's tables when Agenta imports it.
_OFFLINE = {
    "AGENTA_LOG_CONSOLE_LEVEL": "WARNING",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}


@dataclass(frozen=True)
class Contender:
    name: str
    module: str
    function: str = "at_defaults"

    @property
    def respond(self) -> Callable[[AsyncIterator[Any]], App]:
        return getattr(self._load(), self.function)

    def native(self, events: list[Event]) -> list[Any]:
        """The events in its own vocabulary. They are prepared before any clock starts."""
        return list(getattr(self._load(), "native", iter)(events))

    def _load(self) -> ModuleType:
        if self in PEERS:
            go_offline()
        return import_module(f"{__name__}.{self.module}")


OURS = Contender("agentstream", "agentstream")
OURS_SAVING = Contender("agentstream, on_finish", "agentstream", "with_on_finish")
UNCHECKED = Contender("unchecked orjson loop", "unchecked", "respond")
HAND_WRITTEN = Contender("json.dumps loop", "hand_written", "respond")
PYDANTIC_AI = Contender("pydantic-ai", "pydantic_ai")
VERCEL_AI = Contender("Vercel's ai", "ai")
AGENTA = Contender("Agenta", "agenta")
AI_SDK_STREAM = Contender("ai-sdk-stream-python", "ai_sdk_stream_python")

_PYDANTIC_AI_FASTEST = Contender("pydantic-ai, no keepalive", "pydantic_ai", "at_its_fastest")
_AGENTA_FASTEST = Contender("Agenta, no keepalive", "agenta", "at_its_fastest")
_RAW_EVENTS = Contender("ai-sdk-stream-python, raw events", AI_SDK_STREAM.module, "at_its_fastest")
FASTEST = [_PYDANTIC_AI_FASTEST, VERCEL_AI, _AGENTA_FASTEST, _RAW_EVENTS]

# A peer's module is named after the package that it imports.
PEERS = [
    PYDANTIC_AI,
    _PYDANTIC_AI_FASTEST,
    VERCEL_AI,
    AGENTA,
    _AGENTA_FASTEST,
    AI_SDK_STREAM,
    _RAW_EVENTS,
]
BY_NAME = {each.name: each for each in [OURS, OURS_SAVING, UNCHECKED, HAND_WRITTEN, *PEERS]}


def go_offline() -> None:
    """Call it before a peer is imported."""
    os.environ.update(_OFFLINE)


def peers(wanted: bool) -> list[Contender]:
    """Those that are installed."""
    return [peer for peer in PEERS if wanted and find_spec(peer.module)]
