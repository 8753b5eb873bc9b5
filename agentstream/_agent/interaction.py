"""Asking a person, through whichever methods the caller's `interaction` object has."""

from dataclasses import dataclass
from typing import Any, Literal, Protocol

import anyio

from .._base.tasks import call, logged, run_shielded
from .._wire.request import PendingApproval

_SECONDS_TO_WITHDRAW = 5


@dataclass(frozen=True, slots=True)
class Question:
    """What `interaction.ask` and `interaction.confirm` are given."""

    id: str
    text: str
    choices: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Answer:
    """What came of a question. It is true if a person answered."""

    status: Literal["answered", "unavailable", "timeout"]
    value: Any = None

    def __bool__(self) -> bool:
        return self.status == "answered"


class _Asks(Protocol):
    def ask(self, question: Question, /) -> object: ...


class _Confirms(Protocol):
    def confirm(self, question: Question, /) -> object: ...


class _Approves(Protocol):
    def approve(self, pending: PendingApproval, /) -> object: ...


Interaction = _Asks | _Confirms | _Approves
"""Who answers a run: an object with any of these methods, sync or async, and perhaps `withdraw`."""


class Answerer:
    def __init__(self, interaction: Interaction | None, timeout: float | None) -> None:
        self._interaction = interaction
        self._timeout = timeout

    def offers(self, method: str) -> bool:
        return getattr(self._interaction, method, None) is not None

    async def put(self, method: str, request: object, timeout: float | None = None) -> Answer:
        """A method that is missing, raises or returns None leaves the question unavailable."""
        if not self.offers(method):
            return Answer("unavailable")
        value, outstanding = None, True
        try:
            with anyio.move_on_after(self._timeout if timeout is None else timeout):
                with logged(f"interaction.{method}"):
                    value = await call(getattr(self._interaction, method), request)
                outstanding = False
        finally:
            if outstanding and self.offers("withdraw"):
                await run_shielded(lambda: self._withdraw(request))
        if outstanding:
            return Answer("timeout")
        return Answer("unavailable") if value is None else Answer("answered", value)

    async def _withdraw(self, request: object) -> None:
        with anyio.move_on_after(_SECONDS_TO_WITHDRAW), logged("interaction.withdraw"):
            await call(self._interaction.withdraw, request)  # type: ignore[union-attr]
