"""What is the same for all turns of one `ChatApp`."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import anyio

from .._agent.config import RunConfig
from .._agent.interaction import Interaction
from .._agent.run import Run
from .._base.errors import Failure
from .._base.tasks import call, logged
from .._classifier import failure_for
from .._translator import Outcome, Translator
from .._wire.parts import SdkVersion, UIMessage
from .._wire.request import ChatRequest
from ..stores import Store

_SECONDS_FOR_ON_FINISH = 60.0


@dataclass(frozen=True, slots=True)
class Callback:
    """A function of the app's. It gets those of the named arguments that it has a parameter for."""

    function: Callable[..., Any]
    parameters: frozenset[str]

    @classmethod
    def of(cls, name: str, function: Callable[..., Any] | None, takes: str) -> "Callback | None":
        if function is None:
            return None
        if not callable(function):
            raise TypeError(f"{name} must be a function of ({takes})")
        try:
            return cls(function, frozenset(inspect.signature(function).parameters))
        except ValueError:  # Some built-in functions have no signature.
            return cls(function, frozenset())

    async def __call__(self, *arguments: object, **named: object) -> Any:
        wanted = {name: value for name, value in named.items() if name in self.parameters}
        return await call(self.function, *arguments, **wanted)


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    config: RunConfig
    agent: str
    """The name under which its cards are issued."""
    store: Store
    keys: tuple[bytes, ...] = field(repr=False)
    approval_ttl: float
    sdk_version: SdkVersion
    on_finish: Callback | None
    interaction: Interaction | None
    interrupts: bool
    recover: bool

    def translator(self, request: ChatRequest, **options: Any) -> Translator:
        errors, limits = self.config.errors, self.config.limits
        return Translator(
            request=request, sdk_version=self.sdk_version, errors=errors, limits=limits, **options
        )

    def failure(self, code: str) -> Failure:
        return failure_for(code, self.config.errors)

    async def report(self, message: UIMessage, outcome: Outcome, run: Run) -> bool:
        """Call `on_finish`. False if it fails or hangs."""
        if self.on_finish is None:
            return True
        with logged("on_finish"), anyio.fail_after(_SECONDS_FOR_ON_FINISH):
            await self.on_finish(message, outcome, run=run)
            return True
        return False
