"""The mount that the docs show, and shortcuts to read a reply."""

from starlette.applications import Starlette
from starlette.routing import Route

from agentstream import UIMessageStreamResponse, parse_request


def mount(stream, *, secret=None, **options):
    async def chat(request):
        turn = parse_request(await request.body(), secret=secret)
        return UIMessageStreamResponse(stream(turn), request=turn, **options)

    return Starlette(routes=[Route("/api/chat", chat, methods=["POST"])])


def code(reply):
    errors = [part["data"] for part in reply.parts if part["type"] == "data-agent-error"]
    return errors[-1]["code"] if errors else None


def calls(reply):
    """Each call's state, with its output or error."""
    return [
        (part["toolCallId"], part["state"], part.get("output", part.get("errorText")))
        for part in reply.parts
        if "toolCallId" in part
    ]
