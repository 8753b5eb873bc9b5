"""`ChatApp`: its options, who may use a chat, and the routes that send, resume and stop."""

import inspect
import secrets
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Protocol

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from .._agent.config import Agent, RunConfig, as_config
from .._agent.input import ui_message
from .._agent.interaction import Interaction
from .._agent.result import RunResult
from .._agent.run import Run
from .._approvals.decisions import read_request
from .._approvals.ids import Secret, read_keys
from .._base.errors import RequestError
from .._base.limits import DEFAULT_APPROVAL_TTL, check_periods
from .._base.tasks import logged, off_loop_if_large
from .._translator import Outcome
from .._turn.turn import OnFinish
from .._wire.parts import SdkVersion, UIMessage, check_version
from .._wire.request import answers_a_call, decode_body, read_last_message
from ..history import History
from ..stores import MemoryStore, Store
from .access import Access, Authorize, ChatAction, Owner
from .chat_routes import ChatRoutes
from .chats import Chats
from .conversation import Conversation, PostedConversation, Requester
from .follower import follow
from .http import NO_STORE, ChunkStream, checked_chat_id, checked_text, read_body
from .mounting import CHAT, Endpoint, fastapi_router, starlette_routes, when_responding
from .producer import Producer
from .runs import Adopt, Runs
from .settings import Settings
from .stored_chat import asking

if TYPE_CHECKING:
    from fastapi import APIRouter


class OnFinishWithRun(Protocol):
    def __call__(self, message: UIMessage, outcome: Outcome, /, *, run: Run) -> object: ...


