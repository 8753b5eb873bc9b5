"""Runs what docs/choosing.md says of each backend. `make bench-claims` fails if one is untrue.

Every backend gets the same scripted agent, in this process: the question names the tool to call.
"""

import asyncio
import copy
import json
import logging
import tempfile
from contextlib import aclosing, suppress
from importlib.metadata import metadata
from typing import Literal

from starlette.applications import Starlette
from starlette.responses import StreamingResponse
from starlette.routing import Route

from agentstream import ChatApp, UIMessageStreamResponse, parse_request
from agentstream.history import SqlHistory
from agentstream.testing import ChatClient, check_stream

from . import work
from .asgi import read_into, source
from .contenders import HAND_WRITTEN, OURS, go_offline

_PROVIDERS_TEXT = "Rate limit reached for key sk-made-up"
_SHOWN, _CHANGED = "draft.txt", "other.txt"
_TOOL_SECONDS = 0.5

ran: list[str] = []
"""What the tools have done."""


async def delete(path: str) -> str:
    ran.append(path)
    return "Deleted."


async def search(path: str) -> str:
    ran.append("began")
    await asyncio.sleep(_TOOL_SECONDS)
    ran.append("ended")
    return "Found."


def _pydantic_agent():
    from pydantic_ai import Agent, DeferredToolRequests, Tool
    from pydantic_ai.models.function import DeltaToolCall, FunctionModel

    async def model(messages, info):
        last = messages[-1].parts[-1]
        if last.part_kind != "user-prompt":
            yield "Done."
        elif last.content == "fail":
            raise RuntimeError(_PROVIDERS_TEXT)
        elif last.content == "count":
            yield str(len(messages))
        else:
            yield {0: DeltaToolCall(last.content, json.dumps({"path": _SHOWN}), tool_call_id="c")}

    return Agent(
        FunctionModel(stream_function=model),
        name="files",
        tools=[Tool(delete, requires_approval=True), search],
        output_type=[str, DeferredToolRequests],
    )


def _serving(endpoint):
    return Starlette(routes=[Route("/api/chat", endpoint, methods=["POST"])])


def agentstream_response():
    from agentstream.sources import pydantic_ai

    agent = _pydantic_agent()

    async def chat(http):
        request = parse_request(await http.body())
        return UIMessageStreamResponse(pydantic_ai.stream(agent, request), request=request)

    return _serving(chat)


def agentstream_chat_app(history):
    from agentstream.sources import pydantic_ai

    agent, app = _pydantic_agent(), Starlette()
    ChatApp(
        lambda run: pydantic_ai.stream(agent, run.request), history=history, owner=work.one_user
    ).add_to(app, "/api/chat")
    return app


def pydantic_ai_adapter(**options):
    from pydantic_ai.ui.vercel_ai import VercelAIAdapter

    agent = _pydantic_agent()

    async def chat(http):
        return await VercelAIAdapter.dispatch_request(http, agent=agent, sdk_version=6, **options)

    return _serving(chat)


def vercel_ai():
    import ai
    from ai.ui import ai_sdk

    agent = ai.Agent(tools=[ai.tool(require_approval=True)(delete), ai.tool(search)])

    class Scripted(ai.Provider):
        provider_class_id: Literal["scripted"] = "scripted"

        async def stream(self, model, messages, **options):
            last = messages[-1]
            yield ai.events.StreamStart()
            if last.role != "user" or last.text == "count":
                text = str(len(messages)) if last.role == "user" else "Done."
                yield ai.events.TextStart(block_id="t")
                yield ai.events.TextDelta(block_id="t", chunk=text)
                yield ai.events.TextEnd(block_id="t")
            elif last.text == "fail":
                raise RuntimeError(_PROVIDERS_TEXT)
            else:
                call = ai.testing.tool_call(last.text, path=_SHOWN)
                yield ai.events.ToolStart(tool_call_id=call.tool_call_id, tool_name=last.text)
                yield ai.events.ToolDelta(tool_call_id=call.tool_call_id, chunk=call.tool_args)
                yield ai.events.ToolEnd(tool_call_id=call.tool_call_id, tool_call=call)
            yield ai.events.StreamEnd()

    model = ai.Model(id="scripted", provider=Scripted(name="scripted", default_base_url=""))

    async def ending_at_cards(run):
        async for event in run:
            if isinstance(event, ai.events.HookEvent) and event.hook.status == "pending":
                ai.defer_hook(event.hook)
            yield event

    async def frames(posted):
        messages, decisions = ai_sdk.to_messages(list(map(ai_sdk.UIMessage.model_validate, posted)))
        async with agent.run(model, messages) as run, aclosing(ending_at_cards(run)) as events:
            ai_sdk.apply_approvals(decisions)
            async for frame in ai_sdk.to_sse(events):
                yield frame

    async def chat(http):
        body = frames((await http.json())["messages"])
        return StreamingResponse(body, headers=ai_sdk.UI_MESSAGE_STREAM_HEADERS)

    return _serving(chat)


def _page(app, **options):
    """Unchecked, so that a backend is judged by what it does and not by our rules for a stream."""
    ran.clear()
    return ChatClient(app, check=False, **options)


