"""What an agent is given, and the events of its run: the answered approvals, then its own."""

import inspect
import secrets
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import aclosing, suppress
from typing import Any, Protocol

from .. import events
from .._base.errors import Failure
from .._base.iterate import Source
from .._base.limits import Limits
from .._base.tasks import is_failure
from .._translator import Translator
from .._wire.answers import Decision, ToolOutput, wire_id_of
from .._wire.messages import UNCONFIRMED_TEXT, shown_calls
from .._wire.parts import UIMessage
from .._wire.repair import as_ongoing
from .._wire.request import calls_of
from .arguments import GivenToTools
from .calling import Caller, Events, Paused, is_pause
from .echo import Echo
from .interaction import Answer, Answerer, Interaction, Question
from .names import mark_of_names, name_of
from .open_calls import OpenCalls, ToolCall
from .questions import PageQuestions
from .replay import Replay
from .tools import Tool, specs_of


class _Config(Protocol):
    """A `RunConfig`, whose agent is a function of `Run`."""

    @property
    def agent(self) -> Callable[[Any], Any]: ...
    @property
    def name(self) -> str | None: ...
    @property
    def tools(self) -> Sequence[Tool[..., Any]]: ...
    @property
    def limits(self) -> Limits: ...
    @property
    def answer_timeout(self) -> float | None: ...


class Run(GivenToTools):
    """One turn of an agent. A tool gets it too, through a parameter annotated `Run`."""

    def __init__(
        self,
        config: _Config,
        translator: Translator,
        *,
        context: Any,
        interaction: Interaction | None,
        owner: str | None = None,
        chat_owner: str | None = None,
    ) -> None:
        request, turn, limits = translator.request, translator.context, config.limits
        assert request is not None
        self.request = request
        """The `ChatRequest` that began this turn."""
        self.id: str = turn.desk.turn_id if turn.desk else secrets.token_hex(12)
        """The turn's id, which stays when another worker takes the turn over. A key for billing."""
        self.context = context
        """`RunInput.context`, or under `ChatApp` the HTTP request or the `context` of its `run`."""
        self.owner = owner
        """Who asked for this turn, under a `ChatApp` with `history`."""
        self.chat_owner = chat_owner
        """Who began the chat. In a shared chat, `owner` may be someone else."""
        self.tools = config.tools
        """The tools of the `RunConfig`, to hand to a model."""
        self._agent = config.agent
        self._translator = translator
        self._recorder = translator.record()
        self._answerer = Answerer(interaction, config.answer_timeout)
        tools = specs_of(config.tools)
        marks = {
            name: mark_of_names(config.name)
            if config.name
            else mark_of_names(name_of(config.agent), *tool.identity)
            for name, tool in tools.items()
        }
        self._replay = Replay(request, tools, limits)
        self._caller = Caller(self, tools, marks, turn, limits, self._answerer, self._replay)
        self._open_calls = OpenCalls(list(tools))
        self._questions = None
        if self._answerer.is_page:
            self._questions = PageQuestions(request, limits, believed=self._replay.believed)
        self._unclosed: set[Events] = set()
        """An agent that is closed at a `yield` does not close what it was iterating."""

        # Of the calls from earlier turns, only those that are to run now have surely not begun.
        to_run = {wire_id_of(each) for each in request.decisions if self._caller.is_own(each)}
        turn.own_tools = tools.keys()
        for call in calls_of(request):
            if call.status in ("running", "answered") and call.wire_id not in to_run:
                turn.started[call.id] = None

    @property
    def text(self) -> str:
        """The text of the last user message."""
        return self.request.text

    @property
    def messages(self) -> list[UIMessage]:
        """The conversation up to this moment, with all that the agent has yielded."""
        answer, history = self._recorder.message, self.request.history
        if not answer["parts"]:
            return list(history)
        if self._translator.ended:
            return [*history, answer]
        return as_ongoing([*history, answer], self._translator.context.unconfirmed)

    @property
    def decisions(self) -> Sequence[Decision]:
        """The answers to the last pause. Those about `tools` are carried out already."""
        return self.request.decisions

    @property
    def usage(self) -> Mapping[str, Any]:
        """This turn's usage so far, with the keys of the `usage` events."""
        return self._translator.usage

    @property
    def usage_complete(self) -> bool:
        """In `on_finish`, false if a Stop or a kill may have cut `usage` short."""
        return not self._translator.was_interrupted

    @property
    def failure(self) -> Failure | None:
        """In `on_finish`, why the turn failed."""
        return self._translator.failure

    @property
    def open_calls(self) -> list[ToolCall]:
        """The calls that the agent has yielded, and that have no result yet."""
        return self._open_calls.calls()

    @property
    def results(self) -> Mapping[str, ToolOutput]:
        """What `tools` have given in this run, by call id."""
        return self._caller.results

    @property
    def call_id(self) -> str:
        """Inside a tool, the id of its call: for `events.subagent`, say."""
        if (call := self._caller.current) is None:
            raise RuntimeError("run.call_id is for a tool that has a parameter annotated Run")
        return call.call_id

    def emit(self, event: Any) -> Awaitable[None]:
        """From inside a tool, send any event at once. An async tool must await it."""
        if self._caller.outbox is None:
            raise RuntimeError("run.emit is for a tool that has a parameter annotated Run")
        return self._caller.outbox.send(event)

    async def call_tools(self, concurrency: int = 1) -> AsyncIterator[events.Event]:
        """Run the open calls in order, `concurrency` at once. Yield the events that this gives.

        If a call must wait for the page, the others run, and then the agent's run ends here.
        """
        if not (isinstance(concurrency, int) and concurrency > 0):
            raise ValueError(f"concurrency must be a positive integer, not {concurrency!r}")
        calls = []
        for call in self.open_calls:
            # A model has read the earlier results, so its call is new, whatever its id.
            is_new = self._open_calls.is_from_model(call.call_id)
            self._open_calls.close(call.call_id)
            if not is_new and (result := self._replay.take(call)):
                self._caller.results[call.call_id] = result
            else:
                calls.append(call)
        for call in calls:
            if title := self._caller.title(call):
                yield events.tool_call(call.call_id, call.name, title=title)
        results = self._caller.run_all([(call, None) for call in calls], concurrency)
        self._unclosed.add(results)
        async for event in results:
            yield event
        self._unclosed.discard(results)
        if self._caller.is_pausing:
            raise Paused

    async def ask(
        self, question: str, *, choices: Iterable[str] = (), timeout: float | None = None
    ) -> Answer:
        """Ask a person. With nobody to answer, the answer's status is `unavailable`."""
        if self._questions is not None:
            return self._ask_page(self._questions, {"question": question, "choices": list(choices)})
        return await self._answerer.put("ask", _question(question, choices), timeout)

    async def confirm(self, step: str, *, timeout: float | None = None) -> bool:
        """Ask whether to take an optional step. With no clear yes, it is declined."""
        if self._questions is not None:
            return (
                self._ask_page(self._questions, {"question": step, "confirm": True}).value is True
            )
        return (await self._answerer.put("confirm", _question(step), timeout)).value is True

    def _ask_page(self, questions: PageQuestions, input: dict[str, Any]) -> Answer:
        answer = questions.ask(input, self._caller.current)
        if isinstance(answer, Answer):
            return answer
        self._caller.for_browser.append(answer)
        raise Paused

    def _ending(self) -> Iterator[events.Event]:
        """The requests with which the run pauses, or else what became of unconfirmed answers."""
        caller, turn = self._caller, self._translator.context
        if caller.is_pausing:
            if self.tools and not turn.is_trusted:
                turn.receipt = self._replay.receipt(self._recorder.message, caller.asking)
            yield from (*caller.cards, *caller.for_browser)
        elif unused := {wire_id_of(d) for d in turn.unconfirmed if d.approved and caller.is_own(d)}:
            for call in list(shown_calls(self._recorder.message)):
                if call.status == "answered" and call.wire_id in unused:
                    yield events.tool_result(call.id, UNCONFIRMED_TEXT, is_error=True)

    def _is_partly_answered(self) -> bool:
        """Some cards still wait, and a model cannot go on from a call without a result."""
        waiting = {call.name for call in calls_of(self.request) if call.status == "asking"}
        is_answer = self.request.decisions or self.request.tool_outputs or self._replay.asking
        return bool(is_answer) and any(tool.name in waiting for tool in self.tools)


