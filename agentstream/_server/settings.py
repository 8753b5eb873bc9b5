"""What is the same for all runs of one `ChatApp`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from .._agent.config import RunConfig
from .._agent.interaction import Interaction
from .._approvals.ids import Signer
from .._translator import Translator
from .._wire.parts import SdkVersion
from .._wire.request import ChatRequest
from ..history import History
from ..stores import Store


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    config: RunConfig
    store: Store
    history: History | None
    keys: tuple[bytes, ...]
    approval_ttl: float
    sdk_version: SdkVersion
    on_finish: Callable[..., object] | None
    """It takes `run` as a keyword if `wants_run`."""
    wants_run: bool
    interaction: Interaction | None
    interrupts: bool
    recover: bool

    def translator(self, request: ChatRequest, **options: Any) -> Translator:
        errors, limits = self.config.errors, self.config.limits
        return Translator(
            request=request, sdk_version=self.sdk_version, errors=errors, limits=limits, **options
        )

    def trusted(self, request: ChatRequest) -> ChatRequest:
        """For one whose messages are the history's. A signed id carries its card's expiry."""
        signer = Signer(self.keys, request.chat_id or "", self.approval_ttl)
        return replace(request, _signer=signer, _trusted=True)
