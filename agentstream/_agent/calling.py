"""Running calls: validation, the approval gate, the function, and its result as an event."""

import inspect
import weakref
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from .. import events
from .._approvals.errors import not_this_agents
from .._approvals.matching import showed
from .._base.errors import Abort, ToolError, is_abort
from .._base.iterate import Source
from .._base.limits import Limits
from .._base.log import log
from .._base.tasks import call_slow, is_failure
from .._base.values import plain
from .._wire.answers import (
    Decision,
    PendingApproval,
    ToolOutput,
    decision_on,
    is_subagents,
    was_signed,
)
from .._wire.context import TurnContext
from .._wire.messages import as_object, denial_text
from .arguments import Preview
from .interaction import Answerer
from .lazy import read_lazy_result
from .names import has_mark, is_frameworks_card, is_tools_card, marked_approval_id
from .open_calls import ToolCall
from .outbox import Outbox
from .replay import Replay
from .tools import Hook, ToolSpec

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
        tools: Mapping[str, ToolSpec],
        marks: Mapping[str, str],
        context: TurnContext,
        limits: Limits,
        answerer: Answerer,
        replay: Replay,
    ) -> None:
        """`marks` tell the cards of these tools from those of another agent's, by tool name."""
        self._run = weakref.ref(run)  # The run holds this caller, and the whole chat.
        self._tools = tools
        self._marks = marks
        self._context = context
        self._answerer = answerer
        self._limits = limits
        self._replay = replay
        self._resuming = False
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
        return tool.arguments.notes.split(call.input)[0] if tool else None

    def is_own(self, decision: Decision) -> bool:
        """Whether one of these tools asked. A framework may have another tool of the same name."""
        id = decision.approval_id
        # In an earlier release, a card that an agent's own code had asked for ran the tool too.
        is_tools = is_tools_card(id) or (was_signed(decision) and not is_frameworks_card(id))
        return is_tools and not is_subagents(decision) and decision.name in self._tools

    async def resume(self, decisions: Sequence[Decision]) -> Events:
        """Act on the answers to the last pause that are about our own tools."""
        decisions = list(filter(self.is_own, decisions))
        if not all(has_mark(each.approval_id, self._marks[each.name]) for each in decisions):
            raise not_this_agents(self._context, "Give each agent a name: RunConfig(name=...).")
        self._context.acted_on.update(each.approval_id for each in decisions)
        self._resuming, trusted = True, self._context.is_trusted
        calls: list[tuple[ToolCall, Decision | None]] = []
        for decision in decisions:
            call = ToolCall(decision.call_id, decision.name, decision.edited_input)
            if not decision.approved:
                self._record(call, error=denial_text(decision.reason))
            elif decision.verified or self._tools[call.name].needs_approval:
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
            if len(runs) != 1 or any(tool and tool.arguments.for_run for tool in tools):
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
            if (
                tool.arguments.for_run
            ):  # Such a call has a task of its own, so this goes no further.
                _running.set((self, call))
            arguments = self._arguments(tool, call, decision)
            if tool.is_in_browser:
                self.for_browser.append(events.browser_call(call.call_id, call.name, call.input))
                return
            while isinstance(
                verdict := await self._gate(tool, call, arguments, decision), PendingApproval
            ):
                pending = verdict
                card = events.approval_request(
                    call.call_id,
                    call.name,
                    call.input,
                    approval_id=pending.approval_id,
                    manifest=pending.manifest,
                    editable=tool.editable,
                )
                decision = None
                if self._answerer.offers("approve"):
                    yield card
                    decision = await self._decide(pending, plain(call.input, self._limits))
                if decision is None:
                    self.cards.append(card)
                    return
                answer = {"toolCallId": call.call_id, "approved": decision.approved}
                answer |= {"input": decision.edited_input} if decision.edits else {}
                yield events.interaction_response(
                    pending.approval_id, answer | {"reason": decision.reason}
                )
                if not decision.approved:
                    self._record(call, error=denial_text(decision.reason))
                    return
                if decision.edits:
                    call = replace(call, input={**call.input, **decision.edits})
                    arguments = self._arguments(tool, call, decision)
            arguments |= dict.fromkeys(tool.arguments.for_preview, verdict)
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

    def _arguments(
        self, tool: ToolSpec, call: ToolCall, decision: Decision | None
    ) -> dict[str, Any]:
        if decision is not None and decision.edits.keys() - tool.editable:
            raise ToolError(f"That edit of {call.name} is not allowed.", editable=tool.editable)
        return tool.arguments.validate(call.input, self._run())

    async def _gate(
        self,
        tool: ToolSpec,
        call: ToolCall,
        arguments: dict[str, Any],
        decision: Decision | None,
    ) -> PendingApproval | Preview[Any]:
        """The card that must be answered before the call may run, or else what it runs with."""

        async def ask(hook: Hook) -> Any:
            return await call_slow(hook, **tool.arguments.for_hook(hook, arguments))

        async def build() -> Preview[Any]:
            built = await ask(tool.manifest) if tool.manifest else None
            if isinstance(built, Preview):
                return built
            if tool.arguments.for_preview:
                raise TypeError(f"{call.name} takes a Preview, but its manifest function gave none")
            return Preview(built, None)

        gate = tool.needs_approval
        if decision is None and not (await ask(gate) if callable(gate) else gate):
            return await build() if tool.arguments.for_preview else Preview(None, None)
        # Built again after the answer: what was approved may no longer be what would happen.
        preview = await build()
        manifest = plain(preview.manifest, self._limits)
        if decision and decision.verified and showed(decision, manifest, self._limits):
            return preview
        input = plain(call.input, self._limits)
        return PendingApproval(
            call.call_id, marked_approval_id(self._marks[call.name]), call.name, input, manifest
        )

    async def _execute(self, tool: ToolSpec, call: ToolCall, arguments: dict[str, Any]) -> Events:
        context = self._context
        was_started, context.started[call.call_id] = call.call_id in context.started, None
        try:
            if context.before_call is not None and not context.is_stopped:
                await context.before_call()
            if context.is_stopped:  # The agent may have swallowed its cancellation.
                raise Abort("The turn has ended, so the tool was not started.")
        except BaseException:
            if not was_started:
                context.started.pop(call.call_id, None)
            raise
        output = await call_slow(tool.function, **arguments)
        if inspect.isasyncgen(output) or (inspect.isgenerator(output) and tool.yields_progress):
            values, output = Source(output), None
            try:
                async for value in values:
                    output = await read_lazy_result(value, self._limits)
                    yield events.tool_result(call.call_id, output, preliminary=True)
            finally:
                await values.aclose()
        output = await read_lazy_result(output, self._limits)
        self._record(call, output=output)
        yield events.tool_result(call.call_id, output)

    async def _decide(self, pending: PendingApproval, shown: Any) -> Decision | None:
        """Only `True` approves: a "no" typed at a prompt is true as well."""
        answer = await self._answerer.put("approve", pending)
        if isinstance(answer.value, Decision):
            if answer.value.approved:
                edits = {**_changes(shown, answer.value.input), **dict(answer.value.edits or {})}
                return replace(pending.approve(), edits=edits)
            return pending.deny(answer.value.reason)
        if not answer:
            return None
        if answer.value is True:
            return replace(pending.approve(), edits=_changes(shown, pending.input))
        return pending.deny()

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


def _changes(shown: Any, answered: Any) -> dict[str, Any]:
    """An `interaction` may change the input itself, in place of giving `edits`."""
    before, after = as_object(shown), as_object(answered)
    if before.keys() - after.keys():
        raise ToolError("An edit may change an argument, but not remove one.")
    return {name: new for name, new in after.items() if name not in before or before[name] != new}
