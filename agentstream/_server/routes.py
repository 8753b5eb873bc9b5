"""The table of routes, for Starlette and for FastAPI."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from .._base.errors import RequestError
from .._base.log import log
from ..stores import StoreError
from .http import NO_STORE

if TYPE_CHECKING:
    from fastapi import APIRouter

CHAT = "/{chat_id:path}"
_UNAVAILABLE = "The chat's store is unavailable right now. Try again in a moment."


@dataclass(frozen=True, slots=True)
class Endpoint:
    method: str
    path: str
    summary: str
    handle: Callable[[Request], Awaitable[ASGIApp]]
    status: int = 200
    query: Sequence[str] = ()
    body: Mapping[str, str] = field(default_factory=dict)
    """The JSON types of its fields, for the OpenAPI page."""

    async def respond(self, request: Request) -> Response:
        app = await _or_refusal(self.handle(request))
        return app if isinstance(app, Response) else _AppResponse(app)


def when_responding(make: Callable[[], Awaitable[ASGIApp]]) -> ASGIApp:
    """For what begins a run. A framework may drop a response unsent, and the run would be stuck."""

    async def respond(scope: Scope, receive: Receive, send: Send) -> None:
        await (await _or_refusal(make()))(scope, receive, send)

    return respond


async def _or_refusal(making: Awaitable[ASGIApp]) -> ASGIApp:
    """`useChat` shows the body of a refusal as its error's message."""
    try:
        return await making
    except RequestError as error:
        return _refusal(str(error), error.status_code)
    except StoreError as error:
        log.error("A request was refused: %s", error)
        return _refusal(_UNAVAILABLE, 503)


class _AppResponse(Response):
    """FastAPI passes on only a `Response`."""

    def __init__(self, app: ASGIApp) -> None:
        super().__init__()
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)
        if self.background is not None:
            await self.background()


def _refusal(line: str, status: int) -> Response:
    return PlainTextResponse(
        line, status, NO_STORE | ({"retry-after": "1"} if status == 503 else {})
    )


def starlette_routes(endpoints: Sequence[Endpoint], path: str) -> list[Route]:
    return [
        Route(path.rstrip("/") + each.path or "/", each.respond, methods=[each.method], name="chat")
        for each in endpoints
    ]


def fastapi_router(endpoints: Sequence[Endpoint]) -> "APIRouter":
    from fastapi import APIRouter

    router = APIRouter()
    for each in endpoints:
        text = {"schema": {"type": "string"}}
        parameters: list[dict[str, Any]] = [
            {"name": name, "in": "query", **text} for name in each.query
        ]
        if each.path.startswith(CHAT):
            parameters.append({"name": "chat_id", "in": "path", "required": True, **text})
        extra: dict[str, Any] = {"parameters": parameters}
        if each.body:
            schema = {
                "type": "object",
                "properties": {name: {"type": type} for name, type in each.body.items()},
            }
            extra["requestBody"] = {"content": {"application/json": {"schema": schema}}}
        router.add_api_route(
            each.path,
            each.respond,
            methods=[each.method],
            name=each.handle.__name__.lstrip("_"),
            summary=each.summary,
            status_code=each.status,
            response_class=Response,
            openapi_extra=extra,
        )
    return router
