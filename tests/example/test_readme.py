"""The README's whole backend and its page, as they are deployed: on several workers."""

import re
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.servers import serve_process
from tests.sources.providers import CHAT, chat_reply, scripted

pytestmark = pytest.mark.programs

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/chat/page"
HTML = '<div id="root"></div><script type="module" src="/src/main.tsx"></script>'


@pytest.fixture
def project(tmp_path):
    (tmp_path / "src").mkdir()
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    for code, name in re.findall(r"```\w+\n((?:#|//) (\S+)\n.*?)```", readme, re.S):
        (tmp_path / name).write_text(code, encoding="utf-8")
    (tmp_path / "index.html").write_text(HTML)
    for name in ("node_modules", "package.json", "tsconfig.json"):
        (tmp_path / name).symlink_to(EXAMPLE / name)
    subprocess.run(["npm", "run", "--silent", "build"], cwd=tmp_path, check=True)
    return tmp_path


def test_a_card_outlives_a_deploy_and_only_its_browser_sees_it(tabs, project, postgres_server):
    tab, stranger = tabs
    replies = chat_reply(calls=[("c1", "cancel_order", {"number": 7})]), chat_reply("It is off.")
    with scripted(CHAT, *replies) as model:
        env = {
            "OPENAI_API_KEY": "a key",
            "OPENAI_BASE_URL": model.url,
            "SESSION_SECRET": "a secret",
            "DATABASE_URL": postgres_server.new_database(),
        }
        with serve_process("backend:site", "--workers=2", env=env, cwd=project) as server:
            tab.goto(f"{server.url}/#first")
            tab.get_by_role("textbox").fill("Cancel order 7")
            tab.get_by_role("button", name="Send").click()
            tab.get_by_role("button", name="Approve").wait_for()
            tab.goto("about:blank")

        with serve_process("backend:site", "--workers=2", env=env, cwd=project) as server:
            stranger.goto(f"{server.url}/#first")
            assert "may not use" in stranger.get_by_role("alert").inner_text()
            tab.goto(f"{server.url}/#first")
            tab.get_by_role("button", name="Approve").click()
            tab.get_by_text("It is off.").wait_for()
            expect(tab.get_by_role("button", name="Approve")).to_have_count(0)
            for each in tabs:
                each.goto("about:blank")
    assert model.history[-1]["content"] == "Cancelled order 7."
