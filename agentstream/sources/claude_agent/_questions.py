"""Claude Code's AskUserQuestion. It asks as for a permission, and reads `answers` in the reply."""

import asyncio
from collections.abc import Callable
from typing import Any

from claude_agent_sdk import PermissionResult, PermissionResultAllow, PermissionResultDeny

from ...events import Event
from .._shared.conversation import as_text
from .._shared.fields import Json, mappings, string
from .._shared.live_run import LiveRun

ASKING_TOOL = "AskUserQuestion"


async def put_questions(
    run: LiveRun, input: dict[str, Any], place: Callable[[Event], list[Event]]
) -> PermissionResult:
    questions = mappings(input.get("questions"))
    outputs = await asyncio.gather(*(run.ask_page(_shown(each), place) for each in questions))
    answers = {
        string(question.get("question")): text
        for question, output in zip(questions, outputs, strict=True)
        if (text := _as_answer(output))
    }
    if not answers:
        return PermissionResultDeny(message="The person gave no answer.", interrupt=run.stopped)
    return PermissionResultAllow(updated_input={**input, "answers": answers})


def _shown(question: Json) -> dict[str, Any]:
    options = mappings(question.get("options"))
    shown: dict[str, Any] = {
        "question": string(question.get("question")),
        "choices": [string(option.get("label")) for option in options],
    }
    if any(descriptions := [string(option.get("description")) for option in options]):
        shown["descriptions"] = descriptions
    if question.get("multiSelect") is True:
        shown["multiple"] = True
    return shown


def _as_answer(output: Any) -> str:
    """Claude tells the model that the person may also answer in their own words."""
    if output is None:
        return ""
    return ", ".join(map(as_text, output if isinstance(output, list) else [output]))
