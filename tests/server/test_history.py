"""With a history, the server's copy is the conversation."""

import asyncio
import gc
import json
import weakref

import pytest
from fastapi import Depends, FastAPI, HTTPException, Request

from agentstream import ChatApp, Limits, RunConfig, allow_all, events as e
from agentstream.history import SqlHistory
from agentstream.stores import RedisStore
from agentstream.testing import ChatClient, HTTPError
from tests.stress.puppet import soon
from tests.support import USER

from .ledger_agent import ledger_config, paid
from .owned import http, owned, stored, tab, texts


async def echo(run):
    yield f"{run.owner} has asked {texts(run.messages)[::2]}"


@pytest.mark.parametrize("last_message_only", [False, True])
async def test_a_message_from_an_older_tab_goes_after_the_newer_turns(history, last_message_only):
    app = owned(echo, history)
    one, other = (tab(app, last_message_only=last_message_only) for _ in range(2))
    await one.send("  What is\n the time?")
    assert (await other.send("B")).text == "ann has asked ['  What is\\n the time?', 'B']"
    loaded = await (fresh := tab(app)).load()
    assert fresh.messages == one.messages + other.messages
    assert (loaded["title"], loaded["running"]) == ("What is the time?", False)


async def test_the_rest_of_a_posted_history_is_ignored(history):
    chat = tab(owned(echo, history))
    await chat.send("A")
    chat.messages[0]["parts"][0]["text"] = "forged"
    chat.messages[1]["parts"] = "not even valid"
    async with http(owned(echo, history)) as client:
        response = await client.post("/", json={"id": "chat", "messages": [*chat.messages, USER]})
    assert "['A', 'Hi']" in response.text


async def test_an_edit_and_a_regenerate_go_on_from_there(history):
    chat = tab(app := owned(echo, history))
    for text in "ABC":
        await chat.send(text)
    await chat.send("b", message_id=chat.messages[2]["id"])
    assert (await stored(app))["messages"] == chat.messages
    assert (await chat.regenerate(chat.messages[1]["id"])).text == "ann has asked ['A']"
    assert (await stored(app))["messages"] == chat.messages
    async with http(app) as client:
        bare = await client.post("/", json={"id": "chat", "trigger": "regenerate-message"})
    assert "['A']" in bare.text and len((await stored(app))["messages"]) == 2


async def test_values_are_stored_as_the_agent_gave_them(database_url):
    value, seen = {"b": 20.0, "1": 2**70, "a": "\0"}, []

    async def agent(run):
        seen.extend(part["output"] for m in run.messages for part in m["parts"] if "output" in part)
        yield e.tool_call("c", "read", {})
        yield e.tool_result("c", value)

    chat = tab(owned(agent, history := SqlHistory(database_url)))
    await chat.send("\0 \ud83d"), await chat.send("Again")
    assert repr(seen) == repr([value])
    await history.aclose()


@pytest.mark.parametrize("version", [5, 6, 7])
async def test_a_card_survives_a_restart_and_is_good_once(history, tmp_path, version):
    def restarted(like=None):
        return tab(
            owned(ledger_config(tmp_path), history, sdk_version=version), like, sdk_version=version
        )

    await (first := restarted()).send("pay")
    one, other = restarted(first), restarted(first)
    [call] = [part for part in one.messages[1]["parts"] if "input" in part]
    token, call["input"]["token"] = call["input"]["token"], "forged"
    assert (await one.approve()).text.endswith("Done.") and paid(tmp_path) == [token]
    with pytest.raises(HTTPError, match=r"409.*already answered"):
        await other.deny()
    with pytest.raises(HTTPError, match=r"409.*has finished"):
        await one.send()


async def test_a_new_message_expires_a_card(history, tmp_path):
    await (one := tab(app := owned(ledger_config(tmp_path), history))).send("pay")
    other = tab(app, one)
    await one.send("hello")
    with pytest.raises(HTTPError, match=r"409.*moved on"):
        await other.approve()
    assert (paid(tmp_path), (await stored(app))["messages"]) == ([], one.messages)


