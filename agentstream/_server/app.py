"""The routes: send, resume and stop."""

import inspect
import secrets
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Protocol

import anyio
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from .._agent.config import Agent, RunConfig, as_config
from .._agent.run import Run
from .._agent.source import run_events
from .._approvals.decisions import read_request
from .._approvals.ids import Secret, read_keys
from .._approvals.single_use import Approvals
from .._base.errors import RequestError
from .._base.limits import DEFAULT_APPROVAL_TTL, check_periods
from .._base.log import log
from .._base.tasks import call
from .._translator import Outcome, Translator
from .._turn.turn import OnFinish, Turn
from .._wire.parts import SdkVersion, UIMessage, check_version
from .._wire.request import ChatRequest, decode_body
from ..stores import MemoryStore, Store, StoreError
from .follower import follow
from .http import NO_STORE, ChunkStream, checked_chat_id, read_body
from .mirror import Mirror
from .producer import Producer

Authorize = Callable[[Request, str], Awaitable[bool] | bool]
"""Whether this HTTP request may use the chat with this id."""


class OnFinishWithRun(Protocol):
    def __call__(self, message: UIMessage, outcome: Outcome, /, *, run: Run) -> object: ...


_SECONDS_TO_END = 5.0
_BUSY = "This chat is still answering. Wait for it, or stop it."
_UNAVAILABLE = "The chat's store is unavailable right now. Try again in a moment."


async def allow_all(request: Request, chat_id: str) -> bool:
    """For local use: anyone may send to, read and stop any chat."""
    return True


class ChatApp:
    """The backend of `useChat` as an ASGI app. An answer goes on when its reader leaves.

    `authorize(request, chat_id)` is asked on every route. The agent finds that HTTP request in
    `run.context`. `on_finish(message, outcome)` also gets `run`, if it has a parameter so named.
    """

    def __init__(
        self,
        agent_or_config: Agent | RunConfig,
        *,
        authorize: Authorize,
        store: Store | None = None,
        secret: Secret | None = None,
        on_finish: OnFinish | OnFinishWithRun | None = None,
        sdk_version: SdkVersion = 6,
        approval_ttl: float = DEFAULT_APPROVAL_TTL,
        keepalive: float | None = 15.0,
        send_timeout: float | None = 30.0,
    ) -> None:
        if not callable(authorize):
            raise TypeError("authorize must be a function of (request, chat_id), or allow_all")
        if secret is None and store is not None and store.shared:
            raise ValueError("A shared store needs a secret: every worker must sign with one key")
        check_version(sdk_version)
        check_periods(keepalive=keepalive, send_timeout=send_timeout, approval_ttl=approval_ttl)
        self._config = as_config(agent_or_config)
        self._authorize = authorize
        self._store = MemoryStore() if store is None else store
        self._keys = read_keys(secrets.token_bytes(32) if secret is None else secret)
        self._on_finish: Callable[..., object] | None = on_finish
        self._wants_run = bool(on_finish and "run" in inspect.signature(on_finish).parameters)
        self._sdk_version = sdk_version
        self._approval_ttl = approval_ttl
        self._reader = partial(ChunkStream, keepalive=keepalive, send_timeout=send_timeout)
        # Without the store, this worker's own runs can still be stopped and guarded.
        self._producers: dict[str, Producer] = {}
        self._router = Router(self.routes("/"), redirect_slashes=False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._router(scope, receive, send)

    def routes(self, path: str = "/api/chat") -> list[Route]:
        """Its routes under `path`. A `Mount` would redirect a request for `path` itself."""
        base = path.rstrip("/")
        return [
            Route(base or "/", _endpoint(self._send), methods=["POST"]),
            Route(base + "/{chat_id:path}/stream", _endpoint(self._resume), methods=["GET"]),
            Route(base + "/{chat_id:path}/stop", _endpoint(self._stop), methods=["POST"]),
        ]

    def add_to(self, app: Starlette, path: str = "/api/chat") -> None:
        """Add its routes to a FastAPI or Starlette app, ahead of any static files."""
        app.router.routes[:0] = self.routes(path)

    async def is_running(self, chat_id: str) -> bool:
        """Whether a resume would replay a message, which loaded history must then leave out."""
        return await self._store.running(chat_id) is not None

    async def _send(self, http: Request) -> ASGIApp:
        body, http = await read_body(http, self._config.limits)
        fields = decode_body(body, self._config.limits)
        chat_id = await self._admit(http, fields.get("id"))
        request = read_request(fields, self._keys, self._approval_ttl)
        approvals = Approvals(self._store, request)
        await approvals.check()

        mirror = Mirror(self._store, chat_id)
        try:
            if chat_id in self._producers or not await mirror.begin():
                raise RequestError(_BUSY, status_code=409)
            turn = self._turn(await approvals.spend(), approvals, http)
            producer = Producer(turn, mirror, approvals, self._config)
        except BaseException:
            await mirror.give_up()
            raise
        self._producers[chat_id] = producer

        async def respond(scope: Scope, receive: Receive, send: Send) -> None:
            reader = partial(self._reader(producer.log.read()), scope, receive, send)
            await producer.run(reader, on_end=partial(self._producers.pop, chat_id, None))

        return respond

    async def _resume(self, http: Request) -> ASGIApp:
        chat_id = await self._admit(http, http.path_params["chat_id"])
        run_id = await self._store.running(chat_id)
        if run_id is None:
            return Response(status_code=204, headers=NO_STORE)
        return self._reader(follow(self._store, chat_id, run_id, self._sdk_version, self._config))

    async def _stop(self, http: Request) -> ASGIApp:
        """It answers once the run has ended, so that the page may send again at once."""
        chat_id = await self._admit(http, http.path_params["chat_id"])
        if (producer := self._producers.get(chat_id)) is not None:
            producer.stop()
            with anyio.move_on_after(_SECONDS_TO_END):
                await producer.log.closed.wait()
        elif (run_id := await self._store.stop(chat_id)) is not None:
            with anyio.move_on_after(_SECONDS_TO_END):
                while await self._store.running(chat_id) == run_id:
                    await anyio.sleep(0.02)
        return Response(status_code=204)

    async def _admit(self, http: Request, chat_id: Any) -> str:
        checked = checked_chat_id(chat_id)
        if not await call(self._authorize, http, checked):
            raise RequestError("You may not use this chat.", status_code=403)
        return checked

    def _turn(self, request: ChatRequest, approvals: Approvals, http: Request) -> Turn:
        config = self._config
        translator = Translator(
            request=request,
            sdk_version=self._sdk_version,
            errors=config.errors,
            limits=config.limits,
        )
        for_agent, refusals = approvals.without_repeats(request)
        run = config._run(for_agent, http, None, translator.record())
        on_finish = self._on_finish
        if on_finish is not None and self._wants_run:
            on_finish = partial(on_finish, run=run)
        return Turn(run_events(config, run, refusals), translator, on_finish)


def _endpoint(handle: Callable[[Request], Awaitable[ASGIApp]]) -> Callable[[Request], Any]:
    async def chat(http: Request) -> ASGIApp:
        # `useChat` shows the body of a refusal as its error's message.
        try:
            return await handle(http)
        except RequestError as error:
            return PlainTextResponse(str(error), error.status_code, NO_STORE)
        except StoreError as error:
            log.error("A request was refused: %s", error)
            return PlainTextResponse(_UNAVAILABLE, 503, NO_STORE | {"retry-after": "1"})

    return chat
