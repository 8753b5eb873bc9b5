"""Print the frames that `useChat` would get for two turns of an agent runner."""

import asyncio
import json
import logging

from agentstream import sse_stream, ui_message_stream

CALL = {"name": "write_file", "input": {"path": "app.toml", "content": "workers = 4\n"}}
MANIFEST = {"summary": "Change 1 line of app.toml", "diff": "-workers = 2\n+workers = 4\n"}
REFUSAL = {
    "error": {
        "message": "Budget has been exceeded! Key=sk-...x7Qa Current cost: 5.02, Max budget: 5.0",
        "type": "budget_exceeded",
        "code": "429",
    }
}


def event(type, **fields):
    return {"kind": "event", "event": {"type": type, **fields}}


def result(**fields):
    return {"kind": "result", "result": fields}


TURNS = {
    "A call waits for approval. Its manifest comes directly before the request.": [
        event("message_delta", delta="I will raise "),
        event("message_delta", delta="the worker count."),
        event("tool_call", id="c1", **CALL),
        event(
            "interaction_request",
            id="a1",
            kind="user_approval",
            payload={"toolCallId": "c1", "toolCall": CALL, "manifest": MANIFEST},
        ),
        result(ok=True, stopReason="paused", usage={"input": 412, "output": 38, "total": 450}),
    ],
    "A proxy refuses over budget. The page gets a code and a plain line, but no key or spend.": [
        event("message_delta", delta="Retrying (attempt 1/3, waiting 2s)..."),
        result(ok=False, error=f"429 {json.dumps(REFUSAL)}"),
    ],
}


async def main():
    for title, records in TURNS.items():
        print(f"# {title}\n\nFrom the runner:")
        for record in records:
            print(" ", json.dumps(record))
        print("\nTo the browser:")
        async for chunk in sse_stream(ui_message_stream(records)):
            for frame in filter(None, chunk.splitlines()):
                print(" ", frame.decode())
        print()


if __name__ == "__main__":
    logging.disable()  # The server's log would repeat the raw refusal among the frames.
    asyncio.run(main())
