"""Running calls: validation, the approval gate, the function, and its result as an event."""

import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from .. import events
from .._approvals.decisions import decision_on
from .._approvals.ids import new_approval_id
from .._approvals.matching import showed
from .._base.errors import ToolError, is_abort
from .._base.iterate import Source
from .._base.limits import Limits
from .._base.log import log
from .._base.tasks import call_slow, is_failure
from .._base.values import plain
from .._wire.messages import as_object, denial_text
from .._wire.request import Decision, PendingApproval, ToolOutput
from .interaction import Answerer
from .open_calls import ToolCall
from .outbox import Outbox
from .replay import Replay
from .tools import Hook, Tool

Events = AsyncGenerator[events.Event, None]

_running = ContextVar[tuple["Caller", ToolCall] | None]("agentstream_call", default=None)


class Paused(BaseException):
    """Unwinds the agent or a tool, so that none of it runs on without what it asked for."""


def is_pause(error: BaseException) -> bool:
    """A task group wraps what is raised in it."""
    if isinstance(error, BaseExceptionGroup):
        return error.split(Paused)[1] is None
    return isinstance(error, Paused)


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
        self.outbox: Outbox | None = None
        self.results = {result.call_id: result for result in replay.from_browser}
        self.cards: list[events.ApprovalRequest] = []
        """The requests that nobody here could answer. They end the run."""
        self.for_browser: list[events.Event] = []
        """So do these."""
        self.asking: list[ToolCall] = []
        """The calls whose tools have paused on a question."""

    @property
    def is_pausing(self) -> bool:
        return bool(self.cards or self.for_browser)

    @property
    def current(self) -> ToolCall | None:
        """The call whose tool is asking. A tool may itself run another agent."""
        running = _running.get()
        return running[1] if running is not None and running[0] is self else None

    def title(self, call: ToolCall) -> str | None:
        tool = self._tools.get(call.name)
        return tool._arguments.notes.split(call.input)[0] if tool else None

    async def resume(self, decisions: Sequence[Decision], *, trusted: bool) -> Events:
        """Act on the answers to the last pause that are about our own tools."""
        self._resuming = True
        calls: list[tuple[ToolCall, Decision | None]] = []
        for decision in decisions:
            tool = self._tools.get(decision.name)
            call = ToolCall(decision.call_id, decision.name, decision._edited_input)
            if tool is None or decision._is_subagents:
                continue
            if not decision.approved:
                self._record(call, error=denial_text(decision.reason))
            elif decision.verified or tool._needs_approval:
                calls.append((call, decision))
        for shown in self._replay.asking:
            # Only a history keeps an approval from being used again, so without one, ask anew.
            approval = as_object(shown.part.get("approval")).get("approved") or shown.approved
            granted = replace(decision_on(shown), verified=True) if trusted and approval else None
            calls.append((ToolCall(shown.id, shown.name, shown.exact_input), granted))
        async with aclosing(self.run_all(calls, 1)) as results:
            async for event in results:
                yield event
        self._resuming = False

    async def run_all(
        self, calls: Sequence[tuple[ToolCall, Decision | None]], at_once: int
    ) -> Events:
        """A tool stays in the agent's own task, unless it may emit or must run beside others."""
        for batch in [calls] if at_once > 1 else ([each] for each in calls):
            runs = [self._run_one(*each) for each in batch]
            tools = (self._tools.get(call.name) for call, _ in batch)
            if len(runs) != 1 or any(tool and tool._arguments.for_run for tool in tools):
                self.outbox = Outbox()
                runs = [self.outbox.merge(runs, at_once)]
            async with aclosing(runs[0]) as results:
                async for event in results:
                    yield event

    async def _run_one(self, call: ToolCall, decision: Decision | None) -> Events:
        try:
            tool = self._tools.get(call.name)
            if tool is None:
                raise ToolError(f"There is no tool named {call.name!r}.", tools=list(self._tools))
            if decision is not None and decision.edits.keys() - tool._editable:
                raise ToolError(
                    f"That edit of {call.name} is not allowed.", editable=tool._editable
                )
            arguments = tool._arguments.validate(call.input, self._run)
            if tool._is_in_browser:
                self.for_browser.append(events.browser_call(call.call_id, call.name, call.input))
                return
            while pending := await self._gate(tool, call, arguments, decision):
                card = events.approval_request(
                    call.call_id,
                    call.name,
                    call.input,
                    approval_id=pending.approval_id,
                    manifest=pending.manifest,
                    editable=tool._editable,
                )
                decision = None
                if self._answerer.offers("approve"):
                    yield card
                    decision = await self._decide(pending)
                if decision is None:
                    self.cards.append(card)
                    return
                answer = {"toolCallId": call.call_id, "approved": decision.approved}
                yield events.interaction_response(
                    pending.approval_id, answer | {"reason": decision.reason}
                )
                if not decision.approved:
                    self._record(call, error=denial_text(decision.reason))
                    return
            async with aclosing(self._execute(tool, call, arguments)) as outputs:
                async for event in outputs:
                    yield event
        except BaseException as error:
            if is_pause(error):
                self.asking.append(call)
            elif is_abort(error) or not is_failure(error):
                raise
            else:
                yield self._failure(call, error)

    async def _gate(
        self,
        tool: Tool[..., Any],
        call: ToolCall,
        arguments: dict[str, Any],
        decision: Decision | None,
    ) -> PendingApproval | None:
        """The card that must be answered before the call may run."""

        async def ask(hook: Hook) -> Any:
            return await call_slow(hook, **tool._arguments.for_hook(hook, arguments))

        gate = tool._needs_approval
        if decision is None and not (await ask(gate) if callable(gate) else gate):
            return None
        # Built again after the answer: what was approved may no longer be what would happen.
        manifest = plain(await ask(tool._manifest), self._limits) if tool._manifest else None
        if decision and decision.verified and showed(decision, manifest, self._limits):
            return None
        input = plain(call.input, self._limits)
        return PendingApproval(call.call_id, new_approval_id(), call.name, input, manifest)

    async def _execute(
        self, tool: Tool[..., Any], call: ToolCall, arguments: dict[str, Any]
    ) -> Events:
        if self.before_call is not None:
            await self.before_call(call.call_id)
        if tool._arguments.for_run:  # Such a tool has a task of its own, so this goes no further.
            _running.set((self, call))
        output = await call_slow(tool._function, **arguments)
        if inspect.isasyncgen(output) or inspect.isgenerator(output):
            values, output = Source(output), None
            try:
                async for output in values:
                    yield events.tool_result(call.call_id, output, preliminary=True)
            finally:
                await values.aclose()
        self._record(call, output=output)
        yield events.tool_result(call.call_id, output)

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
