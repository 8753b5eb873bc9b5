"""A real agent of the OpenAI Agents SDK with a scripted model."""

import inspect

from agents import (
    Agent,
    Usage,
    function_tool,
)
from agents.testing import ScriptedModel, assistant_message, function_call

from agentstream.sources import openai_agents
from tests.sources.frameworks import (
    chat_with,
)

USAGE = Usage(requests=1, input_tokens=10, output_tokens=2, total_tokens=12)


def says(text, **calls):
    made = [function_call(name, args, call_id=id) for id, (name, args) in calls.items()]
    return [assistant_message(text), *made] if text else made


@function_tool
async def weather(city: str):
    if city == "Atlantis":
        raise OSError("/srv/secret")
    return {"city": city}


def as_tool(tool):
    return function_tool(tool) if inspect.isfunction(tool) else tool


class Scripted:
    """An agent whose model plays these responses in turn."""

    def __init__(self, *responses, name="main", tools=(), **options):
        self.deleted = []

        @function_tool(needs_approval=True)
        async def delete(path: str):
            self.deleted.append(path)
            return f"Deleted {path}."

        steps = [says(each) if isinstance(each, str) else each for each in responses]
        self.model = ScriptedModel(steps, default_usage=USAGE)
        self.agent = Agent(
            name, model=self.model, tools=[weather, delete, *map(as_tool, tools)], **options
        )

    def stream(self, turn, **options):
        return openai_agents.stream(self.agent, turn, **options)

    def chat(self, **options):
        return chat_with(lambda turn: self.stream(turn, **options))

    @property
    def results(self):
        return self.heard("output")

    def heard(self, field):
        return [item[field] for item in self.model.last_call.input if field in item]
