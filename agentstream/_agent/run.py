"""What an agent is given: its input, its tools and a way to ask."""

import secrets
from collections.abc import AsyncIterator, Awaitable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from .. import events
from .._base.errors import Failure
from .._base.limits import Limits
from .._translator import Translator
from .._wire.messages import Ongoing
from .._wire.parts import UIMessage
from .._wire.request import ChatRequest, Decision, ToolOutput
from .arguments import GivenToTools
from .calling import Caller, Events, Paused
from .interaction import Answer, Answerer, Question
from .open_calls import OpenCalls, ToolCall
from .questions import PageQuestions
from .replay import Replay
from .tools import Tool


class Run(GivenToTools):
    """One turn of an agent. A tool gets it too, through a parameter annotated `Run`."""

    def __init__(
        self,
        tools: Sequence[Tool[..., Any]],
        limits: Limits,
        request: ChatRequest,
        context: Any,
        answerer: Answerer,
        translator: Translator,
        owner: str | None,
    ) -> None:
        self.request = request
        self.context = context
        """`RunInput.context`, or under `ChatApp` the HTTP request or the `context` of its `run`."""
        self.owner = owner
        """Whose turn this is, under a `ChatApp` with `history`."""
        self.chat_owner: str | None = None
        """Who began the chat. In a shared chat, `owner` may be someone else."""
        self.tools = tools
        self._answerer = answerer
        names = [tool.name for tool in tools]
        self._replay = Replay(request, tools, limits)
        self._caller = Caller(self, tools, limits, self._answerer, self._replay)
        self._open_calls = OpenCalls(names)
        believed = self._replay.believed
        self._questions = (
            PageQuestions(request, limits, believed=believed) if answerer.is_page else None
        )
        self._unclosed: set[Events] = set()
        """An agent that is closed at a `yield` does not close what it was iterating."""
        self._translator = translator
        self._recorder = translator.record()

    @property
    def text(self) -> str:
        """The text of the last user message."""
        return self.request.text

    @property
    def messages(self) -> list[UIMessage]:
        """The conversation up to this moment, with all that the agent has yielded."""
        answer = self._recorder.message
        return Ongoing([*self.request.history, answer] if answer["parts"] else self.request.history)

    @property
    def decisions(self) -> Sequence[Decision]:
        """The answers to the last pause. Those about `tools` are carried out already."""
        return self.request.decisions

    @property
    def usage(self) -> Mapping[str, Any]:
        """This turn's usage so far, with the keys of the `usage` events."""
        return self._translator.usage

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
        """Run the open calls in order, this many at once. Yield each event that this gives.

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

    def _pause(self) -> Iterator[events.Event]:
        """The requests with which the run ends."""
        caller = self._caller
        if not caller.is_pausing:
            return
        receipt = self._replay.receipt(self._recorder.message, caller.asking)
        for card in caller.cards:
            yield card | {"approvalId": f"{card['approvalId']}.{receipt}"}
        needs_receipt = caller.for_browser and self.tools and not self.request._trusted
        if needs_receipt and (signed := self._replay.signed(receipt, self._translator.message_id)):
            yield events.metadata({"receipt": signed})
        yield from caller.for_browser


def _question(text: str, choices: Iterable[str] = ()) -> Question:
    return Question(f"question-{secrets.token_hex(6)}", text, tuple(choices))
