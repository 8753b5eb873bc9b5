"""Asking a person, through whichever methods the caller's `interaction` object has."""

from dataclasses import dataclass
from typing import Any, Literal, Protocol

import anyio

from .._base.log import log
from .._base.tasks import call, call_slow, logged, run_shielded
from .._wire.answers import PendingApproval

_SECONDS_TO_WITHDRAW = 5


@dataclass(frozen=True, slots=True)
class Question:
    """What `interaction.ask` and `interaction.confirm` are given."""

    id: str
    text: str
    choices: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Answer:
    """The result of `Run.ask`. As a bool, it is true if a person answered."""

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


class _AskInPage:
    def __repr__(self) -> str:
        return "ask_in_page"


ask_in_page = _AskInPage()
"""As `interaction`: `run.ask` and `run.confirm` pause on a browser call named `ask_user`."""

Interaction = _Asks | _Confirms | _Approves | _AskInPage
"""Who answers a run: `ask_in_page`, or an object with any of these methods, sync or async.

- `ask(question)` returns any value, for `Run.ask`.
- `confirm(question)` returns True or False, for `Run.confirm`.
- `approve(pending)` returns True, False or `pending.deny(reason)`, in place of a pause.
- `withdraw(question_or_pending)` is called when the run stops waiting.

A method that is missing, raises or returns None gives no answer.
"""


class Answerer:
    def __init__(self, interaction: Interaction | None, timeout: float | None) -> None:
        self._interaction = interaction
        self._timeout = timeout
        self._has_warned = False
        self.is_page = interaction is ask_in_page

    def offers(self, method: str) -> bool:
        return getattr(self._interaction, method, None) is not None

    async def put(self, method: str, request: object, timeout: float | None = None) -> Answer:
        """A method that is missing, raises or returns None leaves the question unavailable."""
        if not self.offers(method):
            if not self._has_warned:
                self._has_warned = True
                log.warning(
                    "Nobody can answer run.%s. For a page, pass interaction=ask_in_page.", method
                )
            return Answer("unavailable")
        value, outstanding = None, True
        try:
            with anyio.move_on_after(self._timeout if timeout is None else timeout):
                with logged(f"interaction.{method}"):
                    value = await call_slow(getattr(self._interaction, method), request)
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
