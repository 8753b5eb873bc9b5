"""mypy accepts a right program, and finds each mistake in a wrong one."""

import re
import subprocess
import sys
from pathlib import Path

import agentstream

PROGRAM = """
from collections.abc import AsyncIterator, Iterator
from agentstream import {names}

async def talks(run: Run) -> AsyncIterator[str | events.Event]:
    yield "Hi"
def talks_in_a_thread(run: Run) -> Iterator[str]:
    yield "Hi"
async def returns_text(run: Run) -> str:
    return run.text
def counts(run: Run) -> int:
    return 1
async def save(message: UIMessage, outcome: Outcome) -> None: ...
def save_by_chat(message: UIMessage, outcome: Outcome, run: Run) -> None: ...
def save_badly(message: UIMessage) -> None: ...
class Terminal:
    def ask(self, question: Question) -> str:
        return "yes"

agents: list[Agent] = [talks, talks_in_a_thread, returns_text, lambda run: [run.text]]
ChatApp(talks, authorize=allow_all, on_finish=save, secret=["new", "old"], sdk_version=5)
ChatApp(RunConfig(talks), authorize=lambda request, chat_id: True, on_finish=save_by_chat)
UIMessageStreamResponse(["Hi"], on_finish=save)
right = run_agent(talks, RunInput("Hi"), interaction=Terminal())

ChatApp(talks, authorize=allow_all, on_finish=save_badly)  # wrong
ChatApp(talks, authorize=lambda request: True)  # wrong
ChatApp(talks, authorize=allow_all, secret=1)  # wrong
ChatApp(counts, authorize=allow_all)  # wrong
RunConfig(counts)  # wrong
UIMessageStreamResponse(["Hi"], on_finish=save_by_chat)  # wrong
ui_message_stream(["Hi"], sdk_version=4)  # wrong
wrong = run_agent(talks, RunInput("Hi"), interaction=42)  # wrong
agent_events(talks, parse_request(b""), interaction=object())  # wrong
"""


def test_mypy_finds_exactly_the_mistakes(tmp_path):
    text = PROGRAM.format(names=", ".join(agentstream.__all__))
    (program := tmp_path / "program.py").write_text(text)
    command = [sys.executable, "-m", "mypy", "--cache-dir=.mypy_cache/programs", program]
    root = Path(__file__).parent.parent
    report = subprocess.run(command, cwd=root, capture_output=True, text=True).stdout
    found = {int(line) for line in re.findall(r"program\.py:(\d+): error", report)}
    wrong = {number for number, line in enumerate(text.split("\n"), 1) if "# wrong" in line}
    assert found == wrong, report
