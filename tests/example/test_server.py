"""The example's server without a browser: its start, its guards and its tools' refusals."""

import json
import os
import re
import signal
import subprocess
import sys

import httpx
import pytest

from agentstream import RunConfig, RunInput, events, run_agent
from examples.chat.app import create_app
from examples.chat.models import model_from
from examples.chat.scripted import ScriptedModel
from examples.chat.tools import Config, create_tools
from tests.example.models import commit
from tests.servers import ROOT

pytestmark = pytest.mark.programs


def test_the_command_serves_the_page_on_loopback_until_interrupted():
    environment = os.environ | {"PORT": "0", "OPENAI_BASE_URL": ""}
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


async def test_other_sites_are_refused():
    transport = httpx.ASGITransport(create_app(ScriptedModel(0)))
    body = {"id": "c", "messages": []}
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:
        assert (await http.get("/api/chat/c")).status_code == 200
        assert (await http.get("/api/chat/c", headers={"host": "other.test"})).status_code == 400
        http.headers["sec-fetch-site"] = "cross-site"
        assert (await http.get("/api/chat/c")).status_code == 403
        assert (await http.post("/api/chat", json=body)).status_code == 403


def committing(arguments, config, workspace):
    async def agent(run):
        if not run.decisions:
            yield events.tool_call("c1", "commit_revision", arguments)
            async for event in run.call_tools():
                yield event

    return RunConfig(agent, tools=create_tools(lambda run: config, workspace))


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
async def test_a_bad_edit_is_refused_before_anyone_is_asked(arguments, complaint, tmp_path):
    (tmp_path / "binary").write_bytes(b"\xff")
    result = await run_agent(committing(arguments, config := Config(), tmp_path), RunInput("Go"))
    assert complaint in error_of(result)
    assert (result.pending_approvals, config) == ([], Config())


async def test_a_revision_that_goes_stale_while_its_card_waits_is_refused(tmp_path):
    config = Config()
    agent = committing(commit({"field": "agent.greeting", "value": "Hi"}), config, tmp_path)
    paused = await run_agent(agent, RunInput("Go"))
    config.number += 1
    decisions = [pending.approve() for pending in paused.pending_approvals]
    result = await run_agent(agent, RunInput(paused.messages, decisions=decisions))
    assert json.loads(error_of(result))["code"] == "stale_revision"
    assert config.fields == Config().fields