class ChatApp:
    """The backend of `useChat` as an ASGI app. An answer goes on when its reader leaves.

    `authorize(request, chat_id)` is asked on every route. With `history` and `owner`, the server
    keeps the chats, and without `authorize` each is for whoever began it. The agent finds the HTTP
    request in `run.context`. `on_finish(message, outcome)` also gets `run`, if it has a parameter
    so named.
    """

    def __init__(
        self,
        agent_or_config: Agent | RunConfig,
        *,
        authorize: Authorize | None = None,
        share: Authorize | None = None,
        history: History | None = None,
        owner: Owner | None = None,
        store: Store | None = None,
        secret: Secret | None = None,
        on_finish: OnFinish | OnFinishWithRun | None = None,
        interaction: Interaction | None = None,
        when_busy: Literal["refuse", "interrupt"] = "refuse",
        recover: bool = False,
        sdk_version: SdkVersion = 6,
        approval_ttl: float = DEFAULT_APPROVAL_TTL,
        keepalive: float | None = 15.0,
        send_timeout: float | None = 30.0,
    ) -> None:
        if (history is not None) != callable(owner) or isinstance(history, str):
            raise TypeError(
                "history and owner come together: a History, and a function of (request)"
            )
        if not (callable(authorize) or (authorize is None and history is not None)):
            raise TypeError("authorize must be a function of (request, chat_id), or allow_all")
        if share is not None and history is None:
            raise TypeError("share needs a history, which knows whose chat it is")
        if secret is None and history is None and store is not None and store.shared:
            raise ValueError("A shared store needs a secret: every worker must sign with one key")
        if when_busy not in ("refuse", "interrupt"):
            raise ValueError(f"when_busy must be 'refuse' or 'interrupt', not {when_busy!r}")
        if recover and history is None:
            raise ValueError("recover needs a history, from which a turn can be continued")
        check_version(sdk_version)
        check_periods(keepalive=keepalive, send_timeout=send_timeout, approval_ttl=approval_ttl)
        self._settings = settings = Settings(
            config=as_config(agent_or_config),
            store=MemoryStore() if store is None else store,
            history=history,
            keys=read_keys(secrets.token_bytes(32) if secret is None else secret),
            approval_ttl=approval_ttl,
            sdk_version=sdk_version,
            on_finish=on_finish,
            wants_run=bool(on_finish and "run" in inspect.signature(on_finish).parameters),
            interaction=interaction,
            interrupts=when_busy == "interrupt",
            recover=recover,
        )
        self._limits = settings.config.limits
        self._access = Access(owner, authorize, share)
        self._stream = partial(ChunkStream, keepalive=keepalive, send_timeout=send_timeout)
        self._runs = Runs(settings)
        self._chats = None if history is None else Chats(history, settings, self._runs)
        self._endpoints = self._make_endpoints()
        self._router = Router(self.routes("/"), redirect_slashes=False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._router(scope, receive, send)

    def routes(self, path: str = "/api/chat") -> list[Route]:
        """Its routes under `path`. A `Mount` would redirect a request for `path` itself."""
        return starlette_routes(self._endpoints, path)

    def add_to(self, app: Starlette, path: str = "/api/chat") -> None:
        """Add its routes to an app, ahead of static files."""
        app.router.routes[:0] = self.routes(path)

    def router(self) -> "APIRouter":
        """For FastAPI's `include_router(..., prefix=...)`, under the app's dependencies."""
        return fastapi_router(self._endpoints)

    async def is_running(self, chat_id: str) -> bool:
        """Whether a resume would replay a message, which loaded history must then leave out."""
        if self._chats is not None and self._settings.recover:
            return (await self._chats.load(chat_id))[1]
        return await self._settings.store.running(chat_id) is not None

    async def run(
        self,
        chat_id: str,
        message: str | Mapping[str, Any],
        *,
        owner: str | None = None,
        context: Any = None,
    ) -> RunResult:
        """A turn with no HTTP request. A page can attach to it, stop it, and answer its cards.

        `owner` is needed for a chat that is new to the history. Raises `RequestError` where a page
        would be refused, and `StoreError` where it would get 503.
        """
        given = {"role": "user", "content": message} if isinstance(message, str) else message
        fields = decode_body({"id": chat_id, "messages": [ui_message(given, 0)]}, self._limits)
        if fields["messages"][0]["role"] != "user":
            raise ValueError("message must be a string, or a message with the role 'user'")
        owner = None if owner is None else checked_text("owner", owner)
        requester = Requester(self._checked_id(chat_id), owner, context, owner)
        if self._chats is not None and owner is None:
            if (chat := await asking(self._chats.history.chat(chat_id))) is None:
                raise ValueError("A new chat needs an owner")
            requester = replace(requester, owner=chat.owner, chat_owner=chat.owner)
        producer = await self._start(requester, fields, 0)

        async def work(adopt: Adopt) -> None:
            adopt(producer)

        await self._runs.host(work)
        return producer.result

    async def drain(self, timeout: float) -> None:
        """Refuse new runs with 503, wait this long for running ones, then end and save the rest."""
        await self._runs.drain(timeout)

    def _make_endpoints(self) -> list[Endpoint]:
        posted = {"id": "string", "messages": "array", "trigger": "string", "messageId": "string"}
        posted |= {"message": "object"} if self._chats else {}
        endpoints = [
            Endpoint("POST", "", "Send a message, and stream its answer", self._send, body=posted),
            Endpoint("GET", f"{CHAT}/stream", "Replay and follow the running answer", self._resume),
            Endpoint(
                "POST",
                f"{CHAT}/stop",
                "Stop the answer",
                self._stop,
                204,
                body={"messageId": "string"},
            ),
        ]
        if self._chats is None:
            return endpoints
        chats = ChatRoutes(self._chats, self._access.user, self._admit)
        return [
            *endpoints,
            Endpoint("GET", "", "List the user's chats", chats.list, query=("limit", "cursor")),
            Endpoint("GET", CHAT, "Load a chat", chats.load),
            Endpoint("PATCH", CHAT, "Rename a chat", chats.rename, 204, body={"title": "string"}),
            Endpoint("DELETE", CHAT, "Delete a chat", chats.delete, 204),
        ]

    async def _send(self, http: Request) -> ASGIApp:
        arrived = time.monotonic()
        body, http = await read_body(http, self._limits)
        fields = await off_loop_if_large(len(body), partial(decode_body, body, self._limits))
        requester, _ = await self._admit(
            http, fields.get("id"), "answer" if answers_a_call(fields) else "send"
        )

        async def answer() -> ASGIApp:
            producer = await self._start(replace(requester, arrived=arrived), fields, len(body))
            return self._hosting(producer, lambda adopt: producer.read())

        return when_responding(answer)

    async def _start(self, requester: Requester, fields: dict[str, Any], size: int) -> Producer:
        settings = self._settings
        propose: Callable[[], Awaitable[Conversation | None]]
        if self._chats is not None:
            request = await off_loop_if_large(size, partial(read_last_message, fields))
            propose = partial(self._chats.conversation, requester, request)
        else:
            read = partial(read_request, fields, settings.keys, settings.approval_ttl)
            request = await off_loop_if_large(size, read)
            propose = partial(PostedConversation.checked, request, settings.store, size)
        return await self._runs.start(requester, request, propose)

    async def _resume(self, http: Request) -> ASGIApp:
        requester, exists = await self._admit(http, http.path_params["chat_id"], "read")
        return when_responding(partial(self._follow, requester, exists))

    async def _follow(self, requester: Requester, exists: bool) -> ASGIApp:
        settings, chats, chat_id = self._settings, self._chats, requester.chat_id
        run_id = await settings.store.running(chat_id) if exists else None
        producer = None
        if run_id is None and exists and chats is not None and settings.recover:
            producer = await chats.take_over(requester)
            run_id = producer.run_id if producer else await settings.store.running(chat_id)
        if run_id is None:
            return Response(status_code=204, headers=NO_STORE)
        if chats is None:
            return self._stream(follow(settings, chat_id, run_id, None))
        return self._hosting(
            producer,
            lambda adopt: follow(
                settings, chat_id, run_id, partial(chats.find_sequel, requester, adopt)
            ),
        )

    async def _stop(self, http: Request) -> ASGIApp:
        arrived, stops = time.monotonic(), self._runs.early_stops
        body, http = await read_body(http, self._limits)
        requester, exists = await self._admit(http, http.path_params["chat_id"], "stop")
        named = None
        with suppress(RequestError):  # A body is optional.
            named = checked_text(
                "messageId", decode_body(body[:4096], self._limits).get("messageId")
            )
        await stops.add(replace(requester, arrived=arrived), named)
        # Its send may have stored the chat just now, too late to see the Stop.
        if exists or (await self._admit(http, requester.chat_id, "stop"))[1]:
            if await self._runs.stop(requester.chat_id, named) and named:
                await stops.withdraw(requester, named)
            if self._chats is not None:
                await self._chats.stop_lost(requester.chat_id, named)
        return Response(status_code=204)

    def _hosting(self, producer: Producer | None, chunks: Callable[[Adopt], Any]) -> ASGIApp:
        """A run lives in the ASGI call that began it, and goes on when its reader has left."""

        async def respond(scope: Scope, receive: Receive, send: Send) -> None:
            async def work(adopt: Adopt) -> None:
                if producer is not None:
                    adopt(producer)
                with logged("Sending to a reader"):
                    await self._stream(chunks(adopt))(scope, receive, send)

            await self._runs.host(work)

        return respond

    async def _admit(
        self, http: Request, chat_id: object, action: ChatAction
    ) -> tuple[Requester, bool]:
        """Who asks, and whether the chat exists. Without a history, every chat does."""
        user, chat_id = await self._access.user(http), self._checked_id(chat_id)
        await self._access.check_request(http, chat_id, action)
        if self._chats is None:
            return Requester(chat_id, user, http), True
        chat = await asking(self._chats.history.chat(chat_id))
        if chat is not None and chat.owner != user:
            await self._access.check_guest(http, chat_id, action)
        return Requester(chat_id, user, http, chat.owner if chat else user), chat is not None

    def _checked_id(self, chat_id: object) -> str:
        if self._chats is None:
            return checked_chat_id(chat_id)
        if (id := checked_text("id", chat_id)).endswith("/stream") or "\n" in id:
            raise RequestError("id must fit a route: no line break, and no /stream at its end.")
        return id
