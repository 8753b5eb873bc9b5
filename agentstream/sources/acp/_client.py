"""The client's end of one Agent Client Protocol turn, over an agent's standard streams."""

from collections import deque
from typing import Any

import anyio

from ..._base.errors import AgentError
from ..._base.extras import needs_extra
from ..._base.json import dumps, loads
from ..._base.limits import Limits
from ..._base.lines import InputError, Line, LineDecoder
from ..._base.log import log
from .._shared import live_run
from .._shared.errors import unreadable
from .._shared.fields import Json, mapping, mappings
from .._shared.live_run import LiveRun, Permission
from .._shared.process import Process
from ._mapper import UpdateMapper

with needs_extra("acp"):
    from acp import RequestError
    from acp.connection import Connection

_UPDATE = "session/update"
_PERMISSION = "session/request_permission"
_CANCELLED = {"outcome": "cancelled"}


class Client:
    """It is also its connection's transport.

    The package runs each handler in a task of its own, with no bound. So updates are taken here,
    before it sees them: they keep their order, and a slow reader slows the agent.
    """

    def __init__(self, process: Process, run: LiveRun, limits: Limits) -> None:
        self.mapper = UpdateMapper()
        self.error: AgentError | None = None
        self._process = process
        self._run = run
        self._decoder = LineDecoder(limits)
        self._depth = limits.json_depth
        self._lines: deque[Line] = deque()
        self._ended = False
        self._reads = 0
        self._is_reading = False
        self.connection = Connection(self._handle, self)

    async def send(self, message: dict[str, Any]) -> None:
        await self._process.write(dumps(message) + b"\n")

    async def receive(self) -> dict[str, Any] | None:
        while (message := await self._next_message()) is not None:
            method, params = message.get("method"), mapping(message.get("params"))
            if method == _PERMISSION:
                call = self.mapper.asked(mapping(params.get("toolCall")), params.get("sessionId"))
                return {**message, "params": {"call": call, "options": params.get("options")}}
            if method != _UPDATE:
                return message
            if self.mapper.session_id is not None:  # Until then, it is replaying old turns.
                self._run.emit(self.mapper.feed(params))
                await self._run.wait_for_room()
        return None

    async def wait_for_silence(self) -> None:
        with anyio.move_on_after(live_run.LONGEST_WAIT_SECONDS):
            while not (self._ended or self._run.stopped):
                reads = self._reads
                await anyio.sleep(live_run.QUIET_SECONDS)
                if self._is_reading and reads == self._reads:
                    return

    async def close(self) -> None:
        """The process is closed by whoever started it."""

    async def _next_message(self) -> dict[str, Any] | None:
        while True:
            while self._lines:
                number, text = self._lines.popleft()
                try:
                    if isinstance(message := loads(text, max_depth=self._depth), dict):
                        return message
                except ValueError as error:
                    if text.lstrip().startswith(b"{") and not self._ended:
                        self._refuse(InputError(number, f"it is not a JSON message ({error})"))
                        return None
                if text.strip():
                    log.debug("Skipped line %d of the agent's output: %r", number, text[:200])
            if self._ended:
                return None
            self._is_reading = True
            chunk = await self._process.read()
            self._is_reading, self._reads = False, self._reads + 1
            self._ended = not chunk
            try:
                self._lines.extend(self._decoder.feed(chunk) if chunk else self._decoder.close())
            except InputError as error:
                self._refuse(error)

    def _refuse(self, error: InputError) -> None:
        self.error, self._ended = unreadable(error), True

    async def _handle(self, method: str, params: Any, is_notification: bool) -> Any:
        if is_notification:
            return None
        if method != _PERMISSION:
            raise RequestError.method_not_found(method)
        call = params["call"]
        answer = await self._run.ask(call.card)
        outcome = _outcome(answer, mappings(params["options"]))
        call.is_asking = False
        call.is_approved = answer is not None and answer.approved and outcome != _CANCELLED
        return {"outcome": outcome}


def _outcome(answer: Permission | None, options: list[Json]) -> dict[str, Any]:
    """A denial is a selected option too: `cancelled` tells the agent that the turn is over."""
    if answer is None:
        return _CANCELLED
    # A card is about one call, so an approval never becomes a standing permission.
    kinds = ("allow_once",) if answer.approved else ("reject_once", "reject_always")
    for kind in kinds:
        for option in options:
            if option.get("kind") == kind:
                return {"outcome": "selected", "optionId": option.get("optionId")}
    log.warning("Cancelled a permission request, since it offers no %s option.", kinds[0])
    return _CANCELLED
