"""`useChat` in Python: what a person can do in one tab."""

import json
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, Self

from starlette.types import ASGIApp

from .._wire.messages import MessagePart, ShownCall, agent_id, shown_calls, tool_name
from .._wire.parts import SdkVersion, UIMessage, check_version
from ._chat_state import ChatState
from ._draft import new_id
from ._driver import ActionDriver, Options, Submission, fetch
from ._javascript import through_javascript
from ._locate import locate
from ._page import give_decision, give_output, id_to_submit, sends_automatically
from ._reply import Action, Reply


class ChatClient:
    """One browser tab, which chats as the last release of `sdk_version` does.

    - `backend` is an ASGI app, called in process, or an `http` or `https` URL.
    - `path` is the chat's route, and is added to a URL's own path. By default it is `/` for a
      `ChatApp`, a URL's own path if it has one, and otherwise `/api/chat`.
    - `id` and `messages` are the chat's id, by default random, and its loaded history.
    - `headers` and `body` are added to every request.
    - `tools` stands for the page's `onToolCall`. It maps a tool's name to a function, sync or
      async, from the call's input to its output.
    - `auto_send` sends outputs and approvals as the two `sendAutomaticallyWhen` helpers do. Turn it
      off if your page uses neither.
    - `max_requests` is the most requests that one action may lead to.
    - `check` fails an action on a violation whose severity is `error`.
    - `timeout` is the seconds to wait for the next frame. Keepalive comments do not count.
    - `last_message_only` posts `message` in place of `messages`, for a server with a history.

    `async with ChatClient(app)` also runs the app's lifespan.
    """

    def __init__(
        self,
        backend: ASGIApp | str,
        path: str | None = None,
        *,
        sdk_version: SdkVersion = 6,
        id: str | None = None,
        messages: Iterable[UIMessage] = (),
        headers: Mapping[str, str] | None = None,
        body: Mapping[str, Any] | None = None,
        tools: Mapping[str, Callable[[Any], Any]] | None = None,
        auto_send: bool = True,
        max_requests: int = 10,
        check: bool = True,
        timeout: float | None = 30.0,
        last_message_only: bool = False,
    ) -> None:
        check_version(sdk_version)
        if not (timeout is None or timeout > 0):
            raise ValueError(f"timeout must be positive or None, not {timeout!r}")
        if max_requests < 1:
            raise ValueError(f"max_requests must be at least 1, not {max_requests!r}")
        for name, tool in (tools or {}).items():
            if not callable(tool):
                raise TypeError(f"tools[{name!r}] must be a function from input to output")
        transport, target = locate(backend, path, timeout)
        self._options = Options(
            transport=transport,
            target=target,
            chat_id=new_id() if id is None else id,
            headers=headers or {},
            body=through_javascript(body or {}),
            tools=tools or {},
            auto_send=auto_send,
            max_requests=max_requests,
            check=check,
            timeout=timeout,
            last_message_only=last_message_only,
        )
        self._chat = ChatState(sdk_version)
        self._driver: ActionDriver | None = None
        self._lifespan = AsyncExitStack()
        self.messages = list(messages)

    async def __aenter__(self) -> Self:
        await self._lifespan.enter_async_context(self._options.transport.running())
        return self

    async def __aexit__(self, *raised: Any) -> None:
        await self._lifespan.__aexit__(*raised)

    @property
    def id(self) -> str:
        """The chat's id."""
        return self._options.chat_id

    @property
    def messages(self) -> list[UIMessage]:
        """What the page holds. Change or assign it to stand for a reload, or a forged history."""
        return self._chat.messages

    @messages.setter
    def messages(self, messages: list[UIMessage]) -> None:
        self._require_idle()
        for index, message in enumerate(messages := through_javascript(messages)):
            if not isinstance(message, dict) or not {"id", "role", "parts"} <= message.keys():
                raise ValueError(f"messages[{index}] must have an id, a role and parts")
        self._chat.messages[:] = messages

    def send(
        self,
        text: str | None = None,
        *,
        files: Iterable[Mapping[str, Any]] = (),
        metadata: Any = None,
        message_id: str | None = None,
        headers: Mapping[str, str] | None = None,
        body: Mapping[str, Any] | None = None,
    ) -> Action:
        """`sendMessage`: send a message, or edit `message_id`.

        With no text or files, it submits the chat as it stands.
        """
        if not isinstance(text, str | None):
            raise TypeError(f"text must be a string, not a {type(text).__name__}")
        parts = [{"type": "file", **file} for file in files]
        body = through_javascript(body)
        parts += [] if text is None else [{"type": "text", "text": text}]

        def submit() -> Submission:
            self._require_idle()
            if not parts:
                id = id_to_submit(self._chat)
                return Submission("submit-message", id, headers, body, carries_decision=True)
            extra = {} if metadata is None else {"metadata": metadata}
            message = {"parts": parts, "id": message_id or new_id(), "role": "user", **extra}
            index = len(self.messages) if message_id is None else self._index(message_id)
            if message_id is not None and self.messages[index]["role"] != "user":
                raise ValueError(f"Only a user's message can be edited, and {message_id!r} is not")
            self.messages[index:] = [through_javascript(message)]
            return Submission("submit-message", message_id, headers, body)

        return self._act(submit)

    def approve(
        self,
        call: str | None = None,
        *,
        reason: str | None = None,
        edits: Mapping[str, Any] | None = None,
    ) -> Action:
        """Approve a call, given its id or its tool's name; by default, the only one waiting.

        This is `addToolApprovalResponse`, or on version 5 the tool output `{approved, reason}`.
        `edits` are new values for fields of the call's input.
        """
        return self._decide(call, True, reason, edits)

    def deny(self, call: str | None = None, *, reason: str | None = None) -> Action:
        """Deny a call, which is chosen as in `approve`."""
        return self._decide(call, False, reason)

    def answer(
        self, call: str | None = None, output: Any = None, *, error: str | None = None
    ) -> Action:
        """Give a browser tool's output, or its error text. The call is chosen as in `approve`."""
        if output is not None and error is not None:
            raise TypeError("Give an output or an error, not both")
        output = through_javascript(output)

        def submit() -> Submission | None:
            id = self._waiting(call, "an output", lambda shown: shown.awaits_output)["toolCallId"]
            return self._follow_up(give_output(self._chat, id, output=output, error=error))

        return self._act(submit)

    def regenerate(
        self,
        message_id: str | None = None,
        *,
        headers: Mapping[str, str] | None = None,
        body: Mapping[str, Any] | None = None,
    ) -> Action:
        """Drop a reply (by default the last) and all that follows it, and ask again."""
        body = through_javascript(body)

        def submit() -> Submission:
            self._require_idle()
            if not self.messages:
                raise ValueError("There is no message to regenerate")
            index = len(self.messages) - 1 if message_id is None else self._index(message_id)
            del self.messages[index if self.messages[index]["role"] == "assistant" else index + 1 :]
            return Submission("regenerate-message", message_id, headers, body)

        return self._act(submit)

    def resume(self, *, headers: Mapping[str, str] | None = None) -> Action:
        """`resumeStream`: `GET {path}/{id}/stream`. To imitate a reload, assign `messages` first.

        The reply's `status` is 204 if nothing is running.
        """

        def submit() -> Submission:
            self._require_idle()
            return Submission("resume-stream", headers=headers)

        return self._act(submit)

    async def load(self) -> dict[str, Any]:
        """Load the chat from `GET {path}/{id}` into `messages`. Returns the whole JSON reply."""
        __tracebackhide__ = True
        chat: dict[str, Any] = json.loads(await fetch(self._options, "GET"))
        self.messages = chat["messages"]
        self._chat.disconnected = self._chat.undelivered = None
        return chat

    async def stop(self, *, on_server: bool = False) -> None:
        """Close the open connection, if any. That is all that the real `stop()` does.

        With `on_server`, first `POST {path}/{id}/stop`, which ends a run that could be resumed.
        """
        __tracebackhide__ = True
        if on_server:
            await fetch(self._options, "POST", "stop")
        if self._driver:
            await self._driver.stop()

    def _decide(
        self,
        call: str | None,
        approved: bool,
        reason: str | None,
        edits: Mapping[str, Any] | None = None,
    ) -> Action:
        decision = {"approved": approved, **({} if reason is None else {"reason": reason})}

        def submit() -> Submission | None:
            part = self._waiting(call, "approval", lambda shown: shown.status == "asking")
            if edits is not None:
                self._chat.edits[part["toolCallId"]] = through_javascript(dict(edits))
            id = give_decision(self._chat, part, decision)
            return self._follow_up(id, carries_decision=True)

        return self._act(submit)

    def _act(self, submit: Callable[[], Submission | None]) -> Action:
        @asynccontextmanager
        async def connection() -> AsyncIterator[Reply]:
            __tracebackhide__ = True
            submission, driver = submit(), ActionDriver(self._options, self._chat)
            if submission:
                self._driver = driver
            async with driver.started(submission) as reply:
                yield reply

        return Action(connection())

    @property
    def _busy(self) -> bool:
        return self._driver is not None and self._driver.active

    def _require_idle(self) -> None:
        if self._busy:
            raise RuntimeError("A response is still open: read it to its end, or `await stop()`")

    def _follow_up(self, message_id: str, *, carries_decision: bool = False) -> Submission | None:
        if self._options.auto_send and not self._busy and sends_automatically(self._chat):
            return Submission("submit-message", message_id, carries_decision=carries_decision)
        return None

    def _index(self, message_id: str) -> int:
        index = self._chat.index(message_id)
        if index is None:
            raise ValueError(f"The chat has no message with the id {message_id!r}")
        return index

    def _waiting(
        self, wanted: str | None, what: str, waits: Callable[[ShownCall], bool]
    ) -> MessagePart:
        message = self._chat.last_reply
        parts = [call.part for call in shown_calls(message) if waits(call)] if message else []
        found = [part for part in parts if wanted in (None, part["toolCallId"])]
        found = found or [part for part in parts if agent_id(part["toolCallId"]) == wanted]
        found = found or [part for part in parts if tool_name(part) == wanted]
        if len(found) == 1:
            return found[0]
        named = "" if wanted is None else f" with the id or name {wanted!r}"
        waiting = ", ".join(f"{tool_name(part)!r} ({part['toolCallId']!r})" for part in parts)
        raise AssertionError(
            f"Expected one call{named} to wait for {what}. Waiting: {waiting or 'none'}"
        )
