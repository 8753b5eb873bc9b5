"""Nothing stands in: uvicorn, FastAPI and the real client, over loopback."""

import json

import httpx
import pytest
from fastapi import FastAPI, Request
from fastapi.responses import StreamingResponse

from agentstream import SSE_HEADERS, UIMessageStreamResponse, events, parse_request
from golden import SCENARIOS
from tests.servers import serve, serve_process
from tests.support import JSON, body

INPUT = {"table": "orders_2019"}
MANIFEST = {"rows": 18250}
SHOP = """
import anyio, starlette.applications
from agentstream import ChatApp, allow_all

async def agent(run):
    yield "So far"
    await anyio.sleep_forever()

async def save(message, outcome):
    await anyio.Path("saved").write_text(f"{outcome}: {message['parts'][1]['text']}")

backend = ChatApp(agent, authorize=allow_all, on_finish=save)
backend.add_to(site := starlette.applications.Starlette(), "/")
"""

app = FastAPI()
decisions_by_chat = {}


async def agent(turn):
    decisions_by_chat[turn.chat_id] = turn.decisions
    if not turn.decisions:
        yield "That table is unused. "
        yield events.approval_request(
            "c1", "drop_table", INPUT, approval_id="a1", manifest=MANIFEST
        )
    for decision in turn.decisions:
        if decision.approved:
            yield events.tool_result(decision.call_id, "dropped")
        yield "It is gone." if decision.approved else "I have left it alone."


@app.post("/chat/{sdk_version}")
async def chat(sdk_version: int, request: Request):
    turn = parse_request(await request.body())
    return UIMessageStreamResponse(agent(turn), request=turn, sdk_version=sdk_version)


@app.get("/runner/{scenario}")
async def runner(scenario: str):
    return StreamingResponse(f"{json.dumps(record)}\n" for record in SCENARIOS[scenario].turns[0])


@app.post("/relay/{scenario}/{sdk_version}")
async def relay(scenario: str, sdk_version: int, request: Request):
    async def records():
        address = str(request.url_for("runner", scenario=scenario))
        # Plain HTTP on loopback needs no proxy, and no certificates loaded.
        async with (
            httpx.AsyncClient(trust_env=False, verify=False) as http,
            http.stream("GET", address) as response,
        ):
            async for line in response.aiter_lines():
                yield json.loads(line)

    turn = parse_request(await request.body())
    return UIMessageStreamResponse(records(), request=turn, sdk_version=sdk_version)


@pytest.fixture(scope="module")
def url():
    with serve(app) as url:
        yield url


@pytest.fixture
def paused_chat(client, target, url):
    chat = client.chat(target.release, f"{url}/chat/{target.sdk_version}")
    paused = chat.send("Tidy the database")
    [request] = paused.requests
    assert SSE_HEADERS.items() <= request.headers.items()
    [manifest] = [part for part in paused.parts if part["type"] == "data-approval-manifest"]
    assert manifest["data"] == {"toolCallId": "c1", "approvalId": "a1", "manifest": MANIFEST}
    return chat


def assert_continued(chat, result, *, approved, reason):
    assert (result.status, result.refusal, len(result.requests)) == ("ready", None, 2)
    assert [message["role"] for message in result.messages] == ["user", "assistant"]
    [decision] = decisions_by_chat[chat.id]
    assert (decision.call_id, decision.approval_id) == ("c1", "a1")
    assert (decision.name, decision.input) == ("drop_table", INPUT)
    assert (decision.approved, decision.reason) == (approved, reason)


def test_approve(paused_chat):
    result = paused_chat.approve()
    assert_continued(paused_chat, result, approved=True, reason=None)
    [call] = result.tool_parts
    assert (call["state"], call["input"], call["output"]) == ("output-available", INPUT, "dropped")
    assert result.text == "That table is unused. It is gone."


def test_deny(paused_chat, target):
    result = paused_chat.deny(reason="The audit needs it.")
    assert_continued(paused_chat, result, approved=False, reason="The audit needs it.")
    [call] = result.tool_parts
    assert call["state"] == ("output-error" if target.sdk_version == 5 else "output-denied")
    assert result.text == "That table is unused. I have left it alone."


def test_a_new_message_carries_no_old_decision(paused_chat):
    first = paused_chat.approve().message
    second = paused_chat.send("And the next one").message
    assert not decisions_by_chat[paused_chat.id]
    assert second["id"] != first["id"]


def test_a_runners_records_are_relayed(client, target, url):
    result = client.chat(target.release, f"{url}/relay/records/{target.sdk_version}").send("Hi")
    assert (result.status, result.refusal, len(result.requests)) == ("ready", None, 1)
    [call] = result.tool_parts
    assert (call["input"], call["output"]) == ({"command": "ls"}, "app.toml\n")
    assert result.text == "There is one file, "
    assert result.message["metadata"]["usage"]["total"] == 96


def test_a_runners_refusal_arrives_as_a_code(client, target, url):
    chat = client.chat(target.release, f"{url}/relay/error-budget/{target.sdk_version}")
    result = chat.send("Hi")
    assert (result.status, result.refusal, result.text) == ("error", None, "")
    assert result.error.startswith("Your free credits are used up.")
    assert result.message["metadata"]["error"]["code"] == "starter_credits_exhausted"
    [request] = result.requests
    assert b"x7Qa" not in request.response
    assert b"5.02" not in request.response


@pytest.mark.parametrize("served", ["site", "backend"])
def test_a_shutdown_saves_the_turns_that_it_cuts_short_with_no_lifespan_of_the_apps(
    tmp_path, served
):
    (tmp_path / "shop.py").write_text(SHOP)
    with serve_process(f"shop:{served}", "--timeout-graceful-shutdown=0", cwd=tmp_path) as server:
        with httpx.stream(
            "POST", server.url, content=body(), headers=JSON, trust_env=False
        ) as reply:
            next(line for line in reply.iter_lines() if "So far" in line)
        server.process.terminate(), server.process.wait(20)
    assert (tmp_path / "saved").read_text() == "cancelled: So far"
