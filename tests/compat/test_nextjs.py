"""The files of docs/nextjs.md, behind Next.js and uvicorn, in Chromium. See `.ci/compat-nextjs`."""

import os
import re
import runpy
import subprocess
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from tests import programs
from tests.example.conftest import tabs as tabs
from tests.servers import serve
from tests.test_docs import FENCE, ROOT

NEXT = ["node", "node_modules/next/dist/bin/next"]
LAYOUT = """
export default function Layout({ children }: { children: React.ReactNode }) {
  return <html><body>{children}</body></html>;
}
"""


@pytest.fixture(scope="module")
def project():
    """Each block that names a file in its first line is written there."""
    project = Path(os.environ["NEXT_PROJECT"])
    for block in FENCE.finditer((ROOT / "docs/nextjs.md").read_text(encoding="utf-8")):
        if name := re.match(r"(?:#|//) (\S+)\n", block["code"]):
            (project / name[1]).parent.mkdir(parents=True, exist_ok=True)
            (project / name[1]).write_text(block["code"], encoding="utf-8")
    (project / "app/layout.tsx").write_text(LAYOUT)
    # By default, a build may ask npm for advisories about its own version.
    config = project / "next.config.ts"
    offline = "export default { experimental: { agentUpgrade: false },"
    config.write_text(config.read_text().replace("export default {", offline))
    return project


@pytest.fixture(scope="module")
def site(project):
    with serve(runpy.run_path(project / "backend.py")["app"]) as backend:
        env = os.environ | {"BACKEND_URL": backend}
        subprocess.run([*NEXT, "build"], cwd=project, env=env, check=True)
        port = programs.free_port()
        command = [*NEXT, "start", "--hostname", "127.0.0.1", "--port", str(port)]
        with programs.start(command, port, cwd=project) as frontend:
            yield f"http://127.0.0.1:{port}"
            frontend.kill()


@pytest.fixture
def page(tabs, site, path):
    tabs[0].goto(site + path, wait_until="networkidle")
    return tabs[0]


def ask(page):
    """Gives the chat's address, once the answer has grown on the page while it still runs."""
    answer = page.locator(".assistant").nth(page.locator(".assistant").count())
    page.get_by_label("Question").fill("Count")
    with page.expect_request("**/api/chat") as sent:
        page.get_by_role("button", name="Send").click()
    expect(answer).to_contain_text("1 2")
    expect(answer).not_to_contain_text("20")
    expect(answer).to_contain_text("6 7")
    return f"{sent.value.url}/{sent.value.post_data_json['id']}"


def is_running(chat):
    with httpx.stream("GET", f"{chat}/stream", trust_env=False) as resumed:
        return {200: True, 204: False}[resumed.status_code]


@pytest.mark.parametrize("path", ["/", "/assistant"])
def test_an_answer_streams_until_stop_ends_its_run_and_the_chat_goes_on(page, capsys):
    for _ in range(2):
        chat = ask(page)
        assert is_running(chat)
        stop = page.get_by_role("button", name="Stop")
        with page.expect_response(f"{chat}/stop") as stopped:
            stop.click()
        assert stopped.value.status == 204
        assert not is_running(chat)
        assert capsys.readouterr().out == "The run ended: cancelled\n"
        expect(stop).to_be_disabled()
        expect(page.locator(".assistant").last).to_contain_text("1 2 3 4 5 6 7")
        expect(page.locator("p[role=alert]")).to_have_count(0)
