"""The server: `ChatApp`, a route that loads a chat, and the built page."""

from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path

from starlette.applications import Starlette
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from agentstream import ChatApp, Outcome, Run, RunConfig, UIMessage, events

from .agent import tool_loop
from .models import Model
from .tools import Config, as_text, create_tools

PAGE = Path(__file__).parent / "page" / "dist"
WORKSPACE = Path(__file__).parent / "workspace"


@dataclass
class Chat:
    """What your database would hold."""

    messages: list[UIMessage] = field(default_factory=list)
    config: Config = field(default_factory=Config)


async def authorize(request: Request, chat_id: str) -> bool:
    """Check here that the chat is this user's. This only keeps other sites from using your key."""
    return request.headers.get("sec-fetch-site", "none") in ("same-origin", "none")


def create_app(model: Model, workspace: Path = WORKSPACE) -> Starlette:
    chats: defaultdict[str | None, Chat] = defaultdict(Chat)

    def agent(run: Run) -> AsyncIterator[events.Event]:
        chat = chats[run.request.chat_id]
        # Saved now, so that a reload during the answer finds the question.
        chat.messages = run.request.messages
        return tool_loop(run, model, as_text(chat.config.fields["agent.instructions"]))

    async def save(message: UIMessage, outcome: Outcome, run: Run) -> None:
        chats[run.request.chat_id].messages = [*run.request.history, message]

    async def load(request: Request) -> Response:
        chat_id = request.path_params["chat_id"]
        if not await authorize(request, chat_id):
            return PlainTextResponse("You may not use this chat.", 403)
        running = await backend.is_running(chat_id)
        chat = chats.get(chat_id, Chat())
        messages = chat.messages
        # The resumed stream replays the running message whole, also its parts from before a pause.
        if running and messages and messages[-1]["role"] == "assistant":
            messages = messages[:-1]
        config = {"revisionId": chat.config.revision_id, "fields": chat.config.fields}
        saved = {"messages": messages, "running": running, "config": config, "model": model.name}
        return JSONResponse(saved, headers={"cache-control": "no-store"})

    app = Starlette(
        routes=[
            Route("/api/chat/{chat_id}", load),
            Mount("/", StaticFiles(directory=PAGE, html=True)),
        ]
    )
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
    tools = create_tools(lambda run: chats[run.request.chat_id].config, workspace)
    config = RunConfig(agent, tools=tools)
    backend = ChatApp(config, authorize=authorize, on_finish=save, sdk_version=7)
    backend.add_to(app)
    return app