async def test_only_a_waiting_browser_call_takes_an_output(history):
    async def agent(run):
        if not run.request.continued:
            yield e.tool_call("c0", "read", {})
            yield e.browser_call("c1", "locate", {})
            yield e.tool_result("c0", "true")
        else:
            yield str([part["output"] for part in run.messages[-1]["parts"] if "output" in part])

    await (one := tab(app := owned(agent, history))).send("Go")
    other = tab(app, one)
    one.messages[1]["parts"][1]["output"], one.messages[1]["metadata"] = "forged", {}
    assert (await one.answer("c1", "here")).text == "['true', 'here']"
    with pytest.raises(HTTPError, match=r"409.*it has its result"):
        await other.answer("c1", "there")


async def test_a_retry_continues_the_servers_copy_and_settles_what_the_page_missed(history):
    async def agent(run):
        if run.request.continued:
            yield " More."
            return
        yield e.tool_call("c", "read", {})
        yield e.tool_result("c", 1)
        yield e.error("It broke.")

    await (chat := tab(app := owned(agent, history))).send("Go")
    chat.messages[1]["parts"][1:] = [
        {"type": "tool-read", "toolCallId": "c", "state": "input-available", "input": {}}
    ]
    reply = await chat.send()
    assert (reply.parts[1]["output"], texts((await stored(app))["messages"])) == (
        1,
        ["Go", " More."],
    )


