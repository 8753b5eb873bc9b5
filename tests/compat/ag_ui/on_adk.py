import json
from typing import Any

from ag_ui_adk import (
    ADKAgent,
    AGUIToolset,
    add_adk_fastapi_endpoint as add_endpoint,  # noqa: F401
)
from google.adk.agents import LlmAgent
from google.adk.apps import App, ResumabilityConfig
from google.adk.models import BaseLlm, LlmResponse
from google.adk.sessions import InMemorySessionService
from google.adk.tools import FunctionTool
from google.genai import types

from .script import Call, Thought

PACKAGE = "ag_ui_adk"


class Scripted(BaseLlm):
    model: str = "scripted"
    script: Any

    async def generate_content_async(self, llm_request, stream=False):
        reply = self.script.reply(list(seen(llm_request.contents)))
        for item in reply:
            if not isinstance(item, Call):
                yield LlmResponse(content=types.ModelContent([part(item)]), partial=True)
        parts = [part(item) for item in reply if not isinstance(item, str)]
        if text := "".join(item for item in reply if isinstance(item, str)):
            parts.append(part(text))
        usage = types.GenerateContentResponseUsageMetadata(
            prompt_token_count=10, candidates_token_count=2, total_token_count=12
        )
        yield LlmResponse(content=types.ModelContent(parts), usage_metadata=usage)


def part(item):
    if isinstance(item, Call):
        call = types.FunctionCall(id=item.id, name=item.name, args=item.input)
        return types.Part(function_call=call)
    if isinstance(item, Thought):
        return types.Part(text=item.text, thought=True)
    return types.Part(text=item)


def seen(contents):
    for content in contents:
        for each in content.parts:
            if each.text and not each.thought:
                yield "user" if content.role == "user" else "assistant", each.text
            elif each.function_response:
                yield "result", json.dumps(each.function_response.response)
            elif each.inline_data:
                yield "file", each.inline_data.data


def build(script):
    tools = [script.weather, FunctionTool(script.delete, require_confirmation=True), AGUIToolset()]
    agent = LlmAgent(name="assistant", model=Scripted(script=script), tools=tools)
    resumable = ResumabilityConfig(is_resumable=True)
    app = App(name="chat", root_agent=agent, resumability_config=resumable)
    return ADKAgent.from_app(
        app,
        user_id="user-4711",
        session_service=InMemorySessionService(),
        emit_interrupt_outcome=True,
    )
