"""`UIMessageStreamResponse`."""

from agentstream import UIMessageStreamResponse


def at_defaults(events):
    return UIMessageStreamResponse(events)


def with_on_finish(events):
    return UIMessageStreamResponse(events, on_finish=discard)


async def discard(message, outcome):
    """Having an `on_finish` at all is what makes the response build the message."""
