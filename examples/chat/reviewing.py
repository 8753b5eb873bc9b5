"""Tools that change nothing: a task list, progress, a sub-agent and a question."""

from collections.abc import AsyncIterator, Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal

import anyio
from pydantic import BaseModel, Field

from agentstream import Run, RunConfig, RunInput, Tool, ToolError, events, run_agent, tool

from .agent import tool_loop
from .config import Configs, as_text
from .editing import read_text
from .models import Model

CRITIC = "You are a critic of prompts. Read the file that you are asked about, and judge it."
CHECKS: dict[str, Callable[[str], bool]] = {
    "It is empty.": lambda text: not text.strip(),
    "It has a double space.": lambda text: "  " in text,
    "It has markup.": lambda text: "</" in text,
    "It has a line over 100 characters.": lambda text: any(t[100:] for t in text.splitlines()),
}


class Task(BaseModel):
    title: str = Field(min_length=1)
    status: Literal["pending", "running", "done", "failed"]


async def linger(text: str) -> None:
    """The checks take no time, so this makes their progress visible."""
    await anyio.sleep(min(0.3 + len(text) / 200, 1))


def reviewing_tools(configs: Configs, workspace: Path, model: Model) -> list[Tool[..., Any]]:
    @tool
    async def update_tasks(tasks: list[Task], run: Run) -> None:
        """Show the person your tasks. To update a task, give its title again."""
        for task in tasks:
            await run.emit(events.task(task.title, status=task.status))

    @tool(note=True)
    async def proofread(field: str, run: Run) -> AsyncIterator[dict[str, Any]]:
        """Check one field of your configuration. Several calls run side by side."""
        config = await anyio.to_thread.run_sync(configs.current, run.request.chat_id)
        if field not in config.fields:
            raise ToolError("There is no such field.", fields=list(config.fields))
        text, problems = as_text(config.fields[field]), []
        for done, (problem, applies) in enumerate(CHECKS.items()):
            yield {"progress": done / len(CHECKS)}
            await linger(text)
            if applies(text):
                problems.append(problem)
        yield {"problems": problems}

    @tool
    def read_file(path: str) -> str:
        """Read a file of the workspace."""
        return read_text(workspace, path)

    critic = RunConfig(partial(tool_loop, model=model, prompt=CRITIC), tools=[read_file])

    @tool(note=True)
    async def ask_critic(path: str, run: Run) -> str:
        """Have another agent judge a file of your workspace."""
        call_id = run.call_id

        async def show(event: events.Event) -> None:
            await run.emit(events.subagent(call_id, event, name="critic"))

        result = await run_agent(critic, RunInput(f"Judge {path}."), on_progress=show)
        if result.failure:
            raise ToolError(result.failure.message)
        return result.text

    @tool
    async def ask_person(question: str, choices: list[str], run: Run) -> dict[str, Any]:
        """Ask the person. With no choices, they answer in their own words."""
        return {"answer": (await run.ask(question, choices=choices)).value}

    return [update_tasks, proofread, ask_critic, ask_person]
