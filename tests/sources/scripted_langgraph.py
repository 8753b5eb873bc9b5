"""A LangChain model that plays a script."""

import asyncio
import json
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult

USAGE = {"input_tokens": 10, "output_tokens": 2, "total_tokens": 12}


class Model(BaseChatModel):
    """Plays replies in turn: a message, a list of chunks, or an async function to call."""

    replies: Any
    prompts: Any

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *more, **options):
        self.prompts.append(messages)
        return ChatResult(generations=[ChatGeneration(message=self.replies.pop(0))])

    async def _astream(self, messages, **options):
        self.prompts.append(messages)
        reply = self.replies.pop(0)
        for chunk in chunks_of(reply) if isinstance(reply, AIMessage) else reply:
            await asyncio.sleep(0)
            if callable(chunk):
                await chunk()
            else:
                yield ChatGenerationChunk(message=chunk)


def chunks_of(message):
    for letter in message.content:
        yield AIMessageChunk(letter)
    for index, call in enumerate(message.tool_calls):
        first = {"index": index, "id": call["id"], "name": call["name"], "args": ""}
        yield AIMessageChunk("", tool_call_chunks=[first])
    for half in (slice(5), slice(5, None)):
        for index, call in enumerate(message.tool_calls):
            piece = {"index": index, "args": json.dumps(call["args"])[half]}
            yield AIMessageChunk("", tool_call_chunks=[piece])
    yield AIMessageChunk("", usage_metadata=USAGE)


def model(*replies, **options):
    replies = [says(reply) if isinstance(reply, str) else reply for reply in replies]
    return Model(replies=replies, prompts=[], **options)


def says(text, **calls):
    made = [{"id": id, "name": name, "args": args} for id, (name, args) in calls.items()]
    return AIMessage(text, tool_calls=made, usage_metadata=USAGE)
