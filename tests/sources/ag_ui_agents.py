"""AG-UI agents for tests, and a chat with one under `ChatApp`."""

import json
from functools import cache
from pathlib import Path

from starlette.applications import Starlette

from agentstream import ChatApp, allow_all
from agentstream.sources import ag_ui
from agentstream.testing import ChatClient
from tests.sources.chats import calls

FRAMEWORKS = ("adk", "agent_framework", "strands")
RECORDINGS = Path(__file__).parent / "recordings" / "ag_ui"
LOCATE = {"name": "locate", "description": "Find the user."}


def chat_with(agent, *, options=None, **client):
    app = Starlette()
    options = {"tools": [LOCATE], **(options or {})}
    ChatApp(
        lambda run: ag_ui.stream(agent, run.request, **options),
        authorize=allow_all,
    ).add_to(app)
    return ChatClient(app, **client)


def outputs(reply):
    """Each call's output. ADK wraps one that is no object."""
    return [out.get("result") if isinstance(out, dict) else out for _, _, out in calls(reply)]


def gist(input):
    """What of a run's input decides the agent's reply, and is the same each time."""
    return [[message["role"] for message in input["messages"]], input.get("resume")]


@cache
def recorded(framework):
    lines = (RECORDINGS / f"{framework}.ndjson").read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines]


class Replay:
    """Answers as the framework did in one test, if it is asked the same."""

    def __init__(self, framework, test):
        self.framework = framework
        self.runs = [run for run in recorded(framework) if run["test"] == test]
        self.seen, self.deleted = [], []

    async def run(self, input):
        run = self.runs.pop(0)
        assert gist(input) == run["asked"]
        self.seen, self.deleted = run["seen"], run["deleted"]
        for event in run["events"]:
            yield event
        if "raised" in run:
            raise RuntimeError(run["raised"])
