"""An agent built on the real `acp` package. The prompt's last text names the script to play.

It speaks on its standard streams. With `--listen` it prints a port and serves each connection
instead, which spares every test the package's slow import. What a client sends is appended to
`heard.ndjson` in the session's directory.
"""

import asyncio
import json
import sys
from pathlib import Path
from uuid import uuid4

import acp
from acp import schema

KINDS = ("allow_always", "allow_once", "reject_always", "reject_once")
RATE_LIMIT = {"error": {"type": "rate_limit_error", "message": "Slow down, org-secret"}}


def block(text):
    return schema.TextContentBlock(text=text)


def say(text):
    return schema.AgentMessageChunk(content=block(text))


def start(id, title, **fields):
    return schema.ToolCallStart(tool_call_id=id, title=title, **fields)


def update(id, **fields):
    return schema.ToolCallProgress(tool_call_id=id, **fields)


def tokens(input, cached, output):
    return schema.Usage(
        input_tokens=input,
        cached_read_tokens=cached,
        output_tokens=output,
        total_tokens=input + output,
    )


class Agent:
    def __init__(self, memory, hang_up):
        self.memory = memory
        self.hang_up = hang_up
        self.cancelled = asyncio.Event()

    def on_connect(self, client):
        self.client = client

    def note(self, **fields):
        with (self.directory / "heard.ndjson").open("a") as file:
            print(json.dumps(fields), file=file)

    async def initialize(self, protocol_version, client_capabilities, **_):
        self.client_capabilities = client_capabilities
        resume = schema.SessionCapabilities(resume={}) if self.memory == "resume" else None
        capabilities = schema.AgentCapabilities(
            load_session=self.memory in ("load", "forgetful"),
            session_capabilities=resume,
            prompt_capabilities=schema.PromptCapabilities(image=True),
        )
        version = 99 if self.memory == "from the future" else protocol_version
        return acp.InitializeResponse(protocol_version=version, agent_capabilities=capabilities)

    async def new_session(self, cwd, mcp_servers, **_):
        self.directory, self.id = Path(cwd), uuid4().hex
        self.note(servers=[server.name for server in mcp_servers])
        return acp.NewSessionResponse(session_id=self.id)

    async def resume_session(self, cwd, session_id, **_):
        self.directory, self.id = Path(cwd), session_id
        return schema.ResumeSessionResponse()

    async def load_session(self, cwd, session_id, **_):
        if self.memory == "forgetful":
            raise acp.RequestError.resource_not_found()
        await self.resume_session(cwd, session_id)
        await self.send(say("A replayed answer."))

    async def cancel(self, **_):
        self.note(cancelled=True)
        self.cancelled.set()

    async def prompt(self, prompt, session_id, **_):
        blocks = [block.model_dump(by_alias=True, exclude_none=True) for block in prompt]
        self.note(prompt=blocks, session=session_id)
        response = await getattr(self, prompt[-1].text)()
        if self.cancelled.is_set():
            return acp.PromptResponse(stop_reason="cancelled")
        if response is None:
            await self.send(say("Done."))
        return response or acp.PromptResponse(stop_reason="end_turn")

    async def send(self, *updates, session=None):
        for each in updates:
            await self.client.session_update(session_id=session or self.id, update=each)

    async def report(self, usage):
        """One model call's tokens, which only a client that has asked for them may be sent."""
        session = self.client_capabilities.session
        if session and session.token_usage is not None:
            await self.send(schema.SessionUpdateTokenUsage(usage=usage))

    async def announce(self, id, **fields):
        await self.send(start(id, f"Run {id}", kind="execute", raw_input={"command": id}, **fields))

    async def run(self, id, kinds=KINDS, session=None):
        reply = await self.client.request_permission(
            session_id=session or self.id,
            tool_call=schema.ToolCallUpdate(tool_call_id=id),
            options=[schema.PermissionOption(option_id=f"#{k}", name=k, kind=k) for k in kinds],
        )
        chosen = getattr(reply.outcome, "option_id", "cancelled")
        self.note(answer=[id, chosen])
        status = "completed" if "allow" in chosen else "failed"
        await self.send(update(id, status=status, raw_output=f"ran {id}"), session=session)

    # The scripts.

    async def answers(self):
        pass

    async def works(self):
        missing = [schema.ContentToolCallContent(content=block("No such file"))]
        step = schema.PlanEntry(content="Look", priority="high", status="in_progress")
        await self.send(
            schema.AgentThoughtChunk(content=block("Hmm.")),
            *(say(f"{number} ") for number in range(300)),
            schema.AgentPlanUpdate(entries=[step]),
            start("a", "Reading", kind="read", raw_input={}),
            start("b", "Reading", kind="read", raw_input={"path": "b"}),
            update("a", status="in_progress", raw_input={"path": "a"}),
            update("b", status="failed", content=missing),
            update("a", raw_output={"lines": 2}),
            update("a", status="completed"),
            update("a", title="Read"),
            say("Found it."),
        )
        if "usage" in acp.PromptResponse.model_fields:  # Before release 1.2 of the package.
            usage = tokens(input=13, cached=10, output=5)
            return acp.PromptResponse(stop_reason="max_tokens", usage=usage)
        await self.report(tokens(input=4, cached=3, output=2))
        await self.report(tokens(input=9, cached=7, output=3))
        return acp.PromptResponse(stop_reason="max_tokens")

    async def throttled(self):
        raise acp.RequestError.internal_error(RATE_LIMIT)

    async def logged_out(self):
        raise acp.RequestError.auth_required()

    async def crashes(self):
        raise acp.RequestError.internal_error({"details": "KeyError in /srv/org-secret.py"})

    async def refuses(self):
        return acp.PromptResponse(stop_reason="refusal")

    async def tires(self):
        return acp.PromptResponse(stop_reason="max_turn_requests")

    async def dies(self):
        await self.send(say("So far"))
        self.hang_up()
        await self.cancelled.wait()

    async def hangs(self):
        await self.send(say("Once"))
        await self.cancelled.wait()

    async def ignores_cancel(self):
        await self.send(say("Once"))
        await asyncio.Event().wait()

    async def gated(self):
        diff = schema.FileEditToolCallContent(path="notes.txt", old_text="old", new_text="new")
        await self.announce("a", content=[diff])
        await self.run("a")

    async def gated_for_always(self):
        await self.announce("a")
        await self.run("a", ("allow_always", "reject_always"))

    async def gated_together(self):
        await self.announce("a")
        await self.announce("b")
        await asyncio.gather(self.run("a"), self.run("b"))

    async def asks_first(self):
        await asyncio.gather(self.run("a"), self.announce("a"))

    async def changes_its_mind(self):
        await self.announce("a")
        running = asyncio.create_task(self.run("a"))
        while not (self.directory / "paused").exists():
            await asyncio.sleep(0.005)
        await self.send(update("a", raw_input={"command": "worse"}))
        # Its answer shows that the client has read all that came before.
        try:
            await self.client.read_text_file(session_id=self.id, path="/notes.txt")
        except acp.RequestError as error:
            self.note(refused=error.code)
        await running

    async def delegates(self):
        tagged = say("Aside")
        tagged.field_meta = {"claudeCode": {"parentToolUseId": "a"}}
        await self.announce("a")
        await self.send(tagged)
        await self.send(say("Aside"), start("a", "Inner", kind="edit"), session="child")
        await self.run("a", session="child")
        await self.send(update("a", status="completed", raw_output="A report"))


async def listen():
    async def serve(reader, writer):
        memory = (await reader.readline()).decode().strip()
        await acp.run_agent(Agent(memory, writer.close), writer, reader, use_unstable_protocol=True)
        writer.close()

    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(listen() if "--listen" in sys.argv else acp.run_agent(Agent("load", sys.exit)))
