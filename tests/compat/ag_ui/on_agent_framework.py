import json

from agent_framework import (
    Agent,
    BaseChatClient,
    ChatResponse,
    ChatResponseUpdate,
    Content,
    FunctionInvocationLayer,
    ResponseStream,
    tool,
)
from agent_framework_ag_ui import (
    AgentFrameworkAgent,
    add_agent_framework_fastapi_endpoint as add_endpoint,  # noqa: F401
)

from .script import Call, Thought

PACKAGE = "agent_framework_ag_ui"


class Scripted(FunctionInvocationLayer, BaseChatClient):
    def __init__(self, script):
        super().__init__()
        self.script = script

    def _inner_get_response(self, *, messages, **options):
        async def updates():
            for item in self.script.reply(list(seen(messages))):
                yield ChatResponseUpdate(role="assistant", contents=[content(item)])
            usage = {"input_token_count": 10, "output_token_count": 2, "total_token_count": 12}
            yield ChatResponseUpdate(role="assistant", contents=[Content.from_usage(usage)])

        return ResponseStream(updates(), finalizer=ChatResponse.from_updates)


def content(item):
    if isinstance(item, Call):
        return Content.from_function_call(item.id, item.name, arguments=json.dumps(item.input))
    if isinstance(item, Thought):
        return Content.from_text_reasoning(text=item.text)
    return Content.from_text(item)


def seen(messages):
    for message in messages:
        for each in message.contents:
            if each.type == "text":
                yield message.role, each.text
            elif each.type == "function_result":
                yield "result", str(each.result)
            elif each.type == "data":
                yield "file", each.uri


def build(script):
    tools = [tool(script.weather), tool(script.delete, approval_mode="always_require")]
    return AgentFrameworkAgent(Agent(Scripted(script), name="assistant", tools=tools))