async def _despite_refusal(action):
    """Only what the tools did counts, however the request ends."""
    with suppress(Exception):
        await action


async def approval(app):
    page = _page(app)
    await page.send("delete")
    assert not ran, "the tool ran before it was approved"
    reply = await page.approve()
    return "works" if (ran, reply.text) == ([_SHOWN], "Done.") else f"ran {ran}: {reply}"


async def changed_input(app):
    """The page posts the approval with another input than the server's card showed."""
    page = _page(app)
    await page.send("delete")
    (call,) = (part for part in page.messages[-1]["parts"] if part["type"] == "tool-delete")
    call["input"] = {"path": _CHANGED}
    await _despite_refusal(page.approve())
    return "runs" if _CHANGED in ran else "does not run"


async def repeated_approval(app):
    """A second tab still shows the card, and approves it too."""
    page = _page(app)
    await page.send("delete")
    second_tab = _page(app, id=page.id, messages=copy.deepcopy(page.messages))
    await page.approve()
    await _despite_refusal(second_tab.approve())
    return {1: "runs once", 2: "runs twice"}[len(ran)]


async def model_failure(app):
    try:
        reply = await _page(app).send("fail")
    except (RuntimeError, ExceptionGroup) as error:
        assert _PROVIDERS_TEXT in repr(error), error
        return "the response breaks off"
    assert reply.error, "the page shows no error"
    return "the exception's text" if _PROVIDERS_TEXT in json.dumps(reply.frames) else "a safe line"


async def reader_leaves(app):
    page = _page(app)
    async with page.send("search") as reply:
        async for frame in reply:
            if frame["type"].startswith("tool-input"):
                break
        reading = asyncio.create_task(_read_all(reply))
        async with asyncio.timeout(10):
            while not ran:
                await asyncio.sleep(0.01)
        await page.stop()
        await reading
    await asyncio.sleep(_TOOL_SECONDS * 2)
    return "goes on" if "ended" in ran else "is cancelled"


async def _read_all(reply):
    return [frame async for frame in reply]


async def remembers(app):
    """Whether the model gets the first turn when the page posts only the second question."""
    page = _page(app)
    await page.send("count")
    return (await _page(app, id=page.id).send("count")).text == "3"


def expect(what, seen, claimed):
    print(f"{what}: {seen}")
    assert seen == claimed, f"docs/choosing.md says: {claimed}"


async def check_backends(history):
    from pydantic_ai.conversation_store import ConversationStore, InMemoryConversationStore

    apps = {
        "ChatApp with a history": agentstream_chat_app(history),
        "UIMessageStreamResponse": agentstream_response(),
        "pydantic-ai": pydantic_ai_adapter(),
        "pydantic-ai with a store": pydantic_ai_adapter(
            conversation_store=InMemoryConversationStore()
        ),
        "ai": vercel_ai(),
    }
    safe, raw, stays = "a safe line", "the exception's text", "does not run"
    # In the order of `apps`.
    claims = {
        approval: ["works"] * 5,
        changed_input: [stays, stays, "runs", stays, "runs"],
        repeated_approval: ["runs once", "runs once", "runs twice", "runs once", "runs twice"],
        model_failure: [safe, safe, raw, raw, "the response breaks off"],
        reader_leaves: ["goes on", *["is cancelled"] * 4],
        remembers: [True, False, False, True, False],
    }
    for probe, row in claims.items():
        for (name, app), claimed in zip(apps.items(), row, strict=True):
            expect(f"{probe.__name__}, {name}", await probe(app), claimed)
    expect("pydantic-ai's stores", ConversationStore.__subclasses__(), [InMemoryConversationStore])
    expect("ai's Python", metadata("ai")["Requires-Python"], ">=3.12")


async def check_loop():
    """The loop of contenders/hand_written.py, beside our response."""

    async def failing():
        yield {"type": "message_start", "id": "t"}
        raise RuntimeError(_PROVIDERS_TEXT)

    async def is_accepted(contender, events):
        body = await read_into([], contender.respond(source(events)))
        return not [each for each in check_stream(body) if each.severity == "error"]

    call, result = work.calls(1)
    cases = {
        "text and a call": ([*work.text(3), call, result], True),
        "NaN in a result": ([call, result | {"output": float("nan")}], False),
        "a result without its call": ([result], False),
    }
    for name, (events, claimed) in cases.items():
        expect(f"{name}, the loop", await is_accepted(HAND_WRITTEN, events), claimed)
        expect(f"{name}, agentstream", await is_accepted(OURS, events), True)

    chunks = []
    with suppress(RuntimeError):
        await read_into(chunks, HAND_WRITTEN.respond(failing()))
    last = work.parts_of(b"".join(chunks))[-1]["type"]
    expect("the last part before an exception, the loop", last, "text-start")


async def main():
    go_offline()
    logging.disable()  # The failures are on purpose.
    with tempfile.TemporaryDirectory() as folder:
        async with aclosing(SqlHistory(f"sqlite:///{folder}/chats.db")) as history:
            await check_backends(history)
    await check_loop()


if __name__ == "__main__":
    asyncio.run(main())
