"""`ChatApp` on one process."""

import json

import anyio
import pytest
from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from agentstream import (
    ChatApp,
    Limits,
    RunConfig,
    UIMessageStreamResponse,
    agent_events,
    allow_all,
    events as e,
    parse_request,
    reduce_parts,
    tool,
)
from agentstream.stores import MemoryStore
from tests.client import frames
from tests.servers import serve
from tests.support import RAW_JSON, Browser, body, error_code, on_each_backend, text_in

from .owned import http


class Tab(Browser):
    def __init__(self, path="/", content=None, **options):
        super().__init__(**options)
        method = "GET" if path.endswith("stream") else "POST"
        self.scope |= {"method": method, "path": path, "headers": RAW_JSON, "query_string": b""}
        self.unsent = [{"type": "http.request", "body": content or body()}]

    async def receive(self):
        return self.unsent.pop() if self.unsent else await super().receive()

    async def send(self, message):
        await super().send({"more_body": False} | message)

    async def until(self, text):
        while text not in b"".join(self.chunks):
            await anyio.sleep(0.002)


async def hello(run):
    yield "Hello"


@on_each_backend
async def test_readers_come_go_and_stall_without_touching_the_run():
    go_on, saved = anyio.Event(), []

    async def agent(run):
        yield "One "
        await go_on.wait()
        yield "two"

    app = ChatApp(agent, authorize=allow_all, on_finish=lambda _, outcome: saved.append(outcome))
    sender, stalled = Tab(leave_at=b"One"), Tab("/chat/stream", stall_at=b"One")
    followers = [Tab("/chat/stream") for _ in range(3)]
    async with anyio.create_task_group() as group:
        group.start_soon(sender.get, app)
        await sender.left.wait()
        for tab in (stalled, *followers):
            group.start_soon(tab.get, app)
            await tab.until(b"One")
        assert (await Tab().get(app)).start["status"] == 409
        go_on.set()
        for tab in followers:
            await tab.until(b"[DONE]")
        stalled.left.set()
    assert [text_in(tab.parts) for tab in followers] == ["One two"] * 3
    assert (saved, (await Tab("/chat/stream").get(app)).start["status"]) == (["success"], 204)


@on_each_backend
async def test_stop_ends_a_run_whose_sender_has_stalled():
    saved = []

    async def agent(run):
        while True:
            yield "x"

    app = ChatApp(agent, authorize=allow_all, on_finish=lambda *ending: saved.append(ending))
    sender, follower = Tab(stall_at=b"start"), Tab("/chat/stream")
    async with anyio.create_task_group() as group:
        group.start_soon(sender.get, app)
        await sender.until(b"start")
        group.start_soon(follower.get, app)
        await follower.until(b'"x"')
        await Tab("/chat/stop").get(app)
        sender.left.set()
    assert saved == [(reduce_parts(follower.parts), "cancelled")]


async def test_the_default_urls_work_beside_static_files(tmp_path):
    (tmp_path / "index.html").write_text("page")
    api = FastAPI()
    api.mount("/", StaticFiles(directory=tmp_path, html=True))
    ChatApp(hello, authorize=allow_all).add_to(api)
    async with http(api) as client:
        assert text_in(frames((await client.post("/api/chat", content=body())).content)) == "Hello"
        assert (await client.get("/api/chat/chat/stream")).status_code == 204
        assert (await client.post("/api/chat/chat/stop")).status_code == 204
        assert (await client.get("/")).text == "page"


async def test_authorize_guards_every_route_and_the_agent_knows_its_user():
    started, go_on = anyio.Event(), anyio.Event()

    async def authorize(request, chat_id):
        request.state.user = request.headers.get("user")
        return request.state.user == "owner"

    async def agent(run):
        started.set()
        await go_on.wait()
        yield f"{run.context.state.user} {(await run.context.json())['id']}"

    async def probe():
        await started.wait()
        for id in ("chat", "unknown"):
            for response in (
                await client.post("/", content=body(id=id)),
                await client.get(f"/{id}/stream"),
                await client.post(f"/{id}/stop"),
            ):
                refusals.add((response.status_code, response.text))
        go_on.set()

    refusals = set()
    async with http(ChatApp(agent, authorize=authorize)) as client, anyio.create_task_group() as g:
        g.start_soon(probe)
        response = await client.post("/", content=body(), headers={"user": "owner"})
    assert text_in(frames(response.content)) == "owner chat"
    assert refusals == {(403, "You may not use this chat.")}


