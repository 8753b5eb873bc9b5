"""The plugin, in real pytest runs that find it through its entry point."""

import json
import os
import subprocess
import sys

import pytest

from agentstream import UIMessageStreamResponse
from agentstream.testing import ChatClient
from agentstream.testing._golden import compare

OTHER_PLUGINS = ["anyio", "asyncio", "hypothesispytest", "xdist", "xdist.looponfail"]

SUITE = """
import asyncio, os, uuid
import pytest
from agentstream import UIMessageStreamResponse

@pytest.mark.parametrize("case", ["../a", ".._a"])
def test_chat(agentstream_client, agentstream_golden, case):
    call = {"type": "tool-approval-request", "toolName": "rm", "input": {}}
    events = [os.environ["WORDS"], call | {"toolCallId": uuid.uuid4().hex, "approvalId": "a"}]
    app = UIMessageStreamResponse(events, sdk_version=5)
    reply = asyncio.run(agentstream_client(app).send("Hi"))
    agentstream_golden(reply)
    agentstream_golden(reply.frames)
    with pytest.raises(AssertionError, match="AI SDK 5"):
        asyncio.run(agentstream_client(UIMessageStreamResponse(events)).send("Hi"))
"""


def run(directory, *command, **variables):
    inherited = {name: value for name, value in os.environ.items() if "PYTEST" not in name}
    return subprocess.run(
        [sys.executable, *command],
        cwd=directory,
        env=inherited | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=60,
    )


def test_golden_files_and_the_projects_version(tmp_path):
    (tmp_path / "test_app.py").write_text(SUITE)
    (tmp_path / "pytest.ini").write_text("[pytest]\nagentstream_sdk_version = 5\n")
    command = "-m", "pytest", "-q", "--assert=plain", "-p", "agentstream"
    alone = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

    written = run(tmp_path, *command, "--agentstream-update", WORDS="Hello", **alone)
    files = {file: file.read_bytes() for file in tmp_path.glob("golden/test_app/*.json")}
    assert (written.returncode, len(files)) == (0, 4), written.stdout

    changed = run(tmp_path, *command, WORDS="Goodbye", **alone)
    assert "2 failed" in changed.stdout
    marked = [line.split()[1:] for line in changed.stdout.splitlines() if '": "' in line]
    assert {" ".join(words) for words in marked if words[0] in "+-"} == {
        '- "text": "Hello",',
        '+ "text": "Goodbye",',
    }
    assert files == {file: file.read_bytes() for file in files}


def test_loading_it_imports_nothing_else(tmp_path):
    script = """
import sys, pytest
from importlib.metadata import entry_points
[plugin] = entry_points(group="pytest11", name="agentstream")
before = set(sys.modules)
plugin.load()
loaded = set(sys.modules) - before
print(sorted(name for name in loaded if name.partition(".")[0] not in sys.stdlib_module_names))
"""
    loaded = run(tmp_path, "-c", script).stdout
    assert loaded == "['agentstream', 'agentstream._pytest_plugin']\n"


def test_a_run_that_does_not_use_it(tmp_path):
    (tmp_path / "conftest.py").write_text(
        "def pytest_addoption(parser):\n"
        "    for flag in '--update', '--update-golden', '--golden-update', '--snapshot-update':\n"
        "        parser.addoption(flag)\n"
    )
    (tmp_path / "test_other.py").write_text(
        "import sys\n"
        "def test_other(request):\n"
        "    plugin = request.config.pluginmanager.get_plugin('agentstream')\n"
        "    public = [name for name, value in vars(plugin).items() if 'fixture' in repr(value)\n"
        "              and not name.startswith('_')]\n"
        "    assert public == ['agentstream_client', 'agentstream_golden']\n"
        "    ours = {name for name in sys.modules if name.startswith('agentstream')}\n"
        "    assert ours == {'agentstream', 'agentstream._pytest_plugin'}\n"
    )
    off = [f"-pno:{name}" for name in OTHER_PLUGINS]
    result = run(tmp_path, "-m", "pytest", "-W", "error", "--assert=plain", *off)
    assert result.returncode == 0, result.stdout


@pytest.fixture
def golden(tmp_path):
    def golden(value, *, update=False, volatile=()):
        compare(value, golden.path, volatile=volatile, update=update)

    golden.path = tmp_path / "golden.json"
    return golden


async def test_ids_are_numbered_so_that_their_links_still_count(golden):
    async def reply(call_id):
        gate = {"type": "tool-approval-request", "toolCallId": call_id, "approvalId": f"a{call_id}"}
        events = [{"type": "thought", "text": "Hm"}, gate | {"toolName": "rm", "manifest": 1}]
        return await ChatClient(UIMessageStreamResponse(events, trace_id=call_id * 2)).send("Hi")

    golden([await reply("x")], update=True)
    golden([await reply("y")])

    other = await reply("z")
    other.parts[-1]["data"]["toolCallId"] = "another"
    with pytest.raises(AssertionError, match="differs"):
        golden([other])


def test_an_id_in_the_apps_data_is_not_volatile_unless_named(golden):
    golden({"output": {"id": "order-1"}}, update=True)
    with pytest.raises(AssertionError, match=r'-    "id": "order-1"\n\+    "id": "order-2"'):
        golden({"output": {"id": "order-2"}})

    golden({"output": {"at": 1}}, volatile=["at"], update=True)
    golden({"output": {"at": [2]}}, volatile=["at"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_may_be_saved_again_in_another_form(golden, encoding):
    value = {"text": "é\x1b[2J\u202e\ud800", "n": 1}
    golden(value, update=True)
    written = golden.path.read_text(encoding="utf-8")
    assert '"é\\u001b[2J\\u202e\\ud800"' in written
    golden.path.write_text(written.replace("  ", "\t"), encoding=encoding, newline="\r\n")
    golden(value)
    assert json.loads(golden.path.read_bytes()) == value


def test_what_cannot_be_compared_says_why(golden):
    with pytest.raises(AssertionError, match=r"is missing.*--agentstream-update"):
        golden({})
    golden.path.write_text("<<<<<<< HEAD\n")
    with pytest.raises(AssertionError, match="is not JSON"):
        golden({})
    with pytest.raises(TypeError, match="not a bytes"):
        golden(b"data: {}")
