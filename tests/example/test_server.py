"""The example's server without a browser: its start, its guards and its tools' refusals."""

import json
import os
import re
import signal
import subprocess
import sys

import httpx
import pytest

from agentstream import ChatApp, RunConfig, RunInput, allow_all, events, run_agent
from agentstream.testing import ChatClient
from examples.chat.app import create_app
from examples.chat.config import Config, Configs
from examples.chat.editing import editing_tools
from examples.chat.models import model_from
from examples.chat.scripted import ScriptedModel
from tests.example.models import commit
from tests.servers import ROOT

pytestmark = pytest.mark.programs

QUESTION = {"id": "q", "role": "user", "parts": [{"type": "text", "text": "Hi"}]}


def test_the_command_serves_the_page_on_loopback_until_interrupted(tmp_path):
    environment = os.environ | {
        "PORT": "0",
        "OPENAI_BASE_URL": "",
        "CHAT_DATA": str(tmp_path / "new"),
    }
    command = [sys.executable, "-m", "examples.chat"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=ROOT, env=environment, **pipes) as server:
        try:
            line = server.stdout.readline()
            said = re.fullmatch(r"Open (http://127.0.0.1:\d+) \(model: scripted\)\n", line)
            assert "agentstream chat" in httpx.get(said[1], trust_env=False, timeout=30).text
            server.send_signal(signal.SIGINT)
            assert (server.wait(30), server.stderr.read()) == (0, "")
        finally:
            server.kill()


def test_a_provider_needs_both_a_url_and_a_key():
    assert model_from({"OPENAI_API_KEY": "mine"}).name == "scripted"
    with pytest.raises(ValueError, match="needs OPENAI_API_KEY"):
        model_from({"OPENAI_BASE_URL": "http://127.0.0.1/v1"})
    with pytest.raises(ValueError, match="must start with http"):
        model_from({"OPENAI_BASE_URL": "127.0.0.1/v1", "OPENAI_API_KEY": "mine"})


@pytest.fixture
async def http(tmp_path):
    app = create_app(ScriptedModel(0), tmp_path)
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
    async with app.router.lifespan_context(app), client:
        yield client


@pytest.fixture
def configs(tmp_path):
    return Configs(tmp_path / "configs.db")


async def test_other_sites_are_refused(http):
    assert (await http.get("/api/chat")).status_code == 200
    assert (await http.get("/api/chat", headers={"host": "other.test"})).status_code == 400
    http.headers["sec-fetch-site"] = "cross-site"
    assert (await http.get("/api/chat")).status_code == 401
    assert (await http.get("/api/config/c")).status_code == 401
    assert (await http.get("/api/inbox")).status_code == 401
    assert (await http.post("/api/chat", json={"id": "c", "message": QUESTION})).status_code == 401


async def test_the_inbox_refuses_an_answer_that_is_malformed_or_to_no_card(http):
    for answer, status in [({"approved": "no"}, 400), ({"approved": True}, 409)]:
        response = await http.post("/api/inbox", json={"chatId": "c", "id": "a", **answer})
        assert response.status_code == status


async def test_a_deleted_chat_takes_only_its_own_configuration_along(http, configs):
    await http.post("/api/chat", json={"id": "a", "message": QUESTION})
    for chat_id in "ab":
        configs.commit(chat_id, Config(), {"agent.greeting": "Hi"})
    await http.delete("/api/chat/a")
    assert [configs.current(chat_id).revision_id for chat_id in "ab"] == ["rev-7", "rev-8"]


async def test_each_chat_and_each_question_has_its_own_rate_limit():
    model, question = ScriptedModel(0), {"role": "user", "content": "A rate limit?"}
    asks = [([question], [], "a"), ([question], [], "b"), ([question] * 2, [], "a")]
    for ask in asks * 3:
        with pytest.raises(RuntimeError, match="Rate limit"):
            await model(*ask)
    for ask in asks:
        assert [chunk async for chunk in await model(*ask)]


def committing(arguments, configs, workspace):
    async def agent(run):
        if not run.decisions:
            yield events.tool_call("c1", "commit_revision", arguments)
            async for event in run.call_tools():
                yield event

    return RunConfig(agent, tools=editing_tools(configs, workspace))


def error_of(result):
    [call] = [part for part in result.message["parts"] if part["type"] == "tool-commit_revision"]
    return call["errorText"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"edits": []}, '"path": "base_revision_id"'),
        (commit(), "no_change"),
        (commit({"field": "agent.greeting", "value": "Hello.\n"}), "no_change"),
        (commit({"field": "agent.greeting"}), "either value or from_file"),
        (commit({"field": "agent.greeting", "value": ["Hi"]}), "holds text"),
        (commit({"field": "agent.tools", "value": "read_config"}), "holds a list"),
        (commit({"field": "agent.tools", "value": ["a\nread_config"]}), "should match pattern"),
        (commit({"field": "agent.greeting", "from_file": "../secret"}), "outside the root"),
        (commit({"field": "agent.greeting", "from_file": "binary"}), "not UTF-8"),
    ],
)
async def test_a_bad_edit_is_refused_before_anyone_is_asked(
    arguments, complaint, configs, tmp_path
):
    (tmp_path / "binary").write_bytes(b"\xff")
    result = await run_agent(committing(arguments, configs, tmp_path), RunInput("Go"))
    assert complaint in error_of(result)
    assert result.pending_approvals == []


async def test_a_revision_that_goes_stale_while_its_card_waits_is_refused(configs, tmp_path):
    agent = committing(commit({"field": "agent.greeting", "value": "Hi"}), configs, tmp_path)
    chat = ChatClient(ChatApp(agent, authorize=allow_all))
    await chat.send("Go")
    newer = configs.commit(chat.id, Config(), {"agent.tools": []})
    assert json.loads(error_of(await chat.approve()))["code"] == "stale_revision"
    assert configs.current(chat.id) == newer
