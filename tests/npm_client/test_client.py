"""Runs the tests in client/test against a real `ChatApp`, on the oldest and the newest `ai`."""

import os
import subprocess
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from agentstream import AgentError, ChatApp, RunConfig, Tool, events, tool
from agentstream.history import SqlHistory
from tests.servers import ROOT, serve

pytestmark = pytest.mark.programs

RELEASES = {"ai-6-first": 6, "ai-7-last": 7}


@tool(needs_approval=True, editable=["text"])
def post(text: str):
    return f"posted {text}"


TOOLS = [post, Tool.in_browser("locate", input_schema={})]
CALLS = {"card": ("post", {"text": "draft"}), "locate": ("locate", {})}


def backend_for(sdk_version, folder):
    """A question's words say what the agent does. `/test/…` acts behind the page's back."""
    released, attempts = defaultdict(anyio.Event), Counter()

    async def agent(run):
        chat_id = run.request.chat_id
        question = next(m for m in reversed(run.messages) if m["role"] == "user")
        text = "".join(part.get("text", "") for part in question["parts"])
        attempts[question["id"]] += 1
        if run.decisions or run.request.tool_outputs:
            yield "Done."
        elif text.split()[0] in CALLS:
            for number, word in enumerate(text.split()):
                yield events.tool_call(f"call-{number}", *CALLS[word])
            async for event in run.call_tools():
                yield event
        elif text == "hold":
            yield events.notice("Waiting.")
            yield "Before. "
            await released[chat_id].wait()
            yield events.notice("Waiting.")
            yield "After."
        elif text == "fail" and attempts[question["id"]] == 1:
            raise AgentError("Not now.", retryable=True)
        elif text == "extra":
            yield events.notice("Looking.")
            yield " ".join(f"{name}={value}" for name, value in sorted(run.request.extra.items()))
        else:
            files = [part["url"] for part in question["parts"] if part["type"] == "file"]
            yield " ".join([f"{text} #{attempts[question['id']]}", *files])

    async def act(request):
        chat_id, fields = request.path_params["chat_id"], await request.json()
        match request.path_params["action"]:
            case "release":
                released[chat_id].set()
            case "run":
                await backend.run(chat_id, fields["text"], owner=fields["user"])
            case "decide":
                await backend.decide(chat_id, fields["id"], approved=True, by="inbox")
        return JSONResponse(None)

    backend = ChatApp(
        RunConfig(agent, tools=TOOLS),
        history=SqlHistory(f"sqlite:///{folder}/{sdk_version}.db"),
        owner=lambda request: request.headers.get("x-user"),
        sdk_version=sdk_version,
        keepalive=0.1,
    )
    behind = Route("/test/{action}/{chat_id}", act, methods=["POST"])
    return Starlette(routes=[*backend.routes("/api/chat"), behind])


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Side by side, since much of each run is waiting."""
    folder = tmp_path_factory.mktemp("chats")

    def run(release):
        with serve(backend_for(RELEASES[release], folder), timeout_graceful_shutdown=0.1) as url:
            return subprocess.run(
                ["node", "--import=./test/release.js", "--test-reporter=spec", "test/all.js"],
                cwd=ROOT / "client",
                env=os.environ | {"SERVER_URL": url, "AI_RELEASE": release},
                capture_output=True,
                text=True,
                timeout=120,
            )

    with ThreadPoolExecutor() as pool:
        return dict(zip(RELEASES, pool.map(run, RELEASES), strict=True))


@pytest.mark.parametrize("release", RELEASES)
def test_the_client(runs, release):
    assert runs[release].returncode == 0, runs[release].stdout + runs[release].stderr
