"""`ChatApp`: its options, and its public methods."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Protocol
from weakref import WeakKeyDictionary

from starlette.applications import Starlette
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from .._agent.config import Agent, RunConfig, as_config
from .._agent.interaction import Interaction
from .._agent.names import name_of
from .._agent.result import RunResult
from .._agent.run import Run
from .._approvals.released import Secret, read_keys
from .._base.limits import DEFAULT_APPROVAL_TTL, check_periods, check_positive
from .._translator import Outcome
from .._turn.turn import OnFinish
from .._wire.parts import SdkVersion, UIMessage, check_version
from .._wire.request import decode_body, ui_message
from ..history import History
from ..stores import MemoryStore, Store
from . import inbox
from .access import Access, Authorize, Owner, forbidden
from .chats import Chats
from .http import checked_chat_id, checked_text
from .in_history import InHistory
from .in_store import InStore
from .mounting import fastapi_router, followed_by, starlette_routes
from .record import Asker, Records, Repeat
from .routes import ChatRoutes, TurnRoutes
from .running.producer import Producer
from .running.worker import Visit, Worker
from .settings import Callback, Settings

if TYPE_CHECKING:
    from fastapi import APIRouter

_modules_by_name = WeakKeyDictionary[Store, dict[str, object]]()
"""For each store, where the agents are defined whose names its apps go by."""


class OnFinishWithRun(Protocol):
    def __call__(self, message: UIMessage, outcome: Outcome, /, *, run: Run) -> object: ...


class ChatApp:
    """The backend of `useChat`, as an ASGI app. An answer goes on when its reader leaves.

    With `history` and `owner`, the server keeps the chats, each for the user who began it, and any
    number of workers can share them. Without a history, the page holds the messages, and
    `authorize` is the only guard. Several workers then need a shared `store`.

    - `authorize` can refuse any request. `share` lets other users into a chat.
    - `store` carries running answers to their readers. The default is a `MemoryStore`.
    - `name` keeps this app's chats from another's in one store, if there is no history.
    - `on_finish(message, outcome)` is called once a turn. A parameter `run` gets the `Run`.
    - `on_delete(chat_id)` is called before a chat is deleted. If it raises, the chat stays. A
      parameter `threads` gets the ids of the chat's threads in a framework.
    - `interaction` answers `Run.ask` and `Run.confirm`.
    - `when_busy` is for a send to a running chat: refuse it with 409, or stop the answer first.
    - `recover` lets another worker go on with a turn whose worker has died. It needs a history.
    - `approval_ttl` is how many seconds a card can be answered for.
    - `secret` is only for cards that an earlier release signed.
    - `sdk_version`, `keepalive` and `send_timeout` are as for `UIMessageStreamResponse`.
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
        name: str | None = None,
        secret: Secret | None = None,
        on_finish: OnFinish | OnFinishWithRun | None = None,
        on_delete: Callable[..., object] | None = None,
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
        if authorize is None and history is None:
            raise TypeError("authorize must be a function of (request, chat_id), or allow_all")
        if when_busy not in ("refuse", "interrupt"):
            raise ValueError(f"when_busy must be 'refuse' or 'interrupt', not {when_busy!r}")
        for option, value in {"recover": recover, "share": share, "on_delete": on_delete}.items():
            if value and history is None:
                raise ValueError(f"{option} needs a history")
        _check_methods("store", store, Store)
        _check_methods("history", history, History)
        check_version(sdk_version)
        check_periods(keepalive=keepalive, send_timeout=send_timeout)
        check_positive(finite=True, approval_ttl=approval_ttl)
        config = as_config(agent_or_config)
        config = replace(config, name=config.name or name)
        settings = Settings(
            config=config,
            agent=config.name or name_of(config.agent),
            store=MemoryStore() if store is None else store,
            keys=read_keys(secret),
            approval_ttl=approval_ttl,
            sdk_version=sdk_version,
            on_finish=Callback.of("on_finish", on_finish, "message, outcome"),
            interaction=interaction,
            interrupts=when_busy == "interrupt",
            recover=recover,
        )
        self._limits = config.limits
        self._stored = None if history is None else InHistory(settings, history)
        self._records: Records[Any] = self._stored or InStore(
            settings, name or _own_name(settings), has_own_store=store is None
        )
        self._worker = Worker(settings, self._records, (history or settings.store).lease)
        turns = TurnRoutes(
            Access(owner, authorize, share), self._worker, self._limits, keepalive, send_timeout
        )
        self._endpoints = turns.endpoints()
        if self._stored is not None:
            self._chats = Chats(
                self._stored, self._worker, Callback.of("on_delete", on_delete, "chat_id")
            )
            self._endpoints += ChatRoutes(turns, self._stored, self._chats).endpoints()
        self._router = Router(redirect_slashes=False)
        self._add_to(self._router, "/")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._router(scope, receive, send)

    def add_to(self, app: Starlette, path: str = "/api/chat") -> None:
        """Add the chat's routes to a Starlette or FastAPI app, ahead of any static files.

        The app's shutdown then also waits until the turns that it has cut short are saved.
        """
        self._add_to(app.router, path)

    def routes(self, path: str = "/api/chat") -> list[Route]:
        """The routes under `path`, as a list. A `Mount` would redirect a request for `path`."""
        return starlette_routes(self._endpoints, path)

    def router(self) -> "APIRouter":
        """The routes for FastAPI's `include_router(..., prefix=...)` and its OpenAPI page."""
        return fastapi_router(self._endpoints)

    @property
    def chats(self) -> Chats:
        """List, load, export and delete the stored chats. It needs a history."""
        self._in_history("chats")
        return self._chats

    async def is_running(self, chat_id: str) -> bool:
        """Whether the chat has a running answer, which a resume would replay whole.

        If your own route loads the page's messages, leave that answer out of them.
        """
        return self._records.is_running(await self._records.look(checked_chat_id(chat_id)))

    async def run(
        self,
        chat_id: str,
        message: str | Mapping[str, Any],
        *,
        owner: str | None = None,
        context: Any = None,
    ) -> RunResult:
        """Run a turn with no HTTP request. A page can follow it, stop it, and answer its cards.

        `owner` is needed for a chat that is new to the history. Give the message an `id`, and a job
        that is delivered twice runs once. Raises `RequestError` where a page would be refused, and
        `StoreError` where it would get 503.
        """
        given = {"role": "user", "content": message} if isinstance(message, str) else message
        fields = {"id": checked_chat_id(chat_id), "messages": [ui_message(given, 0)]}
        posted = self._records.read(decode_body(fields, self._limits))
        if posted.messages[0]["role"] != "user":
            raise ValueError("message must be a string, or a message with the role 'user'")
        found = await self._records.look(chat_id, posted)
        user = found.owner if owner is None else checked_text("owner", owner)
        if user is None and self._stored is not None:
            raise ValueError("A new chat needs an owner")
        if found.owner not in (None, user):
            raise forbidden()
        asker = Asker(chat_id, user, context, chat_owner=user)

        async def start(visit: Visit) -> Producer:
            try:
                return await self._worker.start(visit, found, asker, posted, 0)
            except Repeat:
                # If the job comes again because its worker died, close that turn or take it over.
                await self._records.follow(await self._records.look(chat_id), asker, visit, None)
                if not visit.producers:
                    raise
                return visit.producers[0]

        return (await self._worker.host(start)).result

    async def pending(
        self, *, owner: str | None = None, limit: int = 50, cursor: str | None = None
    ) -> dict[str, Any]:
        """The cards of this app's agent that wait, in all chats or in one user's, oldest first.

        It gives `{"approvals", "next"}`. Each approval has `chatId`, `owner`, `approvalId`,
        `toolName`, `input`, `manifest`, `editable` and `askedAt`.
        """
        return await inbox.pending(self._in_history("pending"), owner, limit, cursor)

    async def decide(
        self,
        chat_id: str,
        approval_id: str,
        *,
        approved: bool,
        by: str,
        reason: str | None = None,
        edits: Mapping[str, Any] | None = None,
        context: Any = None,
    ) -> RunResult | None:
        """Answer one card, by the same rules as a page. `by` is recorded in `metadata.approvals`.

        If it is the last that waits, the turn goes on, for the user who asked, and its result is
        returned. It checks no user, and raises as `run` does.
        """
        asker = Asker(checked_chat_id(chat_id), None, context, decided_by=checked_text("by", by))
        records = self._in_history("decide")
        deciding = partial(inbox.decide, records, asker, approval_id, approved, reason, edits)
        producer = await self._worker.host(deciding)
        return producer.result if producer else None

    async def drain(self, timeout: float) -> None:
        """For a shutdown: refuse new turns with 503, and wait `timeout` seconds for the others.

        A turn that still runs then is ended and saved, or with `recover` left to another worker.
        """
        await self._worker.drain(timeout)

    def _add_to(self, router: Router, path: str) -> None:
        router.routes[:0] = self.routes(path)
        router.lifespan_context = followed_by(self._worker.settle, router.lifespan_context)

    def _in_history(self, method: str) -> InHistory:
        if self._stored is None:
            raise TypeError(f"ChatApp.{method} needs a history")
        return self._stored


def _check_methods(option: str, given: object, protocol: type) -> None:
    names = (name for name in vars(protocol) if not name.startswith("_"))
    if given is not None and (missing := [name for name in names if not hasattr(given, name)]):
        raise TypeError(
            f"{option} lacks {', '.join(missing)}. See the upgrade steps in CHANGELOG.md."
        )


def _own_name(settings: Settings) -> str:
    """Its agent's. Two functions of one name would share their chats in a store, so refuse that."""
    module = settings.config.name or getattr(settings.config.agent, "__module__", None)
    with suppress(TypeError):  # A store of one's own may not allow a weak reference.
        if (
            _modules_by_name.setdefault(settings.store, {}).setdefault(settings.agent, module)
            != module
        ):
            raise ValueError(
                f"Two agents named {settings.agent!r} use one store. Give each app a name."
            )
    return settings.agent
