"""A model that needs no key. A word in the question picks a scene, which yields its replies."""

import json
import re
import secrets
from collections import Counter
from collections.abc import AsyncIterator, Callable, Generator
from typing import Any

import anyio


class Reply:
    def __init__(self, text: str, *calls: tuple[str, dict[str, Any]]) -> None:
        self.text, self.calls = text, calls


Scene = Generator[Reply, list[Any], None]
"""It is sent the results of each reply's calls: the value of a JSON one, or else the text."""

# Refusals in the words of a provider and of a credits proxy.
THROTTLED = "Rate limit reached for model `scripted`. Please try again in 1s."
OUT_OF_CREDITS = "Budget has been exceeded! Current cost: 5.02, Max budget: 5.0"

GO_ON = "[Continue.]"  # `to_messages` adds this after an answer that broke off.
GREETING = "Welcome! How can I help?"
REPORT = """\
I went through {revision} field by field.

The instructions say what I am for, and what I must never promise. They would be stronger with \
one example of a good answer, since a model follows an example more closely than a rule.

The greeting is the first thing that a customer reads. It should say what I can help with, so \
that nobody has to guess, and ask for the order number, which I need for nearly everything.

The tool list is short, and that is good: every tool that I am given is one more that I can pick \
by mistake. The budget belongs to the platform, so I can read it but not change it.

That is the whole review."""


def report(results: list[Any]) -> Reply:
    def line(result: Any) -> str:
        if isinstance(result, str):
            return f"I left that as it was. {result}"
        if "error" in result:
            return "That was refused, so nothing has changed."
        return f"Done. I am now on {result['revision_id']}."

    return Reply(" ".join(map(line, results)))


def edit(title: str, *edits: dict[str, Any], base: str | None = None) -> Scene:
    [config] = yield Reply("I'll read my configuration first.", ("read_config", {}))
    base = base or config["revision_id"]
    commit = "commit_revision", {"description": title, "base_revision_id": base, "edits": edits}
    yield report((yield Reply(f"Here is my change, based on {base}.", commit)))


def draft(**texts: str) -> Scene:
    calls = [
        (
            "propose_text",
            {"description": f"Reword the {name}", "field": f"agent.{name}", "text": text},
        )
        for name, text in texts.items()
    ]
    yield report((yield Reply("Reword it as you like, and then approve.", *calls)))


def review() -> Scene:
    titles = ("Read the configuration", "Check each field", "Write the report")

    def progress(*statuses: str, text: str = "") -> Reply:
        tasks = [{"title": t, "status": s} for t, s in zip(titles, statuses, strict=True)]
        return Reply(text, ("update_tasks", {"tasks": tasks}))

    yield progress("running", "pending", "pending", text="I'll do it in three steps.")
    [config] = yield Reply("", ("read_config", {}))
    yield progress("done", "running", "pending")
    yield progress("done", "done", "running")
    yield progress("done", "done", "done", text=REPORT.format(revision=config["revision_id"]))
    yield Reply("Ask me to import the support prompts, and I'll propose a better version.")


def proofread() -> Scene:
    fields = ("agent.greeting", "agent.instructions", "agent.tools")
    calls = [("proofread", {"description": field, "field": field}) for field in fields]
    results = yield Reply("I'll check three fields at once.", *calls)
    found = [f"{f}: {p}" for f, r in zip(fields, results, strict=True) for p in r["problems"]]
    yield Reply("\n".join(found) or "I found no problem.")


def consult() -> Scene:
    arguments = {"description": "A second opinion", "path": "prompts/instructions.md"}
    [verdict] = yield Reply("I'll ask the critic.", ("ask_critic", arguments))
    yield Reply("The critic has spoken." if isinstance(verdict, str) else "The critic failed.")


def judge() -> Scene:
    [text] = yield Reply("", ("read_file", {"path": "prompts/instructions.md"}))
    yield Reply(f"These {len(str(text).split())} words give rules, but no example. Add one.")


