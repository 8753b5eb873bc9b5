"""The mount that the docs show, and shortcuts to read a reply."""

from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from agentstream import RequestError, UIMessageStreamResponse, parse_request
from agentstream._approvals.keepers import in_process
from agentstream.testing import HTTPError


def mount(stream, *, secret=None, **options):
    async def chat(request):
        try:
            turn = parse_request(await request.body(), secret=secret)
        except RequestError as error:
            return PlainTextResponse(str(error), error.status_code)
        return UIMessageStreamResponse(stream(turn), request=turn, **options)

    return Starlette(routes=[Route("/api/chat", chat, methods=["POST"])])


def code(reply):
    errors = [part["data"] for part in reply.parts if part["type"] == "data-agent-error"]
    return errors[-1]["code"] if errors else None


async def refusal(action):
    """The status of a request that is refused, or else the code of its turn's error."""
    try:
        return code(await action)
    except HTTPError as error:
        return error.status


def restart():
    """The process forgets its cards, which leaves a source with its own record of them."""
    in_process.clear()


def calls(reply):
    """Each call's state, with its output or error."""
    return [
        (part["toolCallId"], part["state"], part.get("output", part.get("errorText")))
        for part in reply.parts
        if "toolCallId" in part
    ]
