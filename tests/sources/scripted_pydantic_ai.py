"""A real Pydantic AI agent with a scripted model."""

import json

from pydantic_ai import (
    Agent,
    CallDeferred,
    DeferredToolRequests,
    ModelRetry,
    Tool,
)
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from agentstream.sources import pydantic_ai
from tests.sources.frameworks import (
    chat_with,
)


def says(text, **calls):
    """A response in pieces, with the arguments of its calls interleaved."""
    pieces = list(text)
    for index, (id, (name, _)) in enumerate(calls.items(), 1):
        pieces.append({index: DeltaToolCall(name, tool_call_id=id)})
    for half in (slice(5), slice(5, None)):
        for index, (_, args) in enumerate(calls.values(), 1):
            pieces.append({index: DeltaToolCall(json_args=json.dumps(args)[half])})
    return pieces


class Scripted:
    """An agent whose model plays these responses in turn."""

    def __init__(self, *responses, tools=(), **options):
        self.deleted = []
        self.prompts = []

        async def respond(messages, info):
            self.prompts.append(list(messages))
            for piece in responses[len(self.prompts) - 1]:
                if isinstance(piece, Exception):
                    raise piece
                yield piece

        async def weather(city: str):
            if city == "Atlantis":
                raise ModelRetry("No such city.")
            return {"city": city}

        async def delete(path: str):
            self.deleted.append(path)
            return f"Deleted {path}."

        async def locate():
            raise CallDeferred

        self.agent = Agent(
            FunctionModel(stream_function=respond),
            tools=[weather, Tool(delete, requires_approval=True), locate, *tools],
            output_type=[str, DeferredToolRequests],
            **options,
        )

    def stream(self, turn, **options):
        return pydantic_ai.stream(self.agent, turn, **options)

    def chat(self, *, secret=None, **options):
        return chat_with(lambda turn: self.stream(turn, **options), secret=secret)

    @property
    def results(self):
        return self.heard("tool-return")

    def heard(self, kind):
        """The content of each part of this kind in the last prompt."""
        parts = (part for message in self.prompts[-1] for part in message.parts)
        return [part.content for part in parts if part.part_kind == kind]
