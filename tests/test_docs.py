"""Every Python block in the README and the docs runs, and so does every test that one defines."""

import json
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from agentstream import sse_stream, ui_message_stream

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]

FENCE = re.compile(r"^ *(?P<ticks>`{3,})(?P<language>\w*).*\n(?P<code>(?s:.*?))^ *(?P=ticks)", re.M)
DEFINES_TEST = re.compile(r"^(async def test_|def test_|class Test)", re.M)
# No page calls a model. If one did, this address would fail it before anything is sent.
SETTINGS = {"OPENAI_API_KEY": "-", "OPENAI_BASE_URL": "nowhere://", "SESSION_SECRET": "-"}

# Becomes the page's module. Blocks that await share one event loop; the others run outside it.
MODULE = """
def _run(page, blocks):
    import ast, asyncio
    with asyncio.Runner() as loop:
        for block in blocks:
            code = compile(block, page, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if awaiting := eval(code, globals()):
                loop.run(awaiting)

_run({page!r}, {blocks!r})
"""


def python_blocks(page):
    """Each block, padded so that a traceback gives the page's own line numbers."""
    text = page.read_text(encoding="utf-8")
    return [
        "\n" * text.count("\n", 0, fence.start("code")) + textwrap.dedent(fence["code"])
        for fence in FENCE.finditer(text)
        if fence["language"] in ("python", "py")
    ]


def run_page(page, directory, database_url="sqlite:///chats.db"):
    blocks = python_blocks(page)
    module = MODULE.format(page=str(page), blocks=blocks)
    (directory / "page.py").write_text(module, encoding="utf-8")
    if any(DEFINES_TEST.search(block) for block in blocks):
        command = ["-m", "pytest", "page.py", "-q", "--tb=native", "--asyncio-mode=auto"]
    else:
        command = ["-c", "import page"]
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    return subprocess.run(
        [sys.executable, *command],
        cwd=directory,
        env=env | SETTINGS | {"DATABASE_URL": database_url},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
    )


@pytest.mark.parametrize("page", list(filter(python_blocks, PAGES)), ids=lambda page: page.name)
def test_page_runs(page, tmp_path):
    run = run_page(page, tmp_path)
    assert run.returncode == 0, run.stdout


def test_the_chat_app_guide_runs_on_postgresql(tmp_path, postgres_server):
    run = run_page(ROOT / "docs/chat-app.md", tmp_path, postgres_server.new_database())
    assert run.returncode == 0, run.stdout
    assert not (tmp_path / "chats.db").exists()


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = FENCE.sub("", page.read_text(encoding="utf-8"))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


async def test_the_readmes_events_become_the_frames_that_it_shows():
    fences = list(FENCE.finditer((ROOT / "README.md").read_text(encoding="utf-8")))
    events = [json.loads(fence["code"]) for fence in fences if fence["language"] == "json"]
    shown = [fence["code"].splitlines() for fence in fences if fence["language"] == "text"]
    assert events
    for event, frames in zip(events, shown, strict=True):
        stream = b"".join([chunk async for chunk in sse_stream(ui_message_stream([event]))])
        assert [line for line in stream.decode().splitlines() if line in frames] == frames


@pytest.mark.parametrize(
    "last_block",
    [
        "import asyncio\nassert await asyncio.sleep(0, total) == 3",
        "async def test_total(tmp_path):\n    assert total == 3",
    ],
    ids=["top-level await", "test function"],
)
def test_a_wrong_example_fails_at_its_line(last_block, tmp_path):
    page = tmp_path / "guide.md"
    page.write_text(f"```python\ntotal = 2\n```\n\n```sh\nls\n```\n```python\n{last_block}\n```\n")
    run = run_page(page, tmp_path)
    assert run.returncode == 1
    assert 'guide.md", line 10' in run.stdout
    assert "AssertionError" in run.stdout
