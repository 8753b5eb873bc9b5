"""Each provider's real SDK, against a loopback server that plays scripted replies."""

import json
import threading
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from operator import attrgetter
from types import ModuleType

from agentstream import parse_request, reduce_events, sse_stream, ui_message_stream
from agentstream.sources import anthropic, openai_chat, openai_responses
from tests.support import body


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def chunk(finish=None, id="chat-1", **delta):
    return {"id": id, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def fragment(arguments, name=None, **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


def chat_reply(text="", calls=(), thought=""):
    chunks = [chunk(role="assistant")]
    for piece in halves(thought) if thought else ():
        detail = {"type": "reasoning.text", "index": 0, "text": piece}
        chunks.append(chunk(reasoning=piece, reasoning_details=[detail]))
    if thought:
        signed = {"type": "reasoning.text", "index": 0, "signature": "sealed"}
        chunks.append(chunk(reasoning_details=[signed]))
    chunks += [chunk(content=piece) for piece in halves(text)]
    for index, (id, name, _) in enumerate(calls):
        chunks.append(chunk(tool_calls=[fragment("", name, id=id, index=index)]))
    for half in (0, 1):
        for index, (*_, input) in enumerate(calls):
            chunks.append(
                chunk(tool_calls=[fragment(halves(json.dumps(input))[half], index=index)])
            )
    usage = {
        "prompt_tokens": 10,
        "completion_tokens": 5,
        "prompt_tokens_details": {"cached_tokens": 4},
    }
    return [
        *chunks,
        chunk("tool_calls" if calls else "stop"),
        {"id": "chat-1", "choices": [], "usage": usage},
    ]


def output(item, deltas=None, pieces=(), **added):
    """One item's events, which `response` numbers."""
    return [
        {"type": "response.output_item.added", "item": {**item, **added}},
        *({"type": f"response.{deltas}.delta", "item_id": item["id"], "delta": p} for p in pieces),
        {"type": "response.output_item.done", "item": item},
    ]


def said(text, **fields):
    item = {
        "type": "message",
        "id": "msg_1",
        "content": [{"type": "output_text", "text": text, **fields}],
    }
    return output(item, "output_text", halves(text), content=[])


def response(*outputs, ending="completed", store=True, **fields):
    usage = {"input_tokens": 10, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 4}}
    whole = {"output": [events[-1]["item"] for events in outputs], "usage": usage, **fields}
    return [
        {"type": "response.created", "response": {"store": store, "output": []}},
        *({**e, "output_index": i} for i, events in enumerate(outputs) for e in events),
        {"type": f"response.{ending}", "response": whole},
    ]


def responses_reply(text="", calls=(), thought=""):
    outputs = []
    if thought:
        summary = [{"type": "summary_text", "text": thought}]
        item = {
            "type": "reasoning",
            "id": "rs_1",
            "summary": summary,
            "encrypted_content": "sealed",
        }
        outputs.append(output(item, "reasoning_summary_text", halves(thought), summary=[]))
    if text:
        outputs.append(said(text))
    for id, name, input in calls:
        item = {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name}
        item["arguments"] = json.dumps(input)
        outputs.append(
            output(item, "function_call_arguments", halves(item["arguments"]), arguments="")
        )
    return response(*outputs)


def block(start, *deltas, **stop):
    """One block's events, which `message` numbers."""
    return [
        {"type": "content_block_start", "content_block": start},
        *({"type": "content_block_delta", "delta": delta} for delta in deltas),
        {"type": "content_block_stop", **stop},
    ]


def text_block(text, *citations):
    cited = ({"type": "citations_delta", "citation": citation} for citation in citations)
    pieces = ({"type": "text_delta", "text": piece} for piece in halves(text))
    return block({"type": "text", "text": ""}, *cited, *pieces)


def thinking_block(thought, signature="sealed"):
    pieces = ({"type": "thinking_delta", "thinking": piece} for piece in halves(thought))
    signed = {"type": "signature_delta", "signature": signature}
    return block({"type": "thinking", "thinking": "", "signature": ""}, *pieces, signed)


def use_block(id, name, input, type="tool_use", **fields):
    pieces = ({"type": "input_json_delta", "partial_json": p} for p in halves(json.dumps(input)))
    return block({"type": type, "id": id, "name": name, "input": {}, **fields}, *pieces)


def message(*blocks, stop="end_turn"):
    usage = {"input_tokens": 6, "cache_read_input_tokens": 4, "output_tokens": 1}
    return [
        {"type": "message_start", "message": {"id": "msg_1", "content": [], "usage": usage}},
        *({**e, "index": i} for i, events in enumerate(blocks) for e in events),
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 5}},
        {"type": "message_stop"},
    ]


