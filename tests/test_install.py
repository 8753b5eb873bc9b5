"""The package as a user gets it: in a clean environment with no extras, away from the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.test_docs import ROOT, python_blocks

pytestmark = pytest.mark.programs

UV = Path(sys.executable).with_name("uv")
PINS = ROOT / ".ci/constraints.txt"
SHIPPED = ("pyproject.toml", "README.md", "LICENSE", "agentstream", "schemas")
USE_THE_EXAMPLE = """
import asyncio, importlib.resources, importlib.util
from agentstream.testing import ChatClient
from app import app

assert importlib.resources.files("agentstream").joinpath("py.typed").is_file()
assert importlib.util.find_spec("redis") is None
print(ascii(asyncio.run(ChatClient(app).send("Cold?")).text))
"""


def run(*command, cwd, input=None, status=0):
    done = subprocess.run(command, cwd=cwd, input=input, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def wheel(project):
    run(UV, "build", "--wheel", "--quiet", "--build-constraints", PINS, cwd=project)
    return next(project.glob("dist/*.whl"))


def git_url(project):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]):
        run("git", *identity, *command, cwd=project)
    return f"git+{project.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_a_clean_install(package, tmp_path):
    project, home = tmp_path / "project", tmp_path / "home"
    project.mkdir(), home.mkdir()
    for name in SHIPPED:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, project / name)
    python, command = home / "env/bin/python", home / "env/bin/agentstream"
    run(UV, "venv", "--python", sys.executable, "env", cwd=home)
    pinned = ["--constraints", PINS, "--build-constraints", PINS]
    run(UV, "pip", "install", "--python", python, *pinned, package(project), cwd=home)
    shutil.rmtree(project)

    stream = run(command, "convert", cwd=home, input='{"type": "message", "text": "Hi"}\n')
    run(command, "check", cwd=home, input=stream)
    broken = stream.replace("text-end", "text-stop")
    assert "text-stop" in run(command, "check", cwd=home, input=broken, status=1)

    [example] = (block for block in python_blocks(ROOT / "README.md") if "# app.py" in block)
    (home / "app.py").write_text(example, encoding="utf-8")
    assert "You asked: Cold?" in run(python, "-c", USE_THE_EXAMPLE, cwd=home)
    missing = run(python, "-c", "import agentstream.sources.langgraph", cwd=home, status=1)
    assert "[langgraph]" in missing
