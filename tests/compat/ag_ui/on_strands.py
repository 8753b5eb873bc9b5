import json

from ag_ui_strands import (
    StrandsAgent,
    StrandsAgentConfig,
    ToolBehavior,
    add_strands_fastapi_endpoint as add_endpoint,  # noqa: F401
)
from strands import Agent, tool
from strands.models import Model

from .script import Call, Thought

PACKAGE = "ag_ui_strands"


class Scripted(Model):
    def __init__(self, script):
        self.script = script

    def get_config(self):
        return {}

    def update_config(self, **config): ...

    def structured_output(self, *arguments, **options): ...

    async def stream(self, messages, *arguments, **options):
        reply = self.script.reply(list(seen(messages)))
        yield {"messageStart": {"role": "assistant"}}
        for item in reply:
            if isinstance(item, Call):
                use = {"toolUseId": item.id, "name": item.name}
                yield {"contentBlockStart": {"start": {"toolUse": use}}}
                delta = {"toolUse": {"input": json.dumps(item.input)}}
            elif isinstance(item, Thought):
                delta = {"reasoningContent": {"text": item.text}}
            else:
                delta = {"text": item}
            yield {"contentBlockDelta": {"delta": delta}}
            if not isinstance(item, str) or item is reply[-1]:
                yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "tool_use" if isinstance(item, Call) else "end_turn"}}
        usage = {"inputTokens": 10, "outputTokens": 2, "totalTokens": 12}
        yield {"metadata": {"usage": usage, "metrics": {"latencyMs": 0}}}


def seen(messages):
    for message in messages:
        for block in message["content"]:
            if "text" in block:
                yield message["role"], block["text"]
            elif "toolResult" in block:
                yield "result", json.dumps(block["toolResult"]["content"])
            elif "image" in block:
                yield "file", block["image"]["source"]["bytes"]


def build(script):
    tools = [tool(script.weather), tool(script.delete)]
    agent = Agent(model=Scripted(script), tools=tools, callback_handler=None)
    config = StrandsAgentConfig(tool_behaviors={"delete": ToolBehavior(interrupt_on_call=True)})
    return StrandsAgent(agent, name="assistant", config=config)
