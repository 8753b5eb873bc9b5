"""The server: `ChatApp` on a history, routes for the configuration and the inbox, and the page."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from anyio import to_thread
from starlette.applications import Starlette
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from agentstream import ChatApp, Run, RunConfig, ask_in_page, events
from agentstream.history import SqlHistory

from .agent import PROMPT, tool_loop
from .config import Configs, as_text
from .editing import editing_tools
from .inbox import inbox_routes
from .models import Model
from .reviewing import reviewing_tools

PAGE = Path(__file__).parent / "page" / "dist"
WORKSPACE = Path(__file__).parent / "workspace"


def current_user(request: Request) -> str | None:
    """Check your session here. This only keeps other sites from using your key."""
    is_own_page = request.headers.get("sec-fetch-site", "none") in ("same-origin", "none")
    return "local" if is_own_page else None


def create_app(model: Model, data: Path, workspace: Path = WORKSPACE) -> Starlette:
    configs = Configs(data / "configs.db")

    async def agent(run: Run) -> AsyncIterator[events.Event]:
        config = await to_thread.run_sync(configs.current, run.request.chat_id)
        return tool_loop(run, model, PROMPT + as_text(config.fields["agent.instructions"]))

    def show_config(request: Request) -> Response:
        if current_user(request) is None:
            return PlainTextResponse("Sign in to use this chat.", 401)
        config = configs.current(request.path_params["chat_id"])
        shown = {"revisionId": config.revision_id, "fields": config.fields, "model": model.name}
        return JSONResponse(shown, headers={"cache-control": "no-store"})

    # A short lease, so that an answer goes on soon after the server was killed.
    history = SqlHistory(f"sqlite:///{data / 'chats.db'}", lease=5)
    tools = [*editing_tools(configs, workspace), *reviewing_tools(configs, workspace, model)]
    backend = ChatApp(
        RunConfig(agent, tools=tools),
        history=history,
        owner=current_user,
        on_delete=lambda chat_id: to_thread.run_sync(configs.delete, chat_id),
        recover=True,
        interaction=ask_in_page,
        sdk_version=7,
    )

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        yield
        await backend.drain(timeout=0)  # What still runs goes on after the next start.
        await history.aclose()

    routes = [
        *backend.routes("/api/chat"),
        Route("/api/config/{chat_id:path}", show_config),
        *inbox_routes(backend, current_user),
        Mount("/", StaticFiles(directory=PAGE, html=True)),
    ]
    app = Starlette(routes=routes, lifespan=lifespan)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
    return app
