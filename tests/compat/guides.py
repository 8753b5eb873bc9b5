"""The files of docs/client.md and docs/nextjs.md, and what a person does on their pages."""

import re

from tests.example.page import button, expect
from tests.test_docs import FENCE, ROOT


def write_files(project):
    """Each block that names a file in its first line is written there."""
    for guide in ("client.md", "nextjs.md"):
        for block in FENCE.finditer((ROOT / "docs" / guide).read_text(encoding="utf-8")):
            if name := re.match(r"(?:#|//) (\S+)\n", block["code"]):
                (project / name[1]).parent.mkdir(parents=True, exist_ok=True)
                (project / name[1]).write_text(block["code"], encoding="utf-8")
    return project


def ask(page, text):
    """Returns once the answer has grown on the page while it still runs."""
    answer = page.locator(".assistant").nth(page.locator(".assistant").count())
    # What is typed before React has taken a server's page over is not seen.
    page.wait_for_function("Object.keys(document.querySelector('form')).length > 0")
    page.get_by_label("Question").fill(text)
    button(page, "Send").click()
    expect(answer).to_contain_text("1 2")
    expect(answer).not_to_contain_text("100")


def stop(page):
    with page.expect_response("**/stop") as stopped:
        button(page, "Stop").click()
    expect(button(page, "Stop")).to_be_disabled()
    saved = page.request.get(stopped.value.url.removesuffix("/stop")).json()
    assert saved["messages"][-1]["metadata"]["cancelled"]
    expect(page.locator("p[role=alert]")).to_have_count(0)


def assert_survives_a_reload(page):
    for count in (1, 2):
        ask(page, "Count")
        page.reload()
        expect(page.locator(".assistant")).to_have_count(count)
        expect(page.locator(".assistant").last).to_have_text(re.compile("^1 2 3 4 5 6 7 8 9 "))
        stop(page)
