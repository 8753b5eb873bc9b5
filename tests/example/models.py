"""A scripted model that can be held, and a server that speaks Chat Completions."""

import json
import threading

import anyio
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from examples.chat.scripted import ScriptedModel


class HeldModel(ScriptedModel):
    """The scripted model at full speed. It waits before the word `hold_at` until it is released."""

    def __init__(self):
        super().__init__(seconds_per_word=0)
        self.hold_at = None
        self.released = threading.Event()
        self.closed_early = threading.Event()

    async def __call__(self, messages, tools, chat_id):
        return self._held(await super().__call__(messages, tools, chat_id))

    async def _held(self, chunks):
        try:
            async for chunk in chunks:
                word = chunk["choices"][0]["delta"].get("content", "").strip()
                while word == self.hold_at and not self.released.is_set():
                    await anyio.sleep(0.01)
                yield chunk
        except BaseException:
            self.closed_early.set()
            raise


class Provider(Starlette):
    """It answers each request with the next of `replies`, and keeps the requests."""

    def __init__(self):
        super().__init__(routes=[Route("/v1/chat/completions", self._answer, methods=["POST"])])
        self.replies, self.requests = [], []

    async def _answer(self, request):
        self.requests.append(await request.json() | {"key": request.headers["authorization"]})
        return self.replies.pop(0)


def reply(text="", finish="stop", **calls):
    tool_calls = [
        {"index": i, "id": name, "function": {"name": name, "arguments": json.dumps(arguments)}}
        for i, (name, arguments) in enumerate(calls.items())
    ]
    chunks = [
        {"choices": [{"delta": {"role": "assistant", "content": text, "tool_calls": tool_calls}}]},
        {"choices": [{"delta": {}, "finish_reason": "tool_calls" if calls else finish}]},
        {"choices": [], "usage": {"prompt_tokens": 1200, "completion_tokens": 34}},
    ]
    frames = [*map(json.dumps, chunks), "[DONE]"]
    return Response("".join(f"data: {f}\n\n" for f in frames), media_type="text/event-stream")


def unfinished(text):
    async def frames():
        yield f"data: {json.dumps({'choices': [{'delta': {'content': text}}]})}\n\n"
        await anyio.sleep_forever()

    return StreamingResponse(frames(), media_type="text/event-stream")


def commit(*edits, base="rev-7", **more):
    return {"base_revision_id": base, "edits": edits, **more}


def throttled(seconds):
    error = {"message": "Rate limit reached for requests", "code": "rate_limit_exceeded"}
    return JSONResponse({"error": error}, 429, {"retry-after-ms": str(int(seconds * 1000))})
