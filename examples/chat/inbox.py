"""The cards that wait in all of a user's chats, and their answers."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, Field, ValidationError
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from agentstream import ChatApp, RequestError


class Answer(BaseModel, strict=True):
    chat_id: str = Field(alias="chatId")
    id: str
    approved: bool
    reason: str | None = None
    edits: dict[str, Any] | None = None


def inbox_routes(backend: ChatApp, current_user: Callable[[Request], str | None]) -> list[Route]:
    async def inbox(request: Request) -> Response:
        if (user := current_user(request)) is None:
            return PlainTextResponse("Sign in to use this chat.", 401)
        try:
            if request.method == "POST":
                await decide(user, Answer.model_validate_json(await request.body()))
        except ValidationError:
            return PlainTextResponse("An answer needs chatId, id, and a boolean approved.", 400)
        except RequestError as error:
            return PlainTextResponse(str(error), error.status_code)
        waiting = await backend.pending(owner=user)
        return JSONResponse(waiting, headers={"cache-control": "no-store"})

    async def decide(user: str, answer: Answer) -> None:
        # `backend.decide` checks no user, so the card must be one that this user was shown.
        waiting = await backend.pending(owner=user)
        cards = [(card["chatId"], card["approvalId"]) for card in waiting["approvals"]]
        if (answer.chat_id, answer.id) not in cards:
            raise RequestError("That approval no longer waits.", status_code=409)
        fields = answer.model_dump(exclude={"chat_id", "id"})
        await backend.decide(answer.chat_id, answer.id, by=user, **fields)

    return [Route("/api/inbox", inbox, methods=["GET", "POST"])]
