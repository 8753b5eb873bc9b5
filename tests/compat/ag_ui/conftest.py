import importlib
import json
import os
import re

import pytest

from tests.sources.ag_ui_agents import RECORDINGS, gist

from .script import Script

FRAMEWORK = os.environ["AG_UI_FRAMEWORK"]
_RANDOM = re.compile(r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){4}[0-9a-f]{8}")


@pytest.fixture(scope="session")
def package():
    return importlib.import_module(f".on_{FRAMEWORK}", __package__)


@pytest.fixture
def script():
    return Script()


@pytest.fixture
async def real(package, script):
    agent = package.build(script)
    yield agent
    if FRAMEWORK == "adk":
        await agent.close()


@pytest.fixture(scope="session")
def recording():
    """With AG_UI_RECORD set, these runs replace the framework's recording."""
    runs = []
    yield runs
    if os.environ.get("AG_UI_RECORD"):
        text = "".join(json.dumps(run, separators=(",", ":")) + "\n" for run in runs)
        ids = {}
        text = _RANDOM.sub(lambda found: ids.setdefault(found[0], f"id{len(ids)}"), text)
        (RECORDINGS / f"{FRAMEWORK}.ndjson").write_text(text, encoding="utf-8")


@pytest.fixture
def agent(real, script, recording, request):
    return Recorder(real, script, recording, request.node.originalname)


class Recorder:
    """The real agent, as the tests of its recording see it."""

    framework = FRAMEWORK

    def __init__(self, agent, script, runs, test):
        self._agent, self._script, self._runs, self._test = agent, script, runs, test
        self.seen, self.deleted = [], []

    async def run(self, input):
        from ag_ui.core import RunAgentInput

        run = {"test": self._test, "asked": gist(input), "events": []}
        given = input if FRAMEWORK == "agent_framework" else RunAgentInput(**input)
        try:
            async for event in self._agent.run(given):
                sent = event.model_dump(mode="json", by_alias=True, exclude_none=True)
                run["events"].append({**sent, "threadId": "t"} if "threadId" in sent else sent)
                yield event
        except RuntimeError as error:
            run["raised"] = str(error)
            raise
        finally:
            self.seen = [list(item) for item in self._script.seen]
            self.deleted = list(self._script.deleted)
            self._runs.append({**run, "seen": self.seen, "deleted": self.deleted})
