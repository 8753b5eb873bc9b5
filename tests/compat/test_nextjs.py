"""The files of docs/nextjs.md, behind Next.js and uvicorn, in Chromium. See `.ci/compat-nextjs`."""

import os
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests import programs
from tests.compat.guides import ask, assert_survives_a_reload, stop, write_files
from tests.example.conftest import tabs as tabs
from tests.servers import serve_process

NEXT = ["node", "node_modules/next/dist/bin/next"]
LAYOUT = """
export default function Layout({ children }: { children: React.ReactNode }) {
  return <html><body>{children}</body></html>;
}
"""


@pytest.fixture(scope="module")
def project():
    project = write_files(Path(os.environ["NEXT_PROJECT"]))
    (project / "app/layout.tsx").write_text(LAYOUT)
    # By default, a build may ask npm for advisories about its own version.
    config = project / "next.config.ts"
    offline = "export default { experimental: { agentUpgrade: false },"
    config.write_text(config.read_text().replace("export default {", offline))
    return project


@pytest.fixture(scope="module")
def site(project):
    with serve_process("backend:app", cwd=project) as backend:
        env = os.environ | {"BACKEND_URL": backend.url}
        subprocess.run([*NEXT, "build"], cwd=project, env=env, check=True)
        port = programs.free_port()
        command = [*NEXT, "start", "--hostname", "127.0.0.1", "--port", str(port)]
        with programs.start(command, port, cwd=project) as frontend:
            yield f"http://127.0.0.1:{port}"
            frontend.kill()


@pytest.mark.parametrize("path", ["/plain", "/assistant/styled"])
def test_an_answer_streams_survives_a_reload_and_stops(tabs, site, path):
    tabs[0].goto(site + path)
    assert_survives_a_reload(tabs[0])


def test_assistant_ui_edits_a_question_and_a_tab_that_is_behind_loses_no_turn(tabs, site):
    def assert_asked(page, *texts):
        shown = [f"{text}Edit" for text in texts]
        expect(page.locator(".user")).to_have_text(shown)
        page.reload()
        expect(page.locator(".user")).to_have_text(shown)

    page, behind = tabs
    for tab in tabs:
        with tab.expect_response("**/api/chat/edited"):
            tab.goto(f"{site}/assistant/edited")
    for tab, text in [(page, "One"), (page, "Two"), (behind, "Three")]:
        ask(tab, text)
        stop(tab)
    assert_asked(behind, "One", "Two", "Three")

    for index, expected in [(1, ["One", "Dos"]), (0, ["Uno"])]:
        behind.get_by_role("button", name="Edit").nth(index).click()
        behind.get_by_label("New wording").fill(expected[-1])
        with behind.expect_response("**/api/chat"):
            behind.keyboard.press("Enter")
        stop(behind)
        assert_asked(behind, *expected)
