"""Puts the routes in a Starlette or FastAPI app, so that each way of mounting behaves alike.

Whichever way is chosen, a request passes FastAPI's app-wide dependencies, and the app's own routes
under the chat's path answer before the chat's.
"""

import re
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Match, Route
from starlette.types import ASGIApp, Lifespan, Receive, Scope, Send

from .._base.errors import RequestError, StoreError, store_unavailable
from .http import NO_STORE

if TYPE_CHECKING:
    from fastapi import APIRouter

CHAT = "/{chat_id:path}"
_CATCH_ALL = re.compile(r"/\{\w+:path\}")


@dataclass(eq=False)
class Endpoint:
    """One row of the table of routes."""

    method: str
    path: str
    summary: str
    handle: Callable[[Request], Awaitable[ASGIApp]]
    status: int = 200
    query: Sequence[str] = ()
    body: Mapping[str, str] = field(default_factory=dict)
    """The JSON types of its fields, for the OpenAPI page."""

    async def respond(self, request: Request) -> Response:
        app = await or_refusal(self.handle(request))
        return app if isinstance(app, Response) else _AppResponse(app)

    async def refuse_copy(self, request: Request) -> Response:
        """`include_router` builds a route anew from its endpoint, and applies no dependency."""
        raise TypeError("FastAPI would not guard routes() in an APIRouter. Include router().")


def starlette_routes(endpoints: Sequence[Endpoint], path: str) -> list[Route]:
    return [_ChatRoute(path.rstrip("/") + each.path or "/", each) for each in endpoints]


def fastapi_router(endpoints: Sequence[Endpoint]) -> "APIRouter":
    from fastapi import APIRouter
    from fastapi.routing import APIRoute

    class ChatRoute(_Yielding, APIRoute):
        pass

    router = APIRouter(route_class=ChatRoute)
    for each in endpoints:
        router.add_api_route(
            each.path,
            each.respond,
            methods=[each.method],
            name=each.handle.__name__.lstrip("_"),
            summary=each.summary,
            status_code=each.status,
            response_class=Response,
            openapi_extra=_openapi(each),
        )
    return router


def followed_by(last_step: Callable[[], Awaitable[None]], lifespan: Lifespan[Any]) -> Any:
    """The app's own shutdown goes first, since it may call `drain`."""

    @asynccontextmanager
    async def both(app: Any) -> AsyncIterator[Any]:
        async with lifespan(app) as state:
            yield state
        await last_step()

    return both


class _Yielding(Route):
    """A chat's id can be any path, so without this it would hide the app's own routes."""

    _rivals: tuple[object, list[Any]] = (None, [])

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        match, child_scope = super().matches(scope)
        if match is Match.FULL and self._has_rival(scope):
            return Match.NONE, {}
        return match, child_scope

    def _has_rival(self, scope: Scope) -> bool:
        routes = getattr(scope.get("app"), "routes", ())
        if self._rivals[0] != (version := (id(routes), len(routes))):
            self._rivals = version, _rivals_of(self.endpoint, routes)
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        return any(
            route.path_regex.match(path)
            and scope["method"] in (getattr(route, "methods", None) or [scope["method"]])
            for route in self._rivals[1]
        )


class _ChatRoute(_Yielding):
    """FastAPI applies its dependencies only to routes of its own, so this one asks for them."""

    def __init__(self, path: str, endpoint: Endpoint) -> None:
        super().__init__(path, endpoint.respond, methods=[endpoint.method], name="chat")
        self._unguarded, self.app = self.app, self._serve
        self._respond, self.endpoint = endpoint.respond, endpoint.refuse_copy
        self._guarded: tuple[object, ASGIApp] | None = None

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        site: Any = scope.get("app")
        dependencies = getattr(getattr(site, "router", None), "dependencies", None)
        if not dependencies:
            return await self._unguarded(scope, receive, send)
        if self._guarded is None or self._guarded[0] is not site:
            from fastapi.routing import APIRoute

            route = APIRoute(
                self.path,
                self._respond,
                dependencies=dependencies,
                dependency_overrides_provider=site,
            )
            self._guarded = site, route.app
        return await self._guarded[1](scope, receive, send)


def _rivals_of(respond: Any, routes: Iterable[Any]) -> list[Any]:
    """The app's routes under the chat's path that say more exactly what they are for."""
    flatten = getattr(sys.modules.get("fastapi.routing"), "iter_route_contexts", list)
    flat = [route for route in flatten(routes) if getattr(route, "path", None) is not None]
    own_path: str = respond.__self__.path
    prefixes = {_prefix(route) for route in flat if getattr(route, "endpoint", None) == respond}
    ending = own_path.removeprefix(CHAT).partition("{")[0].rstrip("/")

    def is_rival(route: Any, prefix: str) -> bool:
        if _prefix(route) == prefix or not f"{route.path}/".startswith(f"{prefix}/"):
            return False
        rest = route.path.removeprefix(prefix)
        if _CATCH_ALL.fullmatch(rest) or (not rest and not getattr(route, "endpoint", None)):
            return False
        return not rest.startswith("/{") or ending in rest

    return [
        route
        for route in flat
        for prefix in prefixes
        if prefix is not None and is_rival(route, prefix)
    ]


def _prefix(route: Any) -> str | None:
    """The path under which a chat's route was added. None for any other route."""
    endpoint = getattr(getattr(route, "endpoint", None), "__self__", None)
    if not isinstance(endpoint, Endpoint):
        return None
    return str(route.path).removesuffix(endpoint.path).rstrip("/")


def _openapi(endpoint: Endpoint) -> dict[str, Any]:
    text = {"schema": {"type": "string"}}
    parameters: list[dict[str, Any]] = [
        *({"name": name, "in": "query", **text} for name in endpoint.query),
        *(
            {"name": name, "in": "path", "required": True, **text}
            for name in re.findall(r"\{(\w+)", endpoint.path)
        ),
    ]
    if not endpoint.body:
        return {"parameters": parameters}
    properties = {name: {"type": type} for name, type in endpoint.body.items()}
    content = {"application/json": {"schema": {"type": "object", "properties": properties}}}
    return {"parameters": parameters, "requestBody": {"content": content}}


async def or_refusal(making: Awaitable[ASGIApp]) -> ASGIApp:
    """`useChat` shows the body of a refusal as its error's message."""
    try:
        return await making
    except (RequestError, StoreError) as error:
        refusal = store_unavailable(error) if isinstance(error, StoreError) else error
        headers = NO_STORE | ({"retry-after": "1"} if refusal.status_code == 503 else {})
        return PlainTextResponse(str(refusal), refusal.status_code, headers)


class _AppResponse(Response):
    """A response that may last long. FastAPI passes on only a `Response`."""

    def __init__(self, app: ASGIApp) -> None:
        super().__init__()
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # FastAPI would keep each dependency, such as a database session, for as long as the stream.
        if (dependencies := scope.get("fastapi_inner_astack")) is not None:
            await dependencies.aclose()
        await self._app(scope, receive, send)
        if self.background is not None:
            await self.background()