def anthropic_reply(text="", calls=(), thought=""):
    blocks = [thinking_block(thought)] if thought else []
    blocks += [text_block(text)] if text else []
    blocks += [use_block(*call) for call in calls]
    return message(*blocks, stop="tool_use" if calls else "end_turn")


@dataclass(frozen=True)
class Provider:
    name: str
    source: ModuleType
    reply: Callable
    sdk: str
    endpoint: str
    history_field: str = "messages"

    def __str__(self):
        return self.name


CHAT = Provider("openai-chat", openai_chat, chat_reply, "openai", "chat.completions")
RESPONSES = Provider(
    "openai-responses", openai_responses, responses_reply, "openai", "responses", "input"
)
ANTHROPIC = Provider("anthropic", anthropic, anthropic_reply, "anthropic", "messages")
PROVIDERS = [CHAT, RESPONSES, ANTHROPIC]


def as_sse(chunks):
    named = (f"event: {c['type']}\n" if "type" in c else "" for c in chunks)
    return "".join(
        f"{name}data: {json.dumps(c)}\n\n" for name, c in zip(named, chunks, strict=True)
    )


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        model = self.server.model
        model.requests.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        reply = model.replies.pop(0)
        status, reply = reply if isinstance(reply, tuple) else (200, reply)
        streams = isinstance(reply, list)
        self.send_response(status)
        self.send_header("content-type", "text/event-stream" if streams else "application/json")
        self.end_headers()
        self.wfile.write((as_sse(reply) if streams else json.dumps(reply)).encode())

    def log_message(self, *_):
        pass


class Model:
    """A reply is a list of chunks, a whole body, or a status with a body."""

    def __init__(self, provider, url, replies):
        self.provider = provider
        self.url = url
        self.replies = list(replies)
        self.requests = []

    @property
    def history(self):
        """Of the last request."""
        return self.requests[-1][self.provider.history_field]

    def endpoint(self, sync=False):
        sdk = import_module(self.provider.sdk)
        http = sdk.DefaultHttpxClient if sync else sdk.DefaultAsyncHttpxClient
        client = (sdk.Client if sync else sdk.AsyncClient)(
            api_key="test",
            base_url=self.url,
            max_retries=0,
            http_client=http(trust_env=False, verify=False),
        )
        return attrgetter(self.provider.endpoint)(client)

    def arguments(self, history=()):
        limit = {"max_tokens": 100} if self.provider is ANTHROPIC else {}
        return {"model": "m", self.provider.history_field: history, **limit}

    def call(self, history=(), **options):
        return self.endpoint().create(**self.arguments(history), **{"stream": True, **options})

    def mount(self, sdk_version=6, secret=None):
        """The docs' mount, as a server for the real client."""

        def server(posted):
            turn, source = parse_request(posted, secret=secret), self.provider.source
            events = source.to_events(self.call(source.to_messages(turn)))
            return sse_stream(ui_message_stream(events, request=turn, sdk_version=sdk_version))

        return server


@contextmanager
def scripted(provider, *replies):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.model = Model(provider, f"http://127.0.0.1:{server.server_port}", replies)
        threading.Thread(target=server.serve_forever, args=(0.002,), daemon=True).start()
        try:
            yield server.model
        finally:
            server.shutdown()


class Shown:
    """The message that a page holds after a provider's events."""

    def __init__(self, provider, events):
        self.events = events
        self.message = reduce_events(events)
        self.parts = [part for part in self.message["parts"] if part["type"] != "step-start"]
        metadata = self.message.get("metadata", {})
        self.usage, self.error = metadata.get("usage"), metadata.get("error", {}).get("code")
        self.texts, self.thoughts = self._texts("text"), self._texts("reasoning")
        self.tools = [part for part in self.parts if "toolCallId" in part]
        self.calls = [(part["type"][5:], part["input"]) for part in self.tools]
        self.stop_reason = events[-1].get("stopReason")
        self._source = provider.source

    @property
    def history(self):
        """What the next request says of this message."""
        again = {"id": "u2", "role": "user", "parts": [{"type": "text", "text": "More"}]}
        return self._source.to_messages(parse_request(body(self.message, again)))[1:-1]

    def _texts(self, type):
        return [part["text"] for part in self.parts if part["type"] == type]


async def show(provider, stream):
    return Shown(provider, [event async for event in provider.source.to_events(stream)])


async def play(provider, chunks):
    """Through the real SDK."""
    with scripted(provider, chunks) as model:
        return await show(provider, model.call())
