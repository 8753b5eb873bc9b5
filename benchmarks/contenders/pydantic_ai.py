"""pydantic-ai's `VercelAIEventStream` alone, with no agent in front of it."""

from pydantic_ai import messages as m
from pydantic_ai.ui.vercel_ai import VercelAIEventStream

from ..work import deltas_of


def native(events):
    """A call is its two tool events only: the streamed arguments of a real run would cost more."""
    for event in events:
        match event["type"]:
            case "message_start":
                yield m.PartStartEvent(index=0, part=m.TextPart(""))
            case "message_delta":
                yield m.PartDeltaEvent(index=0, delta=m.TextPartDelta(event["delta"]))
            case "message_end":
                yield m.PartEndEvent(index=0, part=m.TextPart("".join(deltas_of(events))))
            case "tool_call":
                name = event["name"]
                call = m.ToolCallPart(name, event["input"], event["id"])
                yield m.FunctionToolCallEvent(call, args_valid=True)
            case "tool_result":
                result = m.ToolReturnPart(name, event["output"], event["id"])
                yield m.FunctionToolResultEvent(result)


def at_defaults(events, **options):
    stream = VercelAIEventStream(**options)
    return stream.streaming_response(stream.transform_stream(events))


def at_its_fastest(events):
    return at_defaults(events, keepalive_interval=None)