async def run_events(
    run: Run, first: Iterable[events.Event] = (), *, starts_agent: bool = True
) -> AsyncGenerator[Any, None]:
    see = run._open_calls.see
    for early in first:
        yield early
    async with aclosing(run._caller.resume(run.request.decisions)) as results:
        async for result in results:
            yield see(result)

    if starts_agent and not (run._caller.is_pausing or run._is_partly_answered()):
        source: Source[Any] = Source([])
        echo, failure = Echo(run.request), None
        try:
            produced: Any = run._agent(run)
            if inspect.iscoroutine(produced):
                produced = await produced
            source = Source([produced] if isinstance(produced, str) else produced or [])
            async for event in source:
                if echo.is_over:
                    yield see(event)
                else:
                    for each in echo.sift(event):
                        yield see(each)
        except BaseException as error:
            if not (is_pause(error) or is_failure(error)):
                raise
            failure = None if is_pause(error) else error
        finally:
            while run._unclosed:
                with suppress(RuntimeError):  # It is running in a task of the agent's own.
                    await run._unclosed.pop().aclose()
            await source.aclose()
        for event in echo.release():
            yield see(event)
        if failure is not None:
            raise failure

    for event in run._ending():
        yield event


def _question(text: str, choices: Iterable[str] = ()) -> Question:
    return Question(f"question-{secrets.token_hex(6)}", text, tuple(choices))
