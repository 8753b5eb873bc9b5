"""Agenta's Vercel adapter alone, with no workflow, tracing or routing around it."""

import os
from importlib.util import find_spec, module_from_spec

from agenta.sdk.agents.adapters.vercel import sse
from agenta.sdk.agents.adapters.vercel.stream import agent_stream_to_vercel_stream
from starlette.responses import StreamingResponse

_KEEPALIVE = "AGENTA_AGENT_SSE_KEEPALIVE_SECONDS"


def _sse_without_keepalive():
    """It reads this setting on import, so the other setting needs a second import."""
    spec = find_spec(sse.__name__)
    module = module_from_spec(spec)
    os.environ[_KEEPALIVE] = "0"
    spec.loader.exec_module(module)
    del os.environ[_KEEPALIVE]
    return module


_fast_sse = _sse_without_keepalive()


def native(events):
    for event in events:
        yield {"type": event["type"], "data": {k: v for k, v in event.items() if k != "type"}}


def at_defaults(events, sse=sse):
    frames = sse.vercel_sse_stream(agent_stream_to_vercel_stream(events))
    headers = sse.VERCEL_UI_MESSAGE_STREAM_HEADERS
    return StreamingResponse(frames, media_type="text/event-stream", headers=headers)


def at_its_fastest(events):
    return at_defaults(events, _fast_sse)