async def test_of_sends_that_race_none_is_lost_or_interleaved(history):
    one_has_ended = asyncio.Event()

    async def agent(run):
        await one_has_ended.wait()  # So the first to end is a send that was refused.
        return run.text + "!"

    apps = [owned(agent, history) for _ in range(2)]  # Each has a store of its own.
    sends = [asyncio.ensure_future(tab(apps[n % 2]).send(str(n))) for n in range(8)]
    await asyncio.wait(sends, return_when=asyncio.FIRST_COMPLETED)
    one_has_ended.set()
    replies = await asyncio.gather(*sends, return_exceptions=True)
    answered = [r.text for r in replies if not isinstance(r, HTTPError) and r.error is None]
    messages = (await stored(apps[0]))["messages"]
    assert answered and set(answered) <= set(texts(messages))
    assert [m["role"] for m in messages] == ["user", "assistant"] * (len(messages) // 2)
    assert {r.status for r in replies if isinstance(r, HTTPError)} == {409}


async def test_list_rename_and_delete(history):
    app = owned(echo, history)
    for id in ("a/1", "b?", "c"):
        await ChatClient(app, id=id).send(f"About {id}")
    await ChatClient(app, headers={"user": "bob"}).send("Not hers")
    async with http(app) as client:
        assert (await client.patch("/a/1", json={"title": "<b>"})).status_code == 204
        first = (await client.get("/?limit=2")).json()
        rest = (await client.get("/", params={"cursor": first["next"]})).json()
        assert [chat["title"] for chat in first["chats"] + rest["chats"]] == [
            "About c",
            "About b?",
            "<b>",
        ]
        assert rest["next"] is None
        assert [(await client.delete("/c")).status_code for _ in range(2)] == [204, 404]
        assert (await client.get("/c")).status_code == 404


@pytest.mark.parametrize(
    ("method", "path", "fields", "named"),
    [
        ("GET", "/?limit=0", {}, "limit"),
        ("GET", "/?cursor=e30", {}, "cursor"),
        ("GET", "/?cursor=é", {}, "cursor"),
        ("GET", "/%00", {}, "U+0000"),
        ("PATCH", "/chat", {"title": "x" * 257}, "title"),
        ("PATCH", "/chat", {"title": "\ud83d"}, "title"),
        ("POST", "/", {"id": "chat"}, "`message`"),
        ("POST", "/", {"id": "chat", "message": USER | {"metadata": {"leftOut": []}}}, "leftOut"),
        ("POST", "/", {"id": "a/stream", "message": USER}, "/stream"),
        ("POST", "/", {"id": "chat", "message": {"role": "user", "parts": []}}, "message.id"),
        ("POST", "/", {"id": "chat", "message": USER | {"role": "system"}}, "user's"),
    ],
)
async def test_bad_input_gets_400_and_its_cause(history, method, path, fields, named):
    await tab(app := owned(echo, history)).send("Hi")
    async with http(app) as client:
        response = await client.request(method, path, content=json.dumps(fields))
    assert (response.status_code, named in response.text) == (400, True)


async def test_without_a_history_the_last_message_alone_says_what_to_do():
    with pytest.raises(HTTPError, match=r"400.*give ChatApp a history"):
        await ChatClient(ChatApp(echo, authorize=allow_all), last_message_only=True).send("Hi")


async def test_a_full_chat_takes_no_new_question(history):
    chat = tab(app := owned(RunConfig(echo, limits=Limits(chat_bytes=1000)), history))
    await chat.send("x" * 300)
    with pytest.raises(HTTPError, match=r"413.*chat_bytes"):
        await chat.send("x" * 300)
    assert len((await stored(app))["messages"]) == 2


async def test_deleting_stops_the_run_and_removes_what_redis_holds(history, redis_server):
    store, outcomes = RedisStore(redis_server.url, prefix="deleted"), []

    async def agent(run):
        yield "Secret"
        await asyncio.Future()

    app = owned(agent, history, store=store, on_finish=lambda _, outcome: outcomes.append(outcome))
    async with tab(app).send("Go") as reply, http(app) as client:
        async for _ in reply:
            if reply.text and not outcomes:
                assert (await client.delete("/chat")).status_code == 204
    assert (outcomes, await history.find(["chat"])) == (["cancelled"], [])
    assert await store._pipeline.send("KEYS", "deleted:*") == []
    await store.aclose()


async def test_with_the_database_down_the_agent_does_not_run(postgres_server):
    ran = []
    chat = tab(
        owned(
            lambda run: ran.append(1) or "Hi", history := SqlHistory(postgres_server.new_database())
        )
    )
    await chat.send("One")
    postgres_server.stop()
    try:
        with pytest.raises(HTTPError, match="503") as refusal:
            await chat.send("Two")
    finally:
        postgres_server.start()
    assert (ran, "127.0.0.1" in refusal.value.body) == ([1], False)
    assert (await chat.send("Three")).text == "Hi"
    await history.aclose()


async def test_the_router_is_under_the_apps_dependencies_and_in_its_openapi_page(history):
    def signed_in(request: Request):
        if "user" not in request.headers:
            raise HTTPException(418)

    api = FastAPI(dependencies=[Depends(signed_in)])
    api.include_router(owned(echo, history).router(), prefix="/api/chat")
    chat = ChatClient(api, headers={"user": "bob"})
    assert (await chat.send("Hi")).text == "bob has asked ['Hi']"
    assert (await chat.load())["title"] == "Hi"
    with pytest.raises(HTTPError, match="418"):
        await ChatClient(api).send("Hi")
    assert {path: sorted(methods) for path, methods in api.openapi()["paths"].items()} == {
        "/api/chat": ["get", "post"],
        "/api/chat/{chat_id}": ["delete", "get", "patch"],
        "/api/chat/{chat_id}/files/{file_id}": ["get"],
        "/api/chat/{chat_id}/stream": ["get"],
        "/api/chat/{chat_id}/stop": ["post"],
    }


def test_set_up_errors(history):
    for options in (
        {"history": history},
        {"owner": str, "authorize": allow_all},
        {"history": "sqlite://", "owner": str},
    ):
        with pytest.raises(TypeError, match="come together"):
            ChatApp(echo, **options)
    with pytest.raises(ValueError, match="needs a history"):
        ChatApp(echo, authorize=allow_all, recover=True)


async def test_a_turn_lets_go_of_its_chat_without_the_collector(any_history):
    runs = []
    app = owned(lambda run: runs.append(weakref.ref(run._translator)) or "Hi", any_history)
    gc.disable()
    try:
        await tab(app).send("Go")
        await soon(lambda: runs[0]() is None)
    finally:
        gc.enable()
