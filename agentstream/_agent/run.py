"""What an agent is given: its input, its tools and a way to ask."""

import secrets
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from typing import Any

from .. import events
from .._base.errors import Failure
from .._base.limits import Limits
from .._translator import Translator
from .._wire.parts import UIMessage
from .._wire.request import ChatRequest, Decision, ToolOutput
from .calling import Caller, Paused
from .given import GivenToTools
from .interaction import Answer, Answerer, Question
from .open_calls import OpenCalls, ToolCall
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
        self.tools = tools
        self._answerer = answerer
        names = [tool.name for tool in tools]
        self._replay = Replay(request, names, limits)
        self._caller = Caller(self, tools, limits, self._answerer, self._replay)
        self._open_calls = OpenCalls(names)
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
        return [*self.request.history, answer] if answer["parts"] else list(self.request.history)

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

    async def call_tools(self) -> AsyncIterator[events.Event]:
        """Run the open calls in order. Yield each event that this gives.

        If a call must wait for an approval, the others run, and then the agent's run ends here.
        """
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
        for call in calls:
            async for event in self._caller.run(call):
                yield event
        if self._caller.cards:
            raise Paused

    async def ask(
        self, question: str, *, choices: Iterable[str] = (), timeout: float | None = None
    ) -> Answer:
        """Ask a person. With nobody to answer, the answer's status is `unavailable`."""
        return await self._answerer.put("ask", _question(question, choices), timeout)

    async def confirm(self, step: str, *, timeout: float | None = None) -> bool:
        """Ask whether to take an optional step. With no clear yes, it is declined."""
        return (await self._answerer.put("confirm", _question(step), timeout)).value is True

    def _cards(self) -> list[events.ApprovalRequest]:
        """The requests with which the run ends."""
        cards = self._caller.cards
        receipt = self._replay.receipt(self._recorder.message) if cards else ""
        return [card | {"approvalId": f"{card['approvalId']}.{receipt}"} for card in cards]


def _question(text: str, choices: Iterable[str] = ()) -> Question:
    return Question(f"question-{secrets.token_hex(6)}", text, tuple(choices))
