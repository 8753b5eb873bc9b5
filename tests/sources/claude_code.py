"""Claude Code's side of the SDK's `Transport`, played from a script."""

import asyncio
import json
from uuid import uuid4

from claude_agent_sdk import ProcessError, Transport


class ClaudeCode(Transport):
    """`script(self)` answers the prompt. What the SDK wrote is kept for the test to read."""

    def __init__(self, options, script, *, forgetful=False):
        self.options = options
        self.session_id = options.resume or str(uuid4())
        self.prompt = None
        self.answers = {}
        self.interrupted = asyncio.Event()
        self.closed = False
        self._script = script
        self._forgetful = forgetful
        self._output = asyncio.Queue()
        self._asked = {}
        self._playing = self._unanswered = None

    async def connect(self):
        if self._forgetful and self.options.resume:
            self.exit(1)

    def is_ready(self):
        return not self.closed

    async def end_input(self):
        raise AssertionError("Permission requests need the input to stay open")

    async def close(self):
        if self._playing:
            self._playing.cancel()
        self.closed = True

    async def read_messages(self):
        while isinstance(frame := await self._output.get(), dict):
            yield frame
        if frame:
            raise frame

    async def write(self, data):
        frame = json.loads(data)
        if frame["type"] == "user":
            self.prompt, self._unanswered = frame, frame.get("uuid")
            self._playing = asyncio.create_task(self._play())
        elif frame["type"] == "control_response":
            id, answer = frame["response"]["request_id"], frame["response"]["response"]
            self.answers[id] = answer
            if not self._asked[id].cancelled():
                self._asked[id].set_result(answer)
        else:
            response = {"subtype": "success", "request_id": frame["request_id"], "response": {}}
            self.send("control_response", response=response)
            if frame["request"]["subtype"] == "interrupt":
                self.interrupted.set()
                self.result(terminal_reason="aborted_tools")

    async def _play(self):
        try:
            await self._script(self)
        except Exception as error:
            self._output.put_nowait(error)

    @property
    def texts(self):
        return [block["text"] for block in self.prompt["message"]["content"] if "text" in block]

    def send(self, type, **fields):
        ids = {"uuid": str(uuid4()), "session_id": self.session_id}
        self._output.put_nowait({"type": type, **ids, **fields})

    def exit(self, status):
        self._output.put_nowait(ProcessError("Failed", status, "hunter2") if status else None)

    def says(self, *blocks, partial=True, **fields):
        for _ in self.saying(*blocks, partial=partial, **fields):
            pass

    def saying(self, *blocks, partial=True, usage=None, **fields):
        """One model message, a block a step. Each block comes whole before its stream has ended."""

        def event(type, **event):
            if partial:
                self.send("stream_event", event={"type": type, **event}, **fields)

        id = f"msg_{uuid4().hex}"
        event("message_start", message={"id": id})
        for index, block in enumerate(blocks):
            start, type, field, whole = _as_stream(block)
            event("content_block_start", index=index, content_block=start)
            for piece in (whole[:3], whole[3:]):
                event("content_block_delta", index=index, delta={"type": type, field: piece})
            message = {"id": id, "model": "m", "content": [block], "usage": usage}
            self.send("assistant", message=message, **fields)
            event("content_block_stop", index=index)
            yield
        event("message_stop")

    def asks(self, call):
        """A future of the SDK's answer."""
        id = call["id"]
        request = {"tool_name": call["name"], "input": call["input"], "tool_use_id": id}
        self.send("control_request", request_id=id, request={"subtype": "can_use_tool", **request})
        self._asked[id] = asyncio.get_running_loop().create_future()
        return self._asked[id]

    def reports(self, call, content, is_error=False, **fields):
        block = {"tool_use_id": call["id"], "content": content, "is_error": is_error}
        self.send("user", message={"content": [{"type": "tool_result", **block}]}, **fields)

    async def runs(self, call, asked=None, **fields):
        answer = await (asked or self.asks(call))
        if answer["behavior"] == "allow":
            self.reports(call, f"ran {answer['updatedInput']['command']}", **fields)
        else:
            self.reports(call, answer["message"], is_error=True, **fields)

    def state(self, state):
        self.send("system", subtype="session_state_changed", state=state, sdk_host_only=True)

    def result(self, subtype="success", is_error=False, *, answers_prompt=True, **fields):
        if answers_prompt and self._unanswered:
            fields["user_message_uuid"], self._unanswered = self._unanswered, None
        required = {"duration_ms": 1, "duration_api_ms": 1, "num_turns": 1}
        self.send("result", subtype=subtype, is_error=is_error, **required, **fields)

    def concludes(self, answer="Done."):
        self.says(text(answer))
        self.result(result=answer, stop_reason="end_turn")


def text(text):
    return {"type": "text", "text": text}


def thinking(text):
    return {"type": "thinking", "thinking": text, "signature": "s"}


def bash(id, **more):
    return {"type": "tool_use", "id": id, "name": "Bash", "input": {"command": id, **more}}


def _as_stream(block):
    type = block["type"]
    if type == "tool_use":
        return block | {"input": {}}, "input_json_delta", "partial_json", json.dumps(block["input"])
    return block | {type: ""}, f"{type}_delta", type, block[type]
