"""Running calls: validation, the approval gate, the function, and its result as an event."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any

from .. import events
from .._approvals.ids import new_approval_id
from .._approvals.matching import showed
from .._base.errors import ToolError, is_abort
from .._base.limits import Limits
from .._base.log import log
from .._base.tasks import call as call_function, is_failure
from .._base.values import plain
from .._wire.messages import denial_text
from .._wire.request import Decision, PendingApproval, ToolOutput
from .interaction import Answerer
from .open_calls import ToolCall
from .replay import Replay
from .tools import Hook, Tool

Events = AsyncIterator[events.Event]


class Paused(BaseException):
    """Unwinds the agent, so that none of it runs on without the result that it asked for."""


class Caller:
    def __init__(
        self,
        run: object,
        tools: Sequence[Tool[..., Any]],
        limits: Limits,
        answerer: Answerer,
        replay: Replay,
    ) -> None:
        self._run = run
        self._tools = {tool.name: tool for tool in tools}
        self._answerer = answerer
        self._limits = limits
        self._replay = replay
        self._resuming = False
        self.before_call: Callable[[str], Awaitable[None]] | None = None
        """Awaited with a call's id just before its tool starts."""
        self.results: dict[str, ToolOutput] = {}
        self.cards: list[events.ApprovalRequest] = []
        """The requests that nobody here could answer. They end the run."""

    def title(self, call: ToolCall) -> str | None:
        tool = self._tools.get(call.name)
        return tool._arguments.notes.split(call.input)[0] if tool else None

    async def resume(self, decision: Decision) -> Events:
        """Act on an answer to the last pause, if that was about one of our tools."""
        tool = self._tools.get(decision.name)
        call = ToolCall(decision.call_id, decision.name, decision.input)
        if tool is None:
            return
        self._resuming = True
        if not decision.approved:
            self._record(call, error=denial_text(decision.reason))
        elif decision.verified or tool._needs_approval:
            async for event in self.run(call, decision):
                yield event
        self._resuming = False

    async def run(self, call: ToolCall, decision: Decision | None = None) -> Events:
        while True:
            try:
                step = await self._attempt(call, decision)
            except BaseException as error:
                if is_abort(error) or not is_failure(error):
                    raise
                step = self._failure(call, error)
            if not isinstance(step, PendingApproval):
                yield step
                return

            card = events.approval_request(
                call.call_id,
                call.name,
                call.input,
                approval_id=step.approval_id,
                manifest=step.manifest,
            )
            decision = None
            if self._answerer.offers("approve"):
                yield card
                decision = await self._decide(step)
            if decision is None:
                self.cards.append(card)
                return
            answer = {"toolCallId": call.call_id, "approved": decision.approved}
            yield events.interaction_response(
                step.approval_id, answer | {"reason": decision.reason}
            )
            if not decision.approved:
                self._record(call, error=denial_text(decision.reason))
                return

    async def _attempt(
        self, call: ToolCall, decision: Decision | None
    ) -> events.ToolResult | PendingApproval:
        tool = self._tools.get(call.name)
        if tool is None:
            raise ToolError(f"There is no tool named {call.name!r}.", tools=list(self._tools))
        arguments = tool._arguments.validate(call.input, self._run)

        async def ask(hook: Hook) -> Any:
            return await call_function(hook, **tool._arguments.for_hook(hook, arguments))

        gate = tool._needs_approval
        if decision is not None or (await ask(gate) if callable(gate) else gate):
            # Built again after the answer: what was approved may no longer be what would happen.
            manifest = plain(await ask(tool._manifest), self._limits) if tool._manifest else None
            if not (decision and decision.verified and showed(decision, manifest, self._limits)):
                approval_id = new_approval_id()
                input = plain(call.input, self._limits)
                return PendingApproval(call.call_id, approval_id, call.name, input, manifest)

        if self.before_call is not None:
            await self.before_call(call.call_id)
        output = await call_function(tool._function, **arguments)
        self._record(call, output=output)
        return events.tool_result(call.call_id, output)

    async def _decide(self, pending: PendingApproval) -> Decision | None:
        """Only `True` approves: a "no" typed at a prompt is true as well."""
        answer = await self._answerer.put("approve", pending)
        if isinstance(answer.value, Decision):
            return pending.approve() if answer.value.approved else pending.deny(answer.value.reason)
        if not answer:
            return None
        return pending.approve() if answer.value is True else pending.deny()

    def _failure(self, call: ToolCall, error: BaseException) -> events.ToolResult:
        if isinstance(error, ToolError):
            log.warning("The tool %r failed: %s", call.name, error.message)
        else:
            log.error("The tool %r crashed.", call.name, exc_info=error)
            error = ToolError("The tool failed unexpectedly.")
        self._record(call, error=(text := error.to_json()))
        return events.tool_result(call.call_id, text, is_error=True)

    def _record(self, call: ToolCall, *, output: Any = None, error: str | None = None) -> None:
        result = ToolOutput(call.call_id, call.name, call.input, output, error)
        self.results[call.call_id] = result
        self._replay.keep(result, replayable=self._resuming)