@pytest.mark.parametrize(
    "content", [b"{", body(id=None), body(id=""), body(id="x" * 300), body(messages=1)]
)
async def test_a_malformed_body_is_400(content):
    assert (await Tab("/", content).get(ChatApp(hello, authorize=allow_all))).start["status"] == 400


async def test_an_oversized_body_is_413_before_it_is_all_read():
    read = []

    async def endless():
        while True:
            read.append(1)
            yield b" " * 100

    app = ChatApp(RunConfig(hello, limits=Limits(request_bytes=250)), authorize=allow_all)
    async with http(app) as client:
        assert (await client.post("/", content=endless())).status_code == 413
        declared = await client.post("/", content=endless(), headers={"content-length": "999"})
    assert (declared.status_code, "request_bytes" in declared.text, len(read)) == (413, True, 3)


async def test_an_endless_answer_ends_at_the_size_limit():
    async def agent(run):
        while True:
            yield "word "

    app = ChatApp(RunConfig(agent, limits=Limits(stream_bytes=2000)), authorize=allow_all)
    parts = (await Tab().get(app)).parts
    assert (parts[0]["type"], error_code(parts)) == ("start", "stream_too_large")
    assert reduce_parts(parts)["parts"][1]["state"] == "done"


async def test_a_run_that_lost_its_lease_still_answers_its_reader(caplog):
    async def agent(run):
        while "lost its lease" not in caplog.text:
            await anyio.sleep(0.01)
        yield "Hello"

    app = ChatApp(agent, authorize=allow_all, store=MemoryStore(lease=0.01))
    assert text_in((await Tab().get(app)).parts) == "Hello"


class Shop:
    def __init__(self, ending, **options):
        self.orders = 0

        @tool(needs_approval=True)
        async def order():
            self.orders += 1
            if ending == "stop":
                await anyio.sleep_forever()

        async def agent(run):
            if run.request.continued:
                yield e.error("It broke.") if run.decisions and ending == "error" else "Over."
                return
            yield e.tool_call("c1", "order")
            async for event in run.call_tools():
                yield event

        self.app = ChatApp(RunConfig(agent, tools=[order]), authorize=allow_all, **options)


def test_retry_after_an_error(client, target):
    shop = Shop("error", sdk_version=target.sdk_version)
    with serve(shop.app) as url:
        chat = client.chat(target.release, url)
        chat.send("Buy")
        assert chat.approve().error == "It broke."
        assert chat.send().text == "Over."
        assert chat.regenerate().error is None
    assert shop.orders == 1


async def answered(app, *, approved):
    message = reduce_parts((await Tab().get(app)).parts)
    call = message["parts"][1]
    call.update(state="approval-responded", approval=call["approval"] | {"approved": approved})
    return body(message)


async def test_an_approval_posted_again_after_stop_goes_on_without_a_second_run():
    shop = Shop("stop")
    content = await answered(shop.app, approved=True)
    async with anyio.create_task_group() as group:
        group.start_soon(Tab("/", content).get, shop.app)
        while not shop.orders:
            await anyio.sleep(0.002)
        await Tab("/chat/stop").get(shop.app)
    parts = (await Tab("/", content).get(shop.app)).parts
    assert (shop.orders, text_in(parts), "not run again" in json.dumps(parts)) == (1, "Over.", True)


async def test_a_denied_card_cannot_be_posted_again_as_approved():
    shop = Shop("success")
    content = await answered(shop.app, approved=False)
    await Tab("/", content).get(shop.app)
    again = await Tab("/", content.replace(b"false", b"true")).get(shop.app)
    assert (again.start["status"], shop.orders) == (409, 0)


def test_set_up_errors():
    with pytest.raises(TypeError, match="allow_all"):
        ChatApp(hello, authorize=None)
    with pytest.raises(TypeError, match=r"store lacks .*load, save.*CHANGELOG"):
        ChatApp(hello, authorize=allow_all, store=object())


@pytest.mark.parametrize("mount", ["ChatApp", "response"])
async def test_the_agent_reads_its_answer_under_the_id_that_the_page_has(mount):
    async def agent(run):
        yield "Id: "
        yield run.messages[-1]["id"]

    turn = parse_request(body())
    app = UIMessageStreamResponse(agent_events(agent, turn), request=turn, message_id="mine")
    parts = (
        await Tab().get(ChatApp(agent, authorize=allow_all) if mount == "ChatApp" else app)
    ).parts
    assert text_in(parts) == f"Id: {parts[0]['messageId']}"
