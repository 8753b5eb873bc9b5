"""One thing that a person does, and the requests that follow from it."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from copy import deepcopy
from dataclasses import dataclass
from inspect import isawaitable
from typing import Any, NamedTuple
from urllib.parse import quote

import anyio
from anyio.abc import TaskGroup

from .._base.json import dumps
from .._wire.parts import UIMessage
from ._chat_state import ChatState
from ._checker.wire import DONE
from ._draft import Draft, Frame
from ._exchange import Exchange
from ._javascript import through_javascript
from ._judge import find_violations, read_frame, require_sound
from ._page import give_output, sends_automatically
from ._reply import Reply
from ._transport import Request, Transport, task_group


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    transport: Transport
    target: str
    chat_id: str
    headers: Mapping[str, str]
    body: Mapping[str, Any]
    tools: Mapping[str, Callable[[Any], Any]]
    auto_send: bool
    max_requests: int
    check: bool
    timeout: float | None
    last_message_only: bool

    def headers_with(self, more: Mapping[str, str] | None) -> dict[str, str]:
        given = [("accept", "*/*"), *self.headers.items(), *(more or {}).items()]
        return {name.lower(): value for name, value in given}

    def chat_route(self, name: str = "") -> str:
        path, mark, query = self.target.partition("?")
        chat = quote(self.chat_id, safe="!*'()")
        return f"{path.rstrip('/')}/{chat}/{name}".rstrip("/") + mark + query


class Submission(NamedTuple):
    trigger: str
    message_id: str | None = None
    headers: Mapping[str, str] | None = None
    body: Mapping[str, Any] | None = None
    carries_decision: bool = False


class ActionDriver:
    def __init__(self, options: Options, chat: ChatState) -> None:
        self.reply = Reply(self)
        self._options = options
        self._chat = chat
        self._exchange: Exchange | None = None
        self._closing = anyio.Lock()
        self._stopped = False
        self._ended = False
        self._message: UIMessage | None = None
        self._tasks: TaskGroup
        self._submission: Submission
        self._draft: Draft

    @property
    def active(self) -> bool:
        return self._exchange is not None

    @property
    def message(self) -> UIMessage | None:
        return self._message if self._ended else self._chat.last_reply

    @asynccontextmanager
    async def started(self, submission: Submission | None) -> AsyncIterator[Reply]:
        __tracebackhide__ = True
        carries_decision = submission and submission.carries_decision
        index = self._chat.index(self._chat.undelivered)
        async with task_group() as self._tasks:
            try:
                if submission:
                    await self._open(submission)
                yield self.reply
                await self.stop()
                if carries_decision:
                    self._chat.note_delivery(index, failed=self.reply.error is not None)
            finally:
                await self._abandon()

    async def next_frame(self) -> Frame | None:
        __tracebackhide__ = True
        try:
            while exchange := self._exchange:
                data = await self._next_event(exchange)
                if data is None:
                    await self._finish(exchange)
                elif frame := await self._apply(data):
                    return frame
        except BaseException:
            await self._abandon()
            raise
        self._end()
        return None

    async def stop(self) -> None:
        __tracebackhide__ = True
        self._stopped = True
        if self._exchange:
            await self._finish(self._exchange)
        self._end()

    async def _open(self, submission: Submission) -> None:
        request = self._request(submission)
        options = self._options
        self._submission = submission
        self._draft = self._chat.begin(submission.trigger, submission.message_id)
        exchange = Exchange(options.transport, request, self._tasks, options.timeout)
        self._exchange = exchange
        await exchange.open()
        if exchange.head:
            self.reply.status, self.reply.headers = exchange.head

    def _request(self, submission: Submission) -> Request:
        options = self._options
        headers = options.headers_with(submission.headers)
        if submission.trigger == "resume-stream":
            return Request("GET", options.chat_route("stream"), headers, b"")
        body: dict[str, Any] = {
            **options.body,
            **(submission.body or {}),
            "id": options.chat_id,
            "messages": self._chat.messages,
            "trigger": submission.trigger,
            "messageId": submission.message_id,
        }
        if submission.message_id is None:
            del body["messageId"]
        if edits := self._chat.take_edits():
            body["edits"] = edits
        if options.last_message_only:
            body["message"] = next(reversed(body.pop("messages")), None)
        body = through_javascript(body)
        self.reply.requests.append(body)
        headers.setdefault("content-type", "application/json")
        return Request("POST", options.target, headers, dumps(body))

    async def _next_event(self, exchange: Exchange) -> str | None:
        try:
            return await exchange.next_event()
        except ConnectionError:
            self._chat.disconnected = self._draft
            raise

    async def _apply(self, data: str) -> Frame | None:
        # The client stops reading at an error. What follows is read only to be checked.
        if self.reply.error is not None or data == DONE:
            return None
        try:
            frame = read_frame(data, self._chat.sdk_version)
            self._draft.feed(frame)
        except ValueError as refusal:
            self.reply.error = f"The client refused a frame: {refusal}"
            return None
        self.reply.error = self._draft.reducer.error
        self.reply.frames.append(frame)
        if frame["type"] == "tool-input-available" and not frame.get("providerExecuted"):
            await self._call_tool(frame)
        return frame

    async def _call_tool(self, call: Frame) -> None:
        if tool := self._options.tools.get(call["toolName"]):
            output = tool(deepcopy(call["input"]))
            output = through_javascript(await output if isawaitable(output) else output)
            give_output(self._chat, call["toolCallId"], output=output)

    async def _finish(self, exchange: Exchange) -> None:
        """Close and check a response, and then send again if a stock helper would."""
        __tracebackhide__ = True
        async with self._closing:  # `stop` may come from another task than the reader's.
            if exchange is not self._exchange:
                return
            self._chat.end()
            try:
                await exchange.aclose()
            finally:
                self._exchange = None
        resumed_nothing = exchange.request.method == "GET" and self.reply.status == 204
        if resumed_nothing or exchange.head is None:
            return
        found = find_violations(exchange, self._draft, self._chat.sdk_version)
        self.reply.violations += found
        if self._options.check:
            require_sound(exchange, found, self._chat.sdk_version)
        if self._stopped or self.reply.error is not None or not self._options.auto_send:
            return
        message = self._chat.last_reply
        if message and sends_automatically(self._chat):
            if len(self.reply.requests) >= self._options.max_requests:
                raise _loop_error(message, len(self.reply.requests))
            again = self._submission._replace(trigger="submit-message", message_id=message["id"])
            await self._open(again)

    async def _abandon(self) -> None:
        exchange, self._exchange = self._exchange, None
        if exchange:
            self._chat.end()
            await exchange.abandon()
        self._end()

    def _end(self) -> None:
        if not self._ended:
            self._message = through_javascript(self._chat.last_reply)
            self._ended = True


async def fetch(options: Options, method: str, route: str = "") -> bytes:
    """The body of a response that is no stream."""
    request = Request(method, options.chat_route(route), options.headers_with(None), b"")
    async with task_group() as tasks:
        exchange = Exchange(options.transport, request, tasks, options.timeout)
        try:
            await exchange.open()
            await exchange.read_body()
            await exchange.aclose()
        finally:
            await exchange.abandon()
    return bytes(exchange.body)


def _loop_error(message: UIMessage, requests: int) -> AssertionError:
    last = next(part for part in reversed(message["parts"]) if "toolCallId" in part)
    return AssertionError(
        f"Request loop: after {requests} requests (max_requests), the auto-send helpers would "
        "send again, because the last step holds only answered calls, such as "
        f"{last['toolCallId']!r} ({last['state']}). End the turn with a start-step and some text, "
        "or pass auto_send=False if your page sets no sendAutomaticallyWhen."
    )
