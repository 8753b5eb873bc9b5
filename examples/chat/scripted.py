"""A model that needs no key. A word in the question picks a scene, which yields its replies."""

import itertools
import json
import re
import secrets
from collections.abc import AsyncIterator, Callable, Generator
from typing import Any, NamedTuple

import anyio


class Reply(NamedTuple):
    text: str
    tool: str | None = None
    arguments: Any = None


Scene = Generator[Reply, str, None]
"""It is sent the result of each call, as the model would read it."""

# Refusals in the words of a provider and of a credits proxy.
THROTTLED = "Rate limit reached for model `scripted`. Please try again in 1s."
OUT_OF_CREDITS = "Budget has been exceeded! Current cost: 5.02, Max budget: 5.0"

REPORT = """\
I went through {revision} field by field.

The instructions say what I am for, and what I must never promise. They would be stronger with \
one example of a good answer, since a model follows an example more closely than a rule.

The greeting is the first thing that a customer reads. It should say what I can help with, so \
that nobody has to guess, and ask for the order number, which I need for nearly everything.

The tool list is short, and that is good: every tool that I am given is one more that I can pick \
by mistake. The budget belongs to the platform, so I can read it but not change it.

That is the whole review."""


def edit(title: str, *edits: dict[str, Any], base: str | None = None) -> Scene:
    config = json.loads((yield Reply("I'll read my configuration first.", "read_config", {})))
    base = base or config["revision_id"]
    arguments = {"description": title, "base_revision_id": base, "edits": edits}
    result = yield Reply(f"Here is my change, based on {base}.", "commit_revision", arguments)
    if not result.startswith("{"):
        yield Reply(f"I left everything as it was. {result}")
    elif "error" in (fields := json.loads(result)):
        yield Reply("That was refused, so nothing has changed.")
    else:
        yield Reply(f"Done. I am now on {fields['revision_id']}.")


def review() -> Scene:
    titles = ("Read the configuration", "Check each field", "Write the report")

    def progress(*statuses: str) -> Reply:
        tasks = [{"title": t, "status": s} for t, s in zip(titles, statuses, strict=True)]
        return Reply("", "update_tasks", {"tasks": tasks})

    yield progress("running", "pending", "pending")._replace(text="I'll do it in three steps.")
    config = json.loads((yield Reply("", "read_config", {})))
    yield progress("done", "running", "pending")
    yield progress("done", "done", "running")
    report = REPORT.format(revision=config["revision_id"])
    yield progress("done", "done", "done")._replace(text=report)
    yield Reply("Ask me to import the support prompts, and I'll propose a better version.")


def say(text: str) -> Scene:
    yield Reply(text)


SCENES: dict[str, Callable[[], Scene]] = {
    "import": lambda: edit(
        "Import the support prompts",
        {"field": "agent.instructions", "from_file": "prompts/instructions.md"},
        {"field": "agent.greeting", "from_file": "prompts/greeting.txt"},
    ),
    "review": review,
    "rev-6": lambda: edit(
        "Shorten the greeting", {"field": "agent.greeting", "value": "Hi.\n"}, base="rev-6"
    ),
    "budget": lambda: edit(
        "Raise the budget", {"field": "platform.monthly_budget", "value": "$5,000"}
    ),
    "tool list": lambda: edit(
        "Extend the tool list",
        {"field": "agent.tools", "value": ["search_orders", "commit_revision"]},
    ),
    "rate limit": lambda: say("The provider has room again, so here I am."),
}
HELP = "I am a scripted model, and know only the suggested questions. Pick one of those."


class ScriptedModel:
    name = "scripted"

    def __init__(self, seconds_per_word: float = 0.04) -> None:
        self._seconds_per_word = seconds_per_word
        # One whole turn of attempts fails, and the person's Retry gets through.
        self._throttled = itertools.cycle([True, True, True, False])

    async def __call__(self, messages: list[Any], tools: list[Any]) -> AsyncIterator[Any]:
        asked = max((i for i, m in enumerate(messages) if m["role"] == "user"), default=0)
        question = str(messages[asked]["content"]).lower()
        if "credits" in question:
            raise RuntimeError(OUT_OF_CREDITS)
        if "rate limit" in question and next(self._throttled):
            raise RuntimeError(THROTTLED)

        # Like a real model it remembers nothing, so it plays the scene up to where the chat is.
        scene = next((play() for word, play in SCENES.items() if word in question), say(HELP))
        reply = next(scene)
        for message in messages[asked:]:
            if message["role"] == "tool":
                reply = scene.send(message["content"])
        return self._chunks(reply, words_read=len(json.dumps(messages).split()))

    async def _chunks(self, reply: Reply, words_read: int) -> AsyncIterator[Any]:
        words = re.findall(r"\S+\s*", reply.text)
        await anyio.sleep(10 * self._seconds_per_word)
        for word in words:
            yield {"choices": [{"delta": {"content": word}}]}
            await anyio.sleep(self._seconds_per_word)
        if reply.tool:
            function = {"name": reply.tool, "arguments": json.dumps(reply.arguments)}
            call = {"index": 0, "id": f"call-{secrets.token_hex(6)}", "function": function}
            yield {"choices": [{"delta": {"tool_calls": [call]}}]}
        yield {
            "choices": [{"delta": {}, "finish_reason": "tool_calls" if reply.tool else "stop"}],
            "usage": {"prompt_tokens": words_read, "completion_tokens": len(words)},
        }
