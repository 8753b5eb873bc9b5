"""Small helpers that many tests share."""

import json

from agentstream import parse_request, sse_stream, ui_message_stream
from agentstream._translator import Translator

USER = {"id": "u1", "role": "user", "parts": [{"type": "text", "text": "Hi"}]}


def body(*messages, **fields):
    """A request as `useChat` posts it, with these messages after the user's."""
    request = {"id": "chat", "messages": [USER, *messages], "trigger": "submit-message"}
    return json.dumps(request | fields).encode()


def translate(events, **options):
    translator = Translator(**options)
    parts = translator.start()
    for event in events:
        parts += translator.feed(event)
    return parts + translator.finish()


def of_type(parts, type):
    return [part for part in parts if part["type"] == type]


def text_in(parts, kind="text"):
    return "".join(part["delta"] for part in of_type(parts, f"{kind}-delta"))


def error_code(parts):
    return next((part["data"]["code"] for part in of_type(parts, "data-agent-error")), None)


class Script:
    """A server for the real client that answers each request with the next list of events."""

    def __init__(self, sdk_version, *turns, secret=None):
        self.sdk_version = sdk_version
        self.secret = secret
        self.turns = list(turns)
        self.requests = []

    def __call__(self, body):
        assert self.turns, "the client sent a request of its own"
        request = parse_request(body, secret=self.secret)
        self.requests.append(request)
        events = self.turns.pop(0)
        return sse_stream(ui_message_stream(events, request=request, sdk_version=self.sdk_version))