def choose_tone() -> Scene:
    question = {"question": "Which tone should I take?", "choices": ["Formal", "Friendly"]}
    [result] = yield Reply("That is for you to say.", ("ask_person", question))
    yield Reply(f"{result['answer']} it is.")


def say(text: str) -> Scene:
    yield Reply(text)


SCENES: dict[str, Callable[[], Scene]] = {
    "[attachment]": lambda: say("Your file has reached me, but only a real model can read it."),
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
    "proofread": proofread,
    "second opinion": consult,
    "judge": judge,
    "tone": choose_tone,
    "draft both": lambda: draft(greeting=GREETING, instructions="Answer in one sentence."),
    "draft": lambda: draft(greeting=GREETING),
    "rate limit": lambda: say("The provider has room again, so here I am."),
}
HELP = "I am a scripted model, and know only the suggested questions. Pick one of those."
INTERRUPTED = "A call of mine was cut short. Check the configuration, and ask me again."


def words_of(content: str | list[Any]) -> str:
    """With files, a question comes in parts."""
    if isinstance(content, str):
        return content
    return " ".join(part.get("text", "[attachment]") for part in content)


def next_reply(question: str, turn: list[Any]) -> Reply:
    """Like a real model it remembers nothing, so it plays the scene up to where the chat is."""
    scene = next((play() for word, play in SCENES.items() if word in question), say(HELP))
    reply, results, said = next(scene), [], ""
    for message in turn:
        content = message["content"] or ""
        if message["role"] != "tool":
            said += content
        elif "The call was interrupted" in content or "The call ended without" in content:
            return Reply(INTERRUPTED)
        else:
            results.append(json.loads(content) if content.startswith("{") else content)
            if len(results) == len(reply.calls):
                reply, results, said = scene.send(results), [], ""
    # After a restart, the chat may end in the middle of this reply.
    return Reply(reply.text.removeprefix(said), *reply.calls)


class ScriptedModel:
    name = "scripted"

    def __init__(self, seconds_per_word: float = 0.04) -> None:
        self._seconds_per_word = seconds_per_word
        self._attempts = Counter[tuple[str | None, int]]()

    async def __call__(
        self, messages: list[Any], tools: list[Any], chat_id: str | None
    ) -> AsyncIterator[Any]:
        messages = [message for message in messages if message["content"] != GO_ON]
        asked = max((i for i, m in enumerate(messages) if m["role"] == "user"), default=0)
        question = words_of(messages[asked]["content"]).lower()
        if "credits" in question:
            raise RuntimeError(OUT_OF_CREDITS)
        if "rate limit" in question:
            # One whole turn of attempts fails, and the person's Retry gets through.
            self._attempts[chat_id, asked] += 1
            if self._attempts[chat_id, asked] <= 3:
                raise RuntimeError(THROTTLED)
        reply = next_reply(question, messages[asked + 1 :])
        return self._chunks(reply, words_read=len(json.dumps(messages).split()))

    async def _chunks(self, reply: Reply, words_read: int) -> AsyncIterator[Any]:
        words = re.findall(r"\S+\s*", reply.text)
        await anyio.sleep(10 * self._seconds_per_word)
        for word in words:
            yield {"choices": [{"delta": {"content": word}}]}
            await anyio.sleep(self._seconds_per_word)
        for index, (name, arguments) in enumerate(reply.calls):
            function = {"name": name, "arguments": json.dumps(arguments)}
            call = {"index": index, "id": f"call-{secrets.token_hex(6)}", "function": function}
            yield {"choices": [{"delta": {"tool_calls": [call]}}]}
        yield {
            "choices": [{"delta": {}, "finish_reason": "tool_calls" if reply.calls else "stop"}],
            "usage": {"prompt_tokens": words_read, "completion_tokens": len(words)},
        }
